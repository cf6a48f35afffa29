"""What each name of a published data set stands for."""

import gzip
import importlib.resources
import io
import re
import shutil
import struct
import tarfile

import h5py
import numpy as np
import pandas as pd
import pytest

from fedsim.base import flagfiles
from fedsim.base.errors import InputError
from fedsim.cli.main import main
from fedsim.data.datasets.catalog import DATASETS


def idx_files():
    def idx(*shape):
        header = struct.pack(f">{len(shape) + 1}I", 0x800 + len(shape), *shape)
        return gzip.compress(header + (np.arange(np.prod(shape)) % 3).astype("u1").tobytes())

    files = {}
    for part, count in (("train", 6), ("t10k", 3)):
        files[f"{part}-images-idx3-ubyte.gz"] = idx(count, 28, 28)
        files[f"{part}-labels-idx1-ubyte.gz"] = idx(count)
    return files


def archive(name, members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=f"w:{name.rpartition('.')[2]}") as tar:
        for member, content in members.items():
            entry = tarfile.TarInfo(member)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return {name: packed.getvalue()}


def tff_archive(stem, features):
    """Three clients, with two examples each to train on and one to test."""
    members = {}
    for split, count in (("train", 2), ("test", 1)):
        content = io.BytesIO()
        with h5py.File(content, "w") as file:
            for client in "abc":
                for name, array in features.items():
                    file[f"examples/{client}/{name}"] = array[:count]
        members[f"{stem}_{split}.h5"] = content.getvalue()
    return archive(f"{stem}.tar.bz2", members)


def cifar_records(count, labels):
    return b"".join(bytes([row % 3] * (labels + 3072)) for row in range(count))


CIFAR_10 = {
    "cifar-10-batches-bin/data_batch_1.bin": cifar_records(3, 1),
    "cifar-10-batches-bin/data_batch_2.bin": cifar_records(3, 1),
    "cifar-10-batches-bin/test_batch.bin": cifar_records(3, 1),
    "cifar-10-batches-bin/readme.html": b"<html></html>",
}
CIFAR_100 = {
    "cifar-100-binary/train.bin": cifar_records(6, 2),
    "cifar-100-binary/test.bin": cifar_records(3, 2),
}
EMNIST = {"pixels": np.ones((2, 28, 28), np.float32), "label": np.int32([0, 1])}
SHAKESPEARE = {"snippets": np.array([b"To be", b"or not"])}

# Small files in each publisher's layout, and the task and the number of clients that they hold.
STAND_INS = {
    "mnist": (idx_files(), "classification", 0),
    "fashion_mnist": (idx_files(), "classification", 0),
    "cifar10": (archive("cifar-10-binary.tar.gz", CIFAR_10), "classification", 0),
    "cifar100": (archive("cifar-100-binary.tar.gz", CIFAR_100), "classification", 0),
    "emnist": (tff_archive("fed_emnist", EMNIST), "classification", 3),
    "shakespeare": (tff_archive("shakespeare", SHAKESPEARE), "text", 3),
}


@pytest.mark.parametrize("name", STAND_INS)
def test_a_name_alone_opens_files_in_the_publishers_layout(name, publish, store):
    contents, kind, clients = STAND_INS[name]
    publish(name, contents)
    stored = store(name)
    assert stored.kind == kind
    assert stored.splits == {
        "train": {"examples": 6, "clients": clients},
        "test": {"examples": 3, "clients": clients},
    }


@pytest.mark.parametrize("name", DATASETS)
def test_an_entry_is_well_formed_and_documented(name, pytestconfig):
    dataset = DATASETS[name]
    page = (pytestconfig.rootpath / "docs/reference/datasets.md").read_text()
    assert f"| `{name}` |" in page and dataset.address in page
    assert dataset.files and dataset.address.endswith("/")
    for file in dataset.files:
        assert re.fullmatch("sha256:[0-9a-f]{64}|md5:[0-9a-f]{32}", file.checksum)
    assert {dataset.data, dataset.test_data} <= {None, *(file.name for file in dataset.files)}


def test_a_path_that_exists_wins_over_a_name(mirror, store, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "parkinsons").mkdir()
    (tmp_path / "parkinsons/mine.csv").write_text("x,label\n1,0\n2,1\n")
    assert store("parkinsons").splits["train"]["examples"] == 2
    assert mirror.requests == []
    assert "parkinsons is a path here" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("MNIST", "mnist"), ("cifar-100", "cifar100"), ("shakespear", "shakespeare")],
)
def test_a_misspelt_name_gets_a_suggestion(typed, meant, store):
    with pytest.raises(InputError, match=f'Did you mean "{meant}"'):
        store(typed)


def test_other_files_in_a_sets_folder_are_not_read(publish, store, cache):
    publish("mnist", idx_files())
    folder = cache / "datasets/mnist"
    folder.mkdir(parents=True)
    for name, content in idx_files().items():  # As torchvision leaves them.
        (folder / name.removesuffix(".gz")).write_bytes(gzip.decompress(content))
    assert store("mnist").splits["train"]["examples"] == 6


