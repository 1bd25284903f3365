"""The CUDA tests, then the GPU's benchmarks. With `cpu:0` as the device it is a rehearsal."""

import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import joblib
import numpy as np
import torch
from PIL import Image

import gpufer
from bench.media import decode, encode
from gpufer.benchmark.suite import Target, gpu_calls, whole_job
from gpufer.benchmark.timing import time_together
from gpufer.corpus import find_clips
from gpufer.demo.portrait import EXPRESSIONS, perform
from gpufer.descriptors.backends import choose_backend


def measure(device: str, data: Path | None = None) -> dict[str, Any]:
    """Uses Java-SED and RAVDESS if `data` is given, and generated faces if not."""
    real = device.startswith("cuda")
    command = [sys.executable, "-m", "pytest", "-q", "-m", "cuda", "-p", "no:cacheprovider"]
    tests = subprocess.run(command, env={**os.environ, "GPUFER_REQUIRE_CUDA": str(int(real))})
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        small, large = _real_videos(data) if data else _generated_videos(scratch)
        fused = Target(device, choose_backend("auto", device))

        def rate(paths: list[Path], target: Target) -> float:
            return whole_job(find_clips(paths), target, scratch, 5)["frames_per_s"]

        return {
            "device": device,
            "real_faces": bool(data),
            "tests_passed": tests.returncode == 0,
            "descriptors_frames_per_s": _descriptors(small[0], fused, real),
            "small_video_frames_per_s": rate(small, fused),
            "small_video_on_cpu_frames_per_s": rate(small, Target("cpu", "numba")),
            "720p_frames_per_s": rate(large, fused),
            "720p_decoding_frames_per_s": _decoding_rate(large),
        }


def _real_videos(data: Path) -> tuple[list[Path], list[Path]]:
    return sorted(data.glob("java-sed/*.mp4"))[:16], sorted(data.glob("ravdess/*/*.mp4"))


def _generated_videos(scratch: Path) -> tuple[list[Path], list[Path]]:
    small, large = [], []
    for name in EXPRESSIONS:
        frames = list(perform(name, 100))
        small.append(encode(scratch / f"{name}.mp4", frames))
        tall = (np.asarray(Image.fromarray(frame).resize((640, 720))) for frame in frames)
        wide = (np.pad(frame, ((0, 0), (320, 320)), "reflect") for frame in tall)
        large.append(encode(scratch / f"{name}-720p.mp4", wide, options={"threads": "auto"}))
    return small, large


def _descriptors(video: Path, fused: Target, real: bool) -> dict[str, float]:
    """PHOG-TOP and flow together, by the batch's clips and frames."""
    frames = gpufer.align_faces(video).frames
    loop = np.concatenate([frames, frames[::-1]])
    shapes = [(64, 100), (1, 10), (1, 100), (1, 2000), (64, 10), (64, 2000)] if real else [(2, 10)]
    rates = {}
    for count, length in shapes:
        clips = [torch.from_numpy(np.resize(loop, (length, 240, 160)))] * count
        for backend in (
            (fused.backend, "torch") if (count, length) == shapes[0] else (fused.backend,)
        ):
            op = partial(_both, backend=backend)
            calls: dict[str, Callable[[], Any]] = {"in host memory": partial(op, clips)}
            calls = gpu_calls(op, clips, fused.device) if real else calls
            for note, timing in time_together(calls, seconds=1).items():
                rates[f"{count}x{length} {backend} {note}"] = count * length / timing["median_s"]
    return rates


def _both(clips: list[torch.Tensor], backend: Any) -> torch.Tensor:
    phog, flow = gpufer.phog_top(clips, backend=backend), gpufer.grid_flow(clips, backend=backend)
    return torch.cat((phog.flatten(1), flow), 1)


def _decoding_rate(paths: list[Path]) -> float:
    cores = joblib.cpu_count()
    work = paths * cores
    with ProcessPoolExecutor(cores, get_context("spawn")) as pool:
        timing = time_together({"": lambda: sum(pool.map(decode, work))})[""]
    return cores * sum(map(decode, paths)) / timing["median_s"]
