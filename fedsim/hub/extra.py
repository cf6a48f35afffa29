"""Importing the libraries of the extra `pretrained`."""

import importlib
import importlib.util
from types import ModuleType

from fedsim.base.errors import InputError

_LIBRARIES = ("huggingface_hub", "keras_hub", "safetensors", "tokenizers")


def require() -> None:
    """Refuses an installation that lacks any of them, without the time that importing takes."""
    if missing := [name for name in _LIBRARIES if importlib.util.find_spec(name) is None]:
        raise InputError(
            f"A pretrained --model needs {', '.join(missing)}. Install fedsim with its extra "
            '`pretrained`: in a clone, pip install ".[pretrained]".'
        )


def library(name: str) -> ModuleType:
    """Imports one of them."""
    require()
    return importlib.import_module(name)
