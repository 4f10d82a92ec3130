"""Caffe's layers as PyTorch functions. The plan has checked their shapes; autograd gives gradients."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from posebox.engines.analysis.shapes import crop_offsets, joining_axis
from posebox.engines.pytorch import fused, losses, normalisation
from posebox.engines.pytorch.call import Call
from posebox.engines.pytorch.device import in_layout
from posebox.formats.schema import enum_name


def _is_depthwise(call: Call) -> bool:
    """Whether it has one kernel for each channel, and no bias."""
    channels = call.node.bottoms[0][1]
    is_one_each = call.param.group == call.param.num_output == channels > 1
    return call.layer.type == "Convolution" and is_one_each and len(call.weights) == 1


def convolution(call: Call, *bottoms: Tensor) -> list[Tensor]:
    kernel, stride, pad, dilation = call.layer.window(call.node.bottoms[0])
    is_square = dilation == (1, 1) and all(height == width for height, width in (kernel, stride, pad))
    if is_square and _is_depthwise(call) and fused.suits(bottoms[0], fused.DEPTHWISE_THREADS):
        return [fused.Depthwise.apply(x, call.weights[0], stride[0], pad[0]) for x in bottoms]
    convolve: Any = F.conv2d if call.layer.type == "Convolution" else F.conv_transpose2d
    options = {"stride": stride, "padding": pad, "dilation": dilation, "groups": call.param.group}
    return [convolve(in_layout(x), *call.weights, **options) for x in bottoms]


def pooling(call: Call, x: Tensor) -> Tensor:
    maximum = enum_name(call.param, "pool") == "MAX"
    if call.param.global_pooling and not maximum:
        return x.mean((2, 3), keepdim=True)
    kernel, stride, pad, _ = call.layer.window(x.shape)
    # PyTorch pads by at most half a kernel. On CUDA, its gradient of a padded average has been wrong for
    # channels-last blobs (pytorch/pytorch#188344). In both cases the padding is done here instead.
    too_wide = any(2 * p > k for p, k in zip(pad, kernel, strict=True))
    if too_wide or (any(pad) and not maximum):
        x = F.pad(x, (pad[1], pad[1], pad[0], pad[0]), value=-torch.inf if maximum else 0)
        pad = (0, 0)
    pool: Any = F.max_pool2d if maximum else F.avg_pool2d
    top = pool(in_layout(x), kernel, stride, pad, ceil_mode=True)
    height, width = call.node.sizes.tops[0][2:]
    return top if top.shape[2:] == (height, width) else top[:, :, :height, :width]


def _is_faster_transposed(rows: Tensor, matrix: Tensor) -> bool:
    """MKL is much slower unless each row of its result fills whole cache lines, of 16 floats each."""
    in_float32_on_cpu = rows.is_cpu and not torch.is_autocast_enabled("cpu")
    return in_float32_on_cpu and rows.dim() == 2 and len(matrix) % 16 != 0 and len(rows) % 16 == 0


def inner_product(call: Call, x: Tensor) -> Tensor:
    matrix, *bias = call.weights
    matrix = matrix.T if call.param.transpose else matrix
    rows = x.flatten(call.param.axis)
    if bias and _is_faster_transposed(rows, matrix):
        return torch.addmm(bias[0][:, None], matrix, rows.T).T.contiguous()
    return F.linear(rows, matrix, *bias)


def relu(call: Call, x: Tensor) -> Tensor:
    if call.node.ceiling < math.inf:
        return F.hardtanh(x, 0, call.node.ceiling)
    slope = call.param.negative_slope
    return F.leaky_relu(x, slope) if slope else x.relu()


def power(call: Call, x: Tensor) -> Tensor:
    base = x * call.param.scale + call.param.shift
    return base if call.param.power == 1 else base**call.param.power


def log(call: Call, x: Tensor) -> Tensor:
    base = call.param.base
    call.layer.require(base == -1 or 0 < base != 1, "its base must be positive and not 1, or -1 for e")
    return (x.float() * call.param.scale + call.param.shift).log() / (1 if base == -1 else math.log(base))


def reduction(call: Call, x: Tensor) -> Tensor:
    """Under torchrun, a reduction over the batch is this process's share, as a loss is."""
    operation = enum_name(call.param, "operation")
    rows = x.float().reshape(*call.node.sizes.tops[0], -1)
    count = 1
    if operation == "ASUM":
        rows = rows.abs()
    elif operation == "SUMSQ":
        rows = rows.square()
    elif operation == "MEAN":
        count = rows.shape[-1] * (call.processes.count if rows.dim() == 1 else 1)
    return rows.sum(-1) * (call.param.coeff / count)


