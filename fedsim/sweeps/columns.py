"""The columns that a run will record, for a sweep's --metric and for TensorBoard's HParams tab.

Some are known only once the model is built: those that a Keras model was compiled with, and which
of several targets each metric suits.
"""

from collections.abc import Iterable

from fedsim.base import user_code
from fedsim.base.errors import InputError, did_you_mean
from fedsim.data.corpus import Corpus
from fedsim.metrics.columns import HELD_OUT, OF_CHOSEN_METRIC, OF_SCORE, PERSONALIZED, Column
from fedsim.metrics.config import column_names
from fedsim.training.config import RunConfig
from fedsim.training.layout import Layout
from fedsim.training.outputs import hparams_tab, results


def expected(config: RunConfig, corpus: Corpus) -> list[str]:
    """Returns the certain columns that are worth comparing runs by, the best first."""
    task = corpus.task
    standard = list(dict.fromkeys([task.score_name, "loss"]))
    if task.kind == "text":
        standard.append("bits_per_character")
    for head in task.heads:
        standard += [f"{head.name}/{name}" for name in (head.task.score_name, "loss")]
    chosen = [] if task.heads else column_names(config.eval_metrics)

    splits = _splits(config, corpus)
    first_split, *other_splits = splits
    columns = [f"{first_split}/{name}" for name in standard + chosen]
    columns.append("round_num")
    if config.attack == "backdoor":
        columns += [f"{split}/attack_success_rate" for split in splits]
    columns += [f"{split}/{name}" for split in other_splits for name in standard + chosen]
    for split in splits:
        columns += [f"{split}/by_client/{statistic}" for statistic in OF_SCORE]
        columns += _by_client(split, chosen)
    # These come late, since a diverged run has none and would drop out of TensorBoard's parallel
    # coordinates.
    columns += [f"train/{name}" for name in standard]
    if config.is_private:
        columns.append("privacy/epsilon")
    return columns


def declare_recorded(layout: Layout) -> None:
    """Adds the metrics that a run has turned out to have to TensorBoard's HParams tab."""
    recorded = {name: Column.of(name) for name in results.last_row(layout.results)}
    metrics = [
        name
        for name, column in recorded.items()
        if column.split in HELD_OUT and (column.is_pooled_metric or column.statistic)
    ]
    hparams_tab.declare(layout.logdir.parent, [], metrics)


def refuse_impossible(metric: str, config: RunConfig, corpus: Corpus) -> None:
    """Refuses a --metric that this run cannot have."""
    split = Column.of(metric).split
    if split == PERSONALIZED["validation"]:
        if user_code.is_reference(config.algorithm):  # It may give clients models of their own.
            return
        if not config.is_known_to_be_personal:
            raise InputError(
                f'--metric: there is no column "{metric}", since --algorithm={config.algorithm} '
                "has no personal models. Use validation/*."
            )
        if corpus.validation is None:
            split = "validation"
    if split not in _splits(config, corpus):
        raise InputError(f'--metric: there is no column "{metric}". Raise --{split}_fraction.')
    if user_code.is_reference(config.model or ""):  # It may be compiled with any metric.
        return
    if user_code.is_reference(config.attack) and metric.endswith("/attack_success_rate"):
        return
    chosen = column_names(config.eval_metrics)
    of_targets = [f"{head.name}/{name}" for head in corpus.task.heads for name in chosen]
    possible = expected(config, corpus) + [f"{split}/{name}" for name in of_targets]
    possible += _by_client(split, of_targets)
    if metric not in possible:
        raise unknown_metric(metric, possible)


def unknown_metric(metric: str, columns: Iterable[str]) -> InputError:
    """Returns the error for a --metric that is not among the columns."""
    known = [name for name in columns if Column.of(name).split == Column.of(metric).split]
    if not known:  # Only a user's algorithm gets this far without the split.
        return InputError(
            f'--metric: there is no column "{metric}". It needs an --algorithm with personal '
            "models, and a --validation_fraction."
        )
    return InputError(
        f'--metric: there is no column "{metric}". Add it to --eval_metrics, or choose from: '
        f"{', '.join(known)}.{did_you_mean(metric, known)}"
    )


def _splits(config: RunConfig, corpus: Corpus) -> list[str]:
    optional = ("validation", "unseen_validation", "unseen_test")
    splits = [name for name in optional if getattr(corpus, name) is not None]
    splits.append("eval")
    if config.is_known_to_be_personal:
        splits += [PERSONALIZED[name] for name in splits]
    elif config.finetune_epochs:
        splits.append("personalized")
    return splits


def _by_client(split: str, metrics: Iterable[str]) -> list[str]:
    return [f"{split}/by_client/{name}/{each}" for name in metrics for each in OF_CHOSEN_METRIC]
