"""Pyramidal Lucas-Kanade tracking (paper 3.2). One row of the window is one vector."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import float32, int32, ndarray, uint8

from gpufer_kernels import rules
from gpufer_kernels.constants import LEVELS, MAX_STEPS, MIN_STEP, MIN_TEXTURE, WINDOW
from gpufer_kernels.cpu.jit import inline, kernel, share_out
from gpufer_kernels.cpu.simd import convert, copy, evens, load, splat, store, total
from gpufer_kernels.tables import window_weights

_PAD = 16  # of repeated border around each level; a window reaches out by 11 at most
_SIDE = window_weights()
_WEIGHTS = np.outer(_SIDE, _SIDE)

_binomial = inline(rules.binomial)
_lerp = inline(rules.lerp)
_scharr = inline(rules.scharr)
_is_inside = inline(rules.is_inside)
_has_texture = inline(rules.has_texture)
_flow_step = inline(rules.flow_step)


def track(frames: ndarray, lengths: Sequence[int], points: ndarray, threads: int = 1) -> ndarray:
    count = points.shape[1]
    tracks = np.empty((len(frames), count, 2), float32)
    firsts = np.cumsum(lengths) - lengths
    tracks[firsts] = points
    # A clip that is more than a fair share is split by points; each part builds its own pyramids.
    jobs = []
    for length, first in sorted(zip(lengths, firsts, strict=True), reverse=True):
        parts = min(count, -(-2 * length * threads // len(frames)), threads)
        jobs += [
            (first, length, i * count // parts, (i + 1) * count // parts) for i in range(parts)
        ]

    levels, size, (height, width) = [], 0, frames.shape[1:]
    for _ in range(LEVELS):
        pitch = -(-width // 16) * 16 + 3 * _PAD
        levels.append((size + _PAD * pitch + _PAD, pitch, height, width))
        size += (height + 2 * _PAD) * pitch
        height, width = (height + 1) // 2, (width + 1) // 2

    def work(jobs: ndarray) -> None:
        pyramids, row = np.empty((2, size), uint8), np.empty(levels[0][1] + 32, int32)
        window = _aligned(3 * WINDOW * WINDOW)
        _run_jobs(frames, jobs, np.array(levels), pyramids, row, _WEIGHTS, window, tracks)

    share_out(work, np.array(jobs), threads)
    return tracks


def _aligned(size: int) -> ndarray:
    floats = np.empty(size + 16, float32)
    return floats[-floats.ctypes.data % 64 // 4 :][:size]


@kernel
def _run_jobs(
    frames: ndarray,
    jobs: ndarray,
    levels: ndarray,
    pyramids: ndarray,
    row: ndarray,
    weights: ndarray,
    window: ndarray,
    tracks: ndarray,
) -> None:
    """`levels` holds (origin, pitch, height, width) of each level within a pyramid."""
    right, bottom = float32(frames.shape[2] - 1), float32(frames.shape[1] - 1)
    for job in range(len(jobs)):
        first = jobs[job, 0]
        for t in range(first, first + jobs[job, 1]):
            before, after = pyramids[1 - t % 2], pyramids[t % 2]
            _build_pyramid(frames, t, levels, row, after)
            if t == first:
                continue
            for point in range(jobs[job, 2], jobs[job, 3]):
                tracks[t, point, 0] = tracks[t - 1, point, 0]
                tracks[t, point, 1] = tracks[t - 1, point, 1]
            for level in range(LEVELS - 1, -1, -1):
                origin, pitch, scale = levels[level, 0], levels[level, 1], float32(1 << level)
                shrink = float32(1) / scale
                for point in range(jobs[job, 2], jobs[job, 3]):
                    x, y = tracks[t - 1, point, 0], tracks[t - 1, point, 1]
                    if not _is_inside(x, y, right, bottom):
                        continue
                    corner = _corner(origin, pitch, x * shrink, y * shrink)
                    if level == LEVELS - 1:
                        gxx, gxy, gyy = _template(before, corner, pitch, weights, window, True)
                    else:
                        gxx, gxy, gyy = _template(before, corner, pitch, weights, window, False)
                    found = _has_texture(gxx, gxy, gyy, float32(MIN_TEXTURE))
                    u, v = tracks[t, point, 0] * shrink, tracks[t, point, 1] * shrink
                    for _ in range(MAX_STEPS if found else 0):
                        hx, hy = _mismatch(after, _corner(origin, pitch, u, v), pitch, window)
                        dx, dy = _flow_step(gxx, gxy, gyy, hx, hy)
                        u, v = u + dx, v + dy
                        found = _is_inside(u * scale, v * scale, right, bottom)
                        if not found or dx * dx + dy * dy < float32(MIN_STEP * MIN_STEP):
                            break
                    if found:
                        tracks[t, point, 0], tracks[t, point, 1] = u * scale, v * scale
                    elif level == 0:
                        tracks[t, point, 0], tracks[t, point, 1] = x, y


@inline
def _build_pyramid(frames: ndarray, t: int, levels: ndarray, row: ndarray, out: ndarray) -> None:
    for level in range(LEVELS):
        origin, pitch = levels[level, 0], levels[level, 1]
        height, width = levels[level, 2], levels[level, 3]
        for y in range(height):
            to = origin + y * pitch
            if level == 0:
                copy(out, to, frames, (t * height + y) * width, width)
            else:
                finer = levels[level - 1, 1]
                _halve_row(out, levels[level - 1, 0] + 2 * y * finer, finer, row, to, width)
        for to in range(origin, origin + height * pitch, pitch):
            store(out, to - _PAD, splat(out[to], _PAD))
            store(out, to + width, splat(out[to + width - 1], _PAD))
        top, last = origin - _PAD, origin - _PAD + (height - 1) * pitch
        for y in range(1, _PAD + 1):
            copy(out, top - y * pitch, out, top, pitch)
            copy(out, last + y * pitch, out, last, pitch)


@inline
def _halve_row(image: ndarray, at: int, pitch: int, row: ndarray, to: int, width: int) -> None:
    for x in range(0, 2 * width + 4, 16):
        i = at + x - 2
        column = _binomial(
            convert(load(image, i - 2 * pitch, 16), int32),
            convert(load(image, i - pitch, 16), int32),
            convert(load(image, i, 16), int32),
            convert(load(image, i + pitch, 16), int32),
            convert(load(image, i + 2 * pitch, 16), int32),
        )
        store(row, x, column)
    for x in range(0, width, 16):
        sums = _binomial(
            evens(load(row, 2 * x, 32)),
            evens(load(row, 2 * x + 1, 32)),
            evens(load(row, 2 * x + 2, 32)),
            evens(load(row, 2 * x + 3, 32)),
            evens(load(row, 2 * x + 4, 32)),
        )
        store(image, to + x, convert((sums + 128) >> 8, uint8))


@inline
def _corner(origin: int, pitch: int, x: float32, y: float32) -> tuple[int, float32, float32]:
    """The index of the window's first pixel, and the fractions beyond it."""
    left, top = x - float32((WINDOW - 1) / 2), y - float32((WINDOW - 1) / 2)
    column, row = np.floor(left), np.floor(top)
    return origin + int(row) * pitch + int(column), left - column, top - row


