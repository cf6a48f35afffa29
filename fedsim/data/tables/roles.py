"""Decides which columns hold the client, the split, the label, the text, images and inputs."""

import dataclasses

import pyarrow as pa
import pyarrow.compute as pc

from fedsim.base.errors import InputError
from fedsim.data import names
from fedsim.data.reader_interface import Build
from fedsim.data.tables import cells, images, splits
from fedsim.data.tables.chunks import Chunk

SAMPLE_ROWS = 2000  # The first rows decide what each column is.

_ROLE_FLAGS = ("client_column", "split_column", "image_column", "text_column", "weight_column")
_UNUSED_WITH_TEXT = ("categorical_columns", "image_column")
_UNUSED_WITHOUT_LABELS = ("label_type", "decimal_mark", "spellings", "missing_values")
# A column with one of these names holds splits or folds.
_FOLD_NAMES = ("split", "splits", "data_split", "fold", "folds", "kfold", "k_fold", "cv_fold")
# A column with one of these names holds splits only if its values say so.
_SET_NAMES = ("set", "subset", "partition", "usage")
_MAX_FOLDS = 20
# FedScale's tables of images, and others like them, call their label by one of these names.
_IMAGE_LABEL_NAMES = ("label_id", "class_id", "label_name", "class_name")
# A few words among numbers are more likely slips than categories, and get a message when read.
_MIN_NUMERIC_SHARE = 0.5


@dataclasses.dataclass(frozen=True)
class Roles:
    """The names of the columns that have each role."""

    client: str | None
    split: str | None
    text: str | None
    labels: list[str]  # Empty if the text is learnt by itself.
    folded_names: set[str]  # Every column of the first rows, whether it has a role or not.
    numeric_labels: list[str] = dataclasses.field(default_factory=list)
    image: str | None = None
    weight: str | None = None
    inputs: list[str] = dataclasses.field(default_factory=list)  # Empty for images and text.
    categorical: set[str] = dataclasses.field(default_factory=set)  # Some of the inputs.


def assign(chunks: list[Chunk], build: Build) -> Roles:
    """Returns the roles by the flags, or else by the names and the cells of the first chunks."""
    config = build.config
    sample = _Sample(chunks, build)
    if config.text_column:
        _refuse_flags_unused_with_text(build)
    ignored = sample.find_all("ignore_columns")
    categorical = sample.find_all("categorical_columns")
    flagged = _flagged_columns(sample, build)
    labels = sample.find_labels()
    chosen = sample.find_all("input_columns")
    flagged_roles = [*flagged.items(), *(("label_column", name) for name in labels)]
    _refuse_two_roles(flagged_roles + [("input_columns", name) for name in sorted(chosen)], ignored)

    # Only a column that no flag mentions can be the client, the split or the image by default.
    free = _without(sample.names, *flagged.values(), *labels, *chosen, *ignored, *categorical)
    client = flagged.get("client_column") or names.default_client(free)
    free = _without(free, client)
    split = flagged.get("split_column") or _default_split(free, sample)
    free = _without(free, split)
    image = flagged.get("image_column") or _default_image(free, sample, build)
    weight = flagged.get("weight_column")
    rest = _without(sample.names, client, split, image, weight, *ignored)
    text = flagged.get("text_column")
    if not (labels or text):
        labels = [_default_label(rest, image, sample, build)]
    inputs = _without(rest, text, *labels)
    folded_names = set(map(names.fold, sample.names))
    roles = Roles(client, split, text, labels, folded_names, image=image, weight=weight)
    _note_left_out("by --ignore_columns", [name for name in sample.names if name in ignored], build)

    if text:
        reason = "is the only input" if labels else "is learnt by itself"
        _note_left_out(f"because the text {reason}", inputs, build)
        inputs = []
    elif image:
        _note_left_out("because the images are the only inputs", inputs, build)
        inputs = []
    elif chosen:
        _note_left_out("by --input_columns", _without(inputs, *chosen), build)
        inputs = [name for name in inputs if name in chosen]
    else:
        inputs = _without(inputs, *_fold_columns(_without(free, *labels), sample, build))
        if not inputs:
            raise InputError(
                f"{sample.path} has no column of inputs beside the label {names.quoted(labels)}."
            )
    categorical = _categorical_inputs(inputs, categorical, sample)
    _note_leading_zeros(_without(inputs, *categorical), sample, build)
    # Among classes, a single word makes them all names.
    needed_share = 1 if config.label_type == "class" else _MIN_NUMERIC_SHARE
    numeric_labels = [name for name in labels if sample.numeric_share(name) >= needed_share]
    return dataclasses.replace(
        roles, numeric_labels=numeric_labels, inputs=inputs, categorical=categorical
    )


