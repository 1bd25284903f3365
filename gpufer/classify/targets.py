"""What is known of each row beside its features: its class, and the rows that it stays with."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpufer.classify.groups import known
from gpufer.classify.machine import LEFT_OUT
from gpufer.errors import GpuferError

MAX_CLASSES = 100  # there is an SVM for each pair


@dataclass(frozen=True)
class Targets:
    codes: np.ndarray  # the class, or LEFT_OUT
    classes: int
    groupings: np.ndarray  # (ways, rows): ways to keep rows together in folds, the best first

    @property
    def used(self) -> np.ndarray:
        return np.flatnonzero(self.codes != LEFT_OUT)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, codes=self.codes[rows], groupings=self.groupings[:, rows])

    def without(self, held_out: np.ndarray) -> Self:
        return replace(self, codes=np.where(held_out, LEFT_OUT, self.codes))


def encode(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes and each row's code, or refuse labels that cannot be learned."""
    labelled = known(labels)
    codes = np.full(len(labels), LEFT_OUT)
    classes, codes[labelled] = np.unique(labels[labelled], return_inverse=True)
    if len(classes) == 0:
        raise GpuferError(
            "no row has a label: extract again from a manifest with a label column, or add "
            "--dataset folders if each class has its own folder"
        )
    if len(classes) == 1:
        raise GpuferError(f"there is only one class, {classes[0]}: a classifier needs two or more")
    if len(classes) > MAX_CLASSES:
        raise GpuferError(
            f"the labels name {len(classes):,} classes and the limit is {MAX_CLASSES}: "
            "check the label column, or choose some with --classes"
        )
    return classes, codes
