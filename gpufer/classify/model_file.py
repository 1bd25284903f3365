"""The model file: a classifier and the settings of its features, in skops's format. No pickle."""

import json
import zipfile
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any, Self

import skops.io
from skops.io.exceptions import UntrustedTypesFoundException

from gpufer.classify.blocks import Layout
from gpufer.classify.estimator import ExpressionClassifier
from gpufer.classify.machine import Machine, Templates
from gpufer.classify.model import Model
from gpufer.classify.outputs import check_output, write_output
from gpufer.classify.recipes import Part
from gpufer.classify.scaler import BlockScaler
from gpufer.classify.search import Tuning
from gpufer.errors import GpuferError

FORMAT_VERSION = 1  # raise it whenever one of TYPES moves, or changes its fields or their meaning
TYPES = (ExpressionClassifier, BlockScaler, Layout, Model, Tuning, Part, Machine, Templates)
HEADER = "gpufer.json"  # beside skops's own members, so that it is read before any object is made


@dataclass(frozen=True)
class ModelFile:
    classifier: ExpressionClassifier
    settings: dict[str, Any]  # as `Settings.record` gives them

    def write(self, path: Path) -> None:
        archive = BytesIO(skops.io.dumps(self.classifier))
        header = {"format_version": FORMAT_VERSION, "settings": self.settings}
        with zipfile.ZipFile(archive, "a") as members:
            members.writestr(HEADER, json.dumps(header))
        write_output(path, archive.getvalue())

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.is_file():
            raise GpuferError(f"there is no model file {path}: gpufer train makes one")
        try:
            if not _is_model(path):
                raise GpuferError(
                    f"{path} is not a gpufer model, or is damaged or cut short: "
                    "give the file that gpufer train wrote, before the inputs"
                )
            header = json.loads(zipfile.Path(path, HEADER).read_bytes())
            if header["format_version"] > FORMAT_VERSION:
                raise GpuferError(
                    f"{path} has a newer format (version {header['format_version']}; "
                    f"this gpufer reads {FORMAT_VERSION}): upgrade gpufer"
                )
            classifier = skops.io.load(path, trusted=TYPES)
            if not isinstance(classifier, ExpressionClassifier):
                raise TypeError(f"it holds a {type(classifier).__name__}")
            return cls(classifier, dict(header["settings"]))
        except (GpuferError, PermissionError, MemoryError):
            raise
        except UntrustedTypesFoundException as error:
            raise GpuferError(
                f"{path} holds types that no gpufer model has, so it was not loaded: train it again"
            ) from error
        except Exception as error:  # zipfile, json, numpy and skops each have their own kinds
            cause = " ".join(str(error).split())
            raise GpuferError(f"{path} is damaged ({cause}): copy or train it again") from error


def check_model_output(path: Path) -> None:
    check_output(path, "a gpufer model", _is_model)


def _is_model(path: Path) -> bool:
    with path.open("rb") as file:
        try:
            return HEADER in zipfile.ZipFile(file).namelist()
        except zipfile.BadZipFile:
            return False
