"""Where the engine computes: the device, and the other processes under torchrun."""

from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor

from posebox.engines.launch import rank, world_size


def in_layout(tensor: Tensor) -> Tensor:
    """Channels last, in which convolutions are fastest."""
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.dim() == 4 else tensor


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
class Team:
    """The processes that share each batch. Together they compute what one would."""

    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls, device: torch.device) -> "Team":
        """Meet the other processes that torchrun started, if it did."""
        if world_size() > 1 and not dist.is_initialized():
            dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
        return cls(rank(), world_size())

    def share(self, rows: int) -> slice:
        """This process's rows of a batch."""
        return slice(rows * self.rank // self.size, rows * (self.rank + 1) // self.size)

    def total(self, tensor: Tensor) -> Tensor:
        """The sum of every process's tensor."""
        return _Total.apply(tensor) if self.size > 1 else tensor

    def add_up(self, tensors: list[Tensor]) -> None:
        """Replace each tensor by its sum over the processes."""
        if self.size > 1:
            for work in [dist.all_reduce(tensor, async_op=True) for tensor in tensors]:
                work.wait()
