"""The names and types in a feature file, which docs/file-format.md describes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

FORMAT_VERSION = 1

CLIP_TEXT = ("id", "label", "subject", "source")
CLIP_NUMBERS = {"source_size": "size", "source_mtime_ns": "mtime_ns"}  # dataset: field of `Clip`
ROW_NUMBERS = {"start": "<f8", "end": "<f8", "frames": "<i8", "coverage": "<f4", "quality": "<f4"}
FAILURE_TEXT = ("id", "label", "reason")

CHUNK_ROWS = 256  # of blocks held at a time: about 9 MB
TEXT_CHUNK_ROWS = 8192

Shard = tuple[int, int]  # number, count


@dataclass(frozen=True)
class Totals:
    """What a feature file holds. `clips` counts the ids that have rows."""

    rows: int
    clips: int
    failures: int


def row_type(blocks: Mapping[str, tuple[int, ...]]) -> np.dtype:
    """One row's computed values as a record, with a field for each dataset."""
    return np.dtype([*ROW_NUMBERS.items(), *((name, "<f4", size) for name, size in blocks.items())])


def shard_name(shard: Shard | None) -> str:
    return "{}/{}".format(*shard) if shard else ""


def meta_path(column: str) -> str:
    """The dataset of a manifest's column. What HDF5 would read as a path is percent-encoded."""
    return "meta/" + re.sub(
        r"[/\0]|^\.$|%(?=[0-9a-fA-F]{2})", lambda m: f"%{ord(m[0]):02X}", column
    )
