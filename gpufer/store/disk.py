"""Writes that survive a kill or a power cut."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gpufer.errors import GpuferError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write into a message."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = "make room" if full else "put that right"
        raise GpuferError(
            f"cannot write {path}: {error.strerror or error}; "
            f"{advice} and run the same command again"
        ) from error


def sync(path: Path) -> None:
    """Wait until a file's bytes, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network mounts, for a folder
            raise
    finally:
        os.close(descriptor)


def write_whole(path: Path, pieces: Iterable[bytes]) -> None:
    """Write a file that appears complete or not at all."""
    draft = path.with_suffix(".tmp")
    try:
        with draft.open("wb") as file:
            file.writelines(pieces)
        sync(draft)
        os.replace(draft, path)
    finally:
        with suppress(OSError):
            draft.unlink()
    sync(path.parent)
