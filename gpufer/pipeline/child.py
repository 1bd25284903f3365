"""Child processes that can be killed at any time, and that end when their parent does.

They start through `subprocess`, so a user's script needs no main guard, and a daemonic Dask worker
can own them.
"""

import gc
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from importlib import import_module
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from gpufer.errors import GpuferError

_ENVIRONMENT = {
    # One process a core; more threads would fight, and could change a result's last bits.
    **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")},
    # Keep freed frames' memory: having the system map it afresh costs as much as a kernel.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}


class Child:
    """The parent's side. The child runs `serve` on the function `start` of `module`."""

    def __init__(self, module: str, arguments: Sequence[Any], files: Sequence[int] = ()) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, module, str(theirs.fileno())],
                stdin=subprocess.PIPE,  # never written: it closes when this process ends
                stdout=subprocess.DEVNULL,
                pass_fds=(theirs.fileno(), *files),
                env={**os.environ, **_ENVIRONMENT, "PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,  # Ctrl-C is for the parent to handle
            )
        self.connection.send(arguments)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def wait_until_ready(self) -> None:
        """Raise `EOFError` if the child died on the way."""
        if fault := self.connection.recv():
            raise GpuferError(f"a process of the run could not start: {fault}")

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> str:
        """End the child, and say how it ended."""
        self.kill()
        self._process.communicate()
        self.connection.close()
        code = self._process.returncode
        return signal.strsignal(-code) or f"signal {-code}" if code < 0 else f"exit status {code}"


def serve(module: str, handle: int) -> NoReturn:
    """The child's side: call `start(connection, *arguments)`, then the loop that it returns."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    connection, usual = Connection(handle), gc.get_threshold()
    gc.set_threshold(100_000)  # loading libraries makes many objects, and little garbage
    try:
        try:
            loop = import_module(module).start(connection, *connection.recv())
        except Exception as error:
            connection.send(cause_of(error))
        else:
            gc.freeze()  # collections need not walk the libraries again
            gc.set_threshold(*usual)
            connection.send(None)
            loop()
    except (EOFError, ConnectionError):
        pass
    os._exit(1)


def cause_of(error: Exception) -> str:
    """One line about an error, with its type unless it was written for users."""
    text = " ".join(str(error).split())
    return text if isinstance(error, GpuferError) else f"{type(error).__name__}: {text}"


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]))
