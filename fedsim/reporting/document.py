"""Puts the sections together: as text for the terminal, as files, and for a notebook."""

import base64
import io
import json
import os
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from fedsim.base import files, interpreter, notebook
from fedsim.base.errors import InputError
from fedsim.base.options import by_declared_names, options_of
from fedsim.data.files import streams
from fedsim.reporting import drawing, paper, personal_scores, reference, tuning_warnings
from fedsim.reporting.analysis import Analysis
from fedsim.reporting.config import ReportConfig
from fedsim.reporting.names import plain
from fedsim.reporting.reference import Reference
from fedsim.reporting.sections import (
    client_spread,
    comparison,
    curves,
    heat_map,
    main_table,
    participation,
    run_list,
    setup,
    summary,
    target,
    trend,
    tuned_values,
    windows,
)
from fedsim.reporting.sections.parts import Section

PAGE = "report.html"
_MANIFEST = ".report.json"  # Lists the files that a report wrote.
_MANIFEST_VERSION = 1
_TERMINAL_WIDTH = 100


def report(root_output_dir: str | os.PathLike[str], **options: Any) -> "Report":
    """Writes what `fedsim report` does, and returns the report. `options` are its other flags.

    A notebook shows the report, and `print` gives the command's text.

    Raises:
      InputError: The folder holds no results, or an option does not suit them.
    """
    given = by_declared_names("fedsim.report", options_of(ReportConfig), options)
    config = ReportConfig(root_output_dir=os.fspath(root_output_dir), **given)
    with interpreter.random_state_restored():
        made = Report(config)
        made.write()
    return made


class Report:
    """The report on a folder of runs.

    Everything is computed before anything is written, so a refusal leaves no trace.
    """

    def __init__(self, config: ReportConfig):
        analysis = Analysis(config)
        self._root = analysis.root
        self.folder = Path(config.output_dir or self._root / "report").expanduser()
        published = None
        if config.reference is not None:
            published = reference.load(Path(config.reference).expanduser(), analysis)
        with drawing.styled(config.width):
            sections = _make_sections(analysis, published)

        warnings = analysis.warnings + tuning_warnings.warnings(analysis)
        warnings += personal_scores.warnings(analysis.runs, analysis.metric.column)
        for section in sections:
            warnings += section.warnings
        if published and published.num_unmatched:
            warnings.append(
                f"Rows of {config.reference} that fit no run: {published.num_unmatched}."
            )

        self.overview = plain(run_list.overview(analysis))
        self.warnings = [plain(warning) for warning in warnings]
        self.sections = [each for each in sections if each.tables or each.pictures or each.setup]

    @property
    def page(self) -> Path:
        """The HTML page, beside which are the figures and tables."""
        return self.folder / PAGE

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Each table as its CSV file has it, by the name of that file, such as "summary"."""
        found = (table for section in self.sections for table in section.tables)
        return {table.name: pd.read_csv(io.BytesIO(table.csv())) for table in found}

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return self._rendered("notebook.html")

    def text(self) -> str:
        """Returns the overview, the main tables and the warnings, for the terminal."""
        blocks = [textwrap.fill(self.overview, _TERMINAL_WIDTH)]
        for section in self.sections:
            if section.printed:
                table = section.tables[0]
                blocks.append(textwrap.fill(plain(table.caption), _TERMINAL_WIDTH))
                blocks.append(table.text())
        for warning in self.warnings:
            blocks.append(textwrap.fill(f"Warning: {warning}", _TERMINAL_WIDTH))
        return "\n\n".join(blocks)

    def write(self) -> Path:
        """Writes the files, and returns the page. An earlier report's other files are removed."""
        contents = self._contents()
        earlier = self._earlier_files()
        self._refuse_to_replace_others(contents.keys() - earlier)
        stale = earlier - contents.keys()
        manifest = {"format_version": _MANIFEST_VERSION, "files": list(contents)}
        # The list comes first, so that a report that is cut short is still known by its files.
        contents = {_MANIFEST: json.dumps(manifest).encode()} | contents
        with files.writing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            for path in list(self.folder.iterdir()):
                if path.name in stale:
                    path.unlink()
        for name, content in contents.items():
            with files.atomic(self.folder / name) as file:
                file.write(content)
        return self.page

    def _contents(self) -> dict[str, bytes]:
        """Returns the content of each file, by its name."""
        contents = {}
        for section in self.sections:
            for table in section.tables:
                contents[f"{table.name}.csv"] = table.csv()
                contents[f"{table.name}.md"] = table.markdown().encode()
                contents[f"{table.name}.tex"] = table.latex().encode()
            for picture in section.pictures:
                contents[f"{picture.name}.png"] = picture.png
                contents[f"{picture.name}.pdf"] = picture.pdf
        contents |= {name: text.encode() for name, text in paper.files(self.sections).items()}
        contents[PAGE] = self._rendered("page.html").encode()
        return contents

    def _refuse_to_replace_others(self, names: Iterable[str]) -> None:
        """A paper's folder may well have a table.tex or a setup.tex of its author's."""
        if self.page.exists() and not (self.folder / _MANIFEST).exists():
            return  # It is a report that was copied without its hidden list.
        for name in sorted(names):
            if (self.folder / name).exists():
                raise InputError(
                    f"{self.folder / name} is not from a report, and this one would replace it. "
                    "Move it, or choose another --output_dir."
                )

    def _earlier_files(self) -> set[str]:
        path = self.folder / _MANIFEST
        with streams.reading(path, "the list of a report's files", KeyError, TypeError):
            if not path.exists():
                return set()
            return set(json.loads(path.read_bytes())["files"])

    def _rendered(self, template_name: str) -> str:
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("fedsim.reporting"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
        environment.filters["plain"] = plain
        template = environment.get_template(template_name)
        return template.render(
            report=self, title=self._root.resolve().name, no_maths=notebook.NO_MATHS
        )


def _make_sections(analysis: Analysis, published: Reference | None) -> list[Section]:
    """Returns the sections in the page's order, which begins with those that a paper would have."""
    # These can refuse a flag, so they come before the slow drawing of the rest.
    comparison_section = comparison.section(analysis)
    heat_map_section = heat_map.section(analysis)
    trend_section = trend.section(analysis)
    table_section = main_table.section(analysis)
    # Published figures stand beside whatever ranks the settings.
    published_rounds = published if analysis.ranking_target else None
    published_values = None if analysis.ranking_target else published
    sections = [
        setup.section(analysis),
        table_section,
        tuned_values.section(analysis),
        curves.section(analysis),
        trend_section,
        client_spread.section(analysis),
        target.section(analysis, published_rounds),
        summary.section(analysis, published_values, has_main_table=table_section is not None),
        heat_map_section,
        comparison_section,
        participation.section(analysis),
        windows.section(analysis),
        run_list.section(analysis),
    ]
    return [section for section in sections if section]
