"""Translates a command line of google-research/federated's trainer into fedsim's flags."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import flags

from fedsim.base import flagfiles
from fedsim.base.errors import InputError, did_you_mean
from fedsim.base.options import options_of
from fedsim.cli.flags import DEFINE, given_values
from fedsim.cli.google_aliases import ALIASES, MISNAMED, TASKS, UNSUPPORTED, Alias
from fedsim.data import tff_datasets
from fedsim.training.config import RunConfig

_log = logging.getLogger(__name__)
_SIDES = ("client", "server")
_DEFAULT_OPTIMIZER = "sgd"
# The type of each flag that only the trainer has.
_TRAINER_FLAGS: dict[str, type] = {
    "task": str,
    "use_synthetic_data": bool,
    **{name: alias.kind for name, alias in ALIASES.items()},
}


def translate(arguments: Sequence[str]) -> list[str]:
    """Returns `fedsim train`'s own flags. Without `--task`, those are the arguments as given.

    Flags that this does not know are passed on. It reads flagfiles, and no data.
    """
    expanded = flagfiles.expand(arguments)
    if not any(argument.partition("=")[0] in ("--task", "-task") for argument in expanded):
        return expanded

    given, unparsed = _parse(expanded)
    unknown = [text.lstrip("-").partition("=")[0] for text in unparsed if text.startswith("-")]
    _refuse_unsupported(given, unknown)
    _refuse_misspelt(unknown)
    task = given["task"]
    if task not in TASKS:
        raise InputError(
            f'--task cannot be "{task}". Choose from: {", ".join(TASKS)}.'
            + did_you_mean(task, TASKS)
        )

    # Each step overrides the ones before it, so the user's own flags of fedsim win.
    options = {"root_output_dir": Path(tempfile.gettempdir()) / "fed_opt", "resume": True}
    options |= _task_options(given)
    options |= _alias_options(given)
    options |= {name: value for name, value in given.items() if name not in _TRAINER_FLAGS}

    if given.get("use_synthetic_data"):
        options.pop("split_prefix", None)
    for side in _SIDES:
        _adapt_optimizer(options, side, given)
    client_optimizer = options.get("client_optimizer", _DEFAULT_OPTIMIZER)
    if task == "emnist_ae" and client_optimizer in ("sgd", "momentum"):
        _scale_rate_for_summed_loss(options)
    return [_as_flag(name, value) for name, value in options.items()] + unparsed


def _parse(arguments: list[str]) -> tuple[dict[str, Any], list[str]]:
    """Returns the values given for flags of fedsim or the trainer, and the other arguments."""
    kinds = {name: declared.kind for name, declared in options_of(RunConfig).items()}
    kinds |= _TRAINER_FLAGS
    flag_values = flags.FlagValues()
    for name, kind in kinds.items():
        DEFINE[kind](name, None, name, flag_values=flag_values)
    try:
        _program, *unparsed = flag_values(["fedsim", *arguments], known_only=True)
    except flags.Error as error:
        raise InputError(f"{error}.") from error
    return given_values(flag_values, kinds), unparsed


def _refuse_unsupported(given: dict[str, Any], unknown: list[str]) -> None:
    """Refuses a task or an optimizer that fedsim lacks, and any flag of one."""
    subject_by_flag = {}
    for name in ("task", "client_optimizer", "server_optimizer"):
        if name in given:
            subject_by_flag[f"--{name}={given[name]}"] = given[name]
    for name in unknown:
        subject_by_flag[f"--{name}"] = name.removeprefix("client_").removeprefix("server_")
    for flag, subject in subject_by_flag.items():
        for prefix, feature in UNSUPPORTED.items():
            if subject.startswith(prefix):
                raise InputError(f"{flag}: {feature} is not supported. Choose another.")


def _refuse_misspelt(unknown: list[str]) -> None:
    """Refuses what resembles a flag of the trainer, which fedsim's parser could not suggest."""
    known = [f"--{name}" for name in (*options_of(RunConfig), *_TRAINER_FLAGS)]
    for name in unknown:
        hint = did_you_mean(f"--{MISNAMED.get(name, name)}", known)
        suggests_trainer_flag = any(f'"--{flag}"' in hint for flag in _TRAINER_FLAGS)
        if name in MISNAMED or suggests_trainer_flag:
            raise InputError(f"There is no flag --{name}.{hint}")


