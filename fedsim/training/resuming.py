"""Decides where a run starts, and refuses to go on with anything but the same run."""

import csv
import hashlib
import json
from pathlib import Path
from typing import Any

from fedsim.base import user_code
from fedsim.base.errors import InputError
from fedsim.base.options import options_of
from fedsim.data.corpus import Corpus
from fedsim.training.config import RunConfig, definition
from fedsim.training.layout import Layout
from fedsim.training.outputs import checkpoints, generations


def digests(config: RunConfig, corpus: Corpus) -> dict[str, str]:
    # Without the defaults, so that an option added by a later release changes no digest.
    options = options_of(RunConfig)
    changed = {
        n: v for n, v in definition(config).items() if getattr(config, n) != options[n].default
    }
    text = json.dumps(changed, sort_keys=True)
    found = {
        "config_digest": hashlib.sha256(text.encode()).hexdigest(),
        "corpus_digest": corpus.digest,
    }
    for name, value in changed.items():
        if options[name].names_code(value):
            found |= user_code.digests(name, value)
    return found


def refuse_overwriting(config: RunConfig, layout: Layout) -> None:
    if not config.resume and (path := layout.existing()):
        raise InputError(
            f'The experiment "{layout.name}" already has output ({path}). '
            "Pass --resume to go on with it, or choose another --experiment_name."
        )


def starting_point(
    config: RunConfig, corpus: Corpus, layout: Layout
) -> checkpoints.Checkpoint | None:
    refuse_overwriting(config, layout)
    expected, checkpoint = digests(config, corpus), checkpoints.load_newest(layout.checkpoints)
    if checkpoint is None:
        _check_unsaved(expected, layout)
        return None
    _check_options(config, checkpoint.facts["definition"])
    if checkpoint.facts["corpus_digest"] != corpus.digest:
        raise InputError(
            "Cannot resume: the examples in --data or --test_data are not those that the run "
            "began with. Give the original data, or choose another --experiment_name."
        )
    for name in ("model", "algorithm"):
        if any(d.startswith(name) for d in user_code.differing(expected, checkpoint.facts)):
            raise InputError(
                f"Cannot resume: the code of --{name}={getattr(config, name)} has changed, in that "
                "file or in one that it imports. Restore it, or choose another --experiment_name."
            )
    if config.total_rounds < checkpoint.round_num:
        raise InputError(
            f"Cannot resume: the run has done {checkpoint.round_num} rounds, so --total_rounds "
            "must be at least that."
        )
    return checkpoint


def _check_options(config: RunConfig, saved: dict[str, Any]) -> None:
    options, changes = options_of(RunConfig), []
    for name, value in definition(config).items():
        before = options[name].clean(saved.get(name, options[name].default))
        if placeless(before) != placeless(getattr(config, name)):
            changes.append(f"--{name} was {saved.get(name, before)} and is now {value}")
    if changes:
        raise InputError(
            f"Cannot resume: {'; '.join(changes)}. "
            "Give the original flags, or choose another --experiment_name."
        )


def placeless(value: Any) -> Any:
    """A user's file may move: its digest says whether it is the same."""
    is_code = isinstance(value, str) and user_code.is_reference(value)
    return Path(value).name if is_code else value


def recorded_hparams(layout: Layout) -> dict[str, str]:
    """Returns none if their file is missing or damaged."""
    try:
        with layout.hparams.open(newline="", encoding="utf-8") as file:
            return {line[0]: line[-1] for line in csv.reader(file) if line}
    except (OSError, ValueError, csv.Error):
        return {}


def was_started_with(hparams: dict[str, str], layout: Layout) -> bool:
    return not user_code.differing(hparams, recorded_hparams(layout))


def _check_unsaved(expected: dict[str, str], layout: Layout) -> None:
    """A run that ended before its first checkpoint starts again; another's results are kept."""
    latest = generations.latest(layout)
    if latest and user_code.differing(expected, latest.facts):
        raise InputError(
            f"Cannot resume: {layout.models} holds the models of other flags or data. Remove it, "
            "or choose another --experiment_name."
        )
    if layout.results.exists() and not was_started_with(expected, layout):
        raise InputError(
            f"Cannot resume: {layout.results} has no checkpoint, and comes from other flags or "
            f"data (see {layout.hparams.name}). Remove it, or choose another --experiment_name."
        )
