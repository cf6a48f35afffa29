"""The frozen config of a run."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fedsim.algorithms.config import AlgorithmConfig
from fedsim.base import keywords, specs, user_code
from fedsim.base.errors import InputError
from fedsim.base.options import Config, changed, option, options_of, when_given
from fedsim.base.task import Task
from fedsim.clock.config import CHOOSING_OPTIONS, TABLE_OPTIONS
from fedsim.data.config import CorpusConfig
from fedsim.data.corpus import Corpus
from fedsim.data.datasets import resolving
from fedsim.hub import names as hub_names
from fedsim.metrics.config import MetricsConfig
from fedsim.models.config import ModelConfig, choose_model, is_pretrained
from fedsim.runtime.config import MachineConfig
from fedsim.training.layout import Layout

_DEFAULT_COHORT = 10
_EVAL_BATCH_SIZE = 128
# A pretrained model's evaluation holds about this much at once, by default.
_PRETRAINED_IMAGES = 16
_PRETRAINED_TOKENS = 2048
_PRETRAINED_LOGITS = 2**24
_PATHS = ("data", "test_data", "client_ids", "init_from", *TABLE_OPTIONS)
# What each would make the model depend on, and what to use in its place.
_NOT_PRIVATE = {
    "client_schedule_unit": ("the cohorts' counts of examples", "Count its pieces in rounds"),
    "server_schedule_unit": ("the cohorts' counts of examples", "Count its pieces in rounds"),
    "server_momentum_time_constant": ("the cohort's count of examples", "Use --server_momentum"),
    "target_accuracy": ("the clients' test examples", "Remove it, and set --total_rounds"),
    "target_value": ("the clients' test examples", "Remove it, and set --total_rounds"),
    "early_stopping_rounds": ("the clients' examples", "Remove it, and set --total_rounds"),
    "monitor": ("the clients' examples", "Remove it"),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class LoopConfig(Config):
    """The options of the round loop: where it writes, and when it evaluates, saves and stops."""

    experiment_name: str = option(
        dataclasses.MISSING, "Names the run and its files.", alias="exp_name", defines_run=False
    )
    root_output_dir: str = option(
        dataclasses.MISSING, "The folder for results; runs can share one.", defines_run=False
    )
    total_rounds: int = option(
        200, "Rounds to train. With --resume it may be raised.", at_least=0, defines_run=False
    )
    clients_per_round: int | None = option(
        None,
        "Clients in each round; by default 10, or all if there are fewer. With privacy, this many "
        "on average.",
        at_least=1,
    )
    client_dropout_rate: float = option(
        0.0, "The chance that a drawn client fails to take part.", at_least=0, below=1
    )
    rounds_per_eval: int = option(
        1, "Evaluate this often, and also before training and after the last round.", at_least=1
    )
    eval_batch_size: int = option(
        _EVAL_BATCH_SIZE,
        "Examples in memory at once in evaluation. For a pretrained model, the default's value "
        "stands for a number that suits the model, even if you give it yourself.",
        at_least=1,
    )
    target_accuracy: float | None = option(
        None, "Stop once evaluation reaches this accuracy, such as 0.97.", above=0, at_most=1
    )
    monitor: str | None = option(
        None,
        "The metric, such as auc, that --early_stopping_rounds, the generation E:best and "
        "--target_value go by. By default the loss.",
    )
    monitor_goal: str | None = option(
        None,
        "Which end of that metric is good. By default its name tells.",
        choices=("max", "min"),
        only=when_given("monitor"),
    )
    target_value: float | None = option(
        None, "Stop once --monitor is this good on the test data.", only=when_given("monitor")
    )
    early_stopping_rounds: int | None = option(
        None,
        "Stop once --monitor has not improved on validation data for this many rounds.",
        at_least=1,
    )
    init_from: str | None = option(
        None,
        "Start from a published model's weights: E:N, E:latest or E:best in this output folder, "
        "or the path of its file.",
    )
    record_clients: bool = option(
        False, "Write each cohort, and each client's scores, to E.by_client.csv.bz2."
    )
    rounds_per_checkpoint: int = option(
        50,
        "Save this often, and also at the end and on Ctrl-C or SIGTERM.",
        at_least=1,
        defines_run=False,
    )
    rounds_per_model: int = option(
        50,
        "Publish a generation of the model this often, and also after the last round.",
        at_least=1,
        defines_run=False,
    )
    resume: bool = option(
        False, "Go on from the newest checkpoint, or start if there is none.", defines_run=False
    )
    overwrite: bool = option(
        False, "Remove the experiment's earlier output, and start again.", defines_run=False
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunConfig(
    MachineConfig, AlgorithmConfig, MetricsConfig, ModelConfig, CorpusConfig, LoopConfig
):
    """Everything that `fedsim train` takes, under the same names. It is checked on creation."""

    def check(self) -> None:
        super().check()
        Layout.of(self.root_output_dir, self.experiment_name)  # It refuses a bad name or folder.
        if self.resume and self.overwrite:
            raise InputError("Give --resume or --overwrite, not both.")
        if self.concurrency and self.clients_per_round not in (None, self.concurrency):
            raise InputError(
                "--clients_per_round would be ignored: --concurrency says how many clients work at "
                "once, and --buffer_size how many make a round. Remove it."
            )
        if self.pretrained and self.runtime == "tff":
            raise InputError(
                "--runtime=tff cannot train a pretrained --model, whose weights it would have to "
                "copy for every client. Remove it."
            )
        choosing = [name for name in changed(self) if name in CHOOSING_OPTIONS]
        if self.is_private and choosing:
            raise InputError(
                f"--{choosing[0]} cannot be private: the accountant assumes that every client "
                "joins each round independently and with one chance, so epsilon would be false. "
                "Remove it."
            )

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"resume": self.resume}

    @classmethod
    def _spec_keys(cls) -> specs.Keys:
        corpus = list(options_of(CorpusConfig))
        return {
            "": [name for name in options_of(cls) if name == "seed" or name not in corpus],
            "corpus": corpus,
        }

    @classmethod
    def _completed(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A spec asks for a model, so it goes on from what there is of that model."""
        options = options_of(cls)
        identity = {}
        for name, value in given.items():
            if name in _PATHS or (name in options and options[name].defines_run):
                cleaned = options[name].clean(value)
                if cleaned != options[name].default:
                    identity[name] = anchored(name, cleaned)
        digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
        resumes = not given.get("overwrite")
        return {"experiment_name": f"model-{digest[:10]}", "resume": resumes} | given


