"""The MetricsHook: evaluation and record keeping for anyone's own TFF loop."""

import operator
import os
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from fedsim.base.errors import InputError
from fedsim.training.layout import Layout
from fedsim.training.outputs import hparams_file
from fedsim.training.outputs.hparams_tab import start_log
from fedsim.training.outputs.output import Output
from fedsim.training.outputs.results import ResultsFile
from fedsim.training.rows import Row, flatten
from fedsim.training.run_state import RunState

_ACCURACY = "sparse_categorical_accuracy"


class MetricsHook:
    """Call it after each round. It writes the same files as `fedsim train`. Make one by `build`."""

    def __init__(self, outputs: list[Output], evaluate: Callable[[Any, int], object], quiet: bool):
        self._outputs = outputs
        self._evaluate = evaluate
        self._quiet = quiet

    @classmethod
    def build(
        cls,
        exp_name: str,
        output_dir: str | os.PathLike[str],
        eval_dataset: Any,
        hparam_dict: Mapping[str, Any],
        model: tf.keras.Model | Callable[[Any, Any], Mapping[str, Any]],
        *,
        get_model_weights: Callable[[Any], Any] | None = None,
        rounds_per_eval: int = 1,
        quiet: bool = False,
    ) -> "MetricsHook":
        """Starts an experiment's files, and refuses a name that already has any.

        Args:
          exp_name: A plain file name.
          output_dir: A folder, which experiments can share.
          eval_dataset: Batches to evaluate on.
          hparam_dict: Hyperparameters to record; it may be nested.
          model: A compiled Keras model, whose weights the hook overwrites; or a function from
            (weights, eval_dataset) to a dict of metrics.
          get_model_weights: Finds the weights in the server's state, as a process's method of that
            name does. By default, the state's `global_model_weights` or `model`.
          rounds_per_eval: Evaluate in the rounds whose number is a multiple of this.
          quiet: Print nothing.
        """
        layout = Layout.of(output_dir, exp_name)
        is_keras = isinstance(model, tf.keras.Model)
        is_compiled = getattr(model, "compiled_loss", None) is not None
        if not callable(model) or (is_keras and not is_compiled):
            raise InputError("model must be a compiled Keras model, or a function that evaluates.")
        if rounds_per_eval < 1:
            raise InputError(f"rounds_per_eval must be at least 1, not {rounds_per_eval}.")

        def evaluate(state: Any, round_num: int) -> object:
            if round_num % rounds_per_eval:
                return {}
            weights = (get_model_weights or _weights_in)(state)
            if is_keras:
                return _evaluate_keras(model, weights, eval_dataset)
            return model(weights, eval_dataset)

        with layout.locked():
            if path := layout.existing():
                raise InputError(f"{path} exists. Choose another experiment name, or remove it.")
            flat_hparams = _flat_hparams(hparam_dict)
            hparams_file.write(layout, flat_hparams)
            log = start_log(layout.logdir, hparams_file.shown(flat_hparams))
            return cls([ResultsFile(layout.results), log], evaluate, quiet)

    def __call__(self, server_state: Any, metrics: Mapping[str, Any], round_num: int) -> Row:
        """Evaluates and records a round. Returns its row, as a new flat dict."""
        round_num = operator.index(round_num)
        evaluated = flatten({"eval": self._evaluate(server_state, round_num)})
        row = flatten(metrics) | evaluated | {"round_num": round_num}
        for output in self._outputs:
            output.record(RunState(round_num, server_state, row))
        if not self._quiet:
            width = max(map(len, row))
            lines = [f"  {name:<{width}}  {row[name]}" for name in row if name != "round_num"]
            print(f"round {round_num}", *lines, sep="\n", flush=True)
        return dict(row)


def _flat_hparams(nested: Mapping[str, object], prefix: str = "") -> dict[str, object]:
    flat: dict[str, object] = {}
    for name, value in nested.items():
        if isinstance(value, Mapping):
            flat |= _flat_hparams(value, f"{prefix}{name}/")
        else:
            flat[f"{prefix}{name}"] = value
    return flat


def _weights_in(state: object) -> object:
    """Finds the weights under either name that TFF's processes have given them."""
    for name in ("global_model_weights", "model"):
        if isinstance(state, Mapping) and name in state:
            return state[name]
        if hasattr(state, name):
            return getattr(state, name)
    return state


def _evaluate_keras(model: tf.keras.Model, weights: Any, dataset: Any) -> Row:
    variables = model.weights
    if hasattr(weights, "trainable"):
        variables = model.trainable_weights + model.non_trainable_weights
    values = tf.nest.flatten(weights)
    if [tuple(v.shape) for v in variables] != [getattr(v, "shape", None) for v in values]:
        raise InputError(
            "The weights in the server's state do not have the model's shapes. Give the hook a "
            "built model like the one in training, or pass get_model_weights."
        )
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
    if isinstance(dataset, tf.data.Dataset) and _is_x_and_y(dataset.element_spec):
        dataset = dataset.map(lambda batch: (batch["x"], batch["y"]))
    metrics = model.evaluate(dataset, verbose=0, return_dict=True)
    if _ACCURACY not in metrics and "sparse" in str(model.loss).lower():
        accuracy = tf.keras.metrics.SparseCategoricalAccuracy()
        for x, y, *example_weights in dataset:
            accuracy.update_state(y, model(x, training=False), *example_weights)
        metrics[_ACCURACY] = accuracy.result()
    return metrics


def _is_x_and_y(spec: object) -> bool:
    """TFF's batches are often such mappings, which Keras would take for inputs alone."""
    return isinstance(spec, Mapping) and set(spec) == {"x", "y"}
