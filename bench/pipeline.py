"""The whole job beside the peer pipeline, on one core and on all, and the time to start.

The peer needs an environment of its own: GPUFER_PEER_PYTHON names its interpreter.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gpufer
from bench.process import alone, gpufer_command, run
from gpufer.benchmark.timing import time_together


def measure(data: Path) -> dict[str, Any]:
    java = data / "java-sed"
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        extract = gpufer_command(
            "extract", "-o", scratch / "f.h5", "--overwrite", "--device", "cpu"
        )
        peer = [os.environ["GPUFER_PEER_PYTHON"], str(Path(__file__).with_name("peer_pipeline.py"))]
        run([*extract, str(java)])
        whole = time_together(
            {
                "command": partial(run, [*extract, str(java)]),
                "command_on_one_core": partial(run, [*extract, str(java)], core=0),
                "a_command_on_each_core": partial(_side_by_side, java, scratch),
                "python": partial(alone, _extract, java, scratch / "f.h5"),
                "peer": partial(run, [*peer, str(java)]),
            },
            seconds=0,
            least=5,
            warm_up=False,
        )
        one = [*extract, str(java / "01-01-01_01.mp4")]
        calls = {"help": partial(run, gpufer_command("--help")), "one_clip": partial(run, one)}
        starts = time_together(calls, seconds=5)
        first_run = run(one, env={"NUMBA_CACHE_DIR": str(scratch / "empty")})
        seconds = {name: timing["median_s"] for name, timing in whole.items()}
        return {
            "java_sed": whole,
            "speedup_over_peer": seconds["peer"] / seconds["command"],
            "all_cores_over_one": seconds["command_on_one_core"] / seconds["command"],
            "side_by_side_over_one": len(os.sched_getaffinity(0))
            * seconds["command_on_one_core"]
            / seconds["a_command_on_each_core"],
            "starts": starts | {"one_clip_with_compilation_s": first_run["seconds"]},
        }


def _side_by_side(inputs: Path, scratch: Path) -> None:
    """Runs that share nothing: what the machine's cores give when all are busy."""

    def on(core: int) -> None:
        output = scratch / f"{core}.h5"
        run(
            gpufer_command("extract", inputs, "-o", output, "--overwrite", "--device=cpu"),
            core=core,
        )

    with ThreadPoolExecutor(cores := len(os.sched_getaffinity(0))) as pool:
        list(pool.map(on, range(cores)))


def _extract(inputs: Path, output: Path) -> None:
    gpufer.extract(inputs, output, overwrite=True, device="cpu", progress=False)
