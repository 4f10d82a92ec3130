"""Caffe's layers as ONNX operators.

The plan has checked the shapes. No operator here depends on the size of a batch or of an image, so one graph
serves every size.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from posebox.engines.analysis.plan import Node
from posebox.engines.analysis.shapes import crop_offsets, joining_axis
from posebox.engines.onnx.graph import Op, Operand, floats, integers
from posebox.formats.schema import enum_name

_END = 2**31 - 1  # as the end of a slice: the rest of the axis


@dataclass
class Call:
    """Each layer is a function of a Call and its bottoms' values, which gives its top's or a list of them."""

    node: Node
    weights: Sequence[np.ndarray]
    name: str  # the layer's, made unique
    ops: list[Op] = field(default_factory=list)

    @property
    def param(self) -> Any:
        """The part of the layer's settings that is its type's own."""
        return self.node.layer.param

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the first bottom."""
        return self.node.bottoms[0]

    def op(self, kind: str, *inputs: Operand, **attributes: Any) -> str:
        """Add an operator, and give the name of its result."""
        output = f"{self.name}:{len(self.ops)}"
        self.ops.append(Op(kind, list(inputs), [output], attributes))
        return output

    def affine(self, x: str, scale: float, shift: float = 0) -> str:
        """x * scale + shift."""
        if scale != 1:
            x = self.op("Mul", x, floats(scale))
        return self.op("Add", x, floats(shift)) if shift else x

    def along(self, axis: int, operand: np.ndarray) -> np.ndarray:
        """A constant, shaped so that its axes meet the bottom's from `axis` on."""
        return operand.reshape(*operand.shape, *[1] * (len(self.shape) - axis - operand.ndim))

    def reshape(self, x: str, start: int, end: int, lengths: Sequence[int]) -> str:
        """Replace the axes from `start` to before `end`. As in Caffe, 0 keeps a length and -1 is the rest."""
        leading = [*[0] * start, *lengths]
        trailing = len(self.shape) - end
        if not trailing or len(leading) == end:
            return self.op("Reshape", x, integers(leading + [0] * trailing))
        rest = self.op("Shape", x, start=end)  # these axes move, so 0 would keep the wrong lengths
        return self.op("Reshape", x, self.op("Concat", integers(leading), rest, axis=0))


def convolution(call: Call, *bottoms: str) -> list[str]:
    """Convolution and Deconvolution."""
    kernel, stride, pad, dilation = call.node.layer.window(call.shape)
    kind = "Conv" if call.node.layer.type == "Convolution" else "ConvTranspose"
    window = {"kernel_shape": kernel, "strides": stride, "pads": (*pad, *pad), "dilations": dilation}
    return [call.op(kind, x, *call.weights, group=call.param.group, **window) for x in bottoms]


def pooling(call: Call, x: str) -> str:
    maximum = enum_name(call.param, "pool") == "MAX"
    if call.param.global_pooling:
        return call.op("GlobalMaxPool" if maximum else "GlobalAveragePool", x)
    kernel, stride, pad, _ = call.node.layer.window(call.shape)
    # Caffe rounds the number of windows up, and drops a last one that starts beyond the image.
    # Rounding down with this much padding at the end gives the same number, at every size.
    end = [min(p + s - 1, k - 1) for k, s, p in zip(kernel, stride, pad, strict=True)]
    if enum_name(call.param, "round_mode") == "FLOOR":
        end = list(pad)
    if maximum:
        return call.op("MaxPool", x, kernel_shape=kernel, strides=stride, pads=(*pad, *end))
    if any(pad):  # the layer's own padding counts in an average, and what lies beyond it does not
        x = call.op("Pad", x, integers([0, 0, *pad, 0, 0, *pad]))
    beyond = (0, 0, end[0] - pad[0], end[1] - pad[1])
    return call.op("AveragePool", x, kernel_shape=kernel, strides=stride, pads=beyond, count_include_pad=0)


