"""How a generation's examples were encoded. For an early release's, other facts tell it."""

from typing import Any

from fedsim.base.errors import InputError
from fedsim.data.building import builder
from fedsim.data.datasets import resolving
from fedsim.data.encoding.description import VERSION, Description, Form
from fedsim.data.store import cache
from fedsim.data.store.stored import Stored, TableDetails
from fedsim.data.tables import categories
from fedsim.training.outputs.generations import Generation


def description_of(generation: Generation) -> Description:
    """Refuses a model that has no label to predict."""
    if generation.task.kind == "text":
        raise InputError(
            f"{generation} is a language model, which has no label to predict. To have it write, "
            f"use: fedsim sample {generation}"
        )
    if generation.config.reconstruct:
        raise InputError(
            f"{generation} reconstructs its inputs, and has no label to predict. To run it, use: "
            f"fedsim models export {generation}"
        )
    return generation.facts.get("encoding") or _from_early_facts(generation)


def _from_early_facts(generation: Generation) -> Description:
    problem = generation.facts["problem"]
    scaling = generation.facts["inputs"]
    dtype, *shape = problem["form of their inputs"]
    columns = _columns(problem["columns"], scaling) if problem["columns"] else []
    options = _reading_options(generation, are_needed=bool(columns))
    form: Form = "columns" if columns else "images" if "image_column" in options else "arrays"
    inputs = columns or [options.get("image_column", "x")]
    whole = (inputs[0], shape, "pixels" if dtype == "uint8" else "numbers")
    known = scaling["categories"] if scaling else {}
    return Description(
        version=VERSION,
        task=generation.task.to_json(),
        labels=[options["label_column"]] if "label_column" in options else [],
        answers={},
        form=form,
        inputs=inputs,
        dtype=dtype,
        arrays=[] if columns else [whole],
        scaling=scaling,
        matching={
            name: categories.matching_of(words, options.get("spellings"))
            for name, words in known.items()
        },
        words=None,
        reconstruct=None,
        options=options,
        table=_table(columns, options) if columns else None,
    )


def _columns(in_order: list[tuple[str, bool]], scaling: dict[str, Any]) -> list[str]:
    """The problem has the columns' order, and the scaling has their names as they were written."""
    numbers = iter(scaling["numbers"])
    others = iter(scaling["categories"])
    return [next(numbers if is_number else others) for _, is_number in in_order]


def _reading_options(generation: Generation, are_needed: bool) -> dict[str, Any]:
    config = generation.config
    corpus_id = generation.facts["corpus_id"]
    if cache.resolve(corpus_id):
        return Stored.open(corpus_id).options
    if are_needed and config.data and corpus_id.startswith(config.data):
        raise InputError(
            f"{generation} is from an early release, which left it to the corpus {corpus_id} to "
            "say how its cells were read, such as --missing_values. Make that corpus again with "
            "`fedsim corpus build`, or train again."
        )
    return builder.options(config) | resolving.column_options(config.data, config)


def _table(inputs: list[str], options: dict[str, Any]) -> TableDetails:
    names = list(options.get("column_names", []))
    has_header = not (names or all(map(str.isdigit, inputs))) or options.get("header") == "yes"
    return TableDetails(columns=names, has_header=has_header, separator=None, decimal_marks=[])