def test_real_mnist_put_by_hand_is_the_corpus_of_its_folder(shared, store, mirror, cache):
    shutil.copytree(shared / "data/mnist", cache / "datasets/mnist", copy_function=shutil.copyfile)
    (cache / "datasets/mnist").chmod(0o755)
    assert store("mnist").id == store(shared / "data/mnist").id
    assert mirror.requests == []


def test_heart_disease_is_prepared_to_flambys_sizes(real_mirror, load, cache):
    corpus = load("heart_disease")
    assert corpus.train.sizes.tolist() == [199, 172, 30, 85]
    assert corpus.test.sizes.tolist() == [104, 89, 16, 45]
    assert (corpus.task.input_shape, corpus.classes) == ((13,), ("0", "1"))
    for hospital in np.arange(4)[:, None]:
        assert np.abs(corpus.train.load(hospital)[0].mean(axis=0)).max() < 1e-5
    raw = load(cache / "datasets/heart_disease")
    assert raw.train.sizes.sum() + raw.test.sizes.sum() == 920


@pytest.mark.parametrize(
    ("flags", "label", "also_left_out"),
    [
        ({}, "total_UPDRS", set()),
        ({"label_column": "motor updrs"}, "motor_UPDRS", set()),
        ({"label_column": "sex"}, "sex", {"sex"}),
        ({"ignore_columns": ["age"]}, "total_UPDRS", {"age"}),
        ({"ignore_columns": ["total_UPDRS"]}, "motor_UPDRS", set()),
        ({"client_column": "age"}, "total_UPDRS", {"age"}),
        ({"weight_column": "motor_UPDRS"}, "total_UPDRS", set()),
    ],
)
def test_parkinsons_never_has_a_score_or_the_patient_as_an_input(
    flags, label, also_left_out, real_mirror, store, shared
):
    columns = pd.read_csv(shared / "data/tables/parkinsons/parkinsons_updrs.data", nrows=0)
    stored = store("parkinsons", **flags)
    assert stored.found_in["label"] == f'the column "{label}"'
    assert stored.found_in["clients"] == f'the column "{flags.get("client_column", "subject#")}"'
    left_out = set(columns) - set(stored.traits["columns"])
    assert left_out == {"subject#", "total_UPDRS", "motor_UPDRS"} | also_left_out


@pytest.mark.usefixtures("runtime")
def test_parkinsons_trains_resumes_and_is_validated_by_its_name_alone(
    real_mirror, cli, tmp_path, cache
):
    def hparams():
        return pd.read_csv(tmp_path / "e.hparams.csv", index_col=0).iloc[:, 0]

    printed = cli("train", "--exp_name=e", "--data=parkinsons", "--total_rounds=1")
    assert "sets --label_column=total_UPDRS --client_column='subject#'" in printed
    assert "non-finite" not in printed
    assert (hparams()["label_column"], hparams()["client_gradient_clip"]) == ("total_UPDRS", "1.0")
    cli("train", "--exp_name=e", "--data=parkinsons", "--total_rounds=2", "--resume")
    assert len(real_mirror.requests) == 1
    shutil.rmtree(cache)  # As on another machine.
    cli("validate", "e:latest")
    assert len(real_mirror.requests) == 2


def test_a_users_own_clip_overrides_that_of_parkinsons(real_mirror, train, tmp_path):
    train(data="parkinsons", client_gradient_clip=3, total_rounds=0)
    assert "client_gradient_clip,3.0" in (tmp_path / "e.hparams.csv").read_text()


def test_a_grid_downloads_once(real_mirror, cli, tmp_path, pytestconfig):
    flagfile = pytestconfig.rootpath / "experiments/heart_disease.flags"
    cli("grid", f"--flagfile={flagfile}", "--total_rounds=1", "--axis=seed=0,1", "--jobs=1")
    assert len(list(tmp_path.glob("*.results.csv.bz2"))) == 2
    assert len(real_mirror.requests) == len(DATASETS["heart_disease"].files)


def test_every_flagfile_but_two_names_a_published_set(pytestconfig, monkeypatch):
    monkeypatch.chdir(pytestconfig.rootpath)
    named = {}
    for path in pytestconfig.rootpath.glob("experiments/*.flags"):
        flags = flagfiles.expand([f"--flagfile={path}"])
        named[path.stem] = [flag for flag in flags if flag.startswith("--data=")]
    assert named.pop("opencl") == []
    assert named.pop("pfllib_clients")  # A script makes its files from Fashion-MNIST.
    assert len(named) >= 10
    for (flag,) in named.values():
        assert flag.removeprefix("--data=") in DATASETS


def test_a_kubernetes_job_is_given_the_name(real_mirror, tmp_path, capsys, caplog):
    flags = ["--data=parkinsons", "--axis=seed=0,1", "--launcher=kubernetes", "--dry_run"]
    template = tmp_path / "job.yaml"
    shipped = importlib.resources.files("fedsim.jobs") / "job.yaml"
    template.write_text(re.sub(r"mountPath: \S+", f"mountPath: {tmp_path}", shipped.read_text()))
    assert (
        main(["grid", *flags, f"--job_template={template}", f"--root_output_dir={tmp_path}"]) == 0
    )
    printed = capsys.readouterr()
    assert printed.out.count("- --data=parkinsons\n") == 2
    assert "on no volume" not in printed.err + caplog.text
