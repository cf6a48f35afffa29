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
from fedsim.cli.flags import DEFINE
from fedsim.cli.google_aliases import ALIASES, MISNAMED, TASKS, UNSUPPORTED
from fedsim.data import tff_datasets
from fedsim.training.config import RunConfig

_log = logging.getLogger(__name__)
_SIDES = ("client", "server")
_KINDS = {"task": str, "use_synthetic_data": bool} | {n: a.kind for n, a in ALIASES.items()}

Values = dict[str, Any]


def translate(arguments: Sequence[str]) -> list[str]:
    """Returns `fedsim train`'s own flags. Without `--task`, those are the arguments as given.

    Flags that this does not know are passed on. It reads flagfiles, and no data.
    """
    expanded = flagfiles.expand(arguments)
    if not any(argument.partition("=")[0] in ("--task", "-task") for argument in expanded):
        return expanded
    given, rest = _parse(expanded)
    _refuse_unsupported(given, rest)
    task, own = given["task"], {n: v for n, v in given.items() if n not in _KINDS}
    if task not in TASKS:
        raise InputError(
            f'--task cannot be "{task}". Choose from: {", ".join(TASKS)}.'
            + did_you_mean(task, TASKS)
        )
    found = {"root_output_dir": Path(tempfile.gettempdir()) / "fed_opt", "resume": True}
    found |= _of_task(given) | _aliased(given) | own
    if given.get("use_synthetic_data"):
        found.pop("split_prefix", None)
    for side in _SIDES:
        _settle_optimizer(found, side, given)
    if task == "emnist_ae" and found.get("client_optimizer", "sgd") in ("sgd", "momentum"):
        _as_summed_loss(found)
    return [_flag(name, value) for name, value in found.items()] + rest


def _parse(arguments: list[str]) -> tuple[Values, list[str]]:
    values, options = flags.FlagValues(), options_of(RunConfig)
    kinds = {name: declared.kind for name, declared in options.items()} | _KINDS
    for name, kind in kinds.items():
        DEFINE[kind](name, None, name, flag_values=values)
    try:
        rest = values(["fedsim", *arguments], known_only=True)[1:]
    except flags.Error as error:
        raise InputError(f"{error}.") from error
    return {name: values[name].value for name in kinds if values[name].value is not None}, rest


def _refuse_unsupported(given: Values, rest: list[str]) -> None:
    unknown = [argument.lstrip("-").partition("=")[0] for argument in rest if argument[:1] == "-"]
    chosen = ("task", "client_optimizer", "server_optimizer")
    words = {f"--{name}={given[name]}": given[name] for name in chosen if name in given}
    words |= {f"--{n}": n.removeprefix("client_").removeprefix("server_") for n in unknown}
    for flag, word in words.items():
        for start, what in UNSUPPORTED.items():
            if word.startswith(start):
                raise InputError(f"{flag}: {what} is not supported. Choose another.")
    own = [f"--{name}" for name in options_of(RunConfig)]
    for name in unknown:
        hint = did_you_mean(f"--{MISNAMED.get(name, name)}", [*own, *(f"--{n}" for n in _KINDS)])
        if name in MISNAMED or hint.removeprefix(' Did you mean "--').rstrip('"?') in _KINDS:
            raise InputError(f"There is no flag --{name}.{hint}")


def _of_task(given: Values) -> Values:
    task, synthetic = TASKS[given["task"]], given.get("use_synthetic_data", False)
    if synthetic and "data" in given:
        raise InputError("--use_synthetic_data does not go with --data. Remove one.")
    published = f"{tff_datasets.PREFIX}{task.data}"
    found = {"data": published + "_synthetic" * synthetic, **task.flags}
    if given.get("model", "resnet18") != "resnet18":  # Only the ResNet crops.
        found = {n: v for n, v in found.items() if not n.startswith(("crop", "distort"))}
    if task.data == "emnist" and Path(given.get("data", published)).name in (
        published,
        tff_datasets.FILES["emnist"],
    ):
        found["split_prefix"] = "all"
    return found


def _aliased(given: Values) -> Values:
    found = {}
    for name, alias in ALIASES.items():
        value = given.get(name, alias.default)
        if alias.only and given.get(alias.only[0], "sgd") != alias.only[1]:
            if name in given:
                raise InputError(
                    f"--{name} would be ignored: it applies only with --{'='.join(alias.only)}. "
                    "Remove it, or set that."
                )
        elif value is None:
            continue
        elif alias.values is not None and value not in alias.values:
            others = " or ".join(map(str, alias.values))
            fix = f"Use {others}" if others else f"Remove it, and {alias.note}"
            raise InputError(f"--{name}={value} is not supported. {fix}.")
        elif alias.note:
            _log.warning("--%s has no effect: %s.", name, alias.note)
        else:
            for target in alias.to.split():
                found[target] = alias.values[value] if alias.values else value
                if name in given and given.get(target, found[target]) != found[target]:
                    raise InputError(f"--{name} and --{target} disagree. Remove one.")
    return found


def _settle_optimizer(found: Values, side: str, given: Values) -> None:
    """Drops what the trainer accepts without effect, and fedsim would refuse."""
    unused = []
    if given.get(f"{side}_sgd_momentum"):
        found[f"{side}_optimizer"] = "momentum"
    elif given.keys() & {f"{side}_sgd_momentum", f"{side}_sgd_nesterov"}:
        unused += ["momentum", "nesterov"]
    if found.get(f"{side}_lr_schedule", "constant") == "constant":
        unused += ["lr_decay_steps", "lr_decay_rate", "lr_staircase"]
    if found.get(f"{side}_lr_warmup_steps", 0) < 0:
        unused.append("lr_warmup_steps")
    for name in unused:
        found.pop(f"{side}_{name}", None)


def _as_summed_loss(found: Values) -> None:
    """The autoencoder of 2020 adds up its loss over a batch, where fedsim takes the mean."""
    options = options_of(RunConfig)
    rate, size = (
        found.get(name, options[name].default)
        for name in ("client_learning_rate", "client_batch_size")
    )
    found["client_learning_rate"] = rate * max(size, 1)


def _flag(name: str, value: Any) -> str:
    if isinstance(value, list):
        return f"--{name}={','.join(value)}"
    return f"--{name}={str(value).lower() if isinstance(value, bool) else value}"
