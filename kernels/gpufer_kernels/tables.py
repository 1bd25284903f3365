"""Small arrays that follow from the constants, shared by the back ends."""

import numpy as np

from gpufer_kernels import constants as c


def window_weights() -> np.ndarray:
    """The float32 Gaussian of Eq. 4 along one side of the window. It sums to 1."""
    weights = np.exp(-0.5 * ((np.arange(c.WINDOW) - (c.WINDOW - 1) / 2) / c.SIGMA) ** 2)
    return (weights / weights.sum()).astype(np.float32)


def region_spans(length: int) -> np.ndarray:
    """Each region's half-open extent in a clip of `length` frames.

    The shape is (plane, region, axis, 2), where the axes are the plane's slice, row and column.
    """
    spans = np.array([((0, length), box[:2], box[2:]) for box in c.REGIONS.values()])
    return np.stack([spans[:, axes] for axes in c.PLANES.values()])
