"""Which values of `--model` mean a pretrained model."""

import os

from fedsim.base import user_code

HUB_PREFIX = "hf://"


def is_on_hub(name: str) -> bool:
    return name.startswith(HUB_PREFIX)


def is_hub_name_or_folder(name: str) -> bool:
    """A path counts even if nothing is there now, so that a stored config still opens."""
    if is_on_hub(name):
        return True
    if user_code.is_reference(name) or name.partition(":")[0].endswith(".py"):
        return False
    return "/" in name or os.path.isdir(name)  # noqa: PTH112, since Path("") is a folder.
