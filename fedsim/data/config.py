"""The options that say which data to read, and how to divide it among clients."""

import dataclasses

import numpy as np

from fedsim.base.options import Condition, SeededConfig, option, when
from fedsim.data.atomizers import ATOMIZERS
from fedsim.data.atomizers.batching import BATCHINGS
from fedsim.data.datasets.catalog import DATASETS
from fedsim.data.parse_config import ParseConfig
from fedsim.data.partitions import PARTITIONS
from fedsim.data.readers import READERS
from fedsim.data.source.config import SourceConfig


def _has_sizes_to_skew(config: "CorpusConfig") -> bool:
    if config.partition == "natural" or config.dirichlet_over != "classes":
        return False
    return config.partition is None or PARTITIONS[config.partition].keeps_sizes


def _label_as_text(label: object) -> object:
    return str(label) if isinstance(label, int | float | np.generic) else label


_DEALT = Condition("a --partition other than natural", lambda config: config.partition != "natural")
_SIZES_ARE_DRAWN = Condition("--partition=iid, or dirichlet over classes", _has_sizes_to_skew)
_SHIFTED = Condition("--shift_rotation or --shift_noise", lambda config: config.shifts_features)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _FilesConfig(SourceConfig):
    """Says which files to read. Paths do not define a run: the corpus's digest does."""

    data: str | None = option(
        None,
        "A file, a folder, an archive, a corpus id, or a published data set, which is downloaded "
        f"on first use: {', '.join(DATASETS)}. A folder may hold a train and a test part. "
        "tff:emnist, tff:shakespeare and tff:cifar100 are TFF's own downloads. "
        "Without it, scikit-learn's handwritten digits. From Python, it also takes a DataFrame, "
        "arrays, a dict of clients or TFF's ClientData.",
        defines_run=False,
        or_data=True,
    )
    test_data: str | None = option(
        None,
        "Test examples in the same format, where --data has none.",
        defines_run=False,
        or_data=True,
    )
    data_format: str | None = option(
        None, "The format, where the files' names do not tell it.", choices=READERS
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadConfig(ParseConfig, _FilesConfig):
    """Says what goes into a stored corpus: which files to read, and how to parse them."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class CorpusConfig(ReadConfig, SeededConfig):
    """Adds what is done to a stored corpus each time it is opened: division and encoding."""

    partition: str | None = option(
        None,
        "How examples go to clients. By default the data's own clients, or iid if it has none.",
        choices=("natural", *PARTITIONS),
    )
    num_clients: int | None = option(
        None,
        "Clients to deal the examples to; by default 100, or fewer if each would get under five.",
        at_least=1,
        only=_DEALT,
    )
    shards_per_client: int = option(
        2,
        "Runs of label-sorted examples that each client gets.",
        at_least=1,
        only=when("partition", "shards"),
    )
    dirichlet_alpha: float = option(
        0.5,
        "Concentration for each class, or each client: small is skewed, large is close to iid. "
        "Hsu et al.'s alpha is the total over the classes, so divide theirs by their number.",
        above=0,
        only=when("partition", "dirichlet"),
    )
    dirichlet_over: str = option(
        "classes",
        "classes draws a label mix for each client, as Hsu et al. do. clients deals each class "
        "over the clients, as PFLlib, NIID-Bench and Flower do, which also makes sizes uneven.",
        choices=("classes", "clients"),
        only=when("partition", "dirichlet"),
    )
    dirichlet_balancing: bool = option(
        False,
        "A client that has reached the mean size gets nothing of the classes still to be dealt, "
        "as in PFLlib and NIID-Bench, or with Flower's self_balancing.",
        only=when("dirichlet_over", "clients"),
    )
    size_skew: float = option(
        0.0,
        "Makes client sizes log-normal with this sigma: 0 is equal sizes, 2 is very uneven.",
        at_least=0,
        at_most=10,
        only=_SIZES_ARE_DRAWN,
    )
    pool_splits: bool = option(
        False,
        "Pool the data's own training, test and validation parts, and split each client's examples "
        "anew, by --test_fraction and --validation_fraction.",
    )
    test_fraction: float | None = option(
        None,
        "The share of each client's examples held out for test, where the data has no test "
        "part; 0.1 by default.",
        above=0,
        below=1,
    )
    validation_fraction: float = option(
        0.0,
        "The share of each client's training examples held out for validation.",
        at_least=0,
        below=1,
    )
    unseen_test_fraction: float = option(
        0.0, "The share of clients that never train, held out for test.", at_least=0, below=1
    )
    unseen_validation_fraction: float = option(
        0.0, "The share of clients that never train, held out for validation.", at_least=0, below=1
    )
    scaling: str | None = option(
        None,
        "standard gives a table's columns, and regression targets, mean 0 and variance 1 over the "
        "training rows. It is the default for those; other inputs are left as they are.",
        choices=("standard", "none"),
    )
    shift_rotation: float = option(
        0.0,
        "Rotate each client's images by an angle of its own, in every split: from 0 for the first "
        "client evenly up to this many degrees for the last, as in rotated MNIST.",
        at_least=0,
        at_most=360,
    )
    shift_noise: float = option(
        0.0,
        "Add Gaussian noise to each client's inputs, in every split, as NIID-Bench does. Its "
        "standard deviation rises from 0 for the first client to this for the last. Pixels count "
        "as 0 to 1.",
        at_least=0,
        at_most=1_000_000,
    )
    shift_levels: int | None = option(
        None,
        "The number of groups of clients that are shifted alike. By default each client differs.",
        at_least=2,
        only=_SHIFTED,
    )
    positive_class: str | None = option(
        None,
        "Of two classes, the one that precision, recall and their like are about, as the data "
        "writes it. By default the second in sorted order, such as 1, yes or true.",
        as_text=_label_as_text,
    )
    reconstruct: str | None = option(
        None,
        "Learn to reproduce each example, as an autoencoder does, in place of its label. inverted "
        "first turns x into 1 - x, for dark ink on white.",
        choices=("inputs", "inverted"),
    )
    sequence_length: int | None = option(
        None,
        "Tokens in one example of text; 80 by default. For texts with labels, by default the "
        "tokens that hold 99% of the training texts whole, up to 512.",
        at_least=1,
        at_most=100_000,
    )
    vocabulary_size: int | None = option(
        None,
        "For texts with labels, the most tokens: padding, one for unknown words, and the commonest "
        "words of the training texts; 20,000 by default.",
        at_least=3,
    )
    atomizer: str | None = option(
        None,
        "How text becomes tokens. By default char, or shakespeare, a fixed vocabulary, for TFF's "
        "own snippets.",
        choices=ATOMIZERS,
    )
    batching: str | None = option(
        None,
        "How texts become examples: a client's texts run together and cut into windows, or each "
        "padded. By default windows for source code, else padded.",
        choices=tuple(BATCHINGS),
    )

    @property
    def pretrained(self) -> str | None:
        """The pretrained model whose tokenizer cuts any text. Only a run's config can have one."""
        return None

    @property
    def shifts_features(self) -> bool:
        """Whether the clients' inputs are rotated or noised."""
        return bool(self.shift_rotation or self.shift_noise)
