"""The options of a report."""

import dataclasses

from fedsim.base.errors import InputError
from fedsim.base.options import Config, option

LAST_ROUNDS = 10


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReportConfig(Config):
    """The options of `fedsim report`."""

    root_output_dir: str = option(dataclasses.MISSING, "The folder that holds the runs.")
    output_dir: str | None = option(
        None, "Where to write the report. By default the folder report, beside the runs."
    )
    only: tuple[str, ...] = option(
        (), "Keep the runs with these values, as in partition=iid,model=2nn.", or_dict=True
    )
    metrics: tuple[str, ...] = option(
        (),
        "Columns of the results to report, such as eval/auc, or just auc; the first ranks the "
        "settings. By default the runs' --monitor or else their accuracy or error on the test "
        "data, and then the metrics that they chose.",
        alias="metric",
    )
    goal: str | None = option(
        None,
        "Which end of the first metric is good. By default it follows from the name.",
        choices=("max", "min"),
    )
    last_rounds: int = option(10, "A run's value is its mean over this many rounds.", at_least=1)
    target: float | None = option(
        None,
        "Count the rounds and bytes until the first metric reaches this. By default, until the "
        "runs' own --target_accuracy or --target_value.",
    )
    best_of: tuple[str, ...] = option(
        (),
        "Axes that were tuned: show each other setting at their best values. By default the "
        "learning rates, if something else varies too; none turns it off.",
    )
    heat_map: tuple[str, ...] = option(
        (), "The two axes of the heat map, as ROWS,COLUMNS. By default it shows every setting."
    )
    baseline: tuple[str, ...] = option(
        (),
        "Compare the other settings with this one, seed by seed, as in algorithm=fedavg.",
        or_dict=True,
    )
    candidate: tuple[str, ...] = option(
        (), "Compare only this setting with --baseline.", or_dict=True
    )
    reference: str | None = option(
        None, "A CSV file of published figures: a column for each axis, and one of values."
    )

    def check(self) -> None:
        super().check()
        if self.candidate and not self.baseline:
            raise InputError("--candidate has nothing to be compared with. Add --baseline.")
        if self.heat_map and (len(self.heat_map) != 2 or len(set(self.heat_map)) != 2):
            raise InputError("--heat_map takes two different axes, as ROWS,COLUMNS.")
        for name in ("root_output_dir", "output_dir"):
            if getattr(self, name) == "":
                raise InputError(f"--{name} is empty. Give a folder.")
