"""How near a re-encoded clip stays to its original, against that actor's nearest other clip."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import gpufer
from bench.media import write_copies


def target(kind: str) -> float:
    return {"25-fps": 2, "60-fps": 2, "variable-rate": 1}.get(kind, 2.5)


def nearness(source: Path, others: list[Path], scratch: Path) -> dict[str, float]:
    """For each kind of copy: the nearest other clip's distance, over the copy's, up to 100."""
    nearest = min(_distance(source, other) for other in others)
    return {
        kind: nearest / max(_distance(source, copy), nearest / 100)
        for kind, copy in write_copies(source, scratch).items()
    }


def measure(data: Path) -> dict[str, Any]:
    """Three clips of each of Java-SED's seven actors."""
    ratios = []
    for actor in range(1, 8):
        clips = sorted(data.glob(f"java-sed/{actor:02}-*.mp4"))
        for source in clips[actor::8]:
            with TemporaryDirectory() as scratch:
                ratios.append(nearness(source, [c for c in clips if c != source], Path(scratch)))
    return {
        "clips": len(ratios),
        "times_nearer": {
            kind: {
                "least": min(each := [ratio[kind] for ratio in ratios]),
                "median": float(np.median(each)),
                "clips_on_target": sum(ratio >= target(kind) for ratio in each),
            }
            for kind in ratios[0]
        },
    }


def _distance(one: Path, other: Path) -> float:
    return float(np.linalg.norm(_signature(one) - _signature(other)))


@cache
def _signature(path: Path) -> np.ndarray:
    return gpufer.phog_top(gpufer.align_faces(path).frames).sqrt().numpy()
