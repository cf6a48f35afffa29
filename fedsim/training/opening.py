"""What a run says before it trains: how it understood the data, and what epsilon covers."""

import logging
from typing import TYPE_CHECKING

from fedsim.base.task import Task
from fedsim.data import inspection
from fedsim.data.corpus import Corpus
from fedsim.data.names import listed
from fedsim.data.words import WordEncoder
from fedsim.training.config import RunConfig

if TYPE_CHECKING:
    from fedsim.algorithms.aggregation.privacy import Accountant
    from fedsim.training.trainer import Trainer

_log = logging.getLogger(__name__)


def headline(config: RunConfig, corpus: Corpus, machine: str) -> str:
    """Returns the first two lines: what is trained, where, and on how much."""
    train = corpus.train.sizes
    test = corpus.test.sizes
    pace = "at a time" if config.is_known_to_be_asynchronous or config.concurrency else "a round"
    return (
        f"Training {config.model} by {config.algorithm} on {machine}.\n"
        f"{len(train):,} clients, {config.clients_per_round:,} {pace}; "
        f"{train.sum():,} examples to train on and {test.sum():,} to test."
    )


def fact(name: str, text: str) -> str:
    """Returns one indented line, such as "  Task:    classification"."""
    return f"  {name + ':':<9}{text}"


def describe_data(config: RunConfig, corpus: Corpus, seen: inspection.Inspection) -> str:
    """Returns a line each on the task, the inputs, the label, the clients and the test set."""
    assert corpus.origin
    stored = corpus.origin.stored

    def origin(part: str) -> str:
        return f", from {stored.found_in[part]}" if part in stored.found_in else ""

    test = "the data's own test part"
    if "test" not in stored.splits or config.pool_splits:
        fraction = config.test_fraction or corpus.inferred["test_fraction"]
        test = f"{100 * fraction:g}% of each client's examples, drawn at random"
    lines = [
        fact("Task", _task(config, corpus)),
        fact("Inputs", _inputs(corpus, seen) + origin("inputs")),
    ]
    if corpus.task.kind != "text" and not config.reconstruct:
        lines.append(fact("Label", _label(corpus.task) + origin("label")))
    lines.append(fact("Clients", _clients(config, corpus, origin("clients"))))
    lines.append(fact("Test", test))
    return "\n".join([*lines, *(fact("Note", note) for note in stored.notes)])


def _task(config: RunConfig, corpus: Corpus) -> str:
    if corpus.task.kind == "text":
        return "text, to predict the next token"
    return "regression, to reconstruct the inputs" if config.reconstruct else corpus.task.kind


def _inputs(corpus: Corpus, seen: inspection.Inspection) -> str:
    assert corpus.origin
    task = corpus.task
    if task.kind == "text":
        return f"{task.input_shape[0]} tokens of a vocabulary of {task.num_outputs:,}"
    if task.vocabulary_size:
        unit = "words" if isinstance(corpus.origin.words, WordEncoder) else "tokens"
        return f"up to {task.input_shape[0]} {unit} of a vocabulary of {task.vocabulary_size:,}"
    form = f"{task.input_dtype} {list(task.input_shape)}"
    extent = f"{seen.lowest:.4g} to {seen.highest:.4g}"
    if task.input_dtype == "uint8":
        return f"{form}, pixels of {extent}"
    encoding = corpus.origin.inputs or {}
    scaling = "standardised" if encoding.get("deviation") is not None else "not scaled"
    categories = ", categories one-hot" if encoding.get("categories") else ""
    return f"{form}, {scaling} ({extent}){categories}"


def _label(task: Task) -> str:
    if task.heads:
        return "; ".join(f"{name}, {_label(own)}" for name, own in task.targets)
    if classes := task.classes:
        noun = "labels, each yes or no" if task.kind == "multi_label" else "classes"
        return f"{len(classes):,} {noun} ({listed(classes)})"
    numbers = f"{task.num_outputs:,} numbers" if task.label_shape else "a number"
    if (task.target_mean, task.target_scale) == (0, 1):
        return f"{numbers}, not scaled"
    return f"{numbers}, standardised as (value - {task.target_mean:g}) / {task.target_scale:g}"


