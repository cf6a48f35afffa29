"""The scaling within an export that takes one array and returns one.

Early releases left all scaling to the caller, by the JSON file beside the export. That file
therefore always says what is left to do, and a program that follows it stays right.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from fedsim.data.store import cache
from fedsim.registry.loading import corpus_of
from fedsim.training.outputs.generations import Generation
from fedsim.training.prediction.answers import targets_of


class Scale(NamedTuple):
    """A value in the data's unit is `scaled * deviation + mean`."""

    mean: np.ndarray
    deviation: np.ndarray


class ArrayForm(NamedTuple):
    """What is built in. With neither scale, it is the bare network."""

    input_dtype: str
    inputs: Scale | None = None  # In the shape of an example.
    outputs: Scale | None = None

    @classmethod
    def of(cls, generation: Generation) -> Self:
        """Builds in the scaling of the targets, and that of inputs which are all numbers."""
        task = generation.task
        tasks = [target.task for target in targets_of(task)]
        widths = [own.num_outputs for own in tasks]
        outputs = Scale(
            np.repeat([own.target_mean for own in tasks], widths),
            np.repeat([own.target_scale for own in tasks], widths),
        )
        is_scaled = outputs.mean.any() or (outputs.deviation != 1).any()
        form = cls(task.input_dtype, outputs=outputs if is_scaled else None)
        scaling = generation.facts["inputs"]
        if not scaling or scaling["categories"] or scaling["deviation"] is None:
            return form
        inputs = Scale(*(np.reshape(scaling[name], task.input_shape) for name in Scale._fields))
        is_float64 = generation.facts["problem"]["form of their inputs"][0] == "float64"
        return form._replace(input_dtype="float64" if is_float64 else "float32", inputs=inputs)

    def facts(self, generation: Generation) -> dict[str, Any]:
        """Returns the generation's facts, with only the scaling that is left to the caller."""
        facts = dict(generation.facts)
        if self.outputs:
            facts["target"] = {"mean": 0.0, "scale": 1.0}
            facts["task"] = _unscaled(facts["task"])
        if self.inputs and (self.input_dtype == "float64" or _may_have_gaps(generation)):
            # The caller still needs the means for gaps, or must not round to float32.
            facts["inputs"] = facts["inputs"] | {"deviation": None}
        elif self.inputs:
            size = self.inputs.mean.size
            facts["inputs"] = facts["inputs"] | {"mean": [0.0] * size, "deviation": [1.0] * size}
        return facts


def _unscaled(task: dict[str, Any]) -> dict[str, Any]:
    targets = [(name, _unscaled(own)) for name, own in task.get("targets", [])]
    return task | {"target_mean": 0.0, "target_scale": 1.0, "targets": targets}


def _may_have_gaps(generation: Generation) -> bool:
    facts = generation.facts
    if "has_gaps" in facts:
        return facts["has_gaps"]
    if not cache.resolve(facts["corpus_id"]):  # Of an early release's table, only it can tell.
        return bool(facts["problem"]["columns"])
    origin = corpus_of(generation).origin
    return origin is None or origin.has_gaps
