"""A part of a frame, reduced to about the resolution at which it will be sampled."""

import math
from dataclasses import dataclass

import numpy as np

from gpufer.video.affine import IDENTITY, Affine
from gpufer.video.frame import Frame
from gpufer_kernels.cpu import imaging

_MOST_PIXELS_A_SAMPLE = 1.8  # past this the patch is halved; up to it, three taps can blur enough


@dataclass(frozen=True, slots=True)
class Patch:
    pixels: np.ndarray  # uint8 luma, oriented as stored
    from_shown: Affine

    def warp(self, view: Affine, width: int, height: int) -> np.ndarray:
        """The image whose pixel z shows `view(z)` of the frame. The patch's edge repeats."""
        image = np.empty((height, -(-width // 16) * 16), np.uint8)
        imaging.warp(self.pixels, *(self.from_shown @ view), image)
        return image[:, :width]


def cut(frame: Frame, view: Affine, width: float, height: float, margin: float = 2) -> Patch:
    """Cut out what `Patch.warp` needs for this view, with a margin in the view's pixels.

    A large face is low-passed so that the warped image is as sharp as a small face's: a sample's
    variance in space, from averaging, the blur and the warp's interpolation, is then constant.
    """
    layout = frame.layout
    ex, ey, origin = layout.to_stored @ view
    ratio = math.sqrt(abs((ex.conjugate() * ey).imag))  # stored pixels to one of the view's
    side = 1
    while ratio > _MOST_PIXELS_A_SAMPLE * side and 4 * side <= min(layout.width, layout.height):
        side *= 2

    middle = origin + (ex * (width - 1) + ey * (height - 1)) / 2
    across, down = ex * (width / 2 + margin), ey * (height / 2 + margin)
    left, columns = _span(middle.real, abs(across.real) + abs(down.real), layout.width, side)
    top, rows = _span(middle.imag, abs(across.imag) + abs(down.imag), layout.height, side)
    pixels = np.empty((rows, columns), np.uint8)
    imaging.shrink(frame.pixels, left, top, side, layout.gain, layout.offset, pixels)
    if min(rows, columns) < 2:
        pixels = np.pad(pixels, (0, 1), "edge")
    variance = ((ratio / side) ** 2 - 1) / 4
    if (weight := min(round(128 * variance), 85)) > 0:
        imaging.blur(pixels, weight)

    first = complex(left + (side - 1) / 2, top + (side - 1) / 2)
    return Patch(pixels, Affine(1 / side, 1j / side, -first / side) @ layout.to_stored)


def picture(frame: Frame, view: Affine, width: int, height: int) -> np.ndarray:
    """One view of a frame, as uint8 (height, width)."""
    return cut(frame, view, width, height).warp(view, width, height)


def shown(frame: Frame) -> np.ndarray:
    """The whole frame as a player shows it."""
    patch = cut(frame, IDENTITY, *frame.layout.shown)
    if patch.from_shown == IDENTITY and patch.pixels.shape[::-1] == frame.layout.shown:
        return patch.pixels
    return patch.warp(IDENTITY, *frame.layout.shown)


def _span(middle: float, reach: float, size: int, side: int) -> tuple[int, int]:
    """The first pixel and the count of the blocks that cover a range, on the frame's own grid."""
    blocks = size // side
    first = min(max(math.floor((middle - reach) / side) - 1, 0), blocks - 1)
    end = min(max(math.ceil((middle + reach) / side) + 2, first + 1), blocks)
    return first * side, end - first