def inner_product(call: Call, x: str) -> str:
    matrix, *bias = call.weights
    axis = call.node.layer.axis(call.param.axis, call.shape)
    if axis == 1:
        return call.op("Gemm", call.op("Flatten", x), matrix, *bias, transB=int(not call.param.transpose))
    rows = call.reshape(x, axis, len(call.shape), [-1])
    product = call.op("MatMul", rows, matrix if call.param.transpose else matrix.T)
    return call.op("Add", product, *bias) if bias else product


def relu(call: Call, x: str) -> str:
    if call.node.ceiling < math.inf:
        return call.op("Clip", x, floats(0), floats(call.node.ceiling))
    slope = call.param.negative_slope
    return call.op("LeakyRelu", x, alpha=slope) if slope else call.op("Relu", x)


def power(call: Call, x: str) -> str:
    base = call.affine(x, call.param.scale, call.param.shift)
    return base if call.param.power == 1 else call.op("Pow", base, floats(call.param.power))


def log(call: Call, x: str) -> str:
    base = call.param.base
    call.node.layer.require(base == -1 or 0 < base != 1, "its base must be positive and not 1, or -1 for e")
    natural = call.op("Log", call.affine(x, call.param.scale, call.param.shift))
    return natural if base == -1 else call.affine(natural, 1 / math.log(base))


def reduction(call: Call, x: str) -> str:
    axes = [*range(len(call.node.sizes.tops[0]), len(call.shape))]
    operation = enum_name(call.param, "operation")
    if operation == "SUM":
        total = call.op("ReduceSum", x, integers(axes), keepdims=0)
    else:
        kind = {"ASUM": "ReduceL1", "SUMSQ": "ReduceSumSquare", "MEAN": "ReduceMean"}[operation]
        total = call.op(kind, x, axes=axes, keepdims=0)
    return call.affine(total, call.param.coeff)


