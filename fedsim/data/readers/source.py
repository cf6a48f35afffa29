"""Source code: a repository a client, and a file or a kernel an example.

Every reader is imported whenever data is opened, so this one imports its parsers late.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from fedsim.base.errors import InputError
from fedsim.base.options import options_of
from fedsim.data.reader_interface import Batch, Build, Example, Options, Reader, Root
from fedsim.data.source.config import SourceConfig
from fedsim.data.source.languages import LANGUAGES, Language

if TYPE_CHECKING:
    from fedsim.data.source.collecting import Collector


class SourceReader(Reader):
    """Reads the files of one language, as `fedsim.data.source` prepares them."""

    chosen_by = "language"  # No suffix can tell, since repositories hold files of every kind.
    options = tuple(options_of(SourceConfig))

    def read(self, build: Build) -> Iterator[Batch]:
        from fedsim.data.source import collecting, records

        if build.config.language is None:
            raise InputError(f"Source code needs --language={'|'.join(LANGUAGES)}.")
        language = LANGUAGES[build.config.language]
        build.found_in["inputs"] = f"the {language.name} files"
        build.found_in["clients"] = "the repositories' names"
        tables = records.Records(build.database, build.previous)
        pool = ThreadPoolExecutor(collecting.workers(language))
        try:
            collector = collecting.Collector(build.config, language, tables, pool)
            for root in build.roots:
                yield from _read_root(root, language, collector, build)
        finally:
            pool.shutdown(cancel_futures=True)

    def write_examples(self, folder: Path, examples: Sequence[Example]) -> Options:
        for example in examples:
            (folder / example.client).mkdir(exist_ok=True)
            (folder / example.client / f"{example.value}.py").write_text(example.text)
        return {"language": "python"}

    def describe(self, database: sqlite3.Connection) -> dict[str, str]:
        from fedsim.data.source import records

        return records.summary(database)


def _read_root(
    root: Root, language: Language, collector: "Collector", build: Build
) -> Iterator[Batch]:
    from fedsim.data.source import records, repositories

    has_files = False
    has_examples = False
    for repository in repositories.find(root.given, root.path, language):
        for texts in collector.collect(repository, root.split):
            has_files = True
            if texts:
                has_examples = True
                yield Batch(texts, clients=repository.name, split=root.split)
    if not has_files:
        raise InputError(
            f"{root.given} holds no {language.name} files "
            f"({', '.join(language.suffixes)}). Check the path and --language."
        )
    if not has_examples:
        reasons = records.rejections(build.database, root.split)
        raise InputError(f"None of the files in {root.given} can be used: {reasons}.")