def _clients(config: RunConfig, corpus: Corpus, origin: str) -> str:
    assert corpus.origin
    if corpus.partition == "natural":
        return f"the data's own{origin}"
    dealt = f"dealt by --partition={corpus.partition}"
    if corpus.partition == "dirichlet":
        dealt += f" over {config.dirichlet_over}, with an alpha of {config.dirichlet_alpha:g} each"
        if config.dirichlet_over == "classes" and corpus.classes:
            dealt += f" ({config.dirichlet_alpha * len(corpus.classes):g} in Hsu et al.'s terms)"
    if corpus.origin.stored.splits["train"]["clients"]:
        return f"{dealt}, in place of the data's own"
    return f"{dealt}; the data names none"


def describe_training(trainer: "Trainer") -> list[str]:
    """Returns a line each on where training starts, on its loss, and on the chosen metrics."""
    lines = []
    if trainer.start:
        lines.append(fact("Start", f"{trainer.start}, from its round {trainer.start.round_num}"))
    lines += [fact("Loss", note) for note in trainer.objective.notes]
    lines += [fact("Scores", note) for note in trainer.personal_notes]
    lines += [fact(subject, text) for subject, text in trainer.sampler.notes]
    notes = []
    for named in trainer.eval_metrics.chosen:
        task = named.metric.task
        if task.is_binary and task.classes:
            positive = f'"{task.classes[task.positive_class]}" is the positive class'
            choice = f" of {named.head.name}" if named.head else "; --positive_class changes that"
            notes.append(positive + choice)
        if note := getattr(named.metric, "note", ""):
            notes.append(f"{named.column} {note}")
    return lines + [fact("Metrics", note) for note in dict.fromkeys(notes)]


def describe_privacy(accountant: "Accountant", config: RunConfig, corpus: Corpus) -> str:
    """Epsilon holds only given what is taken for public, so that is named beside it."""
    assert corpus.origin
    encoding = corpus.origin.inputs or {}
    is_scaled = _is_standardised(corpus)
    is_text = corpus.vocabulary or corpus.task.vocabulary_size
    # What fedsim may learn from the data of all clients, and whether it did.
    learnt = {
        "the number of clients": True,
        "the list of classes": corpus.classes or any(own.classes for _, own in corpus.task.targets),
        "the lists of categories": encoding.get("categories"),
        "the vocabulary": is_text and not config.pretrained,
        "the default of --sequence_length": corpus.origin.words and not config.sequence_length,
        "the pretrained --model": config.pretrained,
        "the means that fill gaps": encoding and not is_scaled,
        "the means and deviations of --scaling": is_scaled,
        "the weights of --init_from": config.init_from,
    }
    spent = (
        f"epsilon {accountant.epsilon(config.total_rounds):.4g} at delta {accountant.delta:g} "
        f"after {config.total_rounds:,} rounds, with a noise multiplier of "
        f"{accountant.noise_multiplier:.4g}"
    )
    public = "; ".join(name for name in learnt if learnt[name])
    return "\n".join([fact("Privacy", spent), fact("Public", f"the noise does not cover {public}")])


def _is_standardised(corpus: Corpus) -> bool:
    assert corpus.origin
    targets = [corpus.task, *(head.task for head in corpus.task.heads)]
    has_scaled_inputs = (corpus.origin.inputs or {}).get("deviation") is not None
    return has_scaled_inputs or any(task.target_scale != 1 for task in targets)


def warn(config: RunConfig, corpus: Corpus, seen: inspection.Inspection) -> None:
    """Logs what may make the run's epsilon or its scores look better than they are."""
    if config.is_private and _is_standardised(corpus):
        _log.warning(
            "Epsilon does not cover --scaling=standard, whose means and deviations come from all "
            "clients' examples. Unless they are public, scale the data by constants of your own "
            "and pass --scaling=none."
        )
    for name, count in seen.repeated.items():
        if count:
            _log.warning(
                "%s of the %s %s examples also occur in training, with the same label, which may "
                "flatter the scores. Remove duplicates, unless such repeats are natural here.",
                f"{count:,}",
                f"{getattr(corpus, name).sizes.sum():,}",
                name.replace("_", " "),
            )