def lrn(call: Call, x: str) -> str:
    size, alpha, beta = call.param.local_size, call.param.alpha, call.param.beta
    squares = call.op("Mul", x, x)
    if enum_name(call.param, "norm_region") == "WITHIN_CHANNEL":  # Caffe ignores k here
        window = {"kernel_shape": (size, size), "pads": [size // 2] * 4, "count_include_pad": 1}
        base = call.affine(call.op("AveragePool", squares, **window), alpha, 1)
    else:  # a 1 x 1 convolution sums the neighbouring channels, much faster than ONNX Runtime's own LRN
        channels = np.arange(call.shape[1])
        band = (np.abs(channels[:, None] - channels) <= size // 2) * alpha / size
        offset = np.full(len(channels), call.param.k)
        base = call.op("Conv", squares, floats(band[:, :, None, None]), floats(offset), kernel_shape=(1, 1))
    return call.op("Mul", x, call.op("Exp", call.affine(call.op("Log", base), -beta)))


def dropout(call: Call, x: str) -> str:
    call.node.layer.require(not call.node.layer.training, "the onnx engine has no Dropout in phase TRAIN")
    return x


def batch_norm(call: Call, x: str) -> str:
    eps = call.param.eps
    if call.node.layer.uses_batch_statistics:
        axes = [0, *range(2, len(call.shape))]
        centred = call.op("Sub", x, call.op("ReduceMean", x, axes=axes))
        variance = call.op("ReduceMean", call.op("Mul", centred, centred), axes=axes)
        return call.op("Div", centred, call.op("Sqrt", call.affine(variance, 1, eps)))
    means, variances, (count,) = call.weights  # sums, which are zero if the layer has seen nothing
    factor = 1 / count if count else 0
    centred = call.op("Add", x, call.along(1, floats(-means * factor)))
    return call.op("Mul", centred, call.along(1, floats((variances * factor + eps) ** -0.5)))


def scale(call: Call, x: str, *given: str) -> str:
    """Scale and Bias, whose operand is a parameter or a second bottom."""
    axis = call.param.axis % max(len(call.shape), 1)
    operands: list[Operand] = [call.along(axis, weight) for weight in call.weights]
    if given:
        axes = len(call.node.bottoms[1])
        trailing = len(call.shape) - axis - axes if axes else 0
        new_axes = integers(range(axes, axes + trailing))
        operands.insert(0, call.op("Unsqueeze", given[0], new_axes) if trailing else given[0])
    x = call.op("Mul" if call.node.layer.type == "Scale" else "Add", x, operands[0])
    return call.op("Add", x, operands[1]) if len(operands) > 1 else x


def eltwise(call: Call, *bottoms: str) -> str:
    kind = {"SUM": "Add", "PROD": "Mul", "MAX": "Max"}[enum_name(call.param, "operation")]
    coefficients = call.param.coeff or [1] * len(bottoms)
    terms = [call.affine(x, coefficient) for x, coefficient in zip(bottoms, coefficients, strict=True)]
    return reduce(lambda total, term: call.op(kind, total, term), terms)


def concat(call: Call, *bottoms: str) -> str:
    return call.op("Concat", *bottoms, axis=joining_axis(call.node.layer, call.shape))


def slice_(call: Call, x: str) -> list[str]:
    axis = joining_axis(call.node.layer, call.shape)
    if call.param.slice_point:
        spans = pairwise([0, *call.param.slice_point, _END])
        return [call.op("Slice", x, integers([a]), integers([b]), integers([axis])) for a, b in spans]
    pieces = [f"{call.name}:piece{index}" for index in range(len(call.node.layer.tops))]
    call.ops.append(Op("Split", [x], pieces, {"axis": axis}))
    return pieces


def flatten(call: Call, x: str) -> str:
    first, last = (axis % len(call.shape) for axis in (call.param.axis, call.param.end_axis))
    return call.reshape(x, first, last + 1, [-1])


def reshape(call: Call, x: str) -> str:
    axis, count = call.param.axis, call.param.num_axes
    start = axis if axis >= 0 else len(call.shape) + axis + 1
    return call.reshape(x, start, len(call.shape) if count == -1 else start + count, call.param.shape.dim)


def crop(call: Call, x: str, reference: str) -> str:
    axis = call.node.layer.axis(call.param.axis, call.shape)
    starts = integers(crop_offsets(call.node.layer, call.shape)[axis:])
    ends = call.op("Add", call.op("Shape", reference, start=axis), starts)
    return call.op("Slice", x, starts, ends, integers(range(axis, len(call.shape))))


FUNCTIONS: dict[str, Callable[..., str | list[str]]] = {
    "Convolution": convolution,
    "Deconvolution": convolution,
    "Pooling": pooling,
    "InnerProduct": inner_product,
    "ReLU": relu,
    "PReLU": lambda call, x: call.op("PRelu", x, call.along(1, call.weights[0])),
    "ELU": lambda call, x: call.op("Elu", x, alpha=call.param.alpha),
    "Sigmoid": lambda call, x: call.op("Sigmoid", x),
    "TanH": lambda call, x: call.op("Tanh", x),
    "Power": power,
    "Log": log,
    "Reduction": reduction,
    "LRN": lrn,
    "Dropout": dropout,
    "BatchNorm": batch_norm,
    "Scale": scale,
    "Bias": scale,
    "Eltwise": eltwise,
    "Concat": concat,
    "Tile": lambda call, x: call.op("Concat", *[x] * call.param.tiles, axis=call.param.axis),
    "Slice": slice_,
    "Split": lambda call, x: [x] * len(call.node.layer.tops),
    "Flatten": flatten,
    "Reshape": reshape,
    "Crop": crop,
    "Silence": lambda call, *bottoms: [],
    "Softmax": lambda call, x: call.op("Softmax", x, axis=call.param.axis),
}
