"""Decides where a run starts, and refuses to go on with anything but the same run."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fedsim.base import keywords, user_code
from fedsim.base.errors import InputError
from fedsim.base.options import options_of
from fedsim.clock.config import TABLE_OPTIONS
from fedsim.data.corpus import Corpus
from fedsim.hub import base_model
from fedsim.training import devices, initial_model
from fedsim.training.config import RunConfig, definition
from fedsim.training.layout import Layout
from fedsim.training.outputs import checkpoints, generations, hparams_file


def digests(config: RunConfig, corpus: Corpus) -> dict[str, str]:
    """Returns what tells this run from another: digests of its options, corpus and own code."""
    options = options_of(RunConfig)
    # Without the defaults, so that an option added by a later release changes no digest.
    changed = {
        name: value
        for name, value in definition(config).items()
        if getattr(config, name) != options[name].default
    }
    base = initial_model.find_base(config)
    if base:  # It has several names, and its folder may move.
        changed["model"] = base.digest
    text = json.dumps(changed, sort_keys=True)
    found = {
        "config_digest": hashlib.sha256(text.encode()).hexdigest(),
        "corpus_digest": corpus.digest,
    }
    found |= devices.digests(config)
    if base:
        found["base_digest"] = base.digest
    if start := initial_model.find(config):
        found["init_from_digest"] = start.id
    for name, value in changed.items():
        for reference in options[name].references(value):
            for key, digest in user_code.digests(name, reference).items():
                found[key] = f"{found[key]} {digest}" if key in found else digest
    return found


def refuse_overwriting(config: RunConfig, layout: Layout) -> None:
    """Refuses an experiment that has output, unless it is to be resumed or overwritten."""
    if not (config.resume or config.overwrite) and (path := layout.existing()):
        raise InputError(
            f'The experiment "{layout.name}" already has output ({path}). '
            "Pass --resume to go on with it, or choose another --experiment_name. To replace it, "
            "pass --overwrite."
        )


def starting_point(
    config: RunConfig, corpus: Corpus, layout: Layout
) -> checkpoints.Checkpoint | None:
    """Returns the checkpoint to go on from, or None to start from the beginning."""
    refuse_overwriting(config, layout)
    if config.overwrite:
        return None
    expected = digests(config, corpus)
    checkpoint = checkpoints.load_newest(layout.checkpoints)
    if checkpoint is None:
        _check_unsaved(expected, layout)
        return None
    saved = checkpoint.facts["definition"]
    if "base" in checkpoint.facts:  # It has several names, and may move. Its digest is compared.
        saved = saved | {"model": config.pretrained or base_model.pinned(checkpoint.facts["base"])}
    _check_options(config, saved)
    if expected.get("base_digest") != checkpoint.facts.get("base_digest"):
        raise InputError(
            "Cannot resume: the files of --model are not those that the run began with. Give "
            f"--model={base_model.pinned(checkpoint.facts['base'])} as it was, or choose another "
            "--experiment_name."
        )
    if checkpoint.facts["corpus_digest"] != corpus.digest:
        raise InputError(
            "Cannot resume: the examples in --data or --test_data are not those that the run "
            "began with. Give the original data, or choose another --experiment_name."
        )
    if expected.get("init_from_digest") != checkpoint.facts.get("init_from_digest"):
        raise InputError(
            "Cannot resume: --init_from is not the model that the run began with. Give that one, "
            "by its number, or choose another --experiment_name."
        )
    for name in TABLE_OPTIONS:
        if expected.get(f"{name}_digest") != checkpoint.facts.get(f"{name}_digest"):
            raise InputError(
                f"Cannot resume: --{name} is not the table that the run began with. Give that one, "
                "or choose another --experiment_name."
            )
    _check_code(config, expected, checkpoint.facts)
    if config.total_rounds < checkpoint.round_num:
        raise InputError(
            f"Cannot resume: the run has done {checkpoint.round_num} rounds, so --total_rounds "
            "must be at least that."
        )
    return checkpoint


def placeless(value: Any) -> Any:
    """Leaves out the folder of a user's file, which may move: its digest says if it is the same."""
    if isinstance(value, tuple):
        return tuple(placeless(item) for item in value)
    if isinstance(value, str) and user_code.is_file_reference(value):
        return Path(value).name
    return value


def _check_options(config: RunConfig, saved: dict[str, object]) -> None:
    options = options_of(RunConfig)
    changes = []
    for name, value in definition(config).items():
        before = options[name].clean(saved.get(name, options[name].default))
        if options[name].is_keywords:
            changes += _changed_arguments(name, before, getattr(config, name))
        elif name == "init_from" or (name in TABLE_OPTIONS and config.table(name)):
            continue  # A model has several names, and a table may move. Their digests are compared.
        elif placeless(before) != placeless(getattr(config, name)):
            changes.append(f"--{name} was {saved.get(name, before)} and is now {value}")
    if changes:
        raise InputError(
            f"Cannot resume: {'; '.join(changes)}. "
            "Give the original flags, or choose another --experiment_name."
        )


def _changed_arguments(flag: str, before: Sequence[str], now: Sequence[str]) -> list[str]:
    old = keywords.as_hyperparameters(flag, before)
    new = keywords.as_hyperparameters(flag, now)
    return [
        f"--{name} was {old.get(name, 'not given')} and is now {new.get(name, 'not given')}"
        for name in old | new
        if old.get(name) != new.get(name)
    ]


def _check_code(config: RunConfig, expected: dict[str, str], saved: dict[str, object]) -> None:
    differing = user_code.differing(expected, saved)
    for name, declared in options_of(RunConfig).items():
        references = declared.references(getattr(config, name))
        if not references or not any(digest.startswith(name) for digest in differing):
            continue
        flag = f"--{name}={','.join(references)}"
        if user_code.NO_DIGEST in expected[f"{name}_digest"]:
            raise InputError(
                f"Cannot resume: {flag} uses an object in which fedsim would not notice a change. "
                f"Put the code in a file, and start a new run with --{name}=path.py:name."
            )
        where = "that file or in one that it imports"
        if any(map(user_code.is_object_reference, references)):
            where = "itself or in a value or function that it uses"
        raise InputError(
            f"Cannot resume: the code of {flag} has changed, in {where}. Restore it, or choose "
            "another --experiment_name."
        )


def _check_unsaved(expected: dict[str, str], layout: Layout) -> None:
    """A run that ended before its first checkpoint starts again; another's results are kept."""
    latest = generations.latest(layout)
    if latest and user_code.differing(expected, latest.facts):
        raise InputError(
            f"Cannot resume: {layout.models} holds the models of other flags or data. Remove it, "
            "or choose another --experiment_name."
        )
    if layout.results.exists() and user_code.differing(expected, hparams_file.read(layout)):
        raise InputError(
            f"Cannot resume: {layout.results} has no checkpoint, and comes from other flags or "
            f"data (see {layout.hparams.name}). Remove it, or choose another --experiment_name."
        )
