"""CIFAR's binary batches."""

import shutil

import numpy as np
import pytest

from fedsim.base.errors import InputError

IMAGE = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)


def record(*labels):
    return bytes(labels) + b"".join(IMAGE[:, :, channel].tobytes() for channel in range(3))


def lines(word, count):
    return "".join(f"{word}{number}\n" for number in range(count)) + "\n"


def test_cifar_10s_batches_are_one_training_part(write, store, contents):
    files = {"data_batch_1.bin": record(3), "data_batch_2.bin": record(9)}
    files |= {"test_batch.bin": record(3), "batches.meta.txt": lines("class", 10)}
    folder = write(files | {"readme.html": ""}, "cifar-10-batches-bin")
    stored = store(shutil.make_archive(folder, "gztar", folder.parent, folder.name))
    assert contents(stored) == {"": [(IMAGE.tolist(), "class3"), (IMAGE.tolist(), "class9")]}
    assert (stored.splits["test"], stored.notes) == ({"examples": 1, "clients": 0}, [])


@pytest.mark.parametrize(
    ("column", "classes"), [(None, ["fine50", "fine99"]), ("coarse_label", ["wide1", "wide19"])]
)
def test_cifar_100_has_two_labels(column, classes, write, store):
    files = dict.fromkeys(["train.bin", "test.bin"], record(1, 50) + record(19, 99))
    files["fine_label_names.txt"] = lines("fine", 100)
    files["coarse_label_names.txt"] = lines("wide", 20)
    stored = store(write(files), label_column=column)
    assert stored.classes == classes
    np.testing.assert_array_equal(stored.array("x")[3], IMAGE)


@pytest.mark.parametrize(
    ("content", "message"), [(record(1)[:-1], "ends within a record"), (record(10), "not CIFAR's")]
)
def test_a_damaged_batch_is_refused(content, message, table, store):
    with pytest.raises(InputError, match=message):
        store(table(content, "data_batch_1.bin"))


def test_another_programs_train_bin_is_not_taken_for_cifar(write, store):
    assert store(write({"input.txt": "To be or not.", "train.bin": b"1234"})).format == "text"
