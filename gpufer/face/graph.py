"""A face network's TFLite graph as a torch function, for batches on a GPU."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from torch import Tensor
from torch.nn import functional

from gpufer.face.models import MODELS

_OP = schema.BuiltinOperator


class Network:
    """Maps uint8 (B, side, side) grey crops to (coordinates, logits). Activations are NHWC."""

    def __init__(self, folder: Path, name: str, device: str) -> None:
        content = (folder / MODELS[name].file).read_bytes()
        model = schema.ModelT.InitFromPackedBuf(content)
        graph = model.subgraphs[0]
        self._model, self._input, self._outputs = MODELS[name], graph.inputs[0], graph.outputs

        # One run in LiteRT unpacks the half-precision and sparse weights.
        unpacker = Interpreter(
            model_content=content,
            experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
            experimental_preserve_all_tensors=True,
        )
        unpacker.allocate_tensors()
        unpacker.invoke()

        self._steps: list[tuple[Callable[..., Tensor], Any, list[int], int]] = []
        self._constants: dict[int, Any] = {}
        computed = {self._input}
        for op in graph.operators:
            if computed.isdisjoint(op.inputs):
                continue
            for index in set(op.inputs) - computed:
                value = torch.from_numpy(unpacker.get_tensor(index))
                self._constants[index] = (
                    value.to(device) if value.is_floating_point() else value.tolist()
                )
            code = model.operatorCodes[op.opcodeIndex]
            function = _FUNCTIONS[max(code.builtinCode, code.deprecatedBuiltinCode)]
            self._steps.append((function, op.builtinOptions, op.inputs, op.outputs[0]))
            computed.add(op.outputs[0])

    def __call__(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        grey = self._model.scaled(crops.float())
        values = {**self._constants, self._input: grey[..., None].repeat(1, 1, 1, 3)}
        for function, options, inputs, output in self._steps:
            value = function(options, *(values[index] for index in inputs))
            fused_relu = getattr(options, "fusedActivationFunction", 0)
            values[output] = value.relu() if fused_relu else value
        coordinates, logits = (values[index].flatten(1) for index in self._outputs)
        return coordinates, logits


def _planar(x: Tensor) -> Tensor:
    return x.permute(0, 3, 1, 2)


def _interleaved(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1)


def _convolve(options: Any, x: Tensor, weight: Tensor, bias: Tensor, groups: int = 1) -> Tensor:
    stride, before = options.strideW, 0
    if options.padding == schema.Padding.SAME:  # images and filters are square
        size = x.shape[1]
        padding = max((-(-size // stride) - 1) * stride + weight.shape[1] - size, 0)
        before = padding // 2
        if padding % 2:
            x = functional.pad(x, (0, 0, 0, 1, 0, 1))
    return _interleaved(
        functional.conv2d(_planar(x), _planar(weight), bias, stride, before, 1, groups)
    )


def _resize(options: Any, x: Tensor, size: list[int]) -> Tensor:
    return _interleaved(functional.interpolate(_planar(x), size, mode="bilinear"))


def _depth_to_space(options: Any, x: Tensor) -> Tensor:
    side = options.blockSize
    return x.unflatten(3, (side, side, -1)).transpose(2, 3).flatten(3, 4).flatten(1, 2)


_FUNCTIONS: dict[int, Callable[..., Tensor]] = {
    _OP.CONV_2D: _convolve,
    _OP.DEPTHWISE_CONV_2D: lambda o, x, w, b: _convolve(o, x, w.transpose(0, 3), b, x.shape[3]),
    _OP.ADD: lambda o, x, y: x + y,
    _OP.RELU: lambda o, x: x.relu(),
    _OP.PRELU: lambda o, x, slope: _interleaved(functional.prelu(_planar(x), slope.flatten())),
    _OP.MAX_POOL_2D: lambda o, x: _interleaved(functional.max_pool2d(_planar(x), o.filterWidth)),
    _OP.PAD: lambda o, x, pads: functional.pad(x, [n for pair in pads[::-1] for n in pair]),
    _OP.RESHAPE: lambda o, x, *shape: x.flatten(1),  # only the outputs are reshaped and joined
    _OP.CONCATENATION: lambda o, *parts: torch.cat(parts, 1),
    _OP.RESIZE_BILINEAR: _resize,
    _OP.DEPTH_TO_SPACE: _depth_to_space,
}
