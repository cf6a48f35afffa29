"""What holds of every reader. A new one needs a function in WRITERS."""

import json
import shutil
import sqlite3

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fedsim.base.errors import InputError
from fedsim.base.options import options_of
from fedsim.cli.main import main
from fedsim.data import tff_example
from fedsim.data.config import ReadConfig
from fedsim.data.readers import READERS, reader

CLIENTS = ("007", "7", "NA", "O'Brien", "Zoë")
# Each client has four examples, told apart by their value.
ROWS = [(client, 10 * c + i, i % 2) for c, client in enumerate(CLIENTS) for i in range(4)]
FRAME = pd.DataFrame(ROWS, columns=["who", "value", "label"])
X = FRAME[["value"]].to_numpy(np.float32)


def save_table(name, save):
    def write(folder):
        save(FRAME, folder / name)
        return {"client_column": "who"}

    return write


def idx(folder):
    shape = np.array([len(ROWS), 1, 1], ">u4").tobytes()
    images, labels = (bytes(FRAME[name].tolist()) for name in ("value", "label"))
    (folder / "images-idx3-ubyte").write_bytes(b"\0\0\x08\x03" + shape + images)
    (folder / "labels-idx1-ubyte").write_bytes(b"\0\0\x08\x01" + shape[:4] + labels)
    FRAME.to_csv(folder.parent / "ids.csv")
    return {"client_ids": [folder.parent / "ids.csv"], "client_column": "who"}


def hdf5(folder):
    with h5py.File(folder / "data.h5", "w") as file:
        for client, rows in FRAME.groupby("who"):
            file[f"examples/{client}/x"] = X[rows.index]
            file[f"examples/{client}/label"] = rows.label


def tff_sqlite(folder):
    database = sqlite3.connect(folder / "data.sqlite")
    database.execute("CREATE TABLE examples (split_name, client_id, serialized_example_proto)")
    database.execute("CREATE TABLE client_metadata (client_id, split_name, num_examples)")
    database.executemany("INSERT INTO client_metadata VALUES (?, 'train', 4)", zip(CLIENTS))
    for client, value, label in ROWS:
        example = tff_example.serialize({"x": np.float32(value), "label": np.int64(label)})
        database.execute("INSERT INTO examples VALUES ('train', ?, ?)", (client, example))
    database.commit()
    database.close()


def npz(folder):
    np.savez(folder / "data.npz", x=X, y=FRAME.label, client=FRAME.who.to_numpy(str))


def arrays(folder):
    np.save(folder / "X.npy", X)
    np.save(folder / "y.npy", FRAME.label)
    np.save(folder / "clients.npy", FRAME.who.to_numpy(str))


def cifar(folder):
    for client, rows in FRAME.groupby("who"):
        records = np.zeros((len(rows), 3073), np.uint8)
        records[:, :2] = rows[["label", "value"]]
        (folder / client).mkdir()
        records.tofile(folder / client / "data_batch_1.bin")


def cmapss(folder):
    """Each engine runs for two cycles, so the life that it has left is the row's label."""
    lines = [f"{n // 2 + 1} {2 - label} {value}\n" for n, (_, value, label) in enumerate(ROWS)]
    (folder / "train_FD001.txt").write_text("".join(lines))
    FRAME.to_csv(folder.parent / "ids.csv")
    options = {"client_ids": [folder.parent / "ids.csv"], "client_column": "who"}
    return options | {"label_column": "RUL", "ignore_columns": ["1", "2"]}


def leaf(folder):
    users = {c: {"x": X[r.index].tolist(), "y": r.label.tolist()} for c, r in FRAME.groupby("who")}
    (folder / "data.json").write_text(json.dumps({"users": CLIENTS, "user_data": users}))


def images(folder):
    for client, value, label in ROWS:
        (folder / client / str(label)).mkdir(parents=True, exist_ok=True)
        Image.new("L", (1, 1), value).save(folder / client / str(label) / f"{value}.png")


