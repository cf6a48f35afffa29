"""usage: fedsim report --root_output_dir=FOLDER [--flag=value ...]

Compares the runs in a folder, which may still be going. Prints the main tables, and writes a
page, figures (PNG, PDF), tables (CSV, Markdown, LaTeX) and a paper's experiment section. The
hyperparameters that vary are the axes, and seeds are repeats.
"""

from collections.abc import Sequence

from fedsim.cli import flags
from fedsim.reporting.config import ReportConfig


def main(arguments: Sequence[str]) -> None:
    config = flags.parse(
        ReportConfig, arguments, __doc__, positional="root_output_dir", repeated=["rename"]
    )
    from fedsim.reporting.document import Report

    report = Report(config)
    page = report.write()
    print(report.text())
    print(f"\nWrote {page}, with its figures and tables beside it.")
