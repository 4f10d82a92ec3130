"""The processes that torchrun started, which share each batch and together compute what one would."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from posebox.engines.launch import rank, world_size


class _Total(torch.autograd.Function):
    """A sum over the processes, whose gradient is the same sum."""

    @staticmethod
    def forward(ctx: object, tensor: Tensor) -> Tensor:
        total = tensor.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: object, *gradients: Tensor) -> Tensor:
        return _Total.forward(ctx, gradients[0])


@dataclass(frozen=True)
class Processes:
    """This process's rank, and how many there are."""

    rank: int = 0
    count: int = 1

    @classmethod
    def join(cls, device: torch.device) -> "Processes":
        """Meet the other processes that torchrun started, if it did."""
        if world_size() > 1 and not dist.is_initialized():
            if device.type == "cuda":
                torch.cuda.set_device(device)  # NCCL works on the current device
                dist.init_process_group("cpu:gloo,cuda:nccl")
            else:
                dist.init_process_group("gloo")
        return cls(rank(), world_size())

    def share(self, rows: int) -> slice:
        """This process's rows of a batch."""
        return slice(rows * self.rank // self.count, rows * (self.rank + 1) // self.count)

    def total(self, tensor: Tensor) -> Tensor:
        """The sum of every process's tensor."""
        return _Total.apply(tensor) if self.count > 1 else tensor


class _ScaledLoss(torch.autograd.Function):
    """A loss whose gradient is multiplied by a factor, and which counts as depending on every parameter.

    DistributedDataParallel waits for a gradient of each parameter, even of one that no loss reaches.
    """

    @staticmethod
    def forward(ctx: Any, loss: Tensor, factor: int, *parameters: Tensor) -> Tensor:
        ctx.factor = factor
        ctx.parameters = len(parameters)
        return loss.clone()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return gradients[0] * ctx.factor, None, *[None] * ctx.parameters


Pass = Callable[[Any], tuple[list[Tensor], Tensor]]  # from a batch to the outputs and the loss


class _Learner(nn.Module):
    """A forward pass and its parameters, in the form that DistributedDataParallel takes."""

    def __init__(self, forward_pass: Pass, parameters: Sequence[Tensor], processes: int) -> None:
        super().__init__()
        self.blobs = nn.ParameterList(parameters)
        self._forward_pass = forward_pass
        self._processes = processes

    def forward(self, batch: Any) -> tuple[list[Tensor], Tensor]:
        outputs, loss = self._forward_pass(batch)
        # Each loss is a share of the whole, so gradients must add up; the wrapper takes their mean.
        return outputs, _ScaledLoss.apply(loss, self._processes, *self.parameters())


def summing_gradients(
    forward_pass: Pass, parameters: Sequence[Tensor], processes: Processes
) -> DistributedDataParallel:
    """The same pass, whose backward pass sums the gradients over the processes, in buckets, as it goes."""
    return DistributedDataParallel(
        _Learner(forward_pass, parameters, processes.count), gradient_as_bucket_view=True
    )
