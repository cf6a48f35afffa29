"""Picks runs by their hyperparameters, as people type them."""

import math
from collections.abc import Collection, Sequence

from fedsim.base.errors import InputError, did_you_mean
from fedsim.data.names import fold, listed
from fedsim.reporting.run_files import HparamValue
from fedsim.reporting.runs import Run
from fedsim.reporting.settings import RUN_NAME, hparams_of, is_full_batch


def known_names(runs: Sequence[Run]) -> list[str]:
    """Returns the name of every hyperparameter that some run has."""
    return list(dict.fromkeys(name for run in runs for name in hparams_of(run)))


def check_axis(flag: str, name: str, axes: Collection[str]) -> None:
    """Refuses a name, given to `flag`, that is not one of the axes."""
    if name not in axes:
        raise InputError(
            f'--{flag}: "{name}" is not an axis. These vary: {listed(list(axes)) or "none"}.'
            + did_you_mean(name, axes)
        )


def matches(name: str, value: HparamValue, typed: str | float) -> bool:
    """Says whether what a person typed means the hyperparameter's value, as 1e-1 means 0.1."""
    word = fold(str(typed))
    if value is None or isinstance(value, bool | str):
        return word == fold(str(value))
    if is_full_batch(name, value) and word in ("inf", "∞"):
        return True
    try:
        return math.isclose(float(typed), value, rel_tol=1e-6)
    except ValueError:
        return False


def select(flag: str, terms: Sequence[str], runs: Sequence[Run]) -> list[Run]:
    """Returns the runs for which every term holds. A term is NAME=VALUE, or the name of a run."""
    names = known_names(runs)
    kept = list(runs)
    for term in terms:
        name, typed = _parse_term(term, runs)
        if name not in names:
            raise InputError(
                f'--{flag}: no run has a hyperparameter "{name}".' + did_you_mean(name, names)
            )
        values = {run: hparams_of(run)[name] for run in kept if name in hparams_of(run)}
        kept = [run for run, value in values.items() if str(value) == typed]
        if not kept:  # Only where nothing matches exactly is a looser match good enough.
            kept = [run for run, value in values.items() if matches(name, value, typed)]
        if not kept:
            choices = listed(sorted({str(value) for value in values.values()})) or "no value"
            raise InputError(
                f'--{flag}: no run is left with {name}={typed}. Write NAME=VALUE; "{name}" '
                f"takes: {choices}."
            )
    return kept


def _parse_term(term: str, runs: Sequence[Run]) -> tuple[str, str]:
    """Returns the hyperparameter that a term is about, and the value as it was typed."""
    name, equals_sign, typed = term.partition("=")
    if not equals_sign or any(run.name == term for run in runs):  # A cell's name has = in it.
        return RUN_NAME, term
    return name.strip(), typed.strip()
