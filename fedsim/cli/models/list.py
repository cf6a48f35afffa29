"""usage: fedsim models list [RUN ...] --root_output_dir=FOLDER

Lists the generations that the runs have published, with their test metrics.
"""

import dataclasses
import logging
from collections.abc import Sequence

from fedsim.base.errors import InputError
from fedsim.base.options import option
from fedsim.cli import flags
from fedsim.registry.config import RegistryConfig

_log = logging.getLogger(__name__)
_HEADING_BY_METRIC = {
    "eval/loss": "Loss",
    "eval/sparse_categorical_accuracy": "Accuracy",
    "eval/binary_accuracy": "Label accuracy",
    "eval/mean_absolute_error": "Abs. error",
    "eval/bits_per_character": "Bits/char",
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListConfig(RegistryConfig):
    runs: tuple[str, ...] = option((), "Only these runs, which may be given bare.")


def main(arguments: Sequence[str]) -> None:
    config = flags.parse(ListConfig, arguments, __doc__, positional="runs")
    from fedsim.reporting.tables import Cell, Table
    from fedsim.training.outputs.registry import Registry

    rows = []
    for model in Registry(config.root_output_dir).with_best(config.runs):
        try:
            facts = model.facts
        except InputError as error:
            _log.warning("%s", error)
            continue
        row = [
            Cell("Model", str(model), {}, is_number=False),
            Cell("Name", model.name, {}, is_number=False),
            Cell("Kind", facts["spec"]["model"], {}, is_number=False),
            Cell("Scores of", "" if model.has_global_model else "own models", {}, is_number=False),
            Cell("Round", f"{model.round_num:,}", {}),
        ]
        metrics = facts["metrics"]
        for name, heading in _HEADING_BY_METRIC.items():
            text = f"{metrics[name]:.4f}" if name in metrics else ""
            row.append(Cell(heading, text, {}))
        rows.append(row)
    if rows:
        print(Table("models", "", rows).text(max_rows=len(rows)))