def text(folder, suffix="txt"):
    for client, value, label in ROWS:
        (folder / client).mkdir(exist_ok=True)
        (folder / client / f"{value}.{suffix}").write_text(f"value = {value}\nlabel = {label}\n")


def source(folder):
    text(folder, "py")
    return {"language": "python"}


WRITERS = {
    **{f.__name__: f for f in (idx, hdf5, tff_sqlite, npz, arrays, cifar, cmapss)},
    **{f.__name__: f for f in (leaf, images, text, source)},
    "csv": save_table("data.csv.gz", lambda frame, path: frame.to_csv(path)),
    "parquet": save_table("data.parquet", lambda frame, path: frame.to_parquet(path)),
    "jsonl": save_table("data.jsonl", lambda f, to: f.to_json(to, orient="records", lines=True)),
}

pytestmark = pytest.mark.parametrize("name", READERS)


@pytest.fixture
def data(name, tmp_path, cache):
    """A folder in the reader's format, and the options that it needs."""
    (folder := tmp_path / "data").mkdir()
    return folder, WRITERS[name](folder) or {}


def test_every_example_comes_back_with_its_label_and_client(name, data, store, contents):
    stored = store(data[0], **data[1])
    found = [
        (
            client,
            *map(int, row.split()[2::3] if stored.kind == "text" else (np.sum(row[0]), row[1])),
        )
        for client, rows in contents(stored).items()
        for row in rows
    ]
    assert (stored.format, sorted(found)) == (name, ROWS)


def test_the_reader_says_where_it_found_each_part(data, store):
    stored = store(data[0], **data[1])
    label = set() if stored.kind == "text" else {"label"}
    assert set(stored.found_in) == {"inputs", "clients", *label}


def test_the_splits_hold_what_the_task_describes(data, load, examples):
    corpus = load(data[0], **data[1])
    for split in corpus.splits().values():
        (x, y), task = examples(split), corpus.task
        assert list(split.ids) == list(CLIENTS)
        assert (x.shape, x.dtype) == ((split.sizes.sum(), *task.input_shape), task.input_dtype)
        assert (y.shape, y.dtype) == ((len(x), *task.label_shape), task.label_dtype)
        assert task.kind == "regression" or 0 < y.max() + 1 <= task.num_outputs


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_gives_what_its_folder_gives(kind, data, store):
    folder, options = data
    archive = shutil.make_archive(folder.parent / "packed", kind, folder.parent, folder.name)
    assert store(archive, **options).digest == store(folder, **options).digest


def test_a_copy_elsewhere_has_the_same_id(data, store):
    folder, options = data
    copy = shutil.copytree(folder, folder.parent / "other" / "data")
    assert store(copy, **options).id == store(folder, **options).id


@pytest.mark.parametrize("damage", [b"", bytes(range(255, -1, -1)) * 9], ids=["empty", "noise"])
def test_unusable_files_get_one_message_and_leave_nothing(damage, data, cache, capsys):
    folder, options = data
    for path in (path for path in folder.rglob("*") if path.is_file()):
        path.write_bytes(damage)
    values = {n: ",".join(map(str, v)) if isinstance(v, list) else v for n, v in options.items()}
    flags = [f"--{name}={value}" for name, value in values.items()]
    assert main(["corpus", "build", str(folder), *flags]) == 2
    _, message = capsys.readouterr().err.splitlines()
    assert str(folder) in message
    assert not [*cache.glob("corpora/*"), *cache.glob("drafts/*")]


def test_an_option_that_the_reader_does_not_use_is_refused(name, data, store):
    assert set(reader(name).OPTIONS) <= set(options_of(ReadConfig))
    unused = {"column_names": ["a"]} if name == "tff_sqlite" else {"split_prefix": "digits"}
    with pytest.raises(InputError, match=f"--{min(unused)} would be ignored"):
        store(data[0], **data[1], **unused)
