"""The options that readers use. `config.ReadConfig` adds those that choose the files and reader."""

import dataclasses

from fedsim.base.errors import InputError
from fedsim.base.options import option
from fedsim.data import names
from fedsim.data.source.config import SourceConfig


@dataclasses.dataclass(frozen=True, kw_only=True)
class ParseConfig(SourceConfig):
    """Says how to parse the files. Each reader lists the options that it uses."""

    client_column: str | None = option(
        None,
        "The column of client ids. By default one named client or client_id; without one, each "
        "file of a folder is a client.",
    )
    label_column: str | None = option(
        None,
        "The column to predict, or several with commas between. By default one named label, "
        "target, class or y, or the last column of a table without a header.",
        as_text=names.joined,
    )
    text_column: str | None = option(
        None,
        "The column of text to learn as a language model, or with --label_column, to classify.",
    )
    image_column: str | None = option(
        None,
        "The column of a table that holds each row's image, as a path or as the bytes of its file.",
    )
    weight_column: str | None = option(
        None,
        "The column or array of each example's weight in the training loss. Evaluation is not "
        "weighted.",
    )
    split_column: str | None = option(
        None, "The column that names each row's split (train, validation or test) or its fold."
    )
    test_values: tuple[str, ...] = option(
        (),
        "The folds, or other values of --split_column, whose rows are for test, with commas "
        "between. Rows with any other value train, unless it is a word such as dev or test.",
    )
    validation_values: tuple[str, ...] = option((), "The same for validation.")
    input_columns: tuple[str, ...] = option(
        (),
        "The only columns or arrays that are inputs, with commas between. A Keras model with "
        "several inputs gets each by its name.",
    )
    ignore_columns: tuple[str, ...] = option(
        (), "Columns that are not inputs, with commas between."
    )
    categorical_columns: tuple[str, ...] = option(
        (), "Columns of numbers that stand for categories. Columns of words always do."
    )
    header: str | None = option(
        None,
        "Whether the first row of a text table names its columns, where its cells do not tell.",
        choices=("yes", "no"),
    )
    column_names: tuple[str, ...] = option(
        (), "Names for the columns of a table without a header. By default 1, 2, 3 and so on."
    )
    decimal_mark: str | None = option(
        None,
        "Settles whether 1,234 and 1.234 are above a thousand or below two.",
        choices=("point", "comma"),
    )
    spellings: str | None = option(
        None,
        "Whether categories and classes that differ only in letter case or spacing, such as Aa and "
        "aa, are kept apart or merged. By default a column's values tell, and a note says which.",
        choices=("keep", "merge"),
    )
    missing_values: tuple[str, ...] | None = option(
        None,
        "All the cells that stand for a missing value, besides an empty one, such as NA,-999; or "
        "nothing, for none. By default ?, NA, null and their like.",
    )
    label_type: str | None = option(
        None,
        "Whether the label is a class or a number to regress on. By default words are classes, "
        "and so are whole numbers that count from 0 or 1 or take at most 20 values. Several "
        "columns of 0 and 1 are multi_label, unless they are one array that is one-hot.",
        choices=("class", "number", "multi_label"),
    )
    split_prefix: str | None = option(
        None, "Which splits of TFF's SQLite data to read, such as digits_only for EMNIST's."
    )
    client_ids: tuple[str, ...] = option(
        (),
        "A table whose row i names the client of training example i, in --client_column; "
        "then, after a comma, one for the test examples if you have it.",
        defines_run=False,
    )

    @property
    def own_client_column(self) -> str | None:
        """The column of client ids in the data itself. With --client_ids, it is in that table."""
        return None if self.client_ids else self.client_column

    @property
    def flagged_columns(self) -> set[str]:
        """The folded names of all columns that a flag gives a role, or leaves out."""
        columns = [
            self.client_column,
            self.label_column,  # It may be one name, or a list of them.
            *names.split(self.label_column or ""),
            self.text_column,
            self.image_column,
            self.weight_column,
            self.split_column,
            *self.input_columns,
            *self.categorical_columns,
            *self.ignore_columns,
        ]
        return {names.fold(name) for name in columns if name}

    @property
    def names_a_column(self) -> bool:
        """Whether a flag gives a role to a column of the data, which must then have columns."""
        roles = (self.label_column, self.text_column, self.image_column, self.own_client_column)
        return any(roles) or bool(self.input_columns)

    @property
    def has_header(self) -> bool | None:
        """What --header says, or None if the cells are to tell."""
        return None if self.header is None else self.header == "yes"

    def check(self) -> None:
        """Refuses options that contradict each other."""
        super().check()
        if self.weight_column and self.text_column and not self.label_column:
            raise InputError("--weight_column needs labels, and text has none. Remove it.")
        for name in ("text_column", "image_column"):
            if self.input_columns and getattr(self, name):
                raise InputError(f"--{name} and --input_columns both name the inputs. Remove one.")
        for name in ("test_values", "validation_values"):
            if getattr(self, name) and not self.split_column:
                raise InputError(f"--{name} needs --split_column, the column that holds them.")
        if both := set(self.test_values).intersection(self.validation_values):
            raise InputError(f'"{min(both)}" is in both --test_values and --validation_values.')
        if self.header == "yes" and self.column_names:
            raise InputError("--column_names is for a table without a header. Remove --header.")
        if len(self.client_ids) > 2:
            raise InputError("--client_ids takes a file for training and at most one for test.")