class _Sample:
    """The first rows of a table, which may come from several files."""

    def __init__(self, chunks: list[Chunk], build: Build):
        first = chunks[0]
        self.names = list(first.columns)
        self.path = first.source.path
        self.headerless = first.headerless
        self._config = build.config
        self._columns_by_chunk = [
            {names.fold(name): column[:SAMPLE_ROWS] for name, column in chunk.columns.items()}
            for chunk in chunks
        ]

    def find(self, flag: str) -> str:
        """Returns the column that a flag names."""
        wanted = getattr(self._config, flag).strip()
        is_list = any(name.startswith(f"{wanted}[0]") for name in self.names)
        if is_list and wanted not in self.names:
            if flag == "image_column":
                fix = "Remove the flag, and its numbers are the inputs"
            else:
                fix = "Give it one value a row, such as the number of the class"
            raise InputError(f'--{flag}: "{wanted}" in {self.path} holds lists. {fix}.')
        return names.find(flag, wanted, self.names, self.path)

    def find_labels(self) -> list[str]:
        """Returns the columns of --label_column. A column of lists stands for all its elements."""
        wanted = (self._config.label_column or "").strip()
        if not wanted:
            return []
        elements = [name for name in self.names if name.startswith(f"{wanted}[")]
        if elements and wanted not in self.names:
            return elements
        return names.find_each("label_column", wanted, self.names, self.path)

    def find_all(self, flag: str) -> set[str]:
        """Returns the columns that a flag lists. A column of lists stands for all its elements."""
        found: set[str] = set()
        for wanted in getattr(self._config, flag):
            if elements := [name for name in self.names if name.startswith(f"{wanted}[")]:
                found.update(elements)
            else:
                found.add(names.find(flag, wanted.strip(), self.names, self.path))
        return found

    def parts(self, name: str) -> list[pa.Array]:
        """Returns a column's cells from each chunk that has it."""
        folded = names.fold(name)
        return [columns[folded] for columns in self._columns_by_chunk if folded in columns]

    def first_part(self, name: str) -> pa.Array:
        return self.parts(name)[0]

    def text(self, name: str) -> pa.ChunkedArray:
        """Returns the trimmed cells of a column, or no cells if its type is not text."""
        parts = [cells.trimmed(part) for part in self.parts(name) if cells.is_text(part)]
        return pa.chunked_array(parts, pa.string())

    def count_distinct(self, name: str) -> int:
        parts = [cells.trimmed(part) for part in self.parts(name) if not cells.is_nested(part)]
        return len(pc.unique(pa.chunked_array(parts, pa.string())))

    def numeric_share(self, name: str) -> float:
        return cells.numeric_share(self.parts(name), self._config.missing_values)


def _without(columns: list[str], *excluded: str | None) -> list[str]:
    excluded_set = set(excluded)
    return [name for name in columns if name not in excluded_set]


def _flagged_columns(sample: _Sample, build: Build) -> dict[str, str]:
    """Returns the column for each flag that gives one a role."""
    flags = [flag for flag in _ROLE_FLAGS if getattr(build.config, flag)]
    if build.config.client_ids:  # Then --client_column names a column of that other file.
        flags = _without(flags, "client_column")
    return {flag: sample.find(flag) for flag in flags}


def _refuse_two_roles(flagged: list[tuple[str, str]], ignored: set[str]) -> None:
    role_of: dict[str, str] = {}
    for flag, name in flagged:
        if name in role_of:
            raise InputError(f'--{flag}: "{name}" is also the {role_of[name]}. Choose another.')
        if name in ignored and flag != "client_column":
            raise InputError(f'--{flag}: "{name}" is also in --ignore_columns. Remove one.')
        role_of[name] = flag.replace("_", " ")


