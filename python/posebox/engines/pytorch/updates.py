"""Caffe's learning rates and update rules. Each update is one fused pass over a blob."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from posebox.engines.analysis.plan import Param


def learning_rate(spec: Any, iteration: int, step: int) -> tuple[float, int]:
    """The rate at an iteration, and the count of steps down, which `multistep` keeps as state."""
    match spec.lr_policy:
        case "step":
            step = iteration // spec.stepsize
            factor = spec.gamma**step
        case "multistep":
            if step < len(spec.stepvalue) and iteration >= spec.stepvalue[step]:
                step += 1
            factor = spec.gamma**step
        case "exp":
            factor = spec.gamma**iteration
        case "inv":
            factor = (1 + spec.gamma * iteration) ** -spec.power
        case "poly":
            factor = max(1 - iteration / spec.max_iter, 0) ** spec.power
        case "sigmoid":
            factor = 1 / (1 + math.exp(min(-spec.gamma * (iteration - spec.stepsize), 700)))
        case _:
            factor = 1
    return spec.base_lr * factor, step


def flat(tensor: Tensor) -> Tensor:
    """A dense tensor's elements, in the order of its memory."""
    return tensor.detach().as_strided((tensor.numel(),), (1,))


def _gradient(tensor: Tensor) -> Tensor:
    """A blob that no loss reaches gets zeros, since it still decays."""
    return flat(torch.zeros_like(tensor) if tensor.grad is None else tensor.grad)


class _Blob(NamedTuple):
    """A parameter that learns, with its history: one tensor, or two for Adam."""

    weights: Tensor
    history: list[Tensor]


class Updater:
    """Holds the history, which means what Caffe's does, and applies the gradients."""

    def __init__(self, spec: Any, rule: str, tensors: Mapping[Param, Tensor]) -> None:
        self.spec = spec
        self.rule = rule
        moments = [
            {param: torch.zeros_like(tensor) for param, tensor in tensors.items()}
            for _ in range(2 if rule == "Adam" else 1)
        ]
        self.history = [tensor for moment in moments for tensor in moment.values()]
        self.learning: list[Tensor] = []
        self._groups: dict[tuple[float, float], list[_Blob]] = defaultdict(list)  # by their multipliers
        for param, tensor in tensors.items():
            if param.lr_mult:
                self.learning.append(tensor.requires_grad_())
                blob = _Blob(tensor, [flat(moment[param]) for moment in moments])
                self._groups[param.lr_mult, param.decay_mult].append(blob)

    @torch.no_grad()
    def apply(self, rate: float, iteration: int) -> None:
        """Clip, average over iter_size, decay, step, and clear the gradients."""
        spec = self.spec
        if not self.learning:
            return
        divisor = torch.full((), float(spec.iter_size), device=self.learning[0].device)
        if spec.clip_gradients >= 0:
            norm = torch.stack([_gradient(tensor).norm() for tensor in self.learning]).norm()
            divisor *= torch.where(norm > spec.clip_gradients, norm / spec.clip_gradients, 1)
        step = self._adam if self.rule == "Adam" else self._sgd
        for (lr_mult, decay_mult), blobs in self._groups.items():
            weights = [flat(blob.weights) for blob in blobs]
            grads = [_gradient(blob.weights) for blob in blobs]
            history = [list(moment) for moment in zip(*(blob.history for blob in blobs), strict=True)]
            decay = spec.weight_decay * decay_mult
            if spec.regularization_type == "L1":
                for grad, weight in zip(grads, weights, strict=True):
                    grad.addcmul_(weight.sign(), divisor, value=decay)
                decay = 0
            step(weights, grads, history, rate * lr_mult, decay, divisor, iteration + 1)
        for tensor in self.learning:
            tensor.grad = None

    def _sgd(
        self, weights: list, grads: list, history: list, rate: float, decay: float, divisor: Tensor, _: int
    ) -> None:
        """Caffe keeps the rate inside the momentum, so it goes into the gradient, and PyTorch's is 1."""
        momentum = self.spec.momentum
        sgd(
            weights, grads, history[0], fused=True, grad_scale=divisor / rate, weight_decay=decay * rate,
            momentum=momentum, lr=1.0, dampening=0, nesterov=self.rule == "Nesterov" and momentum > 0,
            maximize=False,
        )  # fmt: skip

    def _adam(
        self, weights: list, grads: list, history: list, rate: float, decay: float, divisor: Tensor, t: int
    ) -> None:
        """Caffe adds delta before it corrects the second moment, and PyTorch after."""
        spec = self.spec
        steps = list(divisor.new_full([len(weights)], t - 1))
        adam(
            weights, grads, history[0], history[1], [], steps, fused=True, grad_scale=divisor, amsgrad=False,
            beta1=spec.momentum, beta2=spec.momentum2, lr=rate, weight_decay=decay,
            eps=spec.delta / math.sqrt(1 - spec.momentum2**t), maximize=False,
        )  # fmt: skip
