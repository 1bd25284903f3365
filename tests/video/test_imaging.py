import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gpufer.video.frame import read_only
from gpufer_kernels.cpu import imaging


@given(st.integers(1, 70), st.sampled_from([1, 2, 4, 16]), st.integers(0, 40), st.booleans())
def test_shrinking_averages_blocks_of_levels(width, side, left, limited):
    rng = np.random.default_rng(width)
    pixels = read_only(rng.integers(0, 256, (1 + 3 * side, left + width * side), np.uint8))
    gain, offset = (255 / 219, -16 * 255 / 219) if limited else (1.0, 0.0)
    out = np.empty((3, width), np.uint8)
    imaging.shrink(pixels, left, 1, side, gain, offset, out)
    levels = np.floor(pixels[1:, left:] * gain + offset + 0.5).clip(0, 255)
    assert np.array_equal(out, np.floor(levels.reshape(3, side, width, side).mean((1, 3)) + 0.5))
