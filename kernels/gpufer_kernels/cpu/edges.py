"""Sobel and Canny on one slice, whose edges end as one bit a pixel."""

from typing import NamedTuple

import numpy as np
from numpy import int16, int32, ndarray, uint64

from gpufer_kernels import rules
from gpufer_kernels.constants import HIGH, LOW
from gpufer_kernels.cpu.jit import inline, kernel, share_out
from gpufer_kernels.cpu.simd import convert, copy, load, store

LANES = 32
_RING = 4  # rows of magnitudes: three to compare, and one being written
_ONE, _LAST = uint64(1), uint64(63)

_sobel = inline(rules.sobel)
_is_ridge = inline(rules.is_ridge)


class Slice(NamedTuple):
    """Room for one slice. Rows are `pitch` pixels or `words` words apart, and zero-padded."""

    pitch: int
    words: int
    pixels: ndarray  # uint8, with a replicated border
    inside: ndarray  # int32 (pitch,): -1 for the slice's columns
    gx: ndarray  # int16
    gy: ndarray
    magnitudes: ndarray  # int32, squared
    edges: ndarray  # uint64, from the second row and word: the strong pixels, then all edges
    pending: ndarray  # uint64, likewise: the weak pixels that are not linked yet
    edge_bytes: ndarray  # the same memory as uint8
    pending_bytes: ndarray


