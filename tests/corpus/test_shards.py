from collections import Counter

import pytest

from gpufer.corpus.shards import parse_shard, shard_of
from gpufer.errors import GpuferError


def test_shards_count_from_zero():
    assert [parse_shard(text) for text in ("0/1", "3/4", " 07 / 10 ")] == [(0, 1), (3, 4), (7, 10)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("4/4", "last is 3/4"), ("0/0", "at least 1"), ("-1/4", "I/N"), ("/4", "I/N"), ("2", "I/N")],
)
def test_a_bad_shard_says_why(text, cause):
    with pytest.raises(GpuferError, match=cause):
        parse_shard(text)


def test_the_hash_never_changes():
    # From `printf videos/cat/000.mp4 | b2sum -l 64`.
    assert shard_of("videos/cat/000.mp4", 2**64) == 0x001AD90088FE83B3


def test_like_ids_spread_evenly():
    sizes = Counter(shard_of(f"videos/é{n:05}.mp4", 8) for n in range(8000))
    assert sorted(sizes) == list(range(8))
    assert all(900 < size < 1100 for size in sizes.values())
