import numpy as np

from gpufer_kernels import rules
from gpufer_kernels.constants import BINS


def test_the_bin_of_every_possible_gradient():
    gx, gy = np.mgrid[-1020:1021, -1020:1021].astype(np.int32)
    turns = np.arctan2(gy, gx, dtype=float) / (2 * np.pi)
    assert np.array_equal(rules.orientation_bin(gx, gy), np.floor(turns * BINS + 1e-9) % BINS)


def test_a_gradient_along_an_axis_goes_to_the_bin_that_starts_there():
    gx, gy = np.array([(5, 0), (0, 5), (-5, 0), (0, -5)], np.int32).T
    assert rules.orientation_bin(gx, gy).tolist() == [0, 5, 10, 15]
