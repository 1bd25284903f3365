"""The heavy calls of a worker: the face networks and the descriptor kernels."""

import mmap
import os
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from gpufer.descriptors.backends import load_backend
from gpufer.descriptors.vectors import grid
from gpufer.errors import ClipError
from gpufer.face.nets import LiteNets, Nets


class Engine(Protocol):
    nets: Nets

    def describe(self, clip: np.ndarray, *, edges: bool = True) -> tuple[Any, np.ndarray]:
        """An aligned clip's `cell_sums` (None without `edges`), and the tracks of the grid."""


class LocalEngine:
    """Plain calls, on this process's CPU."""

    def __init__(self, backend: str, models: Path | None) -> None:
        self.nets: Nets = LiteNets(models)
        self._backend = load_backend(backend)
        self._convert: Any = np.asarray
        if backend != "numba":
            import torch

            self._convert = torch.from_numpy
        self._grid = self._convert(grid()[None])

    def describe(self, clip: np.ndarray, *, edges: bool = True) -> tuple[Any, np.ndarray]:
        frames, lengths = self._convert(clip), [len(clip)]
        sums = np.asarray(self._backend.cell_sums(frames, lengths)) if edges else None
        return sums, np.asarray(self._backend.track(frames, lengths, self._grid))


class RemoteEngine:
    """Calls to a device's process, which batches them with other workers'.

    Clips go through `memory`, a file in RAM that both processes map.
    """

    def __init__(self, connection: Connection, memory: int) -> None:
        self.nets: Nets = self._call
        self._connection, self._memory = connection, memory
        self._shared = np.empty(0, np.uint8)

    def describe(self, clip: np.ndarray, *, edges: bool = True) -> tuple[Any, np.ndarray]:
        if clip.size > self._shared.size:
            os.ftruncate(self._memory, 2 * clip.size)
            self._shared = map_memory(self._memory)
        self._shared[: clip.size] = clip.reshape(-1)
        return self._call("describe", (len(clip), edges))

    def _call(self, name: str, argument: Any) -> Any:
        try:
            self._connection.send((name, argument))
            answer = self._connection.recv()
        except (EOFError, OSError):
            raise SystemExit("the device's process has gone") from None
        if isinstance(answer, str):
            raise ClipError(answer)
        return answer


def map_memory(memory: int) -> np.ndarray:
    return np.frombuffer(mmap.mmap(memory, 0), np.uint8)
