"""One-against-one SVMs and their vote (paper 4), on rows known only by their distances.

Classes are codes from 0. A row whose code is `LEFT_OUT` has no effect on what is fitted, so one
matrix of distances serves every fold.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from gpufer.classify.distances import rbf
from gpufer.classify.smo import solve_pairs

LEFT_OUT = -1


@dataclass
class Templates:
    """The class means (Eq. 18), each a weighted sum of the rows."""

    members: np.ndarray  # (rows, classes)
    spreads: np.ndarray  # (classes,): the members' mean squared distance to their mean

    @classmethod
    def fit(cls, distances: np.ndarray, codes: np.ndarray, classes: int) -> Self:
        members = (codes[:, None] == np.arange(classes)).astype(np.float32)
        counts = members.sum(0)
        members /= np.maximum(counts, 1)
        spreads = (members * (distances @ members)).sum(0) / 2
        return cls(members, np.where(counts > 0, spreads, -np.inf))

    def distances(self, to_rows: np.ndarray) -> np.ndarray:
        """Squared distances to the means, from those to the rows. An absent class is at inf."""
        return np.maximum(to_rows @ self.members - self.spreads, 0, dtype=np.float64)


@dataclass
class Machine:
    """An RBF SVM for each pair of classes."""

    gamma: float
    coefficients: np.ndarray  # (rows, pairs)
    intercepts: np.ndarray  # (pairs,)
    templates: Templates

    @classmethod
    def fit(
        cls, distances: np.ndarray, codes: np.ndarray, classes: int, cost: float, gamma: float
    ) -> Self:
        kernel = rbf(distances, gamma)
        coefficients, intercepts = solve_pairs(kernel, codes, classes, np.array([cost]))
        return cls(gamma, coefficients[0], intercepts[0], Templates.fit(distances, codes, classes))

    def scores(self, distances: np.ndarray) -> np.ndarray:
        """Score each class, given squared distances to the rows that were fitted."""
        decisions = rbf(distances, self.gamma) @ self.coefficients + self.intercepts
        return vote(decisions, self.templates.distances(distances))


def vote(decisions: np.ndarray, to_templates: np.ndarray) -> np.ndarray:
    """Count each class's votes, and add under a vote more to give ties to the nearest (Eq. 19).

    `decisions` is (..., rows, pairs) and `to_templates` is (rows, classes).
    """
    first, second = _pair_members(to_templates.shape[1])
    return (decisions > 0) @ (first - second) + second.sum(0) + 1 / (2 + to_templates)


@cache
def _pair_members(classes: int) -> tuple[np.ndarray, np.ndarray]:
    """One-hot (pairs, classes) arrays of each pair's first and second class."""
    first, second = np.triu_indices(classes, 1)
    return np.eye(classes)[first], np.eye(classes)[second]
