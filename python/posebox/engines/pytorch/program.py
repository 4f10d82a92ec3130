"""A plan as a list of steps, with neighbouring in-place layers fused, and running it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from posebox.engines.analysis.layer import Layer
from posebox.engines.analysis.plan import Node, Plan
from posebox.engines.pytorch.call import Call
from posebox.engines.pytorch.device import Team, in_layout
from posebox.engines.pytorch.layers import FUNCTIONS
from posebox.engines.pytorch.normalisation import stored_statistics

WeightsOf = Callable[[Node], list[Tensor]]
Folded = dict[Layer, list[Tensor]]  # by the last layer that is folded in
# These make a new tensor that their gradient does not need, so a ReLU may overwrite it.
_FRESH = ("Convolution", "Deconvolution", "InnerProduct", "BatchNorm", "Scale", "Eltwise")


@dataclass
class Step:
    """A layer, and the in-place layers after it that are computed with it."""

    node: Node
    norm: Node | None = None  # a BatchNorm folded into a Convolution's weights
    scale: Node | None = None  # a Scale computed by the BatchNorm before it
    relu: bool = False
    frees: list[str] = field(default_factory=list)  # the blobs that no later step reads

    def absorb(self, node: Node, fold: bool) -> bool:
        """Take in the next layer, if that gives the same values."""
        first, layer = self.node.layer, node.layer
        in_place = len(first.tops) == 1 and first.tops == layer.bottoms == layer.tops
        weighted = any(self.node.loss_weights) or any(node.loss_weights)
        if not in_place or weighted or self.relu or layer.spec.propagate_down:
            return False
        fold = fold or not any(param.lr_mult for param in (*self.node.params, *node.params))  # frozen
        if layer.type == "ReLU" and first.type in _FRESH and not layer.param.negative_slope:
            self.relu = True
        elif layer.type == "BatchNorm" and first.type == "Convolution" and fold and not self.norm:
            if layer.uses_batch_statistics:
                return False
            self.norm = node
        elif layer.type == "Scale" and (fold if self.norm else first.type == "BatchNorm") and not self.scale:
            if (layer.param.axis, layer.param.num_axes) != (1, 1):
                return False
            self.scale = node
        else:
            return False
        return True

    def weights(self, weights_of: WeightsOf) -> list[Tensor]:
        """The weights that make the first layer do the work of them all."""
        own, scale = weights_of(self.node), weights_of(self.scale) if self.scale else []
        if not self.norm:
            return own + scale
        mean, variance = stored_statistics(weights_of(self.norm))
        gain = (variance + self.norm.layer.param.eps).rsqrt() * (scale[0] if scale else 1)
        bias = (sum(own[1:]) - mean) * gain + sum(scale[1:])
        return [in_layout(own[0] * gain[:, None, None, None]), bias]


class Program:
    """The steps of one plan. With `fold`, the weights must not change while it is in use."""

    def __init__(self, plan: Plan, weights_of: WeightsOf, fold: bool, folded: Folded) -> None:
        self.steps: list[Step] = []
        for node in plan.nodes:
            if node.layer.bottoms and not (self.steps and self.steps[-1].absorb(node, fold)):
                self.steps.append(Step(node))
        last_readers = {name: step for step in self.steps for name in step.node.layer.bottoms}
        for name, step in last_readers.items():
            if name not in step.node.layer.tops:
                step.frees.append(name)
        self._weights_of, self._folded = weights_of, folded

    def _weights(self, step: Step) -> list[Tensor]:
        if not step.norm:
            return step.weights(self._weights_of)
        if (last := (step.scale or step.norm).layer) not in self._folded:
            self._folded[last] = step.weights(self._weights_of)
        return self._folded[last]

    def run(
        self, inputs: Mapping[str, Tensor], keep: Sequence[str], team: Team, generator: torch.Generator
    ) -> tuple[list[Tensor], Tensor]:
        """The blobs named in `keep`, and the weighted sum of the losses."""
        blobs, loss = dict(inputs), torch.zeros((), device=generator.device)
        for step in self.steps:
            layer = step.node.layer
            bottoms = [blobs[name] for name in layer.bottoms]
            for place, propagates in enumerate(layer.spec.propagate_down):
                bottoms[place] = bottoms[place] if propagates else bottoms[place].detach()
            result = FUNCTIONS[layer.type](Call(step.node, self._weights(step), team, generator), *bottoms)
            tops = [result] if isinstance(result, Tensor) else result
            for name, top, weight in zip(layer.tops, tops, step.node.loss_weights, strict=True):
                blobs[name] = top.relu_() if step.relu else top
                if weight:
                    loss = loss + weight * top.sum()
            for name in step.frees:
                if name not in keep:
                    del blobs[name]
        return [blobs[name] for name in keep], loss
