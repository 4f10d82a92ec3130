"""Depthwise convolution, and BatchNorm with its Scale and ReLU, trained on the compiled loops.

The loops use one thread, so they stand in for PyTorch's only where it has few.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from posebox.engines.pytorch.device import in_layout

# With more threads than these, PyTorch's own code is as fast.
DEPTHWISE_THREADS = 4
BATCH_NORM_THREADS = 1
LEAST_VALUES = 1 << 15  # a smaller blob would never repay the loading of the loops


def suits(x: Tensor, most_threads: int) -> bool:
    """Whether the loops are the faster way to train on a blob."""
    is_large = x.dim() == 4 and x.numel() >= LEAST_VALUES
    return x.is_cpu and is_large and torch.is_grad_enabled() and torch.get_num_threads() <= most_threads


def _pixels(blob: Tensor) -> np.ndarray:
    """A blob as images x rows x columns x channels. One that is channels last is not copied."""
    pixels = blob.detach().permute(0, 2, 3, 1).contiguous()
    return (pixels.view(torch.uint16) if pixels.dtype == torch.bfloat16 else pixels).numpy()


def _rows(blob: Tensor) -> np.ndarray:
    return _pixels(blob).reshape(-1, blob.shape[1])


class Depthwise(torch.autograd.Function):
    """A convolution with one square kernel for each channel, and no bias."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, kernels: Tensor, stride: int, pad: int) -> Tensor:
        x = in_layout(x)
        ctx.save_for_backward(x, kernels)
        ctx.window = (stride, pad)
        return F.conv2d(x, kernels, None, stride, pad, groups=len(kernels))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        from posebox.engines.pytorch import loops

        x, kernels = ctx.saved_tensors
        by_place = kernels.detach()[:, 0].permute(1, 2, 0).contiguous().numpy()
        of_x = torch.empty_like(x)
        of_kernels = loops.depthwise_gradients(
            _pixels(x), by_place, _pixels(gradients[0]), *ctx.window, _pixels(of_x)
        )
        return of_x, torch.from_numpy(of_kernels).permute(2, 0, 1)[:, None], None, None


class BatchNorm(torch.autograd.Function):
    """Normalise by the batch's moments, scale, and hold between limits. Also gives the mean and variance."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, gain: Tensor, bias: Tensor, eps: float, limits: tuple[float, float]
    ) -> tuple[Tensor, Tensor, Tensor]:
        from posebox.engines.pytorch import loops

        x = in_layout(x)
        mean, variance = loops.moments(_rows(x))
        inverse_deviation = 1 / np.sqrt(variance + np.float32(eps))
        factor = gain.detach().numpy() * inverse_deviation
        clamp = (factor, bias.detach().numpy(), np.array(limits, np.float32))
        y = torch.empty_like(x)
        loops.scale_and_clamp(_rows(x), mean, *clamp, _rows(y))
        ctx.save_for_backward(x)
        ctx.terms = (mean, inverse_deviation, *clamp)
        statistics = (torch.from_numpy(mean), torch.from_numpy(variance))
        ctx.mark_non_differentiable(*statistics)
        return y, *statistics

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        from posebox.engines.pytorch import loops

        (x,) = ctx.saved_tensors
        of_x = torch.empty_like(x)
        of_gain, of_bias = loops.normalisation_gradients(
            _rows(x), _rows(gradients[0]), *ctx.terms, _rows(of_x)
        )
        return of_x, torch.from_numpy(of_gain), torch.from_numpy(of_bias), None, None
