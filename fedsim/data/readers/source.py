"""Source code: a repository a client, and a file or a kernel an example."""

import sqlite3
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from fedsim.base.errors import InputError
from fedsim.base.options import options_of
from fedsim.data.reader_interface import Batch, Build
from fedsim.data.source import collecting, records, repositories
from fedsim.data.source.config import SourceConfig
from fedsim.data.source.languages import LANGUAGES

OPTIONS = tuple(options_of(SourceConfig))


def matches(name: str) -> bool:
    return False  # --language chooses this reader: repositories hold files of every kind.


def read(build: Build) -> Iterator[Batch]:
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
            files = examples = 0
            for repository in repositories.find(root.given, root.path, language):
                for texts in collector.collect(repository, root.split):
                    files, examples = files + 1, examples + len(texts)
                    if texts:
                        yield Batch(texts, clients=repository.name, split=root.split)
            if not files:
                raise InputError(
                    f"{root.given} holds no {language.name} files "
                    f"({', '.join(language.suffixes)}). Check the path and --language."
                )
            if not examples:
                why = records.rejections(build.database, root.split)
                raise InputError(f"None of the files in {root.given} can be used: {why}.")
    finally:
        pool.shutdown(cancel_futures=True)


def describe(database: sqlite3.Connection) -> dict[str, str]:
    return records.summary(database)
