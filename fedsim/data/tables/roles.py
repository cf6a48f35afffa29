"""Which column of a table is the client, the split, the label, the text, an image or an input."""

import dataclasses
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fedsim.base.errors import InputError
from fedsim.data import names
from fedsim.data.reader_interface import Build
from fedsim.data.tables import cells, images, splits
from fedsim.data.tables.chunks import Chunk

SAMPLE_ROWS = 2000  # The first rows decide what each column is.

_FOLDS = ("split", "splits", "data_split", "fold", "folds", "kfold", "k_fold", "cv_fold")
_SETS = ("set", "subset", "partition", "usage")  # These name splits only by their values.
_MOST_FOLDS = 20
_IMAGE_LABELS = ("label_id", "class_id", "label_name", "class_name")  # FedScale's, and their like.


@dataclasses.dataclass(frozen=True)
class Roles:
    client: str | None
    split: str | None
    target: str  # The label, or the text.
    known: set[str]  # Every column, folded.
    target_is_number: bool = False
    image: str | None = None
    inputs: list[str] = dataclasses.field(default_factory=list)
    categorical: set[str] = dataclasses.field(default_factory=set)


def assign(chunks: list[Chunk], build: Build) -> Roles:
    config = build.config
    sample = _Sample(chunks, build)
    ignored = sample.find_all("ignore_columns")
    categorical = sample.find_all("categorical_columns")
    flagged = {
        flag: sample.find(flag)
        for flag in ("client_column", "split_column", "image_column", "label_column", "text_column")
        if getattr(config, flag) and not (flag == "client_column" and config.client_ids)
    }
    _refuse_two_roles(flagged, ignored)
    claimed = {*flagged.values(), *ignored, *categorical}
    free = [name for name in sample.names if name not in claimed]
    client = flagged.get("client_column") or names.default_client(free)
    free = [name for name in free if name != client]
    split = flagged.get("split_column") or _default_split(free, sample)
    free = [name for name in free if name != split]
    image = flagged.get("image_column") or _default_image(free, sample, build)
    rest = [name for name in sample.names if name not in {client, split, image, *ignored}]
    target = flagged.get("text_column") or flagged.get("label_column")
    target = target or _default_label(rest, image, sample, build)
    inputs = [name for name in rest if name != target]
    roles = Roles(client, split, target, set(map(names.fold, sample.names)), image=image)
    if ignored:
        left_out = [name for name in sample.names if name in ignored]
        build.notes.append(f"Columns left out by --ignore_columns: {names.listed(left_out)}.")
    if config.text_column or image:
        _leave_out_inputs(inputs, build)
        inputs = []
    else:
        folds = _folds([name for name in free if name != target], sample, build)
        inputs = [name for name in inputs if name not in folds]
        if not inputs:
            raise InputError(f'{sample.where} has no column of inputs beside the label "{target}".')
    if config.text_column:
        return roles
    if unused := categorical.difference(inputs):
        raise InputError(f'--categorical_columns: "{min(unused)}" is not an input. Remove it.')
    # A few words among numbers are more likely slips than categories, and get a message.
    categorical |= {name for name in inputs if sample.numeric_share(name) < 0.5}
    _note_codes([name for name in inputs if name not in categorical], sample, build)
    is_number = sample.numeric_share(target) >= (1 if config.label_type == "class" else 0.5)
    return dataclasses.replace(
        roles, target_is_number=is_number, inputs=inputs, categorical=categorical
    )


class _Sample:
    def __init__(self, chunks: list[Chunk], build: Build):
        self.names = list(chunks[0].columns)
        self.where = chunks[0].source.path
        self.headerless = chunks[0].headerless
        self._config = build.config
        self._columns = [
            {names.fold(name): column[:SAMPLE_ROWS] for name, column in chunk.columns.items()}
            for chunk in chunks
        ]

    def find(self, flag: str) -> str:
        wanted = getattr(self._config, flag).strip()
        is_list = any(name.startswith(f"{wanted}[0]") for name in self.names)
        if is_list and wanted not in self.names:
            fix = "Give it one value a row, such as the number of the class"
            if flag == "image_column":
                fix = "Remove the flag, and its numbers are the inputs"
            raise InputError(f'--{flag}: "{wanted}" in {self.where} holds lists. {fix}.')
        return names.find(flag, wanted, self.names, self.where)

    def find_all(self, flag: str) -> set[str]:
        found: set[str] = set()
        for wanted in getattr(self._config, flag):
            elements = [name for name in self.names if name.startswith(f"{wanted}[")]
            found.update(elements or [names.find(flag, wanted.strip(), self.names, self.where)])
        return found

    def parts(self, name: str) -> list[Any]:
        same = names.fold(name)
        return [columns[same] for columns in self._columns if same in columns]

    def text(self, name: str) -> Any:
        """The trimmed cells of a column that holds text. Of any other, none."""
        parts = [cells.words(part) for part in self.parts(name) if cells.is_text(part)]
        return pa.chunked_array(parts, pa.string())

    def numeric_share(self, name: str) -> float:
        return cells.numeric_share(self.parts(name), self._config.missing_values)


