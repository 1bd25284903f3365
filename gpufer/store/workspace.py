"""The folder beside an output that holds its lock and its unfinished work.

features.h5.gpufer-parts/
    lock
    run-000001-<random>/   a folder for each run that has not been merged
        run.json           what it was started with
        *.part
    draft                  the next output, while it is being written
    merged                 written once the draft is whole. With no draft beside it, the draft
                           has become the output, so every run here is in the output.
"""

import json
import os
import shutil
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, Self

import filelock

from gpufer.errors import GpuferError
from gpufer.store.disk import sync, write_whole, writing

Description = dict[str, Any]


def holds_unfinished_run(output: Path) -> bool:
    return any(_folder_of(Path(os.path.realpath(output))).glob("run-*"))


def _folder_of(output: Path) -> Path:
    return output.parent / f"{output.name}.gpufer-parts"


class Workspace:
    """Holds the one-writer lock on an output. On exit, only unmerged parts are left."""

    def __init__(self, output: Path) -> None:
        self.output = Path(os.path.realpath(output))
        self.folder = _folder_of(self.output)
        self.merged_by: Description | None = None  # a run that was killed after its merge
        self._draft, self._marker = self.folder / "draft", self.folder / "merged"
        self._lock = filelock.FileLock(self.folder / "lock", blocking=False, thread_local=False)

    def __enter__(self) -> Self:
        with writing(self.output):
            if self.output.exists() and not self.output.is_file():
                kind = "a folder" if self.output.is_dir() else "not an ordinary file"
                raise GpuferError(f"the output {self.output} is {kind}; name a file, as in -o f.h5")
            if self.output.exists() and not os.access(self.output, os.W_OK):
                raise GpuferError(f"no permission to write {self.output}; choose another output")
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire()
            except filelock.Timeout:
                raise GpuferError(
                    f"another gpufer run is writing {self.output}; "
                    "wait for it or choose another output"
                ) from None
            try:
                self.merged_by = self._tidy()
            except BaseException:
                self._lock.release()
                raise
        return self

    def __exit__(self, *error: object) -> None:
        try:
            with suppress(OSError):  # the next run tidies what this one cannot
                self._tidy()
                os.unlink(self._lock.lock_file)  # filelock rejects a lock won on an unlinked file
        finally:
            self._lock.release()
        with suppress(OSError):
            self.folder.rmdir()

    def runs(self) -> dict[Path, Description]:
        """The folders of the unmerged runs, oldest first."""
        paths = sorted(self.folder.glob("run-*/run.json"))
        return {path.parent: json.loads(path.read_bytes()) for path in paths}

    def start_run(self, description: Description) -> Path:
        """Make a folder whose name sorts last, and which no straggler of an older run knows."""
        number = max((int(run.name.split("-")[1]) for run in self.runs()), default=0) + 1
        run = self.folder / f"run-{number:06}-{uuid.uuid4().hex[:8]}"
        with writing(self.output):
            run.mkdir()
            write_whole(run / "run.json", [json.dumps(description).encode()])
            sync(self.folder)
            sync(self.folder.parent)
        return run

    def discard(self, run: Path) -> None:
        """Remove a run. With its description gone, whatever is left of it counts for nothing."""
        with writing(self.output):
            (run / "run.json").unlink(missing_ok=True)
        shutil.rmtree(run, ignore_errors=True)

    def publish(self, write: Callable[[BinaryIO], None], *, merges: Description | None) -> None:
        """Replace the output in one step. `merges` describes the run, if all parts went in."""
        with writing(self.output):
            with self._draft.open("w+b") as file:
                if self.output.exists():
                    self._keep_permissions()
                write(file)
            sync(self._draft)
            if merges is not None:
                write_whole(self._marker, [json.dumps(merges).encode()])
            os.replace(self._draft, self.output)
            sync(self.output.parent)

    def _keep_permissions(self) -> None:
        status = self.output.stat()
        with suppress(OSError):  # only a member may give a file to a group
            os.chown(self._draft, -1, status.st_gid)
        with suppress(OSError):  # FAT and some network mounts have no modes
            shutil.copymode(self.output, self._draft)

    def _tidy(self) -> Description | None:
        """Remove all that is not unmerged work, in an order that a kill cannot make harmful."""
        merged_by = None
        if self._marker.exists() and not self._draft.exists() and self.output.exists():
            merged_by = json.loads(self._marker.read_bytes())
        for run in self.folder.glob("run-*"):
            if merged_by or not (run / "run.json").exists() or not any(run.glob("*.part")):
                self.discard(run)
        if self._marker.exists():
            self._marker.unlink()
            sync(self.folder)
        for leftover in (self._draft, *self.folder.glob("*.tmp"), *self.folder.glob("run-*/*.tmp")):
            leftover.unlink(missing_ok=True)
        return merged_by
