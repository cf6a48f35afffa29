"""Learns what a model's outputs mean for each target, and turns them into what a run takes."""

import logging
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from fedsim.base.errors import InputError
from fedsim.base.model import Compiled, OutputForm
from fedsim.models.config import ModelConfig
from fedsim.models.keras import compiling
from fedsim.models.keras.building import Built
from fedsim.models.keras.class_scores import ClassScores, LabelScores, Observed
from fedsim.models.keras.output_range import OutputRange
from fedsim.models.keras.outputs import Output
from fedsim.models.keras.targets import TargetCheck
from fedsim.models.keras.tracing import Trace

_log = logging.getLogger(__name__)

# Finds the range of these columns of a trace's outputs.
Measure = Callable[[Trace, slice], OutputRange]


class Heads:
    """The outputs for all targets. Its attributes are those of the same names in `Model`."""

    def __init__(
        self,
        built: Built,
        evaluation: Trace,
        training: Trace,
        measure: Measure,
        config: ModelConfig,
        flag: str,
    ):
        self._outputs = built.outputs.by_target
        self._scores: dict[int, ClassScores] = {}
        self._target_checks: list[tuple[slice, TargetCheck]] = []
        self.notes: list[str] = []
        self.conventions: dict[str, str] = {}

        def observe(trace: Trace, index: int) -> Observed:
            output = self._outputs[index]
            values = measure(trace, output.columns)
            is_of_labels = output.head.task.kind == "multi_label"
            return Observed(trace.activations[index], values, output.width, is_of_labels)

        compiled = _compiled_by_target(built, flag)
        forms = [OutputForm()] * len(self._outputs)
        for index, output in enumerate(self._outputs):
            kind = output.head.task.kind
            if kind == "regression":
                self._inspect_values(output, measure(evaluation, output.columns), config)
                continue
            scores = (LabelScores if kind == "multi_label" else ClassScores)(
                evaluation=observe(evaluation, index),
                training=observe(training, index),
                declared=config.model_outputs,
                compiled=compiled[index],
                flag=output.flag,
            )
            self._scores[index] = scores
            compiled[index] = scores.compiled
            forms[index] = scores.output_form
            self.conventions[f"outputs/{output.head.name}".removesuffix("/")] = scores.kind
            self._note(output, scores.note)

        if len(forms) > 1 and self._outputs[0].head.task.kind == "multi_label":
            compiled = [_for_all_labels(compiled, forms, flag)]
            forms = forms[:1]
            self.notes.append("Its outputs' losses are averaged, where Keras would add them up.")
        self.output_forms = tuple(forms)
        self.compiled = tuple(compiled) if any(one != Compiled() for one in compiled) else ()

    def logits(self, traced: tf.Tensor, training: bool) -> tf.Tensor:
        """Turns a trace's outputs into logits, and leaves those of a regression as they are."""
        widths = [output.width for output in self._outputs]
        parts = tf.split(traced, widths, axis=1) if len(widths) > 1 else [traced]
        for index, scores in self._scores.items():
            parts[index] = scores.logits(parts[index], training)
        return tf.concat(parts, axis=1) if len(parts) > 1 else parts[0]

    def warn_if_out_of_reach(self, y: np.ndarray) -> None:
        """Warns if the model cannot return these targets of a regression."""
        columns = y[:, None] if y.ndim == 1 else y
        for labels, check in self._target_checks:
            check.warn_if_out_of_reach(columns[:, labels])

    def _inspect_values(self, output: Output, values: OutputRange, config: ModelConfig) -> None:
        self._target_checks.append((output.head.labels, TargetCheck(values, config, output.flag)))
        if values.is_bounded:
            self._note(output, f"It returns values that are {values}.")

    def _note(self, output: Output, sentence: str) -> None:
        name = output.head.name
        self.notes.append(sentence.replace("It", f'For "{name}", it', 1) if name else sentence)


def _compiled_by_target(built: Built, flag: str) -> list[Compiled]:
    outputs = built.outputs
    compiled = compiling.by_output(built.network, outputs.names, flag)
    if not outputs.is_one_for_all:
        return [compiled[output.position] for output in outputs.by_target]
    if compiled != [Compiled()]:
        _log.warning(
            "%s has one output for several targets, so fedsim ignores its compiled loss and "
            "metrics. Give it an output for each target.",
            flag,
        )
    return [Compiled()] * len(outputs.by_target)


def _for_all_labels(
    compiled: Sequence[Compiled], forms: Sequence[OutputForm], flag: str
) -> Compiled:
    """Joins the entries of labels that each have an output, since a task has one loss for them."""
    first = compiled[0]
    if all(one == Compiled() for one in compiled):
        return first
    if len(set(forms)) > 1 or not all(compiling.are_alike(first, one) for one in compiled):
        raise InputError(
            f"{flag} has an output for each label, and they differ in their activation, loss, "
            "loss weight or metrics. The labels of a multi-label task share those. Make them alike."
        )
    return first