def _refuse_two_roles(flagged: dict[str, str], ignored: set[str]) -> None:
    roles: dict[str, str] = {}
    for flag, name in flagged.items():
        if name in roles:
            raise InputError(f'--{flag}: "{name}" is also the {roles[name]}. Choose another.')
        if name in ignored and flag != "client_column":
            raise InputError(f'--{flag}: "{name}" is also in --ignore_columns. Remove one.')
        roles[name] = flag.replace("_", " ")


def _default_split(free: list[str], sample: _Sample) -> str | None:
    """A column that holds nothing but the names of splits."""
    for name in free:
        first = sample.parts(name)[0]
        if name == names.default_label(free) or not cells.is_text(first):
            continue
        if (first[0].as_py() or "").strip().lower() not in splits.WORDS:
            continue
        found = {splits.WORDS.get(v.lower()) for v in pc.unique(sample.text(name)).to_pylist()}
        # In a sorted table, the first rows may all be for training.
        is_named = names.fold(name) in (*_FOLDS, *_SETS)
        if None not in found and (is_named or ("train" in found and len(found) > 1)):
            return name
    return None


def _folds(free: list[str], sample: _Sample, build: Build) -> list[str]:
    """The columns that are named for splits, but do not say which value is for test."""

    def is_named(name: str) -> bool:
        if names.fold(name) in _SETS:
            return len(cells.matching(sample.text(name), "(?i)^train(ing)?$")) > 0
        return names.fold(name) in _FOLDS

    folds = []
    for name in filter(is_named, free):
        parts = [cells.words(part) for part in sample.parts(name) if not cells.is_nested(part)]
        if len(pc.unique(pa.chunked_array(parts, pa.string()))) > _MOST_FOLDS:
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


def _default_image(free: list[str], sample: _Sample, build: Build) -> str | None:
    if build.config.text_column:
        return None
    firsts = {name: sample.parts(name)[0] for name in free}
    # Spark gives each image's path beside its bytes.
    found = [name for name in free if images.holds_bytes(firsts[name])]
    found = found or [name for name in free if images.holds_paths(firsts[name])]
    if len(found) > 1:
        raise InputError(
            f"Several columns of {sample.where} hold images: {names.listed(found)}. Name the "
            "input in --image_column."
        )
    if found:
        build.notes.append(
            f'The column "{found[0]}" holds images, so they are the inputs. To learn from the '
            "other columns instead, put it in --ignore_columns."
        )
    return found[0] if found else None


def _default_label(rest: list[str], image: str | None, sample: _Sample, build: Build) -> str:
    if label := names.default_label(rest):
        return label
    if image and (found := [name for name in _IMAGE_LABELS if name in rest]):
        return found[0]
    if sample.headerless and sample.names[-1] in rest:
        build.notes.append(f'With no header, the column "{sample.names[-1]}" is the label.')
        return sample.names[-1]
    raise names.no_label(sample.names, sample.where)


def _leave_out_inputs(inputs: list[str], build: Build) -> None:
    config = build.config
    if config.text_column:
        unused = ("categorical_columns", "label_type", "decimal_mark", "image_column", "spellings")
        for name in (*unused, "missing_values"):
            if getattr(config, name) not in (None, ()):
                raise InputError(f"--{name} would be ignored with --text_column. Remove it.")
    if inputs:
        only = "text is learnt by itself" if config.text_column else "images are the only inputs"
        build.notes.append(f"Columns left out because the {only}: {names.listed(inputs)}.")


def _note_codes(numeric: list[str], sample: _Sample, build: Build) -> None:
    def has_zeros(name: str) -> bool:
        return len(cells.matching(sample.text(name), r"^0\d+$")) > 0

    if codes := list(filter(has_zeros, numeric)):
        build.notes.append(
            f"Columns read as numbers, so that 07 is 7: {names.listed(codes)}. If they hold codes, "
            "put them in --categorical_columns."
        )
