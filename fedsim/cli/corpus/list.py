"""`fedsim corpus list`."""

import time
from collections.abc import Sequence

from fedsim.base import folders
from fedsim.base.errors import InputError
from fedsim.base.options import Config
from fedsim.cli import flags
from fedsim.data.store import cache
from fedsim.data.store.stored import Stored

USAGE = "usage: fedsim corpus list\n\nLists the corpora in the cache folder, oldest first."

_ROW = "{:<16}  {:<16}  {:<14}  {:>9}  {:>11}  {:>9}  {}"


def main(arguments: Sequence[str]) -> None:
    flags.parse(Config, arguments, USAGE)
    cache.sweep()
    files = {corpus_id: cache.path_of(corpus_id).stat() for corpus_id in cache.ids()}
    if not files:
        print(f"No corpora in {folders.cache()}. Make one with: fedsim corpus build PATH")
        return
    print(_ROW.format("id", "built", "task", "clients", "examples", "MiB", "from"))
    for corpus_id, file in sorted(files.items(), key=lambda item: item[1].st_mtime_ns):
        try:
            stored = Stored.open(corpus_id)
        except InputError as error:
            print(f"{corpus_id}  {error}")
            continue
        built = time.strftime("%Y-%m-%d %H:%M", time.localtime(file.st_mtime))
        clients = stored.splits["train"]["clients"]
        examples = sum(split["examples"] for split in stored.splits.values())
        counts = (
            f"{clients:,}" if clients else "none",
            f"{examples:,}",
            f"{file.st_size / 2**20:,.1f}",
        )
        print(_ROW.format(corpus_id, built, stored.kind, *counts, stored.source))
