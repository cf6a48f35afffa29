"""Where fedsim keeps what it can make again."""

import os
from pathlib import Path

import platformdirs


def cache() -> Path:
    folder = os.environ.get("FEDSIM_CACHE") or platformdirs.user_cache_dir("fedsim")
    return Path(folder).expanduser().resolve()