class UncheckedConfig(RunConfig):
    """A config that may hold options without effect, so that it can be asked which those are."""

    def __post_init__(self) -> None:
        pass


def anchored(name: str, value: Any) -> Any:
    """Returns an option's value with its paths made absolute, to mean the same in any folder."""

    def absolute(text: str) -> str:
        path = Path(text).expanduser().absolute()
        # Where there is no such file, the text is a corpus's id or a data set's name.
        return str(path) if user_code.is_file_reference(text) or os.path.lexists(path) else text

    return _map_paths(name, value, absolute)


def relocated(config: RunConfig, old_root: str, new_root: str) -> RunConfig:
    """Takes each absolute path from the new folder as it was from the old, if a file is there."""

    def moved(path: str) -> str:
        if not Path(path).is_absolute():  # It is a corpus's id or a data set's name.
            return path
        there = os.path.normpath(Path(new_root, os.path.relpath(path, old_root)))
        file = there.rpartition(":")[0] if user_code.is_file_reference(there) else there
        return there if os.path.lexists(file) else path

    values = {
        name: _map_paths(name, getattr(config, name), moved) for name in options_of(RunConfig)
    }
    return dataclasses.replace(config, **values)


def _map_paths(name: str, value: Any, change: Callable[[str], str]) -> Any:
    """Applies `change` to each path in an option's value: of data, or of the user's code."""
    takes_code = options_of(RunConfig)[name].or_code
    if not value or not (takes_code or name in _PATHS):
        return value
    if isinstance(value, tuple | list):
        return tuple(_map_paths(name, item, change) for item in value)
    if user_code.is_object_reference(value) or value in TABLE_OPTIONS.get(name, ()):
        return value
    is_folder = name == "model" and is_pretrained(value) and not hub_names.is_on_hub(value)
    if takes_code and not (is_folder or user_code.is_file_reference(value)):
        return value
    if isinstance(value, user_code.ObjectReference):  # Such as a DataFrame.
        return value
    return change(value)


