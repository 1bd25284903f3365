"""A device's process. It serves many workers, and batches whatever they are waiting for."""

import os
import queue
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import recv_handle
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch

from gpufer.errors import GpuferError
from gpufer.face.models import MODELS
from gpufer.pipeline.batches import Describer, Recogniser
from gpufer.pipeline.child import cause_of
from gpufer.pipeline.engine import map_memory
from gpufer_kernels.constants import HEIGHT, WIDTH

_CLIPS_A_BATCH = 64
_LANES = 2  # one batch is copied while another is computed

Inbox: TypeAlias = "queue.SimpleQueue[tuple[Connection, Any]]"


class _Client:
    """A worker's shared memory."""

    def __init__(self, memory: int) -> None:
        self.memory = memory
        self._shared = np.empty(0, np.uint8)

    def clip(self, length: int) -> np.ndarray:
        size = length * HEIGHT * WIDTH
        if size > self._shared.size:
            self._shared = map_memory(self.memory)
        return self._shared[:size].reshape(length, HEIGHT, WIDTH)


def start(parent: Connection, device: str, backend: str, models: Path | None) -> Callable[[], None]:
    if device.startswith("cuda"):
        torch.cuda.set_device(device)
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.deterministic = True

    describers = [Describer(device, backend) for _ in range(_LANES)]
    if backend == "triton":
        _check_against_definition(describers[0], Describer(device, "torch"))
    inboxes: dict[str, Inbox] = {name: queue.SimpleQueue() for name in ("describe", *MODELS)}
    servers: list[Any] = [(inboxes["describe"], each, _CLIPS_A_BATCH) for each in describers]
    for name in MODELS if models else ():
        assert models
        recogniser = Recogniser(device, models, name)
        servers.append((inboxes[name], recogniser, recogniser.batch))
    for server in servers:
        threading.Thread(target=_answer, args=server, daemon=True).start()
    return lambda: _listen(parent, inboxes)


def _check_against_definition(fused: Describer, definition: Describer) -> None:
    """Compile the kernels, and stop the run if this GPU and driver get them wrong."""
    noise = np.random.default_rng(0).integers(0, 256, (HEIGHT // 4 + 1, WIDTH // 4 + 1), np.uint8)
    image = noise.repeat(4, 0).repeat(4, 1)
    request = [(np.stack([image[t : t + HEIGHT, t : t + WIDTH] for t in range(3)]), True)]
    answers = [*fused(request), *definition(request)]
    if faults := [answer for answer in answers if isinstance(answer, str)]:
        raise GpuferError(faults[0])
    (sums, tracks), (true_sums, true_tracks) = answers
    if not np.allclose(sums, true_sums) or not np.median(abs(tracks - true_tracks)[-1]) < 0.01:
        raise GpuferError("the Triton kernels give wrong values here; use --backend torch")


def _listen(parent: Connection, inboxes: dict[str, Inbox]) -> None:
    clients: dict[Any, _Client] = {}
    while True:
        ready: list[Any] = wait([parent, *clients])
        for connection in ready:
            if connection is parent:  # a new worker
                connection = Connection(recv_handle(parent))
                clients[connection] = _Client(recv_handle(parent))
                continue
            try:
                name, argument = connection.recv()
            except (EOFError, OSError):
                os.close(clients.pop(connection).memory)
                continue
            if name == "describe":
                argument = clients[connection].clip(argument[0]), argument[1]
            inboxes[name].put((connection, argument))


def _answer(inbox: Inbox, compute: Callable[[Sequence[Any]], list[Any]], most: int) -> None:
    while True:
        waiting = [inbox.get()]
        with suppress(queue.Empty):
            while len(waiting) < most:
                waiting.append(inbox.get_nowait())
        try:
            answers = compute([argument for _, argument in waiting])
        except Exception as error:
            # A CUDA error poisons the process. The pool starts another, and tries each clip again.
            print(f"a device failed: {cause_of(error)}", file=sys.stderr, flush=True)
            os._exit(1)
        for (connection, _), answer in zip(waiting, answers, strict=True):
            with suppress(OSError):  # that worker has been killed
                connection.send(answer)
