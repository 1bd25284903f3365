"""Fetching and verifying the face models: Google's BlazeFace and Face Mesh (Apache-2.0)."""

import hashlib
import logging
import os
import subprocess
import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import platformdirs

from gpufer.errors import GpuferError

log = logging.getLogger(__name__)

# The last of Google's wheels that holds the models. It is read as an archive, never installed.
WHEEL = "mediapipe==0.10.21"
_PIP_DOWNLOAD = (
    "-m pip download --quiet --disable-pip-version-check --no-input --retries 1 --no-deps "
    "--only-binary :all: --python-version 3.11 --platform manylinux_2_28_x86_64"
)


class Model(NamedTuple):
    member: str  # under mediapipe/modules/
    sha256: str
    side: int  # of its square input
    black: float  # the input value of a black pixel; white is 1

    @property
    def file(self) -> str:
        return self.member.rpartition("/")[2]

    def scaled(self, grey: Any) -> Any:
        """The input values for a float32 array or tensor of grey levels."""
        return grey * ((1 - self.black) / 255) + self.black


MODELS = {
    "near": Model(
        "face_detection/face_detection_short_range.tflite",
        "bbff11cebd1eb27a1e004cae0b0e63ec8c551cbf34a4451148b4908b8db3eca8",
        side=128,
        black=-1,
    ),
    "far": Model(
        "face_detection/face_detection_full_range_sparse.tflite",
        "2c3728e6da56f21e21a320433396fb06d40d9088f2247c05e5635a688d45dfe1",
        side=192,
        black=-1,
    ),
    "mesh": Model(
        "face_landmark/face_landmark.tflite",
        "1055cb9d4a9ca8b8c688902a3a5194311138ba256bcc94e336d8373a5f30c814",
        side=192,
        black=0,
    ),
}


def default_folder() -> Path:
    named = os.environ.get("GPUFER_MODEL_DIR")
    return Path(named).absolute() if named else platformdirs.user_cache_path("gpufer") / "models"


def model_folder() -> Path:
    """The folder of verified models. They are fetched unless `GPUFER_MODEL_DIR` is set."""
    folder = default_folder()
    if os.environ.get("GPUFER_MODEL_DIR") and (wanted := _wanted(folder)):
        raise GpuferError(
            f"{wanted[0].file} is missing or damaged in GPUFER_MODEL_DIR ({folder}); run "
            "`gpufer models FOLDER` on a machine that is online, and copy that folder there"
        )
    return fetch_models(folder)


def fetch_models(folder: Path) -> Path:
    """Put the models into `folder`, from the user's own package index, unless they are there."""
    if not (wanted := _wanted(folder)):
        return folder
    log.info("Fetching the face models (Google's %s wheel, 36 MB) into %s", WHEEL, folder)
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".fetch-", dir=folder) as scratch:
        command = [sys.executable, *_PIP_DOWNLOAD.split(), "--dest", scratch, WHEEL]
        pip = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if pip.returncode:
            cause = pip.stderr.strip().rpartition("\n")[2]
            raise GpuferError(
                f"pip could not fetch the face models ({cause}); run `gpufer models FOLDER` on a "
                "machine that is online and has pip, copy the folder here and set GPUFER_MODEL_DIR"
            )
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            for model in wanted:
                staged = Path(scratch, model.file)
                staged.write_bytes(wheel.read(f"mediapipe/modules/{model.member}"))
                if not _is_sound(staged, model):
                    raise GpuferError(
                        f"{model.file} in your package index's {WHEEL} has the wrong SHA-256; "
                        "point pip at another index"
                    )
                staged.replace(folder / model.file)
    return folder


def _wanted(folder: Path) -> list[Model]:
    return [model for model in MODELS.values() if not _is_sound(folder / model.file, model)]


def _is_sound(path: Path, model: Model) -> bool:
    return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == model.sha256
