"""The descriptors beside the yardstick and kornia, on real aligned faces."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import kornia
import numpy as np
import torch

import gpufer
from bench import yardstick
from gpufer.benchmark.timing import time_together


def measure(data: Path) -> dict[str, Any]:
    """Both sides have one core, except under `all_cores`."""
    clips = [gpufer.align_faces(path).frames for path in sorted(data.glob("java-sed/*.mp4"))[3::12]]
    cores = torch.get_num_threads()
    _use(1)
    results: dict[str, Any] = {"one_core": _rivals(clips, seconds=5), "canny": _canny(clips[0])}
    results["shapes"] = [
        {"frames": length, "clips": count} | _rivals([_looped(clips, length)], count)
        for length in (10, 100, 2000)
        for count in (1, 64)
    ]
    _use(cores)
    return results | {"all_cores": _rivals(clips, seconds=5)}


def _use(cores: int) -> None:
    torch.set_num_threads(cores)
    cv2.setNumThreads(cores)


def _looped(clips: list[np.ndarray], length: int) -> np.ndarray:
    return np.resize(np.concatenate([clips[0], clips[0][::-1]]), (length, 240, 160))


def _rivals(clips: list[np.ndarray], copies: int = 1, seconds: float = 1) -> dict[str, Any]:
    """We take the copies as one batch. The yardstick has no batches, so it is timed on one."""
    frames = sum(map(len, clips))
    large = frames * copies > 50_000
    pairs: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
        "phog_top": (gpufer.phog_top, yardstick.phog_top),
        "flow": (gpufer.grid_flow, yardstick.track_points),
    }
    results = {}
    for name, (ours, theirs) in pairs.items():
        calls = {
            "gpufer": partial(ours, clips * copies),
            "yardstick": partial(_each, theirs, clips),
        }
        times = time_together(calls, seconds=seconds, least=1 if large else 3, warm_up=not large)
        own = 1e3 * times["gpufer"]["median_s"] / (frames * copies)
        peer = 1e3 * times["yardstick"]["median_s"] / frames
        results[name] = {
            "ms_a_frame": own,
            "yardstick_ms_a_frame": peer,
            "speedup": peer / own,
            "spread": max(each["spread"] for each in times.values()),
        }
    return results


def _each(function: Callable[..., Any], clips: list[np.ndarray]) -> list[Any]:
    return [function(clip) for clip in clips]


def _canny(clip: np.ndarray) -> dict[str, float]:
    """Milliseconds a frame for the XY plane alone."""
    floats = torch.from_numpy(clip)[:, None].float()
    calls: dict[str, Callable[[], Any]] = {
        "gpufer": lambda: gpufer.canny(clip),
        "gpufer_torch": lambda: gpufer.canny(clip, backend="torch"),
        "opencv": lambda: [cv2.Canny(frame, 20, 50, L2gradient=True) for frame in clip],
        "kornia": lambda: kornia.filters.canny(floats, 20, 50, kernel_size=1, eps=0),
    }
    return {name: 1e3 * t["median_s"] / len(clip) for name, t in time_together(calls).items()}
