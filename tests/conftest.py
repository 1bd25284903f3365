import os
from pathlib import Path

import hypothesis
import pytest

if "PYTEST_XDIST_WORKER" in os.environ:  # each process has one core, and spinning threads stall it
    os.environ["OMP_NUM_THREADS"] = "1"

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=30,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            stop = pytest.fail if os.environ.get("GPUFER_REQUIRE_CUDA") == "1" else pytest.skip
            stop("no CUDA device")


@pytest.fixture(scope="session")
def data():
    """The folder of outside data: real videos and ground truth."""
    if not os.environ.get("GPUFER_TEST_DATA"):
        pytest.skip("GPUFER_TEST_DATA is not set")
    return Path(os.environ["GPUFER_TEST_DATA"])
