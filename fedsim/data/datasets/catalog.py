"""The table of published data sets: where their files lie, and how they are read.

Every address and checksum is taken from a publisher's or a peer's own source, which
docs/reference/datasets.md names.
"""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple

from fedsim.data.datasets import heart_disease


class PublishedFile(NamedTuple):
    """One file of a data set. A checksum is written as `algorithm:digits`."""

    name: str
    checksum: str
    # The checksum of a gzip file's content, which a copy that was compressed anew still has.
    content_checksum: str | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Dataset:
    """Says what to download for a name, and which flags the name stands for."""

    address: str  # The publisher's folder, which holds each of the files.
    files: tuple[PublishedFile, ...]
    # The files to read as --data and --test_data. By default, --data is the first file.
    data: str | None = None
    test_data: str | None = None
    # Reads the folder of downloads, and writes an .npz file that is read in their place.
    prepare: Callable[[Path, BinaryIO], None] | None = None
    client_column: str | None = None
    # A table's targets. The first is the default label, and none is ever an input.
    targets: tuple[str, ...] = ()
    # Values for options of training that have no default of their own.
    training_defaults: Mapping[str, float] = dataclasses.field(default_factory=dict)
    note: str | None = None  # Printed with what a run has inferred about the data.


_TFF = "https://storage.googleapis.com/tff-datasets-public/"
_TORONTO = "https://www.cs.toronto.edu/~kriz/"
_UCI = "https://archive.ics.uci.edu/ml/machine-learning-databases/"

DATASETS = {
    "mnist": Dataset(
        address="https://storage.googleapis.com/cvdf-datasets/mnist/",
        files=(
            PublishedFile(
                "train-images-idx3-ubyte.gz",
                "sha256:440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
                content_checksum="md5:6bbc9ace898e44ae57da46a324031adb",
            ),
            PublishedFile(
                "train-labels-idx1-ubyte.gz",
                "sha256:3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
                content_checksum="md5:a25bea736e30d166cdddb491f175f624",
            ),
            PublishedFile(
                "t10k-images-idx3-ubyte.gz",
                "sha256:8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
                content_checksum="md5:2646ac647ad5339dbf082846283269ea",
            ),
            PublishedFile(
                "t10k-labels-idx1-ubyte.gz",
                "sha256:f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
                content_checksum="md5:27ae3e4e09519cfbb04c329615203637",
            ),
        ),
        data="train-images-idx3-ubyte.gz",
        test_data="t10k-images-idx3-ubyte.gz",
    ),
    "fashion_mnist": Dataset(
        address="http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        files=(
            PublishedFile(
                "train-images-idx3-ubyte.gz",
                "sha256:3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
                content_checksum="md5:f4a8712d7a061bf5bd6d2ca38dc4d50a",
            ),
            PublishedFile(
                "train-labels-idx1-ubyte.gz",
                "sha256:a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
                content_checksum="md5:9018921c3c673c538a1fc5bad174d6f9",
            ),
            PublishedFile(
                "t10k-images-idx3-ubyte.gz",
                "sha256:346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
                content_checksum="md5:8181f5470baa50b63fa0f6fddb340f0a",
            ),
            PublishedFile(
                "t10k-labels-idx1-ubyte.gz",
                "sha256:67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
                content_checksum="md5:15d484375f8d13e6eb1aabb0c3f46965",
            ),
        ),
        data="train-images-idx3-ubyte.gz",
        test_data="t10k-images-idx3-ubyte.gz",
    ),
    "emnist": Dataset(
        address=_TFF,
        files=(
            PublishedFile(
                "fed_emnist.tar.bz2",
                "sha256:fe1ed5a502cea3a952eb105920bff8cffb32836b5173cb18a57a32c3606f3ea0",
            ),
        ),
    ),
    "cifar10": Dataset(
        address=_TORONTO,
        files=(
            PublishedFile(
                "cifar-10-binary.tar.gz",
                "sha256:c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
            ),
        ),
    ),
    "cifar100": Dataset(
        address=_TORONTO,
        files=(
            PublishedFile(
                "cifar-100-binary.tar.gz",
                "sha256:58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec",
            ),
        ),
    ),
    "shakespeare": Dataset(
        address=_TFF,
        files=(
            PublishedFile(
                "shakespeare.tar.bz2",
                "sha256:0285be9906cb5f268092eee4edeeacfc2af4574f2941f7cc2f08a321d7f5c707",
            ),
        ),
    ),
    "heart_disease": Dataset(
        address=f"{_UCI}heart-disease/",
        files=(
            PublishedFile("processed.cleveland.data", "md5:2d91a8ff69cfd9616aa47b59d6f843db"),
            PublishedFile("processed.hungarian.data", "md5:22e96bee155b5973568101c93b3705f6"),
            PublishedFile("processed.switzerland.data", "md5:9a87f7577310b3917730d06ba9349e20"),
            PublishedFile("processed.va.data", "md5:4249d03ca7711e84f4444768c9426170"),
        ),
        prepare=heart_disease.prepare,
        note=(
            "The rows are prepared as in FLamby: those with gaps are dropped, each hospital is "
            "scaled and split by itself, and the label says whether there is any disease."
        ),
    ),
    "parkinsons": Dataset(
        address=f"{_UCI}parkinsons/telemonitoring/",
        files=(
            PublishedFile(
                "parkinsons_updrs.data",
                "sha256:f2c7d5025dec4e92e7feae367a5f7ccf58789a10ac6b54bdf15976c599f9dd39",
            ),
        ),
        client_column="subject#",
        targets=("total_UPDRS", "motor_UPDRS"),
        training_defaults={"client_gradient_clip": 1.0},
        note=(
            "Outliers in this data make plain SGD diverge, so --client_gradient_clip is 1 unless "
            "you set it."
        ),
    ),
}
