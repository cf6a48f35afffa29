"""Collecting every batch's labels while a corpus is built, and settling the kind of task."""

import collections
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from fedsim.base.errors import InputError
from fedsim.data import names
from fedsim.data.reader_interface import Build, LabelValues
from fedsim.data.store import label_vectors, labels
from fedsim.data.store.label_vectors import Part
from fedsim.data.store.labels import Labels
from fedsim.data.store.stored import StoredTarget

# The words for 0 and for 1 that a column of a multi-label task may hold.
_ANSWERS = (["no", "yes"], ["false", "true"], ["0", "1"])


class LabelCollector:
    """Keeps the labels of one target, or of several by their names."""

    def __init__(self, build: Build):
        self._build = build
        self._parts: dict[str, list[Part]] = collections.defaultdict(list)

    def add(self, y: "LabelValues | Mapping[str, LabelValues]") -> None:
        """Takes a batch's `y`."""
        for name, values in y.items() if isinstance(y, Mapping) else [("", y)]:
            are_numbers = isinstance(values, np.ndarray)
            self._parts[name].append(values if are_numbers else pa.array(values, pa.string()))

    def settle(self) -> Labels | None:
        """Returns the labels as they are stored, or None if there are none."""
        label_type = self._build.config.label_type
        if len(self._parts) < 2:
            parts = next(iter(self._parts.values()), None)
            return label_vectors.settle(parts, label_type) if parts else None
        are_columns = "table" in self._build.details
        if label_type == "multi_label" or (are_columns and not label_type):
            multi_label = self._multi_label()
            if multi_label:
                return multi_label
        return self._multi_output()

    def _multi_label(self) -> Labels | None:
        """Returns the targets as the labels of one task, if each says yes or no."""
        build = self._build
        columns = []
        answers = {}
        for name, parts in self._parts.items():
            found = _yes_or_no(parts)
            if found is None and build.config.label_type:
                raise InputError(
                    f'--label_type=multi_label: "{name}" holds more than 0 and 1, yes and no, or '
                    "true and false. Correct it, or remove the flag."
                )
            if found is None:
                return None
            column, words = found
            as_written = build.details.get("spellings", {}).get(name, {})
            answers[name] = [as_written.get(word, word) for word in words]
            columns.append(column)
        build.details["answers"] = answers
        y = np.stack(columns, axis=1).astype(np.float32)
        label_names = list(self._parts)
        if constant := [label_names[index] for index in np.flatnonzero(np.ptp(y, axis=0) == 0)]:
            build.note(f"Labels that are the same for every example: {names.listed(constant)}.")
        note = (
            f"The {len(columns)} labels each say yes or no, so the task is multi-label. "
            "--label_type=class would give each an output of two classes."
        )
        return Labels("multi_label", y, label_names, None if build.config.label_type else note)

    def _multi_output(self) -> Labels:
        targets = []
        columns = []
        for name, parts in self._parts.items():
            settled = self._one_of_several(name, parts)
            y = settled.y.reshape(len(settled.y), -1)
            columns.append(y.astype(np.float32) if settled.classes else y)
            targets.append(StoredTarget(name=name, classes=settled.classes, width=y.shape[1]))
        self._build.traits["targets"] = targets
        note = f"Each label has an output of its own: {', '.join(map(in_words, targets))}."
        if not self._build.config.label_type:
            note += " --label_type=class or number settles it for those that are numbers."
        return Labels("multi_output", np.hstack(columns), [], note)

    def _one_of_several(self, name: str, parts: list[Part]) -> Labels:
        are_words = isinstance(parts[0], pa.Array)
        try:
            settled = label_vectors.settle(
                parts, None if are_words else self._build.config.label_type
            )
        except InputError as error:
            raise InputError(f'The label "{name}" cannot be used. {error}') from error
        if settled.kind == "multi_label":
            raise InputError(
                f'"{name}" is multi-label, which cannot be one of several outputs. Learn it alone, '
                "or save each of its columns as an array."
            )
        return settled


def in_words(target: StoredTarget) -> str:
    """Returns a target's name and kind."""
    if target["classes"]:
        return f"{target['name']} ({len(target['classes']):,} classes)"
    numbers = "a number" if target["width"] == 1 else f"{target['width']:,} numbers"
    return f"{target['name']} ({numbers})"


def _yes_or_no(parts: list[Part]) -> tuple[np.ndarray, list[str]] | None:
    """Returns a target as 0 and 1 with its words for those, or None if it has other values."""
    if all(isinstance(part, np.ndarray) and part.ndim == 1 for part in parts):
        y = np.concatenate(parts)
        return (y, ["0", "1"]) if label_vectors.is_binary(y) else None
    if not all(isinstance(part, pa.Array) for part in parts):
        return None
    words, codes = labels.number_words(parts)
    lowered = [word.strip().lower() for word in words]
    for answers in _ANSWERS:
        if set(lowered) <= set(answers):
            own_words = dict(zip(lowered, words, strict=True))
            values = np.array([answers.index(word) for word in lowered])
            return values[codes], [own_words.get(word, word) for word in answers]
    return None
