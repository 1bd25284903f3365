"""The descriptors' rules, written once for every back end.

Each is a leaf of plain operators that names no global, so it runs unchanged on torch tensors,
on Numba scalars and vectors, and under `triton.jit`. The back ends differ only in their loops.
Neighbours are named by the compass, with north as the row above.
"""

from typing import Any, TypeAlias

Value: TypeAlias = Any  # a scalar, a SIMD vector or a tensor


def sobel(
    nw: Value, n: Value, ne: Value, w: Value, e: Value, sw: Value, s: Value, se: Value
) -> Value:
    """The 3x3 Sobel gradient (gx, gy). Both fit int16."""
    return (ne + e * 2 + se) - (nw + w * 2 + sw), (sw + s * 2 + se) - (nw + n * 2 + ne)


def is_ridge(
    gx: Value,
    gy: Value,
    m: Value,
    nw: Value,
    n: Value,
    ne: Value,
    w: Value,
    e: Value,
    sw: Value,
    s: Value,
    se: Value,
) -> Value:
    """Whether the squared magnitude `m` peaks along its gradient. All values are int32.

    The sectors (tan 22.5° is 13573 / 2^15) and the ties are OpenCV's. Outside a slice, m is 0.
    """
    run = (gx ^ (gx >> 31)) - (gx >> 31)
    rise = ((gy ^ (gy >> 31)) - (gy >> 31)) << 15
    flat = rise < run * 13573
    steep = rise > run * (13573 + 65536)
    opposed = (gx ^ gy) < 0
    diagonal = (opposed & (m > ne) & (m > sw)) | (~opposed & (m > nw) & (m > se))
    return (flat & (m > w) & (m >= e)) | (steep & (m > n) & (m >= s)) | (~(flat | steep) & diagonal)


def orientation_bin(gx: Value, gy: Value) -> Value:
    """Which of 20 bins over [0°, 360°) holds a non-zero int32 Sobel gradient.

    tan 18° and tan 36° are in units of 2^-20, which is exact for every gradient of a uint8 image.
    A gradient along an axis goes to the bin that starts there.
    """
    run = (gx ^ (gx >> 31)) - (gx >> 31)
    rise = (gy ^ (gy >> 31)) - (gy >> 31)
    # Each term is -1 where the gradient is steeper than 18°, 36°, 54° and 72° in turn.
    sector = -(
        ((run * 340703 - (rise << 20)) >> 31)
        + ((run * 761835 - (rise << 20)) >> 31)
        + (((run << 20) - rise * 761835) >> 31)
        + (((run << 20) - rise * 340703) >> 31)
    )
    lower = (gy * 2048 + gx) >> 31  # -1 in [180°, 360°)
    left = (gx * 2048 - gy) >> 31  # -1 in [90°, 270°)
    mirrored = lower ^ left  # -1 in the second and fourth quadrants, where sectors count down
    return (lower & 10) + (mirrored & 10) + (sector ^ mirrored)


def cell_of(index: Value, length: Value, cells: Value) -> Value:
    """The cell that holds `index`, which is in [0, length)."""
    return index * cells // length


def share_of_slice(votes: Value, total: Value, slice_one: Value) -> Value:
    """One bin of a slice, scaled so that the slice sums to `slice_one`.

    Give float64 values and a total above 0, and truncate the result to int64.
    """
    return votes * (slice_one / total)


def binomial(a: Value, b: Value, c: Value, d: Value, e: Value) -> Value:
    """The flow pyramid's five-tap filter. After rows and columns, a pixel is (sum + 128) >> 8."""
    return a + e + (b + d) * 4 + c * 6


def lerp(a: Value, b: Value, weight: Value) -> Value:
    return a + (b - a) * weight


def scharr(before: Value, middle: Value, after: Value) -> Value:
    """The gradient at the tracker's coarsest level, from three differences across two pixels.

    It finds large shifts in fine texture. Finer levels take half the middle difference, which
    is more accurate.
    """
    return (before + after) * 0.09375 + middle * 0.3125


def is_inside(x: Value, y: Value, right: Value, bottom: Value) -> Value:
    """Whether a point lies within the centres of an image's corner pixels. NaN does not."""
    return (x >= 0) & (x <= right) & (y >= 0) & (y <= bottom)


def has_texture(gxx: Value, gxy: Value, gyy: Value, least: Value) -> Value:
    """Whether the smaller eigenvalue of G (Eq. 6) is above `least`."""
    return (gxx > least) & ((gxx - least) * (gyy - least) > gxy * gxy)


def flow_step(gxx: Value, gxy: Value, gyy: Value, hx: Value, hy: Value) -> Value:
    """Solve G d = H (Eq. 5)."""
    determinant = gxx * gyy - gxy * gxy
    return (gyy * hx - gxy * hy) / determinant, (gxx * hy - gxy * hx) / determinant
