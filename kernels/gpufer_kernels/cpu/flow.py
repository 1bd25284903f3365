"""Pyramidal Lucas-Kanade tracking (paper 3.2). One row of the window is one vector."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import float32, int32, ndarray

from gpufer_kernels import rules
from gpufer_kernels.constants import LEVELS, MAX_STEPS, MIN_STEP, MIN_TEXTURE, WINDOW
from gpufer_kernels.cpu.jit import inline, kernel, share_out
from gpufer_kernels.cpu.simd import convert, copy, evens, load, splat, store, total
from gpufer_kernels.tables import window_weights

_PAD = 16  # of repeated border around each level; a window reaches out by 11 at most
_GROUP = 10
_AREA = WINDOW * WINDOW
_SIDE = window_weights()
_WEIGHTS = np.outer(_SIDE, _SIDE)

_binomial = inline(rules.binomial)
_lerp = inline(rules.lerp)
_scharr = inline(rules.scharr)
_is_inside = inline(rules.is_inside)
_has_texture = inline(rules.has_texture)
_flow_step = inline(rules.flow_step)


class Group(NamedTuple):
    """Room for the points that are refined together."""

    weights: ndarray
    windows: ndarray  # for each point and row: its pixels, and its weighted x and y gradients
    states: ndarray  # for each point: G's three terms, and the guess
    found: ndarray
    moving: ndarray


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
        pyramids, row = _aligned(2 * size).reshape(2, size), _aligned(levels[0][1] + 32)
        weights, windows = np.split(_aligned((1 + 3 * _GROUP) * _AREA), [_AREA])
        weights[:] = _WEIGHTS.ravel()
        states, marks = np.empty((_GROUP, 8), float32), np.empty((2, _GROUP), np.uint32)
        group = Group(weights, windows, states, *marks)
        _run_jobs(frames, jobs, np.array(levels), pyramids, row, group, tracks)

    share_out(work, np.array(jobs), threads)
    return tracks


def _aligned(size: int) -> ndarray:
    floats = np.zeros(size + 16, float32)
    return floats[-floats.ctypes.data % 64 // 4 :][:size]


@kernel
def _run_jobs(
    frames: ndarray,
    jobs: ndarray,
    levels: ndarray,
    pyramids: ndarray,
    row: ndarray,
    group: Group,
    tracks: ndarray,
) -> None:
    """`levels` holds (origin, pitch, height, width) of each level within a pyramid."""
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
                for point in range(jobs[job, 2], jobs[job, 3], _GROUP):
                    end = min(point + _GROUP, jobs[job, 3])
                    _refine(before, after, levels, level, tracks, t, point, end, group)


@inline
def _refine(
    before: ndarray,
    after: ndarray,
    levels: ndarray,
    level: int,
    tracks: ndarray,
    t: int,
    first: int,
    end: int,
    group: Group,
) -> None:
    """Improve some points' guesses in `tracks[t]` at one level. They take their steps in turn,
    because each step waits on the last, and the processor can overlap different points'."""
    origin, pitch, scale = levels[level, 0], levels[level, 1], float32(1 << level)
    right, bottom = float32(levels[0, 3] - 1), float32(levels[0, 2] - 1)
    shrink, states, moving = float32(1) / scale, group.states, group.moving
    count = 0
    for i in range(end - first):
        x, y = tracks[t - 1, first + i, 0], tracks[t - 1, first + i, 1]
        found = _is_inside(x, y, right, bottom)
        if found:
            corner = _corner(origin, pitch, x * shrink, y * shrink)
            if level == LEVELS - 1:
                g = _template(before, corner, pitch, group, i, True)
            else:
                g = _template(before, corner, pitch, group, i, False)
            states[i, 0], states[i, 1], states[i, 2] = g
            found = _has_texture(*g, float32(MIN_TEXTURE))
        states[i, 3], states[i, 4] = tracks[t, first + i, 0], tracks[t, first + i, 1]
        group.found[i], moving[count] = found, i
        count += found

    for _ in range(MAX_STEPS):
        left, count = count, 0
        for k in range(left):
            i = moving[k]
            corner = _corner(origin, pitch, states[i, 3] * shrink, states[i, 4] * shrink)
            h = _mismatch(after, corner, pitch, group.windows, i)
            dx, dy = _flow_step(states[i, 0], states[i, 1], states[i, 2], *h)
            states[i, 3] += dx * scale
            states[i, 4] += dy * scale
            found = _is_inside(states[i, 3], states[i, 4], right, bottom)
            group.found[i], moving[count] = found, i
            count += found & (dx * dx + dy * dy >= float32(MIN_STEP * MIN_STEP))
        if not count:
            break

    for i in range(end - first):
        for axis in range(2):
            if group.found[i]:
                tracks[t, first + i, axis] = states[i, 3 + axis]
            elif level == 0:  # a coarser level that fails is skipped
                tracks[t, first + i, axis] = tracks[t - 1, first + i, axis]


