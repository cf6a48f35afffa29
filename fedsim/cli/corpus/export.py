"""usage: fedsim corpus export ID_OR_PATH --output=PATH [--flag=value ...]

Writes a corpus's texts to a folder or one file, or its splits in TFF's SQLite format.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from fedsim.base.errors import InputError
from fedsim.base.options import changed, option, options_of
from fedsim.cli import flags
from fedsim.data.config import CorpusConfig, ReadConfig
from fedsim.data.source import export as text_export


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportConfig(text_export.TextExportConfig, CorpusConfig):
    output: str = option(dataclasses.MISSING, "The file or folder to make. It must not exist.")
    export_format: str | None = option(
        None,
        "By default tff_sqlite if --output ends in .sqlite or .db, else text.",
        choices=("tff_sqlite", "text"),
    )

    @property
    def as_text(self) -> bool:
        """Whether to write text, and not TFF's SQLite format."""
        if self.export_format:
            return self.export_format == "text"
        return not self.output.lower().endswith((".sqlite", ".sqlite3", ".db"))

    def check(self) -> None:
        super().check()
        if self.as_text:
            format_name = "text"
            unused = options_of(CorpusConfig).keys() - options_of(ReadConfig).keys()
        else:
            format_name = "TFF's SQLite format"
            unused = {"atomizer", "batching", "sequence_length"}
            unused.update(options_of(text_export.TextExportConfig))
        ignored = unused & changed(self).keys()
        if ignored:
            raise InputError(
                f"--{min(ignored)} would be ignored in an export as {format_name}. Remove it."
            )


def main(arguments: Sequence[str]) -> None:
    config = flags.parse(ExportConfig, arguments, __doc__, positional="data", spec=CorpusConfig)
    from fedsim.data import tff_export
    from fedsim.data.building.finding import find_or_build

    stored = find_or_build(config)
    export = text_export.export if config.as_text else tff_export.export
    summary = export(stored, Path(config.output).expanduser(), config)
    print(summary)
