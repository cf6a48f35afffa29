"""Picks runs by their hyperparameters, as people type them."""

import math
from collections.abc import Collection, Sequence
from typing import Any

from fedsim.base.errors import InputError, did_you_mean
from fedsim.data.names import fold, listed
from fedsim.report.runs import Run
from fedsim.report.settings import NAME


def hparams_of(run: Run) -> dict[str, Any]:
    return run.hparams | {NAME: run.name}


def known_names(runs: Sequence[Run]) -> list[str]:
    return list(dict.fromkeys(name for run in runs for name in hparams_of(run)))


def find_axis(flag: str, name: str, axes: Collection[str]) -> str:
    if name not in axes:
        raise InputError(
            f'--{flag}: "{name}" is not an axis. These vary: {listed(list(axes)) or "none"}.'
            + did_you_mean(name, axes)
        )
    return name


def is_same(name: str, value: Any, typed: str | float) -> bool:
    word = fold(str(typed))
    if isinstance(value, bool | str | None):
        return word == fold(str(value))
    if (name, value) == ("client_batch_size", -1) and word in ("inf", "∞"):
        return True
    try:
        return math.isclose(float(typed), value, rel_tol=1e-6)
    except ValueError:
        return False


def select(flag: str, terms: Sequence[str], runs: Sequence[Run]) -> list[Run]:
    """The runs for which every term holds. A term is NAME=VALUE, or the name of a run."""
    names, kept = known_names(runs), list(runs)
    for term in terms:
        name, equals, typed = (part.strip() for part in term.partition("="))
        if not equals or any(run.name == term for run in runs):
            name, typed = NAME, term
        if name not in names:
            raise InputError(
                f'--{flag}: no run has a hyperparameter "{name}".' + did_you_mean(name, names)
            )
        values = {run: hparams_of(run)[name] for run in kept if name in hparams_of(run)}
        kept = [run for run, value in values.items() if str(value) == typed] or [
            run for run, value in values.items() if is_same(name, value, typed)
        ]
        if not kept:
            choices = listed(sorted(set(map(str, values.values())))) or "no value"
            raise InputError(
                f'--{flag}: no run is left with {name}={typed}. Write NAME=VALUE; "{name}" '
                f"takes: {choices}."
            )
    return kept
