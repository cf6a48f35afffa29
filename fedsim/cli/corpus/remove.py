"""usage: fedsim corpus remove ID

Deletes a stored corpus, but not the files it came from.
"""

import dataclasses
from collections.abc import Sequence

from fedsim.base.options import Config, option
from fedsim.cli import flags
from fedsim.data.store import cache


@dataclasses.dataclass(frozen=True, kw_only=True)
class RemoveConfig(Config):
    data: str = option(dataclasses.MISSING, "The corpus's id, as `fedsim corpus list` shows it.")


def main(arguments: Sequence[str]) -> None:
    config = flags.parse(RemoveConfig, arguments, __doc__, positional="data")
    corpus_id = cache.remove(config.data)
    print(f"Removed {corpus_id}.")
