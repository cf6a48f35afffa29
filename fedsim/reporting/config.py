"""The options of a report."""

import dataclasses

from fedsim.base.errors import InputError
from fedsim.base.options import Config, option, when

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
    rows: tuple[str, ...] = option(
        (), "The axes down the main table, as in algorithm. By default those that name a method."
    )
    columns: tuple[str, ...] = option(
        (), "The axes across it, as in data,dirichlet_alpha. By default those that name a problem."
    )
    spread: str = option(
        "std",
        "What follows the ± in that table: the standard deviation over seeds, or a 95% interval.",
        choices=("std", "interval"),
    )
    run_value: str = option(
        "last",
        "Whether a run counts with its last rounds, or with its best round on validation data.",
        choices=("last", "best"),
    )
    last_rounds: int = option(
        LAST_ROUNDS,
        "A run's value is its mean over this many rounds.",
        at_least=1,
        only=when("run_value", "last"),
    )
    target: float | None = option(
        None,
        "Count the rounds and bytes until the first metric reaches this. By default, until the "
        "runs' own --target_accuracy or --target_value.",
    )
    best_of: tuple[str, ...] = option(
        (),
        "Axes that were tuned: show each other setting at their best values. By default the "
        "learning rates and what a search has tuned, if something else varies too; none turns it "
        "off.",
    )
    panels: tuple[str, ...] = option(
        (), "The axes that get a panel for each value. By default the table's columns; or none."
    )
    curves_by: tuple[str, ...] = option(
        (),
        "What to draw learning curves against. By default rounds, and whichever others tell more.",
        choices=("rounds", "bytes", "time", "epsilon"),
    )
    against: str | None = option(
        None, "The numeric axis to draw the final score against. By default one with three values."
    )
    width: str = option(
        "page",
        "Whether figures are sized for a whole page, or for one column of two.",
        choices=("page", "column"),
    )
    rename: tuple[str, ...] = option(
        (),
        "A new name for a value, an axis or a metric, as in fedavg=Baseline or "
        "dirichlet_alpha:0.1=Skewed. Repeat it for each name.",
        or_dict=True,
    )
    order: tuple[str, ...] = option(
        (), "Values to show first, in this order, as in scaffold,fedavg or dirichlet_alpha:10."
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

    @property
    def placed_axes(self) -> list[str]:
        """The axes whose every value is to be shown, so that they cannot count as tuned."""
        panels = () if self.panels == ("none",) else self.panels
        return [*self.rows, *self.columns, *panels]

    @property
    def named_axes(self) -> list[tuple[str, str]]:
        """Each axis that a flag arranges, after that flag's name."""
        named = [(flag, axis) for flag in ("rows", "columns") for axis in getattr(self, flag)]
        named += [("panels", axis) for axis in self.panels if self.panels != ("none",)]
        return named + ([("against", self.against)] if self.against is not None else [])

    def check(self) -> None:
        super().check()
        in_table = self.rows + self.columns
        for axis in self.placed_axes:
            if in_table.count(axis) > 1:
                raise InputError(f"--rows and --columns name {axis} twice. Give it one place.")
            if axis in self.best_of:
                raise InputError(
                    f"--best_of shows only the best {axis}, so that cannot also be in --rows, "
                    "--columns or --panels. Remove one of the two."
                )
        if self.candidate and not self.baseline:
            raise InputError("--candidate has nothing to be compared with. Add --baseline.")
        if self.heat_map and (len(self.heat_map) != 2 or len(set(self.heat_map)) != 2):
            raise InputError("--heat_map takes two different axes, as ROWS,COLUMNS.")
        for name in ("root_output_dir", "output_dir"):
            if getattr(self, name) == "":
                raise InputError(f"--{name} is empty. Give a folder.")
