"""Write a model or a report whole, and only over an earlier one."""

import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from gpufer.errors import GpuferError
from gpufer.store.disk import sync, writing


def check_output(path: Path, kind: str, is_of_kind: Callable[[Path], bool]) -> None:
    """Refuse a bad destination before the work is done."""
    if path.exists() and not (path.is_file() and (not path.stat().st_size or is_of_kind(path))):
        raise GpuferError(f"{path} exists and is not {kind}, so it is kept: choose another name")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        _drafts(path).cleanup()


def write_output(path: Path, content: bytes) -> None:
    with writing(path), _drafts(path) as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(content)
        sync(draft)
        os.replace(draft, path)


def _drafts(path: Path) -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix=".gpufer-", dir=path.parent)
