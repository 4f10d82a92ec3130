"""Convolutions whose weights are prepared once, for float32 inference on a CPU."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from posebox.engines.analysis.plan import Node
from posebox.engines.pytorch import spectral
from posebox.engines.pytorch.device import in_layout

Convolve = Callable[[Node, Tensor], Tensor]


def suits(node: Node, x: Tensor) -> bool:
    """Whether this layer, in this pass, can be prepared."""
    plain = node.layer.type == "Convolution" and len(node.bottoms) == 1
    on_cpu = x.device.type == "cpu" and torch.backends.mkldnn.is_available()
    return plain and on_cpu and not torch.is_autocast_enabled("cpu")


def prepare(node: Node, weights: Sequence[Tensor], relu: bool) -> Convolve:
    """The layer, and its ReLU. conv2d repacks the weights in every call, for a third of its time."""
    kernels, bias = weights[0], weights[1] if len(weights) > 1 else None
    if spectral.suits(node):
        return partial(spectral.convolve, weights=spectral.spectra(kernels), bias=bias, relu=relu)
    _, stride, pad, dilation = node.layer.window(node.bottoms[0])
    window, after = (pad, stride, dilation, node.layer.param.group), "relu" if relu else "none"
    # These two operators are the ones that torch.compile emits for a frozen net.
    packed = torch.ops.mkldnn._reorder_convolution_weight(kernels, *window, node.bottoms[0])
    return lambda _, x: torch.ops.mkldnn._convolution_pointwise(
        in_layout(x), packed, bias, *window, after, [], ""
    )
