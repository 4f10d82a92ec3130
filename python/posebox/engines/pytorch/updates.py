"""Caffe's learning rates and update rules. Each update is one fused pass over a blob."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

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
            step += step < len(spec.stepvalue) and iteration >= spec.stepvalue[step]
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


class Updater:
    """Holds the history, which means what Caffe's does, and applies the gradients."""

    def __init__(self, spec: Any, rule: str, tensors: Mapping[Param, Tensor]) -> None:
        self.spec, self.rule = spec, rule
        rounds = [
            {p: torch.zeros_like(t) for p, t in tensors.items()} for _ in range(2 if rule == "Adam" else 1)
        ]
        self.history = [tensor for each in rounds for tensor in each.values()]
        self.learning = [tensor.requires_grad_() for param, tensor in tensors.items() if param.lr_mult]
        self._groups: dict[tuple, list] = defaultdict(list)  # by multipliers: each blob with its history
        for param, tensor in tensors.items():
            if param.lr_mult:
                self._groups[param.lr_mult, param.decay_mult].append(
                    (tensor, *(each[param] for each in rounds))
                )

    def gradients(self) -> list[Tensor]:
        """Of every learning blob. One that no loss reaches gets zeros, since it still decays."""
        for tensor in self.learning:
            if tensor.grad is None:
                tensor.grad = torch.zeros_like(tensor)
        return [flat(tensor.grad) for tensor in self.learning if tensor.grad is not None]

    @torch.no_grad()
    def apply(self, gradients: list[Tensor], rate: float, iteration: int) -> None:
        """Clip, average over iter_size, decay, step, and clear the gradients."""
        spec = self.spec
        if not gradients:
            return
        divisor = torch.full((), float(spec.iter_size), device=gradients[0].device)
        if spec.clip_gradients >= 0:
            norm = torch.stack([gradient.norm() for gradient in gradients]).norm()
            divisor *= torch.where(norm > spec.clip_gradients, norm / spec.clip_gradients, 1)
        for (lr_mult, decay_mult), members in self._groups.items():
            weights, *history = ([flat(tensor) for tensor in column] for column in zip(*members, strict=True))
            grads, decay = [flat(member[0].grad) for member in members], spec.weight_decay * decay_mult
            if spec.regularization_type == "L1":
                for grad, weight in zip(grads, weights, strict=True):
                    grad.addcmul_(weight.sign(), divisor, value=decay)
                decay = 0
            step = self._adam if self.rule == "Adam" else self._sgd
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
        steps = [torch.full_like(divisor, t - 1) for _ in weights]
        adam(
            weights, grads, history[0], history[1], [], steps, fused=True, grad_scale=divisor, amsgrad=False,
            beta1=spec.momentum, beta2=spec.momentum2, lr=rate, weight_decay=decay,
            eps=spec.delta / math.sqrt(1 - spec.momentum2**t), maximize=False,
        )  # fmt: skip
