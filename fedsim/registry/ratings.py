"""Bradley-Terry ratings on the Elo scale, where 400 points are odds of ten to one.

A model's strength is its rating in units of log odds: it wins a game with the probability
`sigmoid(its strength - its opponent's)`. A draw counts as half a win and half a loss.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression

from fedsim.registry.ratings_db import Result

MEAN = 1500
PRIOR_DEVIATION = 1000  # The prior keeps an unbeaten model's rating finite.
_POINTS_PER_STRENGTH = 400 / math.log(10)
_PRIOR_VARIANCE = (PRIOR_DEVIATION / _POINTS_PER_STRENGTH) ** 2  # Of a strength.


class Ratings:
    """The mode of the posterior under a Gaussian prior, and Laplace's approximation about it.

    Every array has an entry for each model, in the order of `ids`.

    Attributes:
      groups: A number from 0 that is equal for models that a chain of matches links. The ratings
        of each group have the same mean, so they say nothing across groups.
    """

    def __init__(self, ids: Sequence[str], results: Sequence[Result]):
        design = _design_matrix(ids, results)
        self._strengths = _fit_strengths(design, results)
        self._covariance = _posterior_covariance(design, results, self._strengths)
        _, self.groups = sparse.csgraph.connected_components(design.T @ design)

    @property
    def has_several_groups(self) -> bool:
        return bool(self.groups.any())

    @property
    def values(self) -> np.ndarray:
        """The ratings, in points."""
        return MEAN + _POINTS_PER_STRENGTH * self._strengths

    @property
    def margins(self) -> np.ndarray:
        """Half of the 95% interval for a rating's distance from its group's mean."""
        same_group = self.groups[:, None] == self.groups
        centring = np.eye(len(same_group)) - same_group / same_group.sum(axis=1, keepdims=True)
        variances = ((centring @ self._covariance) * centring).sum(axis=1)
        return special.ndtri(0.975) * _POINTS_PER_STRENGTH * np.sqrt(variances)

    def information(self) -> np.ndarray:
        """Returns how much a game would tell for each pair: most if it is even and uncertain."""
        win_probabilities = special.expit(self._strengths[:, None] - self._strengths)
        variances = np.diag(self._covariance)
        variances_of_differences = variances[:, None] + variances - 2 * self._covariance
        return win_probabilities * (1 - win_probabilities) * variances_of_differences


def _design_matrix(ids: Sequence[str], results: Sequence[Result]) -> sparse.csr_matrix:
    """Returns a row for each match, with 1 in its first model's column and -1 in its second's."""
    column_of = {model_id: column for column, model_id in enumerate(ids)}
    columns = []
    for result in results:
        columns += [column_of[result.first], column_of[result.second]]
    rows = np.arange(len(results)).repeat(2)
    values = [1.0, -1.0] * len(results)
    shape = (len(results), len(ids))
    return sparse.csr_matrix((values, (rows, np.array(columns, int))), shape=shape)


def _fit_strengths(design: sparse.csr_matrix, results: Sequence[Result]) -> np.ndarray:
    """Fits a logistic regression in which each match is a weighted win and a weighted loss."""
    if not results:
        return np.zeros(design.shape[1])
    wins = [result.wins + result.draws / 2 for result in results]
    losses = [result.losses + result.draws / 2 for result in results]
    regression = LogisticRegression(
        C=_PRIOR_VARIANCE, fit_intercept=False, solver="newton-cholesky", tol=1e-10
    )
    labels = np.repeat([1, 0], len(results))
    regression.fit(sparse.vstack([design, design]), labels, sample_weight=np.array(wins + losses))
    return regression.coef_[0]


def _posterior_covariance(
    design: sparse.csr_matrix, results: Sequence[Result], strengths: np.ndarray
) -> np.ndarray:
    num_games = np.array([result.wins + result.losses + result.draws for result in results], float)
    win_probabilities = special.expit(design @ strengths)
    curvatures = num_games * win_probabilities * (1 - win_probabilities)
    precision_of_games = (design.T @ design.multiply(curvatures[:, None])).toarray()
    precision_of_prior = np.eye(len(strengths)) / _PRIOR_VARIANCE
    return np.linalg.inv(precision_of_games + precision_of_prior)