def dropout(call: Call, x: Tensor) -> Tensor:
    if not call.layer.training:
        return x
    # Every process draws the whole batch's mask and keeps its rows, so their number changes nothing.
    ratio = call.param.dropout_ratio
    rows = len(x) * call.processes.count
    draws = torch.rand((rows, *x.shape[1:]), generator=call.generator, device=x.device)
    draws = draws[call.processes.share(rows)]
    return x * draws.ge_(ratio).div_(1 - ratio).to(x.dtype)


def scale(call: Call, x: Tensor, *given: Tensor) -> Tensor:
    """Scale and Bias."""
    # Times 1, or a bias as large as x would share its gradient's memory with x's, which updates overwrite.
    operands = [*given, *(weight * 1 for weight in call.weights)]
    axes = operands[0].dim()
    trailing = x.dim() - call.param.axis % x.dim() - axes if axes else 0
    first, *bias = (operand.reshape((*operand.shape, *[1] * trailing)) for operand in operands)
    if call.layer.type == "Bias":
        return x + first
    return torch.addcmul(bias[0], x, first) if bias else x * first


def eltwise(call: Call, *bottoms: Tensor) -> Tensor:
    operation = enum_name(call.param, "operation")
    if operation == "MAX":  # in a tie, Caffe's gradient goes to the second bottom, and then to the earliest
        return reduce(lambda best, x: torch.where(x > best, x, best), (bottoms[0], *bottoms[2:]), bottoms[1])
    terms = [x * c for x, c in zip(bottoms, call.param.coeff, strict=True)] if call.param.coeff else bottoms
    return reduce(torch.add if operation == "SUM" else torch.mul, terms)


def tile(call: Call, x: Tensor) -> Tensor:
    return x.repeat([whole // one for whole, one in zip(call.node.sizes.tops[0], x.shape, strict=True)])


def slice_(call: Call, x: Tensor) -> Sequence[Tensor]:
    axis = joining_axis(call.layer, x.shape)
    return x.split([shape[axis] for shape in call.node.sizes.tops], axis)


def crop(call: Call, x: Tensor) -> Tensor:
    """By negative padding, since a slice's gradient would not be channels last."""
    spans = [*zip(crop_offsets(call.layer, x.shape), call.node.sizes.tops[0], x.shape, strict=True)]
    return F.pad(x, [edge for start, size, whole in spans[::-1] for edge in (-start, start + size - whole)])


def reshape(call: Call, x: Tensor) -> Tensor:
    """Reshape and Flatten."""
    return x.reshape(call.node.sizes.tops[0])


FUNCTIONS: dict[str, Callable[..., Tensor | Sequence[Tensor]]] = {
    "Convolution": convolution,
    "Deconvolution": convolution,
    "Pooling": pooling,
    "InnerProduct": inner_product,
    "ReLU": relu,
    "PReLU": lambda call, x: F.prelu(x, call.weights[0].reshape(-1)),
    "ELU": lambda call, x: F.elu(x, call.param.alpha),
    "Sigmoid": lambda call, x: x.sigmoid(),
    "TanH": lambda call, x: x.tanh(),
    "Power": power,
    "Log": log,
    "Reduction": reduction,
    "LRN": normalisation.lrn,
    "Dropout": dropout,
    "BatchNorm": normalisation.batch_norm,
    "Scale": scale,
    "Bias": scale,
    "Eltwise": eltwise,
    "Concat": lambda call, *bottoms: torch.cat(bottoms, joining_axis(call.layer, bottoms[0].shape)),
    "Tile": tile,
    "Slice": slice_,
    "Split": lambda call, x: [x] * len(call.layer.tops),
    "Flatten": reshape,
    "Reshape": reshape,
    "Crop": crop,
    "Softmax": lambda call, x: x.float().softmax(call.param.axis),
    "SoftmaxWithLoss": losses.softmax_with_loss,
    "EuclideanLoss": losses.euclidean,
    "SigmoidCrossEntropyLoss": losses.sigmoid_cross_entropy,
    "ContrastiveLoss": losses.contrastive,
    "Accuracy": losses.accuracy,
}
