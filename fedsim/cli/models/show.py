"""usage: fedsim models show [MODEL] --root_output_dir=FOLDER [--json]

Describes a published model, with the spec that trains it.
"""

import dataclasses
import json
import sys
from collections.abc import Sequence

from fedsim.base.options import option
from fedsim.cli import flags
from fedsim.cli.printing import print_facts
from fedsim.registry.config import OneModelConfig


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
    trainable_weights, _ = model.weights()
    test_metrics = [
        f"{name.removeprefix('eval/')} {value:.6g}"
        for name, value in model.facts["metrics"].items()
    ]
    facts = {
        "model": f"{model} ({model.name})",
        "file": str(model.path),
        "round": f"{model.round_num:,}",
        "task": f"{task.kind}, from {task.input_dtype} {task.input_shape} to {task.num_outputs:,}",
        "parameters": f"{sum(weight.size for weight in trainable_weights):,}",
        "clients": f"{len(model.clients()):,} since the generation before",
        "corpus": model.facts["corpus_id"],
        "test": ", ".join(test_metrics) or "none",
        "spec": json.dumps(model.facts["spec"]),
    }
    print_facts(facts, sys.stdout)
