"""Reading rows straight from a file, without HDF5's lock or its cost for each call."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from io import FileIO
from itertools import pairwise
from pathlib import Path

import numpy as np

from gpufer.errors import GpuferError

Stamp = tuple[int, int, int]


def stamp(file: FileIO) -> Stamp:
    """What tells a file from a later one at the same path."""
    status = os.fstat(file.fileno())
    return status.st_ino, status.st_size, status.st_mtime_ns


@dataclass(frozen=True, slots=True)
class Extent:
    """An array whose rows lie end to end in a file."""

    offset: int
    dtype: np.dtype
    row_shape: tuple[int, ...] = ()

    def read(self, file: FileIO, rows: np.ndarray) -> np.ndarray:
        """Read valid row numbers, in any order. Threads and forked processes may share `file`."""
        values = np.empty((len(rows), *self.row_shape), self.dtype)
        if not values.size:
            return values
        buffer, size = values.reshape(-1).view(np.uint8).data, values.strides[0]
        firsts = np.flatnonzero(np.diff(rows, prepend=-2) != 1)  # of each run of neighbours
        spans = pairwise([*(firsts * size).tolist(), len(buffer)])
        offsets = (self.offset + rows[firsts] * size).tolist()
        descriptor = file.fileno()
        for (low, high), offset in zip(spans, offsets, strict=True):
            while low < high:
                if not (count := os.preadv(descriptor, [buffer[low:high]], offset)):
                    raise GpuferError(f"{file.name} is damaged: it ends too early")
                low, offset = low + count, offset + count
        return values


@dataclass(frozen=True, slots=True)
class RawFile:
    """Where some datasets lie in one version of a file. It holds nothing open, and it pickles."""

    path: Path
    stamp: Stamp
    extents: Mapping[str, Extent]

    def open(self) -> FileIO:
        try:
            return FileIO(self.path)
        except OSError as error:
            raise GpuferError(f"cannot read {self.path}: {error.strerror}") from error

    def read(self, rows: np.ndarray, file: FileIO | None = None) -> dict[str, np.ndarray]:
        """Read rows of every dataset, through `file` if the caller keeps one open."""
        if file is None:
            with self.open() as file:
                return self.read(rows, file)
        self._check(file)
        values = {name: extent.read(file, rows) for name, extent in self.extents.items()}
        self._check(file)
        return values

    def _check(self, file: FileIO) -> None:
        if stamp(file) != self.stamp:
            raise GpuferError(f"{self.path} has changed since it was opened; open it again")