def make_slice(rows: int, columns: int) -> Slice:
    pitch = (-(-columns // LANES) + 1) * LANES
    words = -(-columns // 64) + 1
    inside = np.zeros(pitch, int32)
    inside[:columns] = -1
    gx, gy = np.empty((2, rows * pitch), int16)
    edges, pending = np.zeros((2, (rows + 3) * words), uint64)
    pixels = np.empty((rows + 2) * pitch, np.uint8)
    magnitudes = np.zeros((_RING + 1) * pitch + LANES, int32)
    views = edges.view(np.uint8), pending.view(np.uint8)
    return Slice(pitch, words, pixels, inside, gx, gy, magnitudes, edges, pending, *views)


def sobel(images: ndarray, threads: int = 1) -> tuple[ndarray, ndarray]:
    gx, gy = np.empty((2, *images.shape), int16)

    def work(indices: ndarray) -> None:
        _sobel_images(images, indices, make_slice(*images.shape[1:]), gx, gy)

    share_out(work, np.arange(len(images)), threads)
    return gx, gy


def canny(images: ndarray, threads: int = 1) -> ndarray:
    count, rows, columns = images.shape
    bits = np.empty((count, rows, -(-columns // 8)), np.uint8)

    def work(indices: ndarray) -> None:
        _canny_images(images, indices, make_slice(rows, columns), bits)

    share_out(work, np.arange(count), threads)
    return np.unpackbits(bits, -1, columns, bitorder="little").view(bool)


@kernel
def _sobel_images(images: ndarray, indices: ndarray, s: Slice, gx: ndarray, gy: ndarray) -> None:
    _, rows, columns = images.shape
    for i in indices:
        _pad(images, i * rows * columns, columns, rows, columns, s)
        for row in range(rows):
            _gradient_row(s, row, columns)
            copy(gx, (i * rows + row) * columns, s.gx, row * s.pitch, 2 * columns)
            copy(gy, (i * rows + row) * columns, s.gy, row * s.pitch, 2 * columns)


@kernel
def _canny_images(images: ndarray, indices: ndarray, s: Slice, bits: ndarray) -> None:
    _, rows, columns = images.shape
    size = bits.shape[2]
    for i in indices:
        find_edges(images, i * rows * columns, columns, rows, columns, s)
        for row in range(rows):
            copy(bits, (i * rows + row) * size, s.edges, first_word(s, row), size)


@inline
def find_edges(source: ndarray, start: int, stride: int, rows: int, columns: int, s: Slice) -> None:
    """Fill `s.gx`, `s.gy` and `s.edges` for the slice at `start`, with rows `stride` apart."""
    _pad(source, start, stride, rows, columns, s)
    for row in range(rows + 2):  # two rows behind, so that loads do not wait for fresh stores
        if row < rows:
            _gradient_row(s, row, columns)
        if row >= 2:
            _ridge_row(s, row - 2, rows, columns)
    for word in range(s.words):  # a taller slice may have been here
        s.edges[first_word(s, rows) + word] = 0
    _link(s, rows)


@inline
def first_word(s: Slice, row: int) -> int:
    return (row + 1) * s.words + 1


@inline
def _pad(source: ndarray, start: int, stride: int, rows: int, columns: int, s: Slice) -> None:
    for row in range(rows + 2):
        first, to = start + min(max(row - 1, 0), rows - 1) * stride, row * s.pitch
        copy(s.pixels, to, source, first, 1)
        copy(s.pixels, to + 1, source, first, columns)
        copy(s.pixels, to + 1 + columns, source, first + columns - 1, 1)


@inline
def _ring_row(s: Slice, row: int) -> int:
    return (row & (_RING - 1)) * s.pitch + LANES


@inline
def _gradient_row(s: Slice, row: int, columns: int) -> None:
    pixels, ring = s.pixels, _ring_row(s, row)
    for x in range(0, columns, LANES):
        above = row * s.pitch + x
        level, below = above + s.pitch, above + 2 * s.pitch
        gx, gy = _sobel(
            convert(load(pixels, above, LANES), int16),
            convert(load(pixels, above + 1, LANES), int16),
            convert(load(pixels, above + 2, LANES), int16),
            convert(load(pixels, level, LANES), int16),
            convert(load(pixels, level + 2, LANES), int16),
            convert(load(pixels, below, LANES), int16),
            convert(load(pixels, below + 1, LANES), int16),
            convert(load(pixels, below + 2, LANES), int16),
        )
        store(s.gx, above, gx)
        store(s.gy, above, gy)
        wide_x, wide_y = convert(gx, int32), convert(gy, int32)
        squared = wide_x * wide_x + wide_y * wide_y
        store(s.magnitudes, ring + x, squared & load(s.inside, x, LANES))


@inline
def _ridge_row(s: Slice, row: int, rows: int, columns: int) -> None:
    ring, zeros = s.magnitudes, _RING * s.pitch + LANES
    above = _ring_row(s, row - 1) if row > 0 else zeros
    below = _ring_row(s, row + 1) if row < rows - 1 else zeros
    level, bits = _ring_row(s, row), first_word(s, row) * 8
    for x in range(0, columns, 16):
        m = load(ring, level + x, 16)
        ridge = _is_ridge(
            convert(load(s.gx, row * s.pitch + x, 16), int32),
            convert(load(s.gy, row * s.pitch + x, 16), int32),
            m,
            load(ring, above + x - 1, 16),
            load(ring, above + x, 16),
            load(ring, above + x + 1, 16),
            load(ring, level + x - 1, 16),
            load(ring, level + x + 1, 16),
            load(ring, below + x - 1, 16),
            load(ring, below + x, 16),
            load(ring, below + x + 1, 16),
        )
        strong = m > HIGH * HIGH
        store(s.edge_bytes, bits + (x >> 3), ridge & strong)
        store(s.pending_bytes, bits + (x >> 3), ridge & (m > LOW * LOW) & ~strong)


@inline
def _link(s: Slice, rows: int) -> None:
    """Hysteresis, 64 pixels at a time: walk down the rows, and back up where an edge does."""
    edges, pending, words = s.edges, s.pending, uint64(s.words)
    row = 0
    while row < rows:
        back = uint64(0)
        first = uint64(first_word(s, row))
        for at in range(first, first + words - _ONE):
            left, near, right = (
                _column(edges, at - _ONE, words),
                _column(edges, at, words),
                _column(edges, at + _ONE, words),
            )
            fresh = (_widen(near) | left >> _LAST | right << _LAST) & pending[at]
            if fresh:
                fresh = _fill(fresh, pending[at])
                edges[at] |= fresh
                pending[at] ^= fresh
                back |= _widen(fresh) & pending[at - words] | fresh << _LAST | fresh >> _LAST
        row = max(row - 1, 0) if back else row + 1


@inline
def _column(bits: ndarray, at: int, words: int) -> int:
    return bits[at - words] | bits[at] | bits[at + words]


@inline
def _widen(word: uint64) -> uint64:
    return word | word << _ONE | word >> _ONE


@inline
def _fill(seeds: uint64, allowed: uint64) -> uint64:
    """Spread `seeds` both ways along runs of `allowed` bits."""
    seeds |= (allowed + seeds ^ allowed) & allowed  # upwards, by the carry of an addition
    for doubling in range(6):
        seeds |= allowed & seeds >> uint64(1 << doubling)
        allowed &= allowed >> uint64(1 << doubling)
    return seeds