def _refuse_flags_unused_with_text(build: Build) -> None:
    for flag in _UNUSED_WITH_TEXT + (() if build.config.label_column else _UNUSED_WITHOUT_LABELS):
        if getattr(build.config, flag) not in (None, ()):
            raise InputError(f"--{flag} would be ignored with --text_column. Remove it.")


def _default_split(free: list[str], sample: _Sample) -> str | None:
    """Returns the first column that holds nothing but the names of splits."""
    label = names.default_label(free)
    for name in free:
        column = sample.first_part(name)
        if name == label or not cells.is_text(column):
            continue
        first_cell = column[0].as_py() or ""
        if first_cell.strip().lower() not in splits.SPLIT_BY_WORD:
            continue
        values = pc.unique(sample.text(name)).to_pylist()
        found = {splits.SPLIT_BY_WORD.get(value.lower()) for value in values}
        if None in found:
            continue
        # The name is enough, since in a sorted table the first rows may all be for training.
        has_split_name = names.fold(name) in (*_FOLD_NAMES, *_SET_NAMES)
        if has_split_name or ("train" in found and len(found) > 1):
            return name
    return None


def _fold_columns(free: list[str], sample: _Sample, build: Build) -> list[str]:
    """Returns the columns that are named for splits, but do not say which value is for test."""
    folds = []
    for name in free:
        if not _is_named_for_folds(name, sample):
            continue
        if sample.count_distinct(name) > _MAX_FOLDS:
            build.notes.append(
                f'The column "{name}" is an input: it has too many values for folds.'
            )
            continue
        folds.append(name)
        build.notes.append(
            f'The column "{name}" is left out, as it seems to name folds. Split by it with '
            "--split_column and --test_values, or make it an input with --categorical_columns."
        )
    return folds


def _is_named_for_folds(name: str, sample: _Sample) -> bool:
    if names.fold(name) in _SET_NAMES:
        return cells.any_match(sample.text(name), "(?i)^train(ing)?$")
    return names.fold(name) in _FOLD_NAMES


def _default_image(free: list[str], sample: _Sample, build: Build) -> str | None:
    if build.config.text_column or build.config.input_columns:
        return None
    # Bytes come before paths, since Spark gives each image's path beside its bytes.
    found = [name for name in free if images.holds_bytes(sample.first_part(name))]
    if not found:
        found = [name for name in free if images.holds_paths(sample.first_part(name))]
    if not found:
        return None
    if len(found) > 1:
        raise InputError(
            f"Several columns of {sample.path} hold images: {names.listed(found)}. Name the "
            "input in --image_column."
        )
    [image] = found
    build.notes.append(
        f'The column "{image}" holds images, so they are the inputs. To learn from the '
        "other columns instead, put it in --ignore_columns."
    )
    return image


def _default_label(candidates: list[str], image: str | None, sample: _Sample, build: Build) -> str:
    if label := names.default_label(candidates):
        return label
    if image:
        for name in _IMAGE_LABEL_NAMES:
            if name in candidates:
                return name
    last = sample.names[-1] if sample.headerless else None
    if last is not None and last in candidates:
        build.notes.append(f'With no header, the column "{last}" is the label.')
        return last
    raise names.no_label(sample.names, sample.path)


def _categorical_inputs(inputs: list[str], flagged: set[str], sample: _Sample) -> set[str]:
    """Returns the inputs in --categorical_columns, and those that hold mostly words."""
    if not_inputs := flagged.difference(inputs):
        raise InputError(f'--categorical_columns: "{min(not_inputs)}" is not an input. Remove it.')
    return flagged | {name for name in inputs if sample.numeric_share(name) < _MIN_NUMERIC_SHARE}


def _note_left_out(reason: str, columns: list[str], build: Build) -> None:
    if columns:
        build.notes.append(f"Columns left out {reason}: {names.listed(columns)}.")


def _note_leading_zeros(numeric: list[str], sample: _Sample, build: Build) -> None:
    with_zeros = [name for name in numeric if cells.any_match(sample.text(name), r"^0\d+$")]
    if with_zeros:
        build.notes.append(
            f"Columns read as numbers, so that 07 is 7: {names.listed(with_zeros)}. If they hold "
            "codes, put them in --categorical_columns."
        )