def resolve(config: RunConfig, corpus: Corpus) -> RunConfig:
    """Fills in the defaults that depend on the data, and refuses what does not suit it."""
    clients = len(corpus.train.sizes)
    cohort = config.concurrency or config.clients_per_round or min(_DEFAULT_COHORT, clients)
    if cohort > clients:
        flag = "concurrency" if config.concurrency else "clients_per_round"
        raise InputError(f"--{flag} must be at most {clients}, the number of clients.")
    if config.is_private:
        _refuse_leaks(config)
    _refuse_unsuitable_stopping(config, corpus)
    model = choose_model(config, corpus.task)
    defaults = resolving.training_defaults(config.data)  # Those of a named data set.
    unset: dict[str, Any] = {
        name: value for name, value in defaults.items() if getattr(config, name) is None
    }
    for side in ("client", "server"):
        name = f"{side}_lr_cosine_rounds"
        if getattr(config, f"{side}_lr_schedule") == "cosine" and getattr(config, name) is None:
            unset[name] = max(config.total_rounds, 1)
    # A spec leaves out a value that is the default, so giving that value must mean the same.
    if config.pretrained and "eval_batch_size" not in changed(config):
        unset["eval_batch_size"] = _pretrained_eval_batch_size(corpus.task)
    return dataclasses.replace(config, model=model, clients_per_round=cohort, **unset)


def _pretrained_eval_batch_size(task: Task) -> int:
    if task.input_dtype != "int32":
        return _PRETRAINED_IMAGES
    tokens = min(_PRETRAINED_TOKENS, _PRETRAINED_LOGITS // task.num_outputs)
    return max(1, min(_EVAL_BATCH_SIZE, tokens // task.input_shape[0]))


def validation_split(corpus: Corpus) -> str | None:
    """Returns the name of the split by which a run's rounds are compared, if it has one."""
    held_out = corpus.splits()
    return next((name for name in ("validation", "unseen_validation") if name in held_out), None)


def _refuse_unsuitable_stopping(config: RunConfig, corpus: Corpus) -> None:
    if config.target_accuracy and corpus.task.kind in ("regression", "multi_output"):
        raise InputError(
            f"--target_accuracy would be ignored: a {corpus.task.kind} has none. Remove it, or use "
            "--monitor with --target_value."
        )
    if validation_split(corpus):
        return
    if config.early_stopping_rounds:
        raise InputError(
            "--early_stopping_rounds goes by validation data, never by test data, and there is "
            "none. Add --validation_fraction=0.1, or --unseen_validation_fraction."
        )
    if config.monitor and config.target_value is None:
        raise InputError(
            "--monitor would be ignored: there is no validation data to choose the best round by. "
            "Add --validation_fraction=0.1, or a --target_value."
        )


def _refuse_leaks(config: RunConfig) -> None:
    """Refuses the options that would make epsilon false.

    This is no part of `check`, so that a model which was stored with such flags still opens.
    """
    options = options_of(RunConfig)
    for name, (uses, fix) in _NOT_PRIVATE.items():
        if getattr(config, name) != options[name].default:
            raise InputError(
                f"--{name} cannot be private: it goes by {uses}, which the noise does not cover, "
                f"so epsilon would be false. {fix}."
            )
    if config.balances_classes:
        raise InputError(
            "--class_weight=balanced cannot be private: it goes by the clients' labels, which the "
            "noise does not cover, so epsilon would be false. Give each class a weight of your own."
        )


def definition(config: RunConfig) -> dict[str, object]:
    """Returns the options that decide the results, as JSON holds them."""
    options = options_of(RunConfig)
    defining = {}
    for name in config.effective():
        # The noise that meets a target epsilon depends on the length of the run.
        if options[name].defines_run or (name == "total_rounds" and config.target_epsilon):
            value = getattr(config, name)
            defining[name] = list(value) if isinstance(value, tuple) else value
    return defining


def hyperparameters(config: RunConfig, corpus: Corpus) -> dict[str, Any]:
    """Returns what a run records of itself. `inferred` names the values that the data decided."""
    options = options_of(RunConfig)
    given: dict[str, Any] = {}
    for name, value in config.effective().items():
        if options[name].is_keywords:
            given |= keywords.as_hyperparameters(name, value)
        elif name not in ("root_output_dir", "resume", "overwrite"):
            given[name] = value
    return given | corpus.inferred | {"inferred": tuple(corpus.inferred)}
