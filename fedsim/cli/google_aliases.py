"""The flags and tasks of google-research/federated's optimization trainer, in fedsim's terms."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

FlagValue = bool | int | float | str


@dataclasses.dataclass(frozen=True)
class Task:
    """What a value of the trainer's --task stands for."""

    data: str  # One of TFF's data sets.
    flags: Mapping[str, object]  # Flags of fedsim, which the user's own override.


_SHAKESPEARE = Task("shakespeare", {"atomizer": "shakespeare"})
_CHARACTER = Task("emnist", {"model": "cnn"})
_AUTOENCODER = Task("emnist", {"model": "autoencoder", "reconstruct": "inverted"})
_CIFAR_FLAGS = {"model": "resnet18", "crop_height": 24, "crop_width": 24}

TASKS = {
    "shakespeare_character": _SHAKESPEARE,
    "emnist_character": _CHARACTER,
    "emnist_autoencoder": _AUTOENCODER,
    "cifar100_image": Task("cifar100", _CIFAR_FLAGS),
    # The names of 2020.
    "shakespeare": _SHAKESPEARE,
    "emnist_cr": _CHARACTER,
    "emnist_ae": _AUTOENCODER,
    "cifar100": Task("cifar100", _CIFAR_FLAGS | {"distort_train_images": True}),
}


class Requirement(NamedTuple):
    """The task or optimizer that a flag of the trainer belongs to, as in --task=cifar100."""

    flag: str
    value: str


@dataclasses.dataclass(frozen=True)
class Alias:
    """What a flag of the trainer becomes in fedsim."""

    kind: type
    targets: tuple[str, ...] = ()  # The flags of fedsim that take its value.
    requires: Requirement | None = None
    # The values that are supported, and what each becomes. None supports all, as they are.
    values: Mapping[FlagValue, FlagValue | None] | None = None
    default: FlagValue | None = None  # Given where the trainer's default differs from fedsim's.
    note: str = ""  # Why it has no effect, or what to do about another value.


def _prefixed(prefix: str, requires: Requirement, aliases: Mapping[str, Alias]) -> dict[str, Alias]:
    return {
        f"{prefix}_{name}": dataclasses.replace(alias, requires=requires)
        for name, alias in aliases.items()
    }


def _task_aliases(task: str, **aliases: Alias) -> dict[str, Alias]:
    """Names each alias --TASK_NAME, and ties it to that task."""
    return _prefixed(task, Requirement("task", task), aliases)


def _optimizer_aliases(side: str) -> dict[str, Alias]:
    """Returns the flags --SIDE_OPTIMIZER_NAME, where the side is "client" or "server"."""

    def aliases_of(optimizer: str, **aliases: Alias) -> dict[str, Alias]:
        with_name = {"name": Alias(str, note="optimizers have no names"), **aliases}
        requires = Requirement(f"{side}_optimizer", optimizer)
        return _prefixed(f"{side}_{optimizer}", requires, with_name)

    def number(name: str, default: float | None = None) -> Alias:
        return Alias(float, (f"{side}_{name}",), default=default)

    only_zero = Alias(float, values={0: None})
    return {
        **aliases_of(
            "sgd",
            momentum=number("momentum"),
            nesterov=Alias(bool, (f"{side}_nesterov",)),
        ),
        **aliases_of(
            "adagrad",
            initial_accumulator_value=number("initial_accumulator"),
            epsilon=number("epsilon"),
        ),
        **aliases_of(
            "adam",
            beta_1=number("beta_1"),
            beta_2=number("beta_2"),
            epsilon=number("epsilon"),
            amsgrad=Alias(bool, values={False: None}),
        ),
        **aliases_of(
            "yogi",
            beta1=number("beta_1"),
            beta2=number("beta_2"),
            epsilon=number("epsilon"),
            initial_accumulator_value=number("initial_accumulator", default=1.0),
            l1_regularization_strength=only_zero,
            l2_regularization_strength=only_zero,
            activation=Alias(str, values={"sign": None}),
        ),
    }


_ONLY_DIGITS = Alias(bool, ("split_prefix",), values={True: "digits_only", False: "all"})
_SEQUENCE_LENGTH = Alias(int, ("sequence_length",))
_DISTORT_IMAGES = Alias(bool, ("distort_train_images",))

ALIASES = {
    "client_datasets_random_seed": Alias(int, ("seed",), default=1),
    "max_elements_per_client": Alias(int, values={}, note="see --client_steps_per_round"),
    "num_validation_examples": Alias(int, note="every evaluation uses all test examples"),
    "rounds_per_train_eval": Alias(int, note="train/* is measured during training"),
    "rounds_per_profile": Alias(int, note="there is no profiler"),
    "write_metrics_with_bz2": Alias(bool, note="results are always compressed"),
    **_optimizer_aliases("client"),
    **_optimizer_aliases("server"),
    **_task_aliases("shakespeare_character", sequence_length=_SEQUENCE_LENGTH),
    **_task_aliases(
        "emnist_character",
        model_id=Alias(
            str, ("model",), values={"cnn_dropout": "cnn", "cnn": "fedavg_cnn", "2nn": "2nn"}
        ),
        only_digits=_ONLY_DIGITS,
        debug_seed=Alias(int, note="--client_datasets_random_seed fixes every draw"),
    ),
    **_task_aliases("emnist_autoencoder", only_digits=_ONLY_DIGITS),
    **_task_aliases(
        "cifar100_image",
        model_id=Alias(str, ("model",), values={"resnet18": "resnet18"}),
        crop_height=Alias(int, ("crop_height",)),
        crop_width=Alias(int, ("crop_width",)),
        distort_train_images=_DISTORT_IMAGES,
    ),
    **_task_aliases("shakespeare", sequence_length=_SEQUENCE_LENGTH),
    **_task_aliases("emnist_cr", model=Alias(str, ("model",), values={"cnn": "cnn", "2nn": "2nn"})),
    **_task_aliases(
        "cifar100",
        crop_size=Alias(int, ("crop_height", "crop_width")),
        distort_train_images=_DISTORT_IMAGES,
    ),
}

# What fedsim lacks, by how the name of a task, of an optimizer or of one of their flags begins.
UNSUPPORTED = {
    "lars": "The optimizer lars",
    "shampoo": "The optimizer shampoo",
    "stackoverflow": "Stack Overflow",
    "so_": "Stack Overflow",
}

# The trainer's own documents name these flags, which it never had. Each maps to the real name.
MISNAMED = {
    "client_epochs": "client_epochs_per_round",
    "client_datasets_seed": "client_datasets_random_seed",
    "max_elements_per_user": "max_elements_per_client",
    "emnist_character_model": "emnist_character_model_id",
    "cifar100_image_crop_size": "cifar100_image_crop_height",
}
