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


def _counted(param: Any, labels: Tensor) -> Tensor | None:
    """Which labels are not ignored, or None if the layer ignores none."""
    return labels.trunc() != param.ignore_label if param.HasField("ignore_label") else None


def _valid_count(call: Call, labels: Tensor, counted: Tensor | None) -> Tensor | int:
    """How many of the whole batch's labels count; at least 1."""
    if counted is None:
        return labels.numel() * call.processes.count
    return call.processes.total(counted.sum()).clamp(min=1)


def _divisor(call: Call, labels: Tensor, counted: Tensor | None, default: str) -> Tensor | int:
    """What a loss's sum is divided by."""
    param = call.layer.spec.loss_param
    mode = default
    if param.HasField("normalization"):
        mode = enum_name(param, "normalization")
    elif param.HasField("normalize"):
        mode = "VALID" if param.normalize else "BATCH_SIZE"
    match mode:
        case "VALID":
            return _valid_count(call, labels, counted)
        case "FULL":
            return labels.numel() * call.processes.count
        case "BATCH_SIZE":
            return len(labels) * call.processes.count
    return 1


def _by_class(call: Call, scores: Tensor, labels: Tensor, param: Any) -> tuple[Tensor, Tensor, Tensor | None]:
    """Scores as outer x classes x inner, labels as outer x inner with 0 for ignored ones, and which count."""
    axis = call.param.axis % scores.dim()
    classes = scores.shape[axis]
    scores = scores.reshape(math.prod(scores.shape[:axis]), classes, -1)
    labels = labels.reshape(len(scores), -1).long()
    counted = _counted(param, labels)
    if counted is not None:
        labels = labels * counted
    if labels.is_cpu:  # on a GPU this would wait for the device at every step
        low, high = map(int, labels.aminmax())
        call.layer.require(low >= 0, f"it has the label {low}; labels start at 0")
        call.layer.require(
            high < classes, f"the label {high} needs at least {high + 1} classes, and it has {classes}"
        )
    return scores, labels, counted


def _cross_entropies(rows: Tensor, labels: Tensor) -> Tensor:
    losses = F.cross_entropy(rows.flatten(0, -2).float(), labels.flatten(), reduction="none")
    return _with_gradient_of(losses.clamp(max=_LOSS_CAP), losses)


def softmax_with_loss(call: Call, scores: Tensor, labels: Tensor) -> list[Tensor]:
    by_class, labels, counted = _by_class(call, scores, labels, call.layer.spec.loss_param)
    rows = by_class.transpose(1, 2)  # PyTorch is much faster when the classes are the last axis
    if counted is None:
        losses = _cross_entropies(rows, labels)
    elif rows.is_cpu:  # a dense net ignores nearly all its labels, so pick out the others first
        losses = _cross_entropies(rows[counted], labels[counted])
    else:  # picking them out would wait for the GPU to count them
        losses = _cross_entropies(rows, labels) * counted.flatten()
    loss = losses.sum() / _divisor(call, labels, counted, "VALID")
    return [loss, scores.detach().softmax(call.param.axis)] if len(call.layer.tops) > 1 else [loss]


def accuracy(call: Call, scores: Tensor, labels: Tensor) -> Tensor:
    scores, labels, counted = _by_class(call, scores.detach(), labels, call.param)
    own = scores.gather(1, labels[:, None])
    later = torch.arange(scores.shape[1], device=scores.device)[:, None] > labels[:, None]
    ahead = ((scores > own) | ((scores == own) & later)).sum(1)  # in Caffe 1.0 the later class wins a tie
    right = ahead < call.param.top_k
    if counted is not None:
        right &= counted
    return right.sum() / _valid_count(call, labels, counted)


def euclidean(call: Call, values: Tensor, targets: Tensor) -> Tensor:
    differences = values.float() - targets.reshape(values.shape)
    return differences.square().sum() / (2 * len(values) * call.processes.count)


def sigmoid_cross_entropy(call: Call, values: Tensor, targets: Tensor) -> Tensor:
    targets = targets.detach().reshape(values.shape).float()
    losses = F.binary_cross_entropy_with_logits(values.float(), targets, reduction="none")
    counted = _counted(call.layer.spec.loss_param, targets)
    if counted is not None:
        losses = losses * counted
    return losses.sum() / _divisor(call, targets, counted, "BATCH_SIZE")


def contrastive(call: Call, a: Tensor, b: Tensor, similar: Tensor) -> Tensor:
    squared = (a.float() - b).flatten(1).square().sum(1)
    margin = call.param.margin
    if call.param.legacy_version:
        apart = (margin - squared).relu()
    else:
        distance = squared.detach().sqrt()
        short = (margin - distance).relu()
        apart = _with_gradient_of(short.square(), -short / (distance + 1e-4) * squared)
    losses = torch.where(similar.flatten().long() != 0, squared, apart)
    return losses.sum() / (2 * len(a) * call.processes.count)
