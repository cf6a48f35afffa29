"""The metrics of how well scores rank the examples: the ROC curve's area, and average precision.

With two classes they are about the positive one. With more, or with several labels, they are the
mean over the classes, each against the rest, for which they are defined.

They are exact until more than one batch of clients has to be remembered. Then examples of nearly
the same rank are kept as one group, which bounds the memory.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.special

from fedsim.metrics.streaming import Scored, StreamingMetric, Tally

_MOST_GROUPS = 2**16  # Of one class. More than these are merged before others are added.
# A merged group has at most this share of the positives ranked above it, and of the negatives.
_RESOLUTION = 1e-3


class Groups(NamedTuple):
    """Examples that share an owner and a score. They are in order of owner, and then best first."""

    owners: np.ndarray
    scores: np.ndarray
    positives: np.ndarray  # How many of the group are of the class.
    negatives: np.ndarray

    def total(self, values: np.ndarray, num_owners: int) -> np.ndarray:
        """Returns each owner's sum of a value of its groups."""
        return np.bincount(self.owners, values, num_owners)

    def so_far(self, counts: np.ndarray, num_owners: int) -> np.ndarray:
        """Returns each group's count together with those of its owner's better groups."""
        totals = self.total(counts, num_owners)
        of_earlier_owners = totals.cumsum() - totals
        return counts.cumsum() - of_earlier_owners[self.owners]


class _RankingMetric(StreamingMetric):
    tasks = ("classification", "multi_label")

    def of_class(self, groups: Groups, num_owners: int) -> np.ndarray:
        """Returns each owner's value for one class, or NaN where it is undefined."""
        raise NotImplementedError

    def start(self) -> Tally:
        return _Ranks(self)

    def by_client(self, scored: Scored, num_clients: int) -> np.ndarray:
        return self.mean_of_classes(map(_ranked, self.classes(scored)), num_clients)

    def mean_of_classes(self, by_class: Iterator[Groups], num_owners: int) -> np.ndarray:
        total = np.zeros(num_owners)
        num_defined = np.zeros(num_owners)
        with np.errstate(invalid="ignore"):
            for groups in by_class:
                values = self.of_class(groups, num_owners)
                total += np.nan_to_num(values)
                num_defined += ~np.isnan(values)
            return total / num_defined

    def classes(self, scored: Scored) -> Iterator[Groups]:
        """Yields for each class a group an example, not yet in order."""
        labels, logits, owners = scored
        logits = logits.astype(np.float64)
        if self.task.kind == "multi_label":
            pairs = zip(logits.T, labels.T, strict=True)
        elif self.task.is_binary:
            positive = self.task.positive_class
            odds = logits[:, positive] - logits[:, 1 - positive]
            pairs = zip([odds], [labels == positive], strict=True)
        else:
            is_of_class = (labels == number for number in range(self.task.num_outputs))
            pairs = zip(scipy.special.log_softmax(logits, axis=1).T, is_of_class, strict=True)
        for scores, is_positive in pairs:
            positives = is_positive.astype(np.float64)
            yield Groups(owners, scores, positives, 1 - positives)


class AreaUnderRocCurve(_RankingMetric):
    """The chance that a positive example scores above a negative one. A tie counts as half."""

    def of_class(self, groups: Groups, num_owners: int) -> np.ndarray:
        positives_above = groups.so_far(groups.positives, num_owners) - groups.positives / 2
        right_pairs = groups.total(groups.negatives * positives_above, num_owners)
        positives = groups.total(groups.positives, num_owners)
        negatives = groups.total(groups.negatives, num_owners)
        return right_pairs / (positives * negatives)


class AveragePrecision(_RankingMetric):
    """The mean, over the positive examples, of the precision down to that example's score."""

    def of_class(self, groups: Groups, num_owners: int) -> np.ndarray:
        found = groups.so_far(groups.positives, num_owners)
        precision = found / (found + groups.so_far(groups.negatives, num_owners))
        positives = groups.total(groups.positives, num_owners)
        return groups.total(groups.positives * precision, num_owners) / positives


class _Ranks:
    """The groups of each class, with all clients as one owner."""

    def __init__(self, metric: _RankingMetric):
        self._metric = metric
        self.by_class: dict[int, Groups] = {}

    def add(self, scored: Scored) -> None:
        pooled = scored._replace(owners=np.zeros(len(scored.owners), np.int8))
        for number, groups in enumerate(self._metric.classes(pooled)):
            if earlier := self.by_class.get(number):
                if len(earlier.scores) > _MOST_GROUPS:
                    earlier = _coarser(earlier)
                groups = Groups(*map(np.concatenate, zip(earlier, groups, strict=True)))
            self.by_class[number] = _ranked(groups)

    def result(self) -> float:
        return self._metric.mean_of_classes(iter(self.by_class.values()), 1)[0]


def _ranked(groups: Groups) -> Groups:
    """Puts groups in order, and joins those that tie."""
    order = np.argsort(-groups.scores)
    if groups.owners.any():
        order = order[np.argsort(groups.owners[order], kind="stable")]
    owners, scores, positives, negatives = (array[order] for array in groups)
    differs = (scores[1:] != scores[:-1]) | (owners[1:] != owners[:-1])
    return _joined(Groups(owners, scores, positives, negatives), differs)


def _coarser(groups: Groups) -> Groups:
    """Joins neighbours. The best ranks stay apart, since average precision depends most on them."""
    ranks = np.cumsum([groups.positives, groups.negatives], axis=1)
    levels = (np.log1p(ranks) // _RESOLUTION).sum(axis=0)
    # A group that reaches another level may be a large one, so it is joined to neither neighbour.
    stays_alone = np.diff(levels, prepend=0) > 0
    return _joined(groups, stays_alone[1:] | stays_alone[:-1])


def _joined(groups: Groups, is_apart_from_next: np.ndarray) -> Groups:
    if is_apart_from_next.all():
        return groups
    starts = np.flatnonzero(np.concatenate([[True], is_apart_from_next]))
    middles = starts + np.diff(starts, append=len(groups.scores)) // 2
    return Groups(
        groups.owners[starts],
        groups.scores[middles],
        np.add.reduceat(groups.positives, starts),
        np.add.reduceat(groups.negatives, starts),
    )
