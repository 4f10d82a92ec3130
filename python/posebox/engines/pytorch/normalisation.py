"""BatchNorm, with Caffe's unnormalised running sums, and LRN."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from posebox.engines.pytorch import fused
from posebox.engines.pytorch.call import Call
from posebox.engines.pytorch.device import in_layout
from posebox.engines.pytorch.processes import Processes
from posebox.formats.schema import enum_name


def stored_statistics(sums: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The mean and variance that a BatchNorm's three blobs stand for; zeros if it has seen nothing."""
    means, variances, weight = sums
    factor = torch.where(weight == 0, 0, 1 / weight)
    return means * factor, variances * factor


def _across_processes(
    x: Tensor, gain: Tensor | None, bias: Tensor | None, eps: float, processes: Processes
) -> tuple[Tensor, Tensor, Tensor]:
    """Normalise by the statistics of every process's rows. Also gives the mean and the unbiased variance."""
    variance, mean = torch.var_mean(x.float(), [0, *range(2, x.dim())], correction=0, keepdim=True)
    # One exchange carries both moments. In float64, subtracting the squared mean loses nothing that matters.
    mean = mean.double()
    moments = processes.total(torch.stack([mean, variance + mean.square()])) / processes.count
    mean = moments[0].float()
    variance = (moments[1] - moments[0].square()).clamp(min=0).float()
    factor = (variance + eps).rsqrt()
    y = (x - mean) * (factor if gain is None else factor * gain.view_as(mean))
    if bias is not None:
        y = y + bias.view_as(mean)
    count = x.numel() // x.shape[1] * processes.count
    return y.to(x.dtype), mean.flatten(), variance.flatten() * (count / max(count - 1, 1))


def rectify(x: Tensor, ceiling: float | None) -> Tensor:
    """A ReLU in place. No ceiling means no ReLU."""
    if ceiling is None:
        return x
    return x.relu_() if ceiling == math.inf else F.hardtanh_(x, 0, ceiling)


def batch_norm(call: Call, x: Tensor, ceiling: float | None = None) -> Tensor:
    """The weights are the three sums, and then the gain and bias of a Scale that is fused with it.

    With a `ceiling`, a ReLU is fused with it too.
    """
    sums = call.weights[:3]
    gain = call.weights[3] if len(call.weights) > 3 else None
    bias = call.weights[4] if len(call.weights) > 4 else None
    eps = call.param.eps
    if not call.layer.uses_batch_statistics:
        return rectify(F.batch_norm(x, *stored_statistics(sums), gain, bias, eps=eps), ceiling)
    count = x.numel() // x.shape[1]
    if call.processes.count > 1 or count == 1:  # PyTorch refuses one value a channel
        y, mean, variance = _across_processes(x, gain, bias, eps, call.processes)
        y = rectify(y, ceiling)
    elif bias is not None and fused.suits(x, fused.BATCH_NORM_THREADS):
        limits = (-math.inf, math.inf) if ceiling is None else (0, ceiling)
        y, mean, variance = fused.BatchNorm.apply(x, gain, bias, eps, limits)
        variance = variance * (count / (count - 1))
    else:
        mean = torch.zeros_like(sums[0])
        variance = torch.zeros_like(sums[1])
        y = rectify(F.batch_norm(x, mean, variance, gain, bias, training=True, momentum=1, eps=eps), ceiling)
    fraction = call.param.moving_average_fraction
    with torch.no_grad():
        torch.add(mean, sums[0], alpha=fraction, out=sums[0])
        torch.add(variance, sums[1], alpha=fraction, out=sums[1])
        sums[2].mul_(fraction).add_(1)
    return y


class _AcrossChannels(torch.autograd.Function):
    """x (k + alpha/n sum x^2)^-beta. The sum over neighbouring channels is a 1x1 convolution by a band."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, band: Tensor, k: Tensor, beta: float) -> Tensor:
        base = F.conv2d(x * x, band, k)
        factor = base.log().mul_(-beta).exp_()  # several times faster than pow
        ctx.save_for_backward(x, band, base, factor)
        ctx.beta = beta
        return x * factor

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        x, band, base, factor = ctx.saved_tensors
        direct = factor * gradients[0]
        spread = F.conv2d((direct * x).div_(base), band)
        return direct.addcmul_(x, spread, value=-2 * ctx.beta), None, None, None


def lrn(call: Call, x: Tensor) -> Tensor:
    size = call.param.local_size
    alpha = call.param.alpha
    beta = call.param.beta
    if enum_name(call.param, "norm_region") == "WITHIN_CHANNEL":  # Caffe ignores k here
        return x * (1 + alpha * F.avg_pool2d(F.pad(x * x, [size // 2] * 4), size, 1)) ** -beta
    channels = torch.arange(x.shape[1], device=x.device)
    band = ((channels[:, None] - channels).abs() <= size // 2)[:, :, None, None] * (alpha / size)
    with torch.autocast(x.device.type, enabled=False):
        return _AcrossChannels.apply(
            in_layout(x.float()), band, torch.full_like(band[:, 0, 0, 0], call.param.k), beta
        )
