"""Questions about a parsed net: which layers a state selects, what it reads and what it predicts."""

from collections.abc import Collection
from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from posebox.formats.prototxt import Message

DEPLOY = "deploy"  # the stage that swaps a net's Data and loss layers for Input layers


def _matches(rule: Message, phase: str, stages: Collection[str], level: int) -> bool:
    return (
        rule.get("phase", phase) == phase
        and rule.get("min_level", level) <= level <= rule.get("max_level", level)
        and all(stage in stages for stage in rule.all("stage"))
        and not any(stage in stages for stage in rule.all("not_stage"))
    )


def select(net: Message, phase: str, stages: Collection[str] = (), level: int = 0) -> Message:
    """A copy of the net with only the layers that run in this state, and without their rules."""
    net = deepcopy(net)
    kept = []
    for layer in net.all("layer"):
        include, exclude = layer.all("include"), layer.all("exclude")
        if include and exclude:
            layer.fail("has both include and exclude rules; Caffe allows one kind")
        if any(_matches(rule, phase, stages, level) for rule in include or exclude) == bool(include):
            layer.set("include")
            layer.set("exclude")
            kept.append(layer)
    net.set("layer", *kept)
    return net


def stage_names(net: Message) -> set[str]:
    """Every stage that the net's rules mention."""
    rules = [rule for layer in net.all("layer") for rule in layer.all("include") + layer.all("exclude")]
    return {stage for rule in rules for stage in rule.all("stage") + rule.all("not_stage")}


def layers_of(net: Message, kind: str) -> list[Message]:
    """The layers of one type."""
    return [layer for layer in net.all("layer") if layer.get("type") == kind]


def input_shapes(net: Message) -> dict[str, tuple[int, ...]]:
    """The shape of each top of the Input layers."""
    found: dict[str, tuple[int, ...]] = {}
    for layer in layers_of(net, "Input"):
        tops, shapes = layer.all("top"), layer.child("input_param").all("shape")
        if len(shapes) not in (1, len(tops)):
            layer.fail("needs one shape, or one for each top")
        found |= {top: tuple(shapes[i % len(shapes)].all("dim")) for i, top in enumerate(tops)}
    return found


def classifiers(net: Message) -> list[Message]:
    """The InnerProduct layers that feed a softmax loss, whose width is the number of labels."""
    scored = {layer.get("bottom") for layer in layers_of(net, "SoftmaxWithLoss")}
    return [layer for layer in layers_of(net, "InnerProduct") if layer.get("top") in scored]


def window(param: Message, field: str, default: int) -> tuple[int, int]:
    """A convolution's or pooling's kernel_size, stride, pad or dilation, as height and width."""
    stem = field.removesuffix("_size")
    values = param.all(field) or [default]
    return param.get(f"{stem}_h", values[0]), param.get(f"{stem}_w", values[-1])


@dataclass(frozen=True)
class Transform:
    """What a Data layer does to pixels, so that a deployed net can be fed the same values."""

    mean: tuple[float, ...] = (0.0,)
    scale: float = 1.0

    @classmethod
    def of(cls, layer: Message) -> "Transform":
        """Read a Data layer's transform_param."""
        param = layer.child("transform_param")
        if "mean_file" in param:
            layer.fail("a mean_file fits one image size only; give mean_value")
        if param.get("mirror", False):
            layer.fail(
                "mirror would flip the pixels but not the types or confidences that go with them; "
                "the LMDB already holds mirrored samples"
            )
        return cls(tuple(param.all("mean_value")) or (0.0,), param.get("scale", 1.0))

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """From N x height x width x channels bytes to the net's N x channels x height x width floats."""
        blob = pixels.transpose(0, 3, 1, 2).astype(np.float32, order="C")
        blob -= np.array(self.mean, np.float32)[:, None, None]
        blob *= np.float32(self.scale)
        return blob
