"""Puts the sections together: as text for the terminal, as files, and for a notebook."""

import base64
import io
import json
import os
import textwrap
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from fedsim.base import files, interpreter, notebook
from fedsim.base.options import by_declared_names, options_of
from fedsim.data.files import streams
from fedsim.reporting import drawing, grid_edges, personal_scores, reference
from fedsim.reporting.analysis import Analysis
from fedsim.reporting.config import ReportConfig
from fedsim.reporting.labels import plain
from fedsim.reporting.reference import Reference
from fedsim.reporting.sections import (
    client_spread,
    comparison,
    curves,
    heat_map,
    participation,
    run_list,
    summary,
    target,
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
        self._root = Path(config.root_output_dir).expanduser()
        self.folder = Path(config.output_dir or self._root / "report").expanduser()
        published = None
        if config.reference is not None:
            published = reference.load(Path(config.reference).expanduser(), analysis)
        with drawing.styled():
            sections, has_heat_map = _make_sections(analysis, published)

        warnings = grid_edges.tuned_axis_warnings(analysis)
        if not has_heat_map:  # A sweep, or one axis. A heat map has these warnings itself.
            warnings += grid_edges.best_setting_warnings(analysis, analysis.axes)
        warnings += personal_scores.warnings(analysis.runs, analysis.metric.column)
        for section in sections:
            warnings += section.warnings
        if published and published.num_unmatched:
            warnings.append(
                f"Rows of {config.reference} that fit no run: {published.num_unmatched}."
            )

        self.overview = plain(run_list.overview(analysis))
        self.warnings = [plain(warning) for warning in warnings]
        self.sections = [section for section in sections if section.tables or section.pictures]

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
        stale = self._earlier_files() - contents.keys()
        manifest = {"format_version": _MANIFEST_VERSION, "files": list(contents)}
        contents[_MANIFEST] = json.dumps(manifest).encode()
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
        contents[PAGE] = self._rendered("page.html").encode()
        return contents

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


def _make_sections(analysis: Analysis, published: Reference | None) -> tuple[list[Section], bool]:
    """Returns the sections in the page's order, and whether the heat map is among them."""
    # These two can refuse a flag, so they come before the slow drawing of the rest.
    comparison_section = comparison.section(analysis)
    heat_map_section = heat_map.section(analysis)
    sections = [
        # Published figures stand beside whatever ranks the settings.
        target.section(analysis, published if analysis.ranking_target else None),
        summary.section(analysis, None if analysis.ranking_target else published),
        curves.section(analysis),
        heat_map_section,
        comparison_section,
        client_spread.section(analysis),
        participation.section(analysis),
        windows.section(analysis),
        run_list.section(analysis),
    ]
    return [section for section in sections if section], heat_map_section is not None
