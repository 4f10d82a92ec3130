"""A plan as a list of steps, with neighbouring in-place layers fused, and running it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from posebox.engines.analysis.clamps import join_clamps
from posebox.engines.analysis.layer import Layer
from posebox.engines.analysis.plan import Node, Plan
from posebox.engines.pytorch.call import Call
from posebox.engines.pytorch.device import in_layout
from posebox.engines.pytorch.layers import FUNCTIONS
from posebox.engines.pytorch.normalisation import batch_norm, rectify, stored_statistics
from posebox.engines.pytorch.processes import Processes

WeightsOf = Callable[[Node], list[Tensor]]
Folded = dict[Layer, list[Tensor]]  # the weights of folded layers, by the last of those layers
# These make a new tensor that their gradient does not need, so the next layer may overwrite it.
_FRESH = ("Convolution", "Deconvolution", "InnerProduct", "BatchNorm", "Scale", "Eltwise")


@dataclass
class Step:
    """A layer, and the in-place layers after it that are computed with it."""

    node: Node
    norm: Node | None = None  # a BatchNorm folded into a Convolution's weights
    scale: Node | None = None  # a Scale computed by the BatchNorm before it
    relu: Node | None = None
    adds_in_place: bool = False
    frees: list[str] = field(default_factory=list)  # the blobs that no later step reads

    @property
    def tops(self) -> tuple[str, ...]:
        """A ReLU with a ceiling may give the blob a new name."""
        return (self.relu or self.node).layer.tops

    def absorb(self, node: Node, fold: bool) -> bool:
        """Take in the next layer, if that gives the same values."""
        first = self.node.layer
        layer = node.layer
        overwrites = layer.bottoms == layer.tops or node.ceiling < math.inf
        in_place = len(first.tops) == 1 and first.tops == layer.bottoms and overwrites
        weighted = any(self.node.loss_weights) or any(node.loss_weights)
        if not in_place or weighted or self.relu or layer.spec.propagate_down:
            return False
        fold = fold or not any(param.lr_mult for param in (*self.node.params, *node.params))  # frozen
        if layer.type == "ReLU" and first.type in _FRESH and not layer.param.negative_slope:
            self.relu = node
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

    def can_add_into(self, before: "Step") -> bool:
        """Whether this is a residual sum, whose second term the step before has just made for it alone."""
        layer = self.node.layer
        maker = before.node.layer
        if layer.type != "Eltwise" or layer.param.ListFields() or layer.spec.propagate_down:
            return False
        fresh = maker.type in _FRESH and not before.relu and not any(before.node.loss_weights)
        return fresh and maker.tops == layer.bottoms[1:] and maker.tops[0] in self.frees

    def weights(self, weights_of: WeightsOf) -> list[Tensor]:
        """The weights that make the first layer do the work of them all."""
        own = weights_of(self.node)
        scale = weights_of(self.scale) if self.scale else []
        if not self.norm:
            return own + scale
        mean, variance = stored_statistics(weights_of(self.norm))
        gain = (variance + self.norm.layer.param.eps).rsqrt() * (scale[0] if scale else 1)
        bias = (sum(own[1:]) - mean) * gain + sum(scale[1:])
        return [in_layout(own[0] * gain[:, None, None, None]), bias]


class Program:
    """The steps that give some blobs and the loss. With `fold`, the weights must not change while in use."""

    def __init__(
        self, plan: Plan, keep: Sequence[str], weights_of: WeightsOf, fold: bool, folded: Folded
    ) -> None:
        self._keep = keep
        self._weights_of = weights_of
        self._folded = folded
        self.steps: list[Step] = []
        for node in join_clamps(plan.needed(keep), keep):
            if not (self.steps and self.steps[-1].absorb(node, fold)):
                self.steps.append(Step(node))
        last_readers = {name: step for step in self.steps for name in step.node.layer.reads}
        for name, step in last_readers.items():
            if name not in (*step.tops, *keep):
                step.frees.append(name)
        for before, step in pairwise(self.steps):
            step.adds_in_place = step.can_add_into(before)

    def _weights(self, step: Step) -> list[Tensor]:
        if not step.norm:
            return step.weights(self._weights_of)
        last = (step.scale or step.norm).layer
        if last not in self._folded:
            self._folded[last] = step.weights(self._weights_of)
        return self._folded[last]

    def _apply(
        self, step: Step, bottoms: list[Tensor], processes: Processes, generator: torch.Generator
    ) -> Any:
        node = step.node
        call = Call(node, self._weights(step), processes, generator)
        ceiling = step.relu.ceiling if step.relu else None
        if node.layer.type == "BatchNorm":
            return batch_norm(call, bottoms[0], ceiling)
        if step.adds_in_place:
            result: Any = bottoms[1].add_(bottoms[0])
        else:
            result = FUNCTIONS[node.layer.type](call, *bottoms)
        return rectify(result if isinstance(result, Tensor) else result[0], ceiling) if step.relu else result

    def run(
        self, inputs: Mapping[str, Tensor], processes: Processes, generator: torch.Generator
    ) -> tuple[list[Tensor], Tensor]:
        """The blobs that are kept, and the weighted sum of the losses."""
        blobs = dict(inputs)
        loss = torch.zeros((), device=generator.device)
        for step in self.steps:
            layer = step.node.layer
            bottoms = [blobs[name] for name in layer.reads]
            for place, propagates in enumerate(layer.spec.propagate_down[: len(bottoms)]):
                bottoms[place] = bottoms[place] if propagates else bottoms[place].detach()
            result = self._apply(step, bottoms, processes, generator)
            tops = [result] if isinstance(result, Tensor) else result
            for name, top, weight in zip(step.tops, tops, step.node.loss_weights, strict=True):
                blobs[name] = top
                if weight:
                    loss = loss + weight * top.sum()
            for name in step.frees:
                del blobs[name]
        return [blobs[name] for name in self._keep], loss
