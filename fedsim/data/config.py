"""The options that say which data to read, and how to divide it among clients."""

import dataclasses

from fedsim.base.errors import InputError
from fedsim.base.options import Condition, SeededConfig, option, when
from fedsim.data.atomizers import ATOMIZERS
from fedsim.data.atomizers.batching import BATCHINGS
from fedsim.data.partitions import PARTITIONS
from fedsim.data.readers import READERS
from fedsim.data.source.config import SourceConfig

_DEALT = Condition("a --partition other than natural", lambda c: c.partition != "natural")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadConfig(SourceConfig):
    """What goes into a stored corpus. Paths do not define a run: the corpus's digest does."""

    data: str | None = option(
        None,
        "A file, a folder, an archive or a corpus id. A folder may hold a train and a test part. "
        "tff:emnist, tff:shakespeare and tff:cifar100 are TFF's downloads. "
        "Without it, scikit-learn's handwritten digits.",
        defines_run=False,
    )
    test_data: str | None = option(
        None, "Test examples in the same format, where --data has none.", defines_run=False
    )
    data_format: str | None = option(
        None, "The format, where the files' names do not tell it.", choices=READERS
    )
    client_column: str | None = option(
        None,
        "The column of client ids. By default one named client or client_id; without one, each "
        "file of a folder is a client.",
    )
    label_column: str | None = option(
        None,
        "The column to predict. By default one named label, target, class or y, or the last "
        "column of a table without a header.",
    )
    text_column: str | None = option(None, "The column of text to learn, in place of a label.")
    image_column: str | None = option(
        None,
        "The column of a table that holds each row's image, as a path or as the bytes of its file.",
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
        "and so are whole numbers that count from 0 or 1 or take at most 20 values.",
        choices=("class", "number"),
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

    def check(self) -> None:
        super().check()
        if self.text_column and self.label_column:
            raise InputError(
                "--text_column and --label_column together ask to classify text, which fedsim "
                "cannot do. Remove --label_column to learn the text itself, or move the text's "
                "column to --ignore_columns to learn the label from the other columns."
            )
        for name in ("test_values", "validation_values"):
            if getattr(self, name) and not self.split_column:
                raise InputError(f"--{name} needs --split_column, the column that holds them.")
        if both := set(self.test_values).intersection(self.validation_values):
            raise InputError(f'"{min(both)}" is in both --test_values and --validation_values.')
        if self.header == "yes" and self.column_names:
            raise InputError("--column_names is for a table without a header. Remove --header.")
        if len(self.client_ids) > 2:
            raise InputError("--client_ids takes a file for training and at most one for test.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class CorpusConfig(ReadConfig, SeededConfig):
    """Adds what is done to a stored corpus each time it is opened."""

    partition: str | None = option(
        None,
        "How examples go to clients. By default the data's own clients, or iid if it has none.",
        choices=("natural", *PARTITIONS),
    )
    num_clients: int | None = option(
        None,
        "Clients to deal the examples to; by default 100, or fewer if each would get under five.",
        at_least=1,
        only=_DEALT,
    )
    shards_per_client: int = option(
        2,
        "Runs of label-sorted examples that each client gets.",
        at_least=1,
        only=when("partition", "shards"),
    )
    dirichlet_alpha: float = option(
        0.5,
        "Concentration for each class, or each client: small is skewed, large is close to iid. "
        "Hsu et al.'s alpha is the total over the classes, so divide theirs by their number.",
        above=0,
        only=when("partition", "dirichlet"),
    )
    dirichlet_over: str = option(
        "classes",
        "classes draws a label mix for each client, as Hsu et al. do. clients deals each class "
        "over the clients, as PFLlib, NIID-Bench and Flower do, which also makes sizes uneven.",
        choices=("classes", "clients"),
        only=when("partition", "dirichlet"),
    )
    size_skew: float = option(
        0.0,
        "Makes client sizes log-normal with this sigma: 0 is equal sizes, 2 is very uneven.",
        at_least=0,
        at_most=10,
        only=Condition(
            "--partition=iid, or dirichlet over classes",
            lambda c: c.partition in (None, "iid", "dirichlet") and c.dirichlet_over == "classes",
        ),
    )
    test_fraction: float | None = option(
        None,
        "The share of each client's examples held out for test, where the data has no test "
        "part; 0.1 by default.",
        above=0,
        below=1,
    )
    validation_fraction: float = option(
        0.0,
        "The share of each client's training examples held out for validation.",
        at_least=0,
        below=1,
    )
    unseen_test_fraction: float = option(
        0.0, "The share of clients that never train, held out for test.", at_least=0, below=1
    )
    unseen_validation_fraction: float = option(
        0.0, "The share of clients that never train, held out for validation.", at_least=0, below=1
    )
    scaling: str | None = option(
        None,
        "standard gives a table's columns, and regression targets, mean 0 and variance 1 over the "
        "training rows. It is the default for those; other inputs are left as they are.",
        choices=("standard", "none"),
    )
    reconstruct: str | None = option(
        None,
        "Learn to reproduce each example, as an autoencoder does, in place of its label. inverted "
        "first turns x into 1 - x, for dark ink on white.",
        choices=("inputs", "inverted"),
    )
    sequence_length: int | None = option(
        None, "Tokens in one example of text; 80 by default.", at_least=1, at_most=100_000
    )
    atomizer: str | None = option(
        None,
        "How text becomes tokens. By default char, or shakespeare, a fixed vocabulary, for TFF's "
        "own snippets.",
        choices=tuple(ATOMIZERS),
    )
    batching: str | None = option(
        None,
        "How texts become examples: a client's texts run together and cut into windows, or each "
        "padded. By default windows for source code, else padded.",
        choices=tuple(BATCHINGS),
    )
