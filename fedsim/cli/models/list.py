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
_METRICS = {
    "eval/loss": "Loss",
    "eval/sparse_categorical_accuracy": "Accuracy",
    "eval/mean_absolute_error": "Abs. error",
    "eval/bits_per_character": "Bits/char",
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListConfig(RegistryConfig):
    runs: tuple[str, ...] = option((), "Only these runs, which may be given bare.")


def main(arguments: Sequence[str]) -> None:
    config = flags.parse(ListConfig, arguments, __doc__, positional="runs")
    from fedsim.registry.finding import Registry
    from fedsim.report.tables import Cell, Table

    rows = []
    for model in Registry(config.root_output_dir).select(config.runs):
        try:
            kind, found = model.facts["spec"]["model"], model.facts["metrics"]
        except InputError as error:
            _log.warning("%s", error)
            continue
        words = {"Model": str(model), "Name": model.name, "Kind": kind}
        numbers = {"Round": f"{model.round_num:,}"}
        numbers |= {title: f"{found[n]:.4f}" if n in found else "" for n, title in _METRICS.items()}
        rows.append([Cell(h, text, {}, h in numbers) for h, text in (words | numbers).items()])
    if rows:
        print(Table("models", "", rows).text(most=len(rows)))
