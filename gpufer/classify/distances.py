"""Squared distances between rows: the only heavy arithmetic, and all that runs on the device."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

ROUNDING = 1e-12  # of the squared norms: a smaller distance is rounding error between equal rows


def squared_distances(a: np.ndarray, b: np.ndarray, device: str = "cpu") -> np.ndarray:
    """Return float64 (len(a), len(b)). Each value depends on its own two rows alone."""
    left = _to_device(a, device)
    right = left if b is a else _to_device(b, device)
    norms = (left * left).sum(1)[:, None] + (right * right).sum(1)
    distances = left @ right.T
    distances *= -2
    distances += norms
    norms *= ROUNDING
    distances[distances < norms] = 0
    return distances if device == "cpu" else distances.cpu().numpy()


def part_distances(
    a: np.ndarray,
    b: np.ndarray,
    parts: Collection[Callable[[np.ndarray], np.ndarray]],
    device: str = "cpu",
) -> np.ndarray:
    """Return float32 (parts, len(a), len(b)): the squared distances within each part."""
    stack = np.empty((len(parts), len(a), len(b)), np.float32)
    for index, part in enumerate(parts):
        left = part(a)
        right = left if b is a else part(b)  # a square product takes half the time
        stack[index] = squared_distances(left, right, device)
    return stack


def rbf(distances: np.ndarray, gamma: float) -> np.ndarray:
    kernel = distances * -gamma
    return np.exp(kernel, out=kernel)


def _to_device(rows: np.ndarray, device: str) -> Any:
    # Float64, because the norms of raw landmarks are thousands of times their distances.
    if device == "cpu":
        return rows.astype(np.float64, copy=False)
    import torch

    return torch.tensor(rows, device=device).double()
