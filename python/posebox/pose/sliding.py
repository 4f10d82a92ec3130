"""The fully convolutional form of a patch net, derived from its prototxt (section 3, Computation)."""

from dataclasses import dataclass
from typing import NamedTuple

from posebox.formats import netspec
from posebox.formats.prototxt import Message, Word
from posebox.formats.weights import Shape, Weights


@dataclass(frozen=True)
class PatchNet:
    """A deployed patch net, cut off at the scores that its softmax would read."""

    net: Message
    input: str
    output: str
    side: int

    @classmethod
    def of(cls, deploy: Message) -> "PatchNet":
        """Check that the net takes one square colour patch and ends in a Softmax."""
        (name, shape), *others = netspec.input_shapes(deploy).items()
        if others or len(shape) != 4 or shape[1] != 3 or shape[2] != shape[3]:
            deploy.fail("a patch net has one input, of shape N x 3 x side x side")
        *layers, last = deploy.all("layer")
        if last.get("type") != "Softmax":
            last.fail("a deployed patch net must end in a Softmax")
        net = deploy.copy()
        net.set("layer", *layers)
        return cls(net, name, last.get("bottom"), shape[2])


class Reach(NamedTuple):
    """The pixels that a blob's cell i depends on: from stride * i - before to stride * i + after."""

    stride: int = 1
    before: int = 0
    after: int = 0


def receptive_field(net: Message, blob: str) -> Reach:
    """The reach of a blob in a sliding net."""
    reach: dict[str, Reach] = {}
    for layer in net.all("layer"):
        bottoms = [reach.get(name, Reach()) for name in layer.all("bottom")] or [Reach()]
        stride, before, after = map(max, zip(*bottoms, strict=True))
        if layer.get("type") in ("Convolution", "Pooling"):
            param = layer.child(f"{layer.get('type').lower()}_param")
            kernel, step, pad, dilation = (
                max(netspec.window(param, name, default))
                for name, default in (("kernel_size", 1), ("stride", 1), ("pad", 0), ("dilation", 1))
            )
            before += pad * stride
            after += ((kernel - 1) * dilation - pad) * stride
            stride *= step
        reach |= dict.fromkeys(layer.all("top"), Reach(stride, before, after))
    return reach[blob]


def make_sliding(net: Message, weights: Weights, shapes: dict[str, Shape]) -> tuple[Message, Weights]:
    """Turn each layer that spans its whole input into a window of that size, given the blobs' shapes."""
    net = net.copy()
    weights = dict(weights)
    for layer in net.all("layer"):
        kind = layer.get("type")
        name = layer.get("name")
        channels, height, width = (*shapes.get(layer.get("bottom"), ())[1:], 1, 1, 1)[:3]
        if kind == "InnerProduct":
            matrix, *bias = weights[name]
            if layer.child("inner_product_param").get("transpose", False):
                matrix = matrix.T
            weights[name] = [matrix.reshape(-1, channels, height, width), *bias]
            param = Message.of(num_output=len(matrix), kernel_h=height, kernel_w=width, bias_term=bool(bias))
            layer.set("type", "Convolution")
            layer.set("inner_product_param")
            layer.set("convolution_param", param)
        elif kind == "Pooling" and layer.child("pooling_param").get("global_pooling", False):
            method = layer.child("pooling_param").get("pool", Word("MAX"))
            layer.set("pooling_param", Message.of(pool=method, kernel_h=height, kernel_w=width))
    return net, weights
