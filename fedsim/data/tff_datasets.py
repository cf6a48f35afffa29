"""TFF's published data sets, as `--data=tff:NAME`, through TFF's own download and cache."""

import subprocess
import sys
import tempfile
from pathlib import Path

from fedsim.base import files
from fedsim.base.errors import InputError, did_you_mean

PREFIX = "tff:"
FILES = {
    "cifar100": "cifar100.sqlite",
    "emnist": "emnist_all.sqlite",
    "shakespeare": "shakespeare.sqlite",
}
SYNTHETIC = "_synthetic"


def locate(data: str) -> str:
    """Returns the path of the data set's file, or the corpus id of its synthetic stand-in."""
    choices = [PREFIX + name + ending for ending in ("", SYNTHETIC) for name in FILES]
    name = data.removeprefix(PREFIX)
    if PREFIX + name not in choices:
        raise InputError(
            f'--data cannot be "{data}". Choose from: {", ".join(choices)}.'
            + did_you_mean(data, choices)
        )
    if name.endswith(SYNTHETIC):
        return _in_new_process(name)
    path = Path.home() / ".tff" / FILES[name]
    if not path.exists():
        _download(name, path)
    return str(path)


def _download(name: str, path: Path) -> None:
    print(f"Downloading TFF's {name} to {path}.", file=sys.stderr)
    with files.writing(path.parent):
        path.parent.mkdir(exist_ok=True)
        # TFF writes in place, and would later take half a download for the whole.
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            _in_new_process(name, folder)
            (Path(folder) / path.name).replace(path)


def _in_new_process(name: str, *arguments: str) -> str:
    """A run must set TensorFlow up before it is imported, so this process may not import it."""
    command = [sys.executable, "-m", "fedsim.data.tff_download", name, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        cause = done.stdout.strip() or f"exit status {done.returncode}"
        raise InputError(
            f"TFF could not get {name}: {cause}. Check the network and the disk, or give "
            "a copy of the data as --data."
        )
    return done.stdout.strip()