def _task_options(given: dict[str, Any]) -> dict[str, Any]:
    """Returns the data, model and preprocessing that --task stands for."""
    task = TASKS[given["task"]]
    dataset = f"{tff_datasets.PREFIX}{task.data}"
    options = {"data": dataset, **task.flags}
    if given.get("use_synthetic_data"):
        if "data" in given:
            raise InputError("--use_synthetic_data does not go with --data. Remove one.")
        options["data"] = f"{dataset}_synthetic"
    if given.get("model", "resnet18") != "resnet18":  # The task's crop is the ResNet's.
        for name in ("crop_height", "crop_width", "distort_train_images"):
            options.pop(name, None)
    data_name = Path(given.get("data", dataset)).name
    if task.data == "emnist" and data_name in (dataset, tff_datasets.FILES["emnist"]):
        options["split_prefix"] = "all"
    return options


def _alias_options(given: dict[str, Any]) -> dict[str, Any]:
    """Returns the options of fedsim that the trainer's flags, and their defaults, stand for."""
    options = {}
    for name, alias in ALIASES.items():
        value = given.get(name, alias.default)
        if value is None or not _applies(name, alias, given):
            continue
        if alias.values is not None:
            _refuse_unsupported_value(name, alias, value)
            value = alias.values[value]
        if alias.note:
            _log.warning("--%s has no effect: %s.", name, alias.note)
        for target in alias.targets:
            if name in given and given.get(target, value) != value:
                raise InputError(f"--{name} and --{target} disagree. Remove one.")
            options[target] = value
    return options


def _applies(name: str, alias: Alias, given: dict[str, Any]) -> bool:
    """Says whether the flag's task or optimizer is chosen. If not, giving the flag is refused."""
    required = alias.requires
    if not required or given.get(required.flag, _DEFAULT_OPTIMIZER) == required.value:
        return True
    if name in given:
        raise InputError(
            f"--{name} would be ignored: it applies only with --{required.flag}={required.value}. "
            "Remove it, or set that."
        )
    return False


def _refuse_unsupported_value(name: str, alias: Alias, value: object) -> None:
    supported = list(alias.values or ())
    if value in supported:
        return
    if supported:
        remedy = f"Use {' or '.join(map(str, supported))}"
    else:
        remedy = f"Remove it, and {alias.note}"
    raise InputError(f"--{name}={value} is not supported. {remedy}.")


def _adapt_optimizer(options: dict[str, Any], side: str, given: dict[str, Any]) -> None:
    """Names SGD with momentum as fedsim does, and drops flags that the trainer would ignore.

    fedsim refuses a flag that has no effect, where the trainer accepts it.
    """
    unused = []
    if given.get(f"{side}_sgd_momentum"):
        options[f"{side}_optimizer"] = "momentum"
    elif f"{side}_sgd_momentum" in given or f"{side}_sgd_nesterov" in given:
        unused += ["momentum", "nesterov"]
    if options.get(f"{side}_lr_schedule", "constant") == "constant":
        unused += ["lr_decay_steps", "lr_decay_rate", "lr_staircase"]
    if options.get(f"{side}_lr_warmup_steps", 0) < 0:
        unused.append("lr_warmup_steps")
    for name in unused:
        options.pop(f"{side}_{name}", None)


def _scale_rate_for_summed_loss(options: dict[str, Any]) -> None:
    """The autoencoder of 2020 adds up its loss over a batch, where fedsim takes the mean."""
    declared = options_of(RunConfig)
    rate = options.get("client_learning_rate", declared["client_learning_rate"].default)
    batch_size = options.get("client_batch_size", declared["client_batch_size"].default)
    options["client_learning_rate"] = rate * max(batch_size, 1)


def _as_flag(name: str, value: object) -> str:
    if isinstance(value, list):
        value = ",".join(value)
    elif isinstance(value, bool):
        value = str(value).lower()
    return f"--{name}={value}"
