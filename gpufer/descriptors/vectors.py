"""From the kernels' sums and tracks to the paper's vectors.

This runs on NumPy arrays and on tensors alike, so that a CPU worker need not import torch.
"""

import sys
from collections.abc import Sequence
from types import ModuleType

import numpy as np

from gpufer.descriptors.backends import Array
from gpufer_kernels import constants as c
from gpufer_kernels.tables import region_spans

EYE_DISTANCE = 72.0  # between the eye centres of an aligned face
INNER_EYE_DISTANCE = 0.55 * EYE_DISTANCE  # between the inner corners, where there are no landmarks


def grid(height: int = c.HEIGHT, width: int = c.WIDTH) -> np.ndarray:
    """The 300 tracked points as float32 (x, y), row by row, stretched to the frame's size."""
    xs = np.linspace(16, 143, c.GRID_COLUMNS) * ((width - 1) / (c.WIDTH - 1))
    ys = np.linspace(24, 215, c.GRID_ROWS) * ((height - 1) / (c.HEIGHT - 1))
    return np.stack(np.meshgrid(xs, ys), -1).reshape(-1, 2).astype(np.float32)


def phog_vectors(sums: Array, lengths: Sequence[int]) -> Array:
    """Average `Backend.cell_sums` over slices and stack the pyramid's levels (Eq. 1 to 3)."""
    xp = _namespace(sums)
    lead = sums.shape[:3]
    levels = [
        sums.reshape(*lead, n, c.CELLS // n, n, c.CELLS // n, c.BINS).sum((4, 6)).reshape(*lead, -1)
        for n in (1 << level for level in range(c.DEPTH + 1))
    ]
    slices = np.diff(region_spans(0)[:, :, 0]).T  # (1, region, plane), with 0 for "every frame"
    slices = np.where(slices, slices, np.reshape(lengths, (-1, 1, 1)))
    scale = 1 / (slices[..., None] * float(c.SLICE_ONE * len(levels)))
    vectors = xp.concatenate(levels, -1) * xp.asarray(scale, device=sums.device)
    return xp.asarray(vectors, dtype=xp.float32, device=sums.device)


def flow_vectors(displacements: Array, inner_eye_distance: float = INNER_EYE_DISTANCE) -> Array:
    """Turn (..., points, 2) displacements into interleaved lengths and angles (Eq. 11 to 16)."""
    xp, device = _namespace(displacements), displacements.device
    # In float64, so that a device's vector and scalar code round to the same float32.
    exact = xp.asarray(displacements, dtype=xp.float64, device=device)
    x, y = exact[..., 0], exact[..., 1]
    pairs = xp.stack((xp.hypot(x, y) / inner_eye_distance, xp.arctan2(y, x)), -1)
    return xp.asarray(pairs.reshape(*x.shape[:-1], -1), dtype=xp.float32, device=device)


def _namespace(array: Array) -> ModuleType:
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]
