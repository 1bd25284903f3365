import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpufer
from bench import yardstick
from tests.faces import aligned_clip


def shifted(shifts):
    """A face, then copies of it moved by each (x, y)."""
    face = aligned_clip(1)[0]
    flags = {"flags": cv2.INTER_CUBIC, "borderMode": cv2.BORDER_REPLICATE}
    moves = (np.array([[1, 0, x], [0, 1, y]], float) for x, y in shifts)
    return np.stack([face, *(cv2.warpAffine(face, move, (160, 240), **flags) for move in moves)])


def median_error(ours, truth):
    return np.median(np.linalg.norm(ours - truth, axis=-1))


@pytest.mark.parametrize("shift", [(0.25, -0.5), (15, 0), (0, -15), (-11, 10)])
def test_known_shifts(ops, shift):
    tracks = ops.track_points(shifted([shift]))
    assert np.array_equal(tracks[0], yardstick.grid())
    assert median_error(tracks[1] - tracks[0], shift) < 0.06


@settings(max_examples=8)
@given(st.floats(-6, 6), st.floats(-6, 6))
def test_any_small_shift(ops, x, y):
    tracks = ops.track_points(shifted([(x, y)]))
    assert median_error(tracks[1] - tracks[0], (x, y)) < 0.1


def test_the_flow_vector_holds_summed_lengths_and_angles(ops):
    flow = ops.grid_flow(shifted([(1, -1), (2, -3), (3, -4)]))
    assert (flow.shape, flow.dtype) == ((600,), np.float32)
    assert np.median(flow[0::2]) == pytest.approx(5 / (0.55 * 72), rel=0.01)
    assert np.median(flow[1::2]) == pytest.approx(np.arctan2(-4, 3), abs=0.01)


def test_a_still_or_flat_clip_has_no_flow(ops):
    assert not ops.grid_flow(np.repeat(aligned_clip(1), 3, 0)).any()
    assert not ops.grid_flow(np.zeros((3, 240, 160), np.uint8)).any()


def test_points_off_the_image_stay(ops):
    points = np.array([(-3, 50), (80, 400), (1e30, 0), (np.nan, 1), (159, 120), (80, 120)], "f4")
    tracks = ops.track_points(shifted([(2, 0)]), points)
    assert np.array_equal(tracks[1, :4], points[:4], equal_nan=True)
    assert tracks[1, 4, 0] <= 159
    assert tracks[1, 5] == pytest.approx((82, 120), abs=0.05)


@settings(max_examples=15)
@given(st.integers(1, 90), st.integers(1, 90))
def test_frames_of_any_size_agree_with_the_definition(ops, height, width):
    clip = shifted([(0.7, 0.4)])[:, 100 : 100 + height, 40 : 40 + width]
    definition = gpufer.track_points(clip, backend="torch").numpy()
    assert median_error(ops.track_points(clip)[1], definition[1]) < 0.01


def test_back_ends_agree_over_a_clip(ops):
    ours, numba = ops.track_points(aligned_clip(33)), gpufer.track_points(aligned_clip(33))
    assert median_error(ours[-1], numba[-1].numpy()) < 0.01


def test_back_ends_agree_over_a_real_clip(ops, real_clip):
    ours, numba = ops.track_points(real_clip), gpufer.track_points(real_clip)
    assert median_error(ours[-1], numba[-1].numpy()) < 0.01


@pytest.mark.parametrize("name", ["RubberWhale", "Urban2", "Venus"])
def test_middlebury(ops, data, name):
    folder = data / "middlebury" / name
    pair = np.stack([cv2.imread(str(folder / f"frame{n}.png"), 0) for n in (10, 11)])
    flow = np.fromfile(folder / "flow10.flo", np.float32)[3:].reshape(*pair.shape[1:], 2)
    y, x = np.mgrid[8 : pair.shape[1] : 8, 8 : pair.shape[2] : 8].reshape(2, -1)
    known = np.abs(flow[y, x]).max(1) < 1e9
    points = np.stack((x, y), 1)[known].astype(np.float32)
    truth = points + flow[y, x][known]
    theirs = median_error(yardstick.track_points(pair, points)[1], truth)
    assert median_error(ops.track_points(pair, points)[1], truth) <= 1.05 * theirs
