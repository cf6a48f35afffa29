"""How a corpus's raw examples became `x`, and how its labels are coded, as JSON.

docs/reference/corpus-format.md describes each key.
"""

import json
from typing import Any, Literal, TypedDict

from fedsim.data.corpus import Corpus
from fedsim.data.store.stored import Stored, TableDetails
from fedsim.data.tables import categories

VERSION = 1

Form = Literal["columns", "texts", "images", "arrays", "language"]


class Description(TypedDict):
    """All that `Encoder` needs, and all that an export needs to do the same in a graph."""

    version: int
    task: dict[str, Any]  # `Task.to_json`, with the classes and each target's mean and scale.
    labels: list[str]  # The columns or arrays that held the labels, if they had names.
    answers: dict[str, list[str]]  # For each column of a multi-label table, its words for 0 and 1.
    form: Form
    inputs: list[str]  # The columns or arrays that are read.
    dtype: str  # That of the inputs as they were read, before `scaling`.
    arrays: list[tuple[str, list[int], str]]  # For arrays and images: name, shape and form.
    scaling: dict[str, Any] | None  # `scaling.Encoder.to_json`.
    matching: dict[str, str]  # For each column of categories, which spellings are one.
    # The keyword arguments of Keras's `TextVectorization`, or a pretrained tokenizer's digest.
    words: dict[str, Any] | None
    reconstruct: str | None
    options: dict[str, Any]  # The reading options that were set.
    table: TableDetails | None


def describe(corpus: Corpus) -> Description:
    """Returns the description, as JSON would give it back. It holds nothing of held-out inputs."""
    origin = corpus.origin
    assert origin
    stored = origin.stored
    form, inputs = _inputs(stored)
    dtype, shape = stored.shapes["x"]
    arrays = []
    if form in ("arrays", "images"):
        whole = (inputs[0], shape[1:], "pixels" if dtype == "uint8" else "numbers")
        arrays = stored.details.get("arrays", [whole])
    description = Description(
        version=VERSION,
        task=corpus.task.to_json(),
        labels=stored.details.get(
            "labels", list(filter(None, [stored.options.get("label_column")]))
        ),
        answers=stored.details.get("answers", {}),
        form=form,
        inputs=inputs,
        dtype=dtype,
        arrays=arrays,
        scaling=origin.inputs,
        matching={
            name: categories.matching_of(words, stored.options.get("spellings"))
            for name, words in stored.traits.get("columns", {}).items()
            if words is not None
        },
        words=origin.words.to_json() if origin.words else None,
        reconstruct=origin.reconstruct,
        options=stored.options,
        table=stored.details.get("table") or _table_without_details(stored),
    )
    return json.loads(json.dumps(description))


def _inputs(stored: Stored) -> tuple[Form, list[str]]:
    details = stored.details
    if stored.kind == "text":
        return "language", []
    if stored.has_texts:
        return "texts", [details.get("text", "text")]
    if "image" in details:
        return "images", [details["image"]]
    if columns := stored.traits.get("columns"):
        return "columns", list(columns)
    return "arrays", [name for name, _, _ in details.get("arrays", [])] or ["x"]


def _table_without_details(stored: Stored) -> TableDetails | None:
    """Returns what the options show of a table that was stored with no `details`."""
    inputs = list(stored.traits.get("columns", {}))
    if not inputs:
        return None
    columns = stored.options.get("column_names", [])
    is_numbered = stored.format in ("csv", "cmapss") and all(map(str.isdigit, inputs))
    has_header = not (columns or is_numbered) or stored.options.get("header") == "yes"
    return TableDetails(columns=columns, has_header=has_header, separator=None, decimal_marks=[])
