"""How kernels are declared, sized and launched."""

from collections.abc import Callable
from inspect import signature
from threading import Lock
from types import FunctionType
from typing import Any, TypeAlias

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from gpufer_kernels import rules

Value: TypeAlias = tl.tensor  # in a kernel: a scalar, a block, or a tuple of them

INTERPRETED = triton.knobs.runtime.interpret

_launching = Lock()  # a kernel's first launch loads it, which Triton does not guard


def kernel(function: Callable[..., None]) -> Any:
    """`triton.jit`, with one build for all values of its integers and alignments of its pointers.

    Annotate a count that can pass 2^31 as `tl.int64`, or that will be a second build.
    """
    parameters = signature(function).parameters.values()
    variables = [each.name for each in parameters if each.annotation is not tl.constexpr]
    return triton.jit(function, do_not_specialize=variables)


def inline(function: Callable[..., Any]) -> Any:
    """`triton.jit` for a function that kernels call.

    The interpreter runs kernels as Python, so it takes the function as it is. Its own wrapper
    costs milliseconds a call, and refuses a module that does not import Triton, such as `rules`.
    """
    return function if INTERPRETED else triton.jit(function)


def rule(function: Callable[..., Any]) -> Any:
    """`inline` for a function of `rules`. Triton reads annotations, and knows only its types."""
    return inline(FunctionType(function.__code__, {"__name__": rules.__name__, "Value": Value}))


def share(items: int, on_gpu: int, interpreted: int) -> int:
    """How many items one program takes. No result depends on it.

    The interpreter's cost is by the program more than by the item, so its programs take more.
    """
    return min(triton.next_power_of_2(items), interpreted) if INTERPRETED else on_gpu


def launch(function: Any, programs: int, first: Tensor, *more: Any, **options: Any) -> None:
    """Queue a kernel on the current stream of its first argument's device."""
    with _launching, torch.cuda.device_of(first):
        function[(programs,)](first, *more, enable_fp_fusion=True, **options)


def launch_over(function: Any, items: int, *arguments: Any) -> None:
    """Queue a kernel that has a lane for each item. Its last parameters are the count and BLOCK."""
    block = share(items, 128, 1 << 14)
    launch(function, triton.cdiv(items, block), *arguments, items, BLOCK=block)


def upload(table: np.ndarray, beside: Tensor) -> Tensor:
    """Queue the copy of a small host table to a tensor's device."""
    host = torch.from_numpy(np.ascontiguousarray(table))
    with torch.cuda.device_of(beside):
        return (host.pin_memory() if beside.is_cuda else host).to(beside.device, non_blocking=True)
