"""usage: fedsim corpus list

Lists the corpora in the cache folder, oldest first.
"""

import os
import time
from collections.abc import Sequence

from fedsim.base.errors import InputError
from fedsim.base.files import cache_folder
from fedsim.base.options import Config
from fedsim.cli import flags
from fedsim.data.store import cache
from fedsim.data.store.stored import Stored

_ROW = "{:<16}  {:<16}  {:<14}  {:>9}  {:>11}  {:>9}  {}"
_MEBIBYTE = 2**20


def main(arguments: Sequence[str]) -> None:
    flags.parse(Config, arguments, __doc__)
    cache.sweep()
    file_stats = {corpus_id: cache.path_of(corpus_id).stat() for corpus_id in cache.ids()}
    if not file_stats:
        print(f"No corpora in {cache_folder()}. Make one with: fedsim corpus build PATH")
        return
    print(_ROW.format("id", "built", "task", "clients", "examples", "MiB", "from"))
    for corpus_id in sorted(file_stats, key=lambda corpus_id: file_stats[corpus_id].st_mtime_ns):
        print(_row(corpus_id, file_stats[corpus_id]))


def _row(corpus_id: str, file_stat: os.stat_result) -> str:
    try:
        stored = Stored.open(corpus_id)
    except InputError as error:
        return f"{corpus_id}  {error}"
    num_clients = stored.splits["train"]["clients"]
    num_examples = sum(split["examples"] for split in stored.splits.values())
    return _ROW.format(
        corpus_id,
        time.strftime("%Y-%m-%d %H:%M", time.localtime(file_stat.st_mtime)),
        stored.kind,
        f"{num_clients:,}" if num_clients else "none",
        f"{num_examples:,}",
        f"{file_stat.st_size / _MEBIBYTE:,.1f}",
        stored.source,
    )
