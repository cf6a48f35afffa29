"""usage: fedsim models show [MODEL] --root_output_dir=FOLDER [--json]

Describes a published model, with the spec that trains it.
"""

import dataclasses
import json
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fedsim.base.options import option
from fedsim.base.task import Task
from fedsim.cli import flags
from fedsim.cli.printing import print_facts
from fedsim.registry.config import OneModelConfig

if TYPE_CHECKING:
    from fedsim.data.encoding.description import Description


@dataclasses.dataclass(frozen=True, kw_only=True)
class ShowConfig(OneModelConfig):
    json: bool = option(False, "Print all that is stored but the weights, vocabulary included.")


def main(arguments: Sequence[str]) -> None:
    config = flags.parse(ShowConfig, arguments, __doc__, positional="model")
    from fedsim.training.outputs.registry import Registry

    model = Registry(config.root_output_dir).find(config.model)
    if config.json:
        print(json.dumps(model.facts, indent=1))
        return
    task = model.task
    trainable_weights, _ = model.server_weights()
    test_metrics = [
        f"{name.removeprefix('eval/')} {value:.6g}"
        for name, value in model.facts["metrics"].items()
    ]
    span = "up to its round" if model.is_best else "since the generation before"
    facts = {
        "model": f"{model} ({model.name})",
        "file": str(model.path),
        **({"holds": _holds(model.has_global_model)} if model.has_personal_models else {}),
        "round": f"{model.round_num:,}",
        "task": f"{task.kind}, from {task.input_dtype} {task.input_shape} to {task.num_outputs:,}",
        **_inputs_and_labels(model.facts.get("encoding"), task),
        "parameters": f"{sum(weight.size for weight in trainable_weights):,}",
        "clients": f"{len(model.clients()):,} {span}",
        "corpus": model.facts["corpus_id"],
        "test": ", ".join(test_metrics) or "none",
        "spec": json.dumps(model.facts["spec"]),
    }
    print_facts(facts, sys.stdout)


def _holds(has_global_model: bool) -> str:
    if has_global_model:
        return "a global model, whose scores these are, and each client's own"
    return "no global model, but each client's own, whose scores these are"


def _inputs_and_labels(encoding: "Description | None", task: Task) -> dict[str, str]:
    from fedsim.data.names import listed

    named = {
        "inputs": encoding["inputs"] if encoding else (),
        "targets": [name for name, _ in task.targets],
        "labels" if task.kind == "multi_label" else "classes": task.classes,
    }
    return {name: listed(values) for name, values in named.items() if values}
