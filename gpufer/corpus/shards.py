"""Splitting a corpus between the jobs of an array."""

import hashlib
import re

from gpufer.errors import GpuferError


def parse_shard(text: str) -> tuple[int, int]:
    """Read `I/N` as (index, count). Shards count from 0."""
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)
    if not match:
        raise GpuferError(f"--shard takes I/N, such as 0/4 for the first of four, not {text!r}")
    index, count = int(match[1]), int(match[2])
    if count == 0:
        raise GpuferError(f"--shard {index}/0 has no shards; give an N of at least 1")
    if index >= count:
        raise GpuferError(
            f"--shard {index}/{count} does not exist: shards count from 0, "
            f"so the last is {count - 1}/{count}"
        )
    return index, count


def shard_of(id: str, count: int) -> int:
    """A clip's shard. It follows from the id alone, on every machine and in every release."""
    return int.from_bytes(hashlib.blake2b(id.encode(), digest_size=8).digest(), "big") % count
