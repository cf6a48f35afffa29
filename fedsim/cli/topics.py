"""The help of the commands that take a run's flags, which are too many to show at once."""

from fedsim.algorithms.aggregation_config import AggregationConfig
from fedsim.algorithms.config import AlgorithmConfig
from fedsim.algorithms.optimizer_config import OptimizerConfig
from fedsim.base.errors import InputError, did_you_mean
from fedsim.base.options import Config, options_of
from fedsim.cli import printing
from fedsim.clock.config import ClockConfig
from fedsim.data.config import CorpusConfig, ReadConfig
from fedsim.data.source.config import SourceConfig
from fedsim.metrics.config import MetricsConfig
from fedsim.models.config import ModelConfig
from fedsim.models.pretrained_config import PretrainedConfig
from fedsim.runtime.config import MachineConfig
from fedsim.training.config import LoopConfig, RunConfig

ALL = "all"

# Configs inherit from one another, so a flag belongs to the first topic whose config has it.
_CONFIGS: dict[str, type[Config]] = {
    "run": LoopConfig,
    "source_code": SourceConfig,
    "files": ReadConfig,
    "clients": CorpusConfig,
    "pretrained": PretrainedConfig,
    "models": ModelConfig,
    "metrics": MetricsConfig,
    "clock": ClockConfig,
    "optimizers": OptimizerConfig,
    "aggregation": AggregationConfig,
    "algorithms": AlgorithmConfig,
    "machine": MachineConfig,
}

# The flags that most runs need, with a value to copy and a few words on each.
COMMON = {
    "data": ("visits.csv", "A file, a folder, or a name such as mnist."),
    "client_column": ("site", "The column that says whose a row is."),
    "label_column": ("outcome", "The column to predict."),
    "partition": ("dirichlet", "How to deal data that has no clients."),
    "num_clients": ("100", "And to how many."),
    "model": ("cnn", "A name, path.py:name or hf://OWNER/NAME."),
    "algorithm": ("fedprox", "FedAvg, or one of its variants."),
    "total_rounds": ("200", "How long to train."),
    "clients_per_round": ("10", "The size of a cohort."),
    "client_learning_rate": ("0.1", "The first thing to tune."),
    "client_batch_size": ("20", "Examples in a step."),
    "client_epochs_per_round": ("1", "Passes over a client's examples."),
    "server_optimizer": ("adam", "FedAdam, FedYogi and the like."),
    "eval_metrics": ("auc,f1", "Further scores."),
    "seed": ("0", "Fixes every random draw."),
    "resume": (None, "Go on from the newest checkpoint."),
}


def by_topic() -> dict[str, list[str]]:
    """Returns the names of each topic's flags. Each flag of a run is in just one."""
    topic_of: dict[str, str] = {"seed": "run"}
    for topic, config_class in _CONFIGS.items():
        topic_of = dict.fromkeys(options_of(config_class), topic) | topic_of
    names = list(options_of(RunConfig))
    return {topic: [name for name in names if topic_of[name] == topic] for topic in _CONFIGS}


def help_text(config_class: type[Config], usage: str, has_spec: bool, subject: str) -> str:
    """Returns the help on a topic, on one flag or on all. With no subject, it is the overview."""
    options = options_of(config_class)
    topics = by_topic()
    if not subject:
        return _overview(config_class, usage)
    if subject == ALL:
        return printing.help_text(config_class, usage, has_spec)
    subject = subject.removeprefix("--")
    if subject not in topics and subject not in options:
        raise InputError(
            f'--help has no topic or flag "{subject}". The topics are: {", ".join(topics)}.'
            + did_you_mean(subject, [*topics, *options])
        )
    return printing.flags_text(options[name] for name in topics.get(subject, [subject]))


def _overview(config_class: type[Config], usage: str) -> str:
    of_run = options_of(RunConfig)
    own = [option for name, option in options_of(config_class).items() if name not in of_run]
    lines = []
    for name, (value, words) in COMMON.items():
        flag = f"--{name}={value}" if value else f"--{name}"
        lines.append(f"  {flag:<30}{words}")
    further = (
        f"For more: --help=FLAG, --help={ALL}, or --help=TOPIC with one of: {', '.join(_CONFIGS)}."
    )
    further += " Flags can also come from --flagfile=FILE."
    flags = printing.flags_text(own) if own else "\n".join(lines)
    return "\n\n".join([usage.strip(), flags, printing.wrapped(further)])