@inline
def _across(image: ndarray, at: int, fx: float32) -> Any:
    left, right = load(image, at, WINDOW), load(image, at + 1, WINDOW)
    return _lerp(convert(left, float32), convert(right, float32), fx)


@inline
def _three_across(image: ndarray, at: int, fx: float32) -> Any:
    return _across(image, at - 1, fx), _across(image, at, fx), _across(image, at + 1, fx)


@inline
def _between(upper: Any, lower: Any, fy: float32) -> Any:
    return (
        _lerp(upper[0], lower[0], fy),
        _lerp(upper[1], lower[1], fy),
        _lerp(upper[2], lower[2], fy),
    )


@inline
def _template(
    image: ndarray, corner: Any, pitch: int, weights: ndarray, window: ndarray, coarsest: bool
) -> tuple[float32, float32, float32]:
    """Keep the window's pixels and weighted gradients in `window`, and return G (Eq. 6)."""
    at, fx, fy = corner
    middle, upper = _three_across(image, at, fx), _three_across(image, at + pitch, fx)
    above = _between(_three_across(image, at - pitch, fx), middle, fy)
    level = _between(middle, upper, fy)
    gxx = gxy = gyy = splat(float32(0), WINDOW)
    for y in range(WINDOW):
        lower = _three_across(image, at + (y + 2) * pitch, fx)
        below = _between(upper, lower, fy)
        across, down = level[2] - level[0], below[1] - above[1]
        if coarsest:
            ix = _scharr(above[2] - above[0], across, below[2] - below[0])
            iy = _scharr(below[0] - above[0], down, below[2] - above[2])
        else:
            ix, iy = across * 0.5, down * 0.5
        weight = load(weights, y * WINDOW, WINDOW)
        wx, wy = ix * weight, iy * weight
        gxx, gxy, gyy = gxx + wx * ix, gxy + wx * iy, gyy + wy * iy
        store(window, 3 * y * WINDOW, level[1])
        store(window, (3 * y + 1) * WINDOW, wx)
        store(window, (3 * y + 2) * WINDOW, wy)
        above, level, upper = level, below, lower
    return total(gxx), total(gxy), total(gyy)


@inline
def _mismatch(image: ndarray, corner: Any, pitch: int, window: ndarray) -> tuple[float32, float32]:
    """H (Eq. 7) for the window at `corner`."""
    at, fx, fy = corner
    upper = _across(image, at, fx)
    hx = hy = splat(float32(0), WINDOW)
    for y in range(WINDOW):
        lower = _across(image, at + (y + 1) * pitch, fx)
        change = load(window, 3 * y * WINDOW, WINDOW) - _lerp(upper, lower, fy)
        hx += load(window, (3 * y + 1) * WINDOW, WINDOW) * change
        hy += load(window, (3 * y + 2) * WINDOW, WINDOW) * change
        upper = lower
    return total(hx), total(hy)
