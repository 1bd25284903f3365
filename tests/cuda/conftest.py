"""Triton reads TRITON_INTERPRET as it is imported, so each mode has a process of its own."""

import os
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context

import pytest

from tests.cuda import child


@pytest.fixture(scope="session", autouse=True)
def _needs_triton():
    if not find_spec("triton"):
        stop = pytest.fail if os.environ.get("GPUFER_REQUIRE_CUDA") == "1" else pytest.skip
        stop("Triton is not installed")


def _process(**environment):
    context = get_context("spawn")
    with ProcessPoolExecutor(1, context, child.set_environment, (environment,)) as pool:
        yield lambda function, *args, **kwargs: pool.submit(function, *args, **kwargs).result()


@pytest.fixture(scope="module")
def interpreted():
    """Call a public op, by name, on the Triton back end in the interpreter."""
    for call in _process(TRITON_INTERPRET="1"):
        yield lambda *args, call=call, **kwargs: call(child.run_op, *args, **kwargs)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """Call a function of `child` where kernels are compiled, with an empty cache."""
    yield from _process(TRITON_INTERPRET="0", TRITON_CACHE_DIR=str(tmp_path_factory.mktemp("jit")))


@pytest.fixture
def on_gpu():
    """Call a function of `child` where kernels run on a real device."""
    yield from _process(TRITON_INTERPRET="0")
