"""What holds of every reader in READERS, on the files that its own `write_examples` writes."""

import pkgutil
import shutil

import numpy as np
import pytest

from fedsim.base.errors import InputError
from fedsim.base.options import options_of
from fedsim.cli.main import main
from fedsim.data import readers
from fedsim.data.parse_config import ParseConfig
from fedsim.data.reader_interface import Example, Reader
from fedsim.data.readers import READERS, get_reader

CLIENTS = ("007", "7", "NA", "O'Brien", "Zoë")
# Each client has four examples, told apart by their value.
EXAMPLES = [
    Example(client, value=10 * number + row, label=row % 2)
    for number, client in enumerate(CLIENTS)
    for row in range(4)
]


@pytest.fixture(params=READERS)
def name(request):
    return request.param


@pytest.fixture
def folder(tmp_path, cache):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


@pytest.fixture
def options(name, folder):
    """Fills `folder` with the examples in the reader's format, and gives the options it needs."""
    return get_reader(name).write_examples(folder, EXAMPLES) or {}


def test_every_file_of_the_folder_is_in_the_table():
    files = {module.name for module in pkgutil.iter_modules(readers.__path__)}
    assert files == set(READERS), "Give each reader a line in READERS, in readers/__init__.py."


def test_a_reader_that_lacks_a_piece_is_told_what_to_add(tmp_path):
    with pytest.raises(NotImplementedError, match="Add `def read"):
        Reader().read(None)
    with pytest.raises(NotImplementedError, match="Add `def write_examples"):
        Reader().write_examples(tmp_path, EXAMPLES)


def test_every_example_comes_back_with_its_label_and_client(name, folder, options, store, contents):
    stored = store(folder, **options)
    assert stored.format == name, "Set `suffixes`, to ones that no earlier reader in READERS has."
    rows = [(client, row) for client, own in contents(stored).items() for row in own]
    if stored.kind == "text":
        found = [(client, text.split()) for client, text in rows]
        expected = [(example.client, example.text.split()) for example in EXAMPLES]
    else:
        found = [(client, np.sum(x), float(label)) for client, (x, label) in rows]
        expected = EXAMPLES
    assert sorted(found) == sorted(expected)


def test_the_reader_says_where_it_found_each_part(folder, options, store):
    stored = store(folder, **options)
    parts = {"inputs", "clients"} if stored.kind == "text" else {"inputs", "clients", "label"}
    assert set(stored.found_in) == parts, "In `read`, set `build.found_in[part]` for each part."


def test_the_splits_hold_what_the_task_describes(folder, options, load, examples):
    corpus = load(folder, **options)
    task = corpus.task
    dtypes = ["int32"] if task.kind == "text" else ["float32", "uint8"]
    assert task.input_dtype in dtypes, "In `read`, give `Batch.x` as float32, or as uint8 pixels."
    for split in (corpus.train, corpus.test):
        x, y = examples(split)
        assert list(split.ids) == list(CLIENTS)
        assert (x.shape, x.dtype) == ((split.sizes.sum(), *task.input_shape), task.input_dtype)
        assert (y.shape, y.dtype) == ((len(x), *task.label_shape), task.label_dtype)
        assert task.kind == "regression" or 0 < y.max() + 1 <= task.num_outputs


def test_the_files_of_test_data_are_for_test(name, folder, options, store):
    test_folder = folder.parent / "other" / "data"
    test_folder.mkdir(parents=True)
    others = [example._replace(value=example.value + 100) for example in EXAMPLES]
    get_reader(name).write_examples(test_folder, others)
    stored = store(folder, test_data=test_folder, **options)
    sizes = {split: counts["examples"] for split, counts in stored.splits.items()}
    assert sizes == dict.fromkeys(["train", "test"], len(EXAMPLES)), "Give `Batch` the `split`."


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_gives_what_its_folder_gives(kind, folder, options, store):
    archive = shutil.make_archive(folder.parent / "packed", kind, folder.parent, folder.name)
    assert store(archive, **options).digest == store(folder, **options).digest


def test_a_copy_elsewhere_has_the_same_id(folder, options, store):
    copy = shutil.copytree(folder, folder.parent / "other" / "data")
    assert store(copy, **options).id == store(folder, **options).id


@pytest.mark.parametrize("damage", [b"", bytes(range(255, -1, -1)) * 9], ids=["empty", "noise"])
def test_unusable_files_get_one_message_and_leave_nothing(damage, folder, options, cache, capsys):
    """If this fails with a traceback, have `read` raise `ValueError` within `streams.reading`."""
    for path in folder.rglob("*"):
        if path.is_file():
            path.write_bytes(damage)
    flags = [as_flag(name, value) for name, value in options.items()]
    assert main(["corpus", "build", str(folder), *flags]) == 2
    _, message = capsys.readouterr().err.splitlines()
    assert str(folder) in message
    assert not [*cache.glob("corpora/*"), *cache.glob("drafts/*")]


def test_an_option_that_the_reader_does_not_use_is_refused(name, folder, options, store):
    used = set(get_reader(name).options)
    assert used <= set(options_of(ParseConfig)), "List only fields of ParseConfig in `options`."
    unused = "column_names" if "split_prefix" in used else "split_prefix"
    with pytest.raises(InputError, match=f"--{unused} would be ignored"):
        store(folder, **options, **{unused: "digits"})


def as_flag(name, value):
    if isinstance(value, list | tuple):
        value = ",".join(map(str, value))
    return f"--{name}={value}"
