"""Rows of features as the classifier sees them, made on demand so that X is never copied whole."""

from collections.abc import Callable, Iterator

import numpy as np

from gpufer.classify.groups import known, number

CHUNK_ROWS = 2_048
CANNOT_CENTRE = "centring needs a row's subject, and a subject's only row centres to nothing"


class Vectors:
    """`transform(X[rows])`, less each subject's mean where `subjects` are given.

    That mean is over all the subject's rows, labelled or not, so that it owes nothing to labels.
    """

    def __init__(
        self,
        X: np.ndarray,
        transform: Callable[[np.ndarray], np.ndarray],
        subjects: np.ndarray | None = None,
    ) -> None:
        self._X, self._transform = X, transform
        self._subjects = None if subjects is None else number(subjects)
        if self._subjects is not None:
            members = np.split(
                np.argsort(self._subjects, kind="stable"), np.bincount(self._subjects).cumsum()[:-1]
            )
            self._means = np.empty((len(members), X.shape[1]), X.dtype)
            for mean, rows in zip(self._means, members, strict=True):
                sums = (transform(X[chunk]).sum(0, np.float64) for chunk in chunks(rows))
                mean[:] = sum(sums) / len(rows)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        vectors = self._transform(self._X[rows])
        return vectors if self._subjects is None else vectors - self._means[self._subjects[rows]]


def can_centre(subjects: np.ndarray) -> np.ndarray:
    """Where a row has a subject, and that subject has another row."""
    numbers = number(subjects)
    return known(subjects) & (np.bincount(numbers)[numbers] > 1)


def chunks(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[start : start + CHUNK_ROWS] for start in range(0, len(rows), CHUNK_ROWS))