@inline
def _build_pyramid(frames: ndarray, t: int, levels: ndarray, row: ndarray, out: ndarray) -> None:
    for level in range(LEVELS):
        origin, pitch = levels[level, 0], levels[level, 1]
        height, width = levels[level, 2], levels[level, 3]
        for y in range(height):
            to = origin + y * pitch
            if level == 0:
                source, target = frames[t, y], out[to : to + width]
                for x in range(width):
                    target[x] = source[x]
            else:
                finer = levels[level - 1, 1]
                _halve_row(out, levels[level - 1, 0] + 2 * y * finer, finer, row, to, width)
        for to in range(origin, origin + height * pitch, pitch):
            store(out, to - _PAD, splat(out[to], _PAD))
            store(out, to + width, splat(out[to + width - 1], _PAD))
        top, last = origin - _PAD, origin - _PAD + (height - 1) * pitch
        for y in range(1, _PAD + 1):
            copy(out, top - y * pitch, out, top, 4 * pitch)
            copy(out, last + y * pitch, out, last, 4 * pitch)


@inline
def _halve_row(image: ndarray, at: int, pitch: int, row: ndarray, to: int, width: int) -> None:
    for x in range(0, 2 * width + 4, 16):
        i = at + x - 2
        column = _binomial(
            load(image, i - 2 * pitch, 16),
            load(image, i - pitch, 16),
            load(image, i, 16),
            load(image, i + pitch, 16),
            load(image, i + 2 * pitch, 16),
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
        store(image, to + x, convert((convert(sums, int32) + 128) >> 8, float32))


@inline
def _corner(origin: int, pitch: int, x: float32, y: float32) -> tuple[int, float32, float32]:
    """The index of the window's first pixel, and the fractions beyond it."""
    left, top = x - float32((WINDOW - 1) / 2), y - float32((WINDOW - 1) / 2)
    column, row = np.floor(left), np.floor(top)
    return origin + int(row) * pitch + int(column), left - column, top - row


@inline
def _across(image: ndarray, at: int, fx: float32) -> Any:
    return _lerp(load(image, at, WINDOW), load(image, at + 1, WINDOW), fx)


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
    image: ndarray, corner: Any, pitch: int, group: Group, point: int, coarsest: bool
) -> tuple[float32, float32, float32]:
    """Keep the window's pixels and weighted gradients, and return G (Eq. 6)."""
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
        weight = load(group.weights, y * WINDOW, WINDOW)
        wx, wy = ix * weight, iy * weight
        gxx, gxy, gyy = gxx + wx * ix, gxy + wx * iy, gyy + wy * iy
        to = 3 * (point * _AREA + y * WINDOW)
        store(group.windows, to, level[1])
        store(group.windows, to + WINDOW, wx)
        store(group.windows, to + 2 * WINDOW, wy)
        above, level, upper = level, below, lower
    return total(gxx), total(gxy), total(gyy)


@inline
def _mismatch(
    image: ndarray, corner: Any, pitch: int, windows: ndarray, point: int
) -> tuple[float32, float32]:
    """H (Eq. 7) for the window at `corner`."""
    at, fx, fy = corner
    upper = _across(image, at, fx)
    hx = hy = splat(float32(0), WINDOW)
    for y in range(WINDOW):
        lower = _across(image, at + (y + 1) * pitch, fx)
        row = 3 * (point * _AREA + y * WINDOW)
        change = load(windows, row, WINDOW) - _lerp(upper, lower, fy)
        hx += load(windows, row + WINDOW, WINDOW) * change
        hy += load(windows, row + 2 * WINDOW, WINDOW) * change
        upper = lower
    return total(hx), total(hy)
