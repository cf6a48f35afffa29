import numpy as np
import pytest

from fedsim.data.building.finding import find_or_build
from fedsim.data.config import CorpusConfig, ReadConfig
from fedsim.data.loading import load_corpus


@pytest.fixture
def write(tmp_path):
    """Writes {path: text or bytes} under a folder, and returns the folder."""

    def write(files, folder="repos"):
        for name, content in files.items():
            path = tmp_path / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / folder

    return write


@pytest.fixture
def table(write):
    """Writes one file and returns its path."""
    return lambda content, name="table.csv": write({name: content}, "tables") / name


@pytest.fixture(scope="session")
def store():
    return lambda data, **options: find_or_build(ReadConfig(data=data, **options))


@pytest.fixture(scope="session")
def load():
    return lambda data, **options: load_corpus(CorpusConfig(data=data, **options))


@pytest.fixture(scope="session")
def examples():
    """The x and y of a whole split."""
    return lambda split: split.load(np.arange(len(split.ids)))


@pytest.fixture(scope="session")
def contents():
    """A stored split as {client: its texts, or its (inputs, label) pairs}."""

    def contents(stored, split="train"):
        if stored.kind == "text":
            rows = list(stored.strings("x"))
        else:
            labels = [
                stored.classes[y] if stored.classes else y for y in stored.array("y").tolist()
            ]
            rows = list(zip(stored.array("x").tolist(), labels, strict=True))
        ids, groups = stored.strings("ids"), stored.groups(split)
        return {
            ids[client]: [rows[row] for row in own]
            for client, own in zip(groups.clients, groups.by_client(), strict=True)
        }

    return contents
