"""The paragraph that says how the experiment was set up, written from the runs' own files.

A sentence is left out if the runs have not recorded what it needs. Whatever departs from a default
and has no sentence of its own is listed by name, so that nothing goes unsaid.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from fedsim.algorithms.config import ALGORITHMS
from fedsim.base.options import options_of
from fedsim.data.config import ReadConfig
from fedsim.reporting import commands, settings
from fedsim.reporting.analysis import Analysis
from fedsim.reporting.names import plain
from fedsim.reporting.run_files import HparamValue
from fedsim.reporting.runs import Run
from fedsim.reporting.sections import parts, tuned_values
from fedsim.reporting.sections.parts import in_words
from fedsim.training.config import RunConfig

_MAX_VALUES_LISTED = 8
_PLAIN_AVERAGING = {"server_learning_rate": 1, "client_weighting": "examples"}
# These have sentences of their own, or change no result.
_NOT_LISTED = (
    "data",
    "model",
    "algorithm",
    "partition",
    "num_clients",
    "shards_per_client",
    "dirichlet_alpha",
    "dirichlet_over",
    "test_fraction",
    "validation_fraction",
    "total_rounds",
    "target_accuracy",
    "clients_per_round",
    "client_optimizer",
    "client_epochs_per_round",
    "client_steps_per_round",
    "client_batch_size",
    *options_of(ReadConfig),
)


def section(analysis: Analysis) -> parts.Section:
    """Describes the data, the training, the tuning, the seeds and the software."""
    facts = _Facts(analysis, analysis.runs)
    paragraph = parts.caption(
        _data_and_model(facts),
        _partition(facts),
        _held_out(facts),
        _rounds(facts),
        _cohort(facts),
        _local_training(facts),
        *_algorithms(facts),
        *tuned_values.sentences(analysis),
        _seeds(facts),
        _versions(facts),
    )
    return parts.Section("Set-up", setup=parts.Setup(plain(paragraph), commands.script(analysis)))


class _Facts:
    """The values that some runs have recorded, in words."""

    def __init__(self, analysis: Analysis, runs: Iterable[Run]):
        self.analysis = analysis
        self.runs = [run for run in runs if run.hparams]

    def where(self, name: str, value: HparamValue) -> "_Facts":
        return _Facts(self.analysis, (run for run in self.runs if run.hparams.get(name) == value))

    def values(self, name: str) -> list[HparamValue]:
        """Returns the distinct values of the runs in which the hyperparameter has an effect."""
        found = {run.hparams[name] for run in self.runs if name in run.hparams}
        position = self.analysis.names.position
        return sorted(found, key=lambda each: (position(name, each), settings.sort_key(name, each)))

    def has(self, name: str) -> bool:
        return any(value is not None for value in self.values(name))

    def text(self, name: str, conjunction: str = "or", with_none: bool = False) -> str:
        """Returns the values, as in "1, 5 or 20". It is empty if there are none."""
        values = [value for value in self.values(name) if with_none or value is not None]
        texts = [self.analysis.names.value(name, value) for value in values]
        if len(texts) > _MAX_VALUES_LISTED and not any(isinstance(each, str) for each in values):
            return f"{len(texts)} values from {texts[0]} to {texts[-1]}"
        return in_words(texts, conjunction)

    def term(self, name: str) -> str:
        return f"{self.analysis.names.short(name)} = {self.text(name, with_none=True)}"

    def counted(self, name: str, noun: str) -> str:
        """Returns the values before a noun, as in "1 round" or "5 or 10 rounds"."""
        text = self.text(name)
        return f"{text} {noun}" if text == "1" else f"{text} {noun}s"


def _data_and_model(facts: _Facts) -> str:
    if not (facts.has("model") and facts.values("data")):
        return ""
    names = facts.analysis.names
    data = []
    for value in facts.values("data"):
        text = names.value("data", value)
        if not names.is_renamed("data", value):
            text = "scikit-learn's digits" if value is None else Path(text).name or text
        data.append(text)
    noun = "models" if len(facts.values("model")) > 1 else "model"
    return f"We train the {facts.text('model', 'and')} {noun} on {in_words(data, 'and')}."


def _partition(facts: _Facts) -> str:
    ways = []
    for partition in facts.values("partition"):
        own = facts.where("partition", partition)
        alpha = own.term("dirichlet_alpha")
        if partition == "natural":
            ways.append("as the data itself assigns them")
        elif partition == "iid":
            ways.append("at random (IID)")
        elif partition == "shards" and own.has("shards_per_client"):
            ways.append(f"in {own.counted('shards_per_client', 'label-sorted shard')} each")
        elif partition == "dirichlet" and own.has("dirichlet_alpha"):
            schemes = own.values("dirichlet_over") or ["classes"]
            drawn = {"classes": "each client's mix of labels", "clients": "each class's shares"}
            what = in_words([drawn[str(scheme)] for scheme in schemes if scheme in drawn], "or")
            ways.append(f"with {what} drawn from a symmetric Dirichlet distribution ({alpha})")
        elif partition is not None:
            ways.append(f"by the partition {own.text('partition')}")
    if not ways:
        return ""
    clients = facts.counted("num_clients", "client") if facts.has("num_clients") else "the clients"
    return f"The examples are divided among {clients}, {', or '.join(ways)}."


def _held_out(facts: _Facts) -> str:
    counts: list[str] = []
    for split, purpose in (("eval", "testing"), ("validation", "validation")):
        columns = (run.numbers(f"{split}/num_examples") for run in facts.runs)
        sizes = sorted({int(size) for each in columns for size in each[np.isfinite(each)][:1]})
        if sizes:
            size = f"{sizes[0]:,}" if len(sizes) == 1 else f"{sizes[0]:,} to {sizes[-1]:,}"
            counts.append(f"{size}{'' if counts else ' examples'} for {purpose}")
    return f"We hold out {in_words(counts, 'and')}." if counts else ""


def _rounds(facts: _Facts) -> str:
    if not facts.has("total_rounds"):
        return ""
    stops = []
    if facts.has("target_accuracy"):
        stops.append(f"at a test accuracy of {facts.text('target_accuracy')}")
    if facts.has("target_value"):
        stops.append(f"at a test {facts.text('monitor')} of {facts.text('target_value')}")
    if facts.has("early_stopping_rounds"):
        patience = facts.counted("early_stopping_rounds", "round")
        stops.append(f"after {patience} without a better validation score")
    sentence = f"A run lasts {facts.counted('total_rounds', 'round')}"
    if stops:
        sentence += f" unless it stops {in_words(stops, 'or')}"
    if facts.has("rounds_per_eval"):
        interval = facts.counted("rounds_per_eval", "round")
        sentence += f", and is evaluated every {'round' if interval == '1 round' else interval}"
    return f"{sentence}."


def _cohort(facts: _Facts) -> str:
    waiting = _Facts(facts.analysis, (run for run in facts.runs if not _is_asynchronous(run)))
    overlapping = _Facts(facts.analysis, filter(_is_asynchronous, facts.runs))
    sentences = []
    if waiting.has("clients_per_round"):
        is_private = waiting.has("noise_multiplier") or waiting.has("target_epsilon")
        average = " (on average, with privacy)" if is_private else ""
        sentences.append(
            f"Each round draws {waiting.counted('clients_per_round', 'client')}{average}."
        )
    if overlapping.has("clients_per_round"):
        at_once = overlapping.text("clients_per_round")
        sentences.append(f"In asynchronous training, the number of clients at work is {at_once}.")
    return parts.caption(*sentences)


def _is_asynchronous(run: Run) -> bool:
    return "staleness/mean" in run.results


def _local_training(facts: _Facts) -> str:
    lengths = [
        facts.counted(name, noun)
        for name, noun in (("client_epochs_per_round", "epoch"), ("client_steps_per_round", "step"))
        if facts.has(name)
    ]
    if not lengths:
        return ""
    sentence = f"A client trains for {in_words(lengths, 'or')}"
    if facts.has("client_optimizer"):
        sentence += f" of {facts.text('client_optimizer')}"
    if facts.has("client_batch_size"):
        sentence += f", with a batch size of {facts.text('client_batch_size')}"
    return f"{sentence}."


def _algorithms(facts: _Facts) -> list[str]:
    """Names each algorithm with the values that are its own, and then those that are shared."""
    by_algorithm = {name: facts.where("algorithm", name) for name in facts.values("algorithm")}
    own_terms: dict[HparamValue, list[str]] = {algorithm: [] for algorithm in by_algorithm}
    shared_terms = []
    for name in _listed_names(facts):
        having = {key: own for key, own in by_algorithm.items() if own.values(name)}
        differs = len({own.term(name) for own in having.values()}) > 1
        if differs or len(having) == 1 < len(by_algorithm):
            for algorithm, own in having.items():
                if _is_worth_stating(name, own):
                    own_terms[algorithm].append(own.term(name))
        elif _is_worth_stating(name, facts):
            shared_terms.append(facts.term(name))

    described = []
    for algorithm, terms in own_terms.items():
        name = facts.analysis.names.value("algorithm", algorithm)
        described.append(f"{name} ({'; '.join(terms)})" if terms else name)
    sentences = []
    if described:
        beginning = "We compare" if len(described) > 1 else "The algorithm is"
        sentences.append(f"{beginning} {in_words(described, 'and')}.")
    if shared_terms:
        sentences.append(f"We set {'; '.join(shared_terms)}.")
    return sentences


def _listed_names(facts: _Facts) -> list[str]:
    """Returns the hyperparameters that no other sentence is about."""
    names = dict.fromkeys(name for run in facts.runs for name in run.hparams)
    has_sentence = (*_NOT_LISTED, *facts.analysis.tuned_axes)
    return [
        name
        for name in names
        if name not in has_sentence and (settings.can_be_axis(name) or name in facts.analysis.axes)
    ]


def _is_worth_stating(name: str, facts: _Facts) -> bool:
    return any(_is_notable(name, run) for run in facts.runs if run.given(name) is not None)


def _is_notable(name: str, run: Run) -> bool:
    """A default is notable only if it is a rate, or a number of some part that is in use."""
    declared = options_of(RunConfig).get(name)
    algorithm = ALGORITHMS.get(run.algorithm)
    value = run.hparams[name]
    if algorithm and name in algorithm.fixes:
        return False
    if name in _PLAIN_AVERAGING:
        return value != _PLAIN_AVERAGING[name]
    if declared is None or value != declared.default or settings.is_learning_rate(name):
        return True
    return declared.only is not None and declared.kind in (int, float) and value != 0


def _seeds(facts: _Facts) -> str:
    shown = _Facts(facts.analysis, (run for each in facts.analysis.shown for run in each.runs))
    seeds: Sequence[HparamValue] = shown.values("seed")
    if not shown.has("seed"):
        return ""
    if len(seeds) == 1:
        return f"Each setting is run once, with the seed {shown.text('seed')}."
    is_complete = all(len(setting.runs) == len(seeds) for setting in facts.analysis.shown)
    which = "the seeds" if is_complete else "some or all of the seeds"
    return f"Each setting is run with {which} {shown.text('seed', 'and')}."


def _versions(facts: _Facts) -> str:
    recorded = dict.fromkeys(run.hparams.get("versions") for run in facts.runs)
    known = [in_words(str(text).split(","), "and") for text in recorded if text]
    if not known:
        return "The runs did not record the versions of their software."
    sentence = f"The runs used {'; or '.join(known)}."
    return f"{sentence} Some did not record their versions." if None in recorded else sentence
