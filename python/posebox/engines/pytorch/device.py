"""Where the engine computes: the device, and the other processes under torchrun."""

import ctypes
import os
import platform
from dataclasses import dataclass
from functools import cache

import torch
import torch.distributed as dist
from torch import Tensor

from posebox.engines.launch import rank, world_size

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@cache
def _keep_freed_memory() -> None:
    """Or glibc returns each large tensor to the system, and the next step faults it in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def choose_device(gpu: bool = True, index: int = 0) -> torch.device:
    """A CUDA device if one is wanted and present, and else the CPU."""
    if not (gpu and torch.cuda.is_available()):
        _keep_freed_memory()
        return torch.device("cpu")
    torch.backends.cudnn.allow_tf32 = False  # float32 means float32; mixed precision is asked for by name
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) if world_size() > 1 else index)
    torch.cuda.set_device(device)
    return device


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
            dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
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
