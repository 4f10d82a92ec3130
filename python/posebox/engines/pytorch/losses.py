"""Losses and Accuracy. Under torchrun the processes' shares add up to Caffe's value."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from posebox.engines.pytorch.call import Call
from posebox.formats.schema import enum_name

_LOSS_CAP = -math.log(torch.finfo(torch.float32).tiny)


def _with_gradient_of(value: Tensor, surrogate: Tensor) -> Tensor:
    """For where Caffe's gradient is not quite that of the loss that it reports."""
    return value.detach() + (surrogate - surrogate.detach())


def _counted(param: Any, labels: Tensor) -> Tensor:
    """Which labels are not ignored."""
    ignored = param.ignore_label if param.HasField("ignore_label") else None
    return torch.ones_like(labels, dtype=torch.bool) if ignored is None else labels.trunc() != ignored


def _normalised(call: Call, total: Tensor, counted: Tensor, rows: int, default: str) -> Tensor:
    param, mode = call.layer.spec.loss_param, default
    if param.HasField("normalization"):
        mode = enum_name(param, "normalization")
    elif param.HasField("normalize"):
        mode = "VALID" if param.normalize else "BATCH_SIZE"
    if mode == "VALID":
        return total / call.team.total(counted.sum()).clamp(min=1)
    return (
        total
        / {"FULL": counted.numel() * call.team.size, "BATCH_SIZE": rows * call.team.size, "NONE": 1}[mode]
    )


def _by_class(call: Call, scores: Tensor, labels: Tensor, param: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Scores as outer x classes x inner, labels as outer x inner with 0 for ignored ones, and which count."""
    axis = call.param.axis % scores.dim()
    scores = scores.reshape(math.prod(scores.shape[:axis]), scores.shape[axis], -1)
    labels = labels.reshape(len(scores), -1).long()
    counted = _counted(param, labels)
    labels = labels * counted
    if not labels.is_cuda:  # on a GPU this would wait for the device at every step
        low, high, classes = int(labels.min()), int(labels.max()), scores.shape[1]
        call.layer.require(low >= 0, f"it has the label {low}; labels start at 0")
        call.layer.require(
            high < classes, f"the label {high} needs at least {high + 1} classes, and it has {classes}"
        )
    return scores, labels, counted


def softmax_with_loss(call: Call, scores: Tensor, labels: Tensor) -> list[Tensor]:
    by_class, labels, counted = _by_class(call, scores, labels, call.layer.spec.loss_param)
    rows = by_class.transpose(1, 2)  # PyTorch is much faster when the classes are the last axis
    if call.layer.spec.loss_param.HasField("ignore_label"):  # in a dense net, nearly all are ignored
        rows, labels = rows[counted], labels[counted]
    losses = F.cross_entropy(rows.flatten(0, -2).float(), labels.flatten(), reduction="none")
    total = _with_gradient_of(losses.clamp(max=_LOSS_CAP), losses).sum()
    loss = _normalised(call, total, counted, len(by_class), "VALID")
    return [loss, scores.detach().softmax(call.param.axis)] if len(call.layer.tops) > 1 else [loss]


def accuracy(call: Call, scores: Tensor, labels: Tensor) -> Tensor:
    scores, labels, counted = _by_class(call, scores.detach(), labels, call.param)
    own = scores.gather(1, labels[:, None])
    later = torch.arange(scores.shape[1], device=scores.device)[:, None] > labels[:, None]
    ahead = ((scores > own) | ((scores == own) & later)).sum(1)  # in Caffe 1.0 the later class wins a tie
    return ((ahead < call.param.top_k) & counted).sum() / call.team.total(counted.sum()).clamp(min=1)


def euclidean(call: Call, values: Tensor, targets: Tensor) -> Tensor:
    return (values.float() - targets.reshape(values.shape)).square().sum() / (
        2 * len(values) * call.team.size
    )


def sigmoid_cross_entropy(call: Call, values: Tensor, targets: Tensor) -> Tensor:
    targets = targets.detach().reshape(values.shape).float()
    losses = F.binary_cross_entropy_with_logits(values.float(), targets, reduction="none")
    counted = _counted(call.layer.spec.loss_param, targets)
    return _normalised(call, (losses * counted).sum(), counted, len(values), "BATCH_SIZE")


def contrastive(call: Call, a: Tensor, b: Tensor, similar: Tensor) -> Tensor:
    squared, margin = (a.float() - b).flatten(1).square().sum(1), call.param.margin
    if call.param.legacy_version:
        apart = (margin - squared).relu()
    else:
        distance = squared.detach().sqrt()
        short = (margin - distance).relu()
        apart = _with_gradient_of(short.square(), -short / (distance + 1e-4) * squared)
    return torch.where(similar.flatten().long() != 0, squared, apart).sum() / (2 * len(a) * call.team.size)
