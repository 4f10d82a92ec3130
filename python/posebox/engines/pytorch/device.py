"""Moving arrays to and from a device, and a GPU that is full."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from posebox.engines.devices import is_out_of_memory
from posebox.errors import PoseboxError


def in_layout(tensor: Tensor) -> Tensor:
    """Channels last, in which convolutions are fastest."""
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.dim() == 4 else tensor


def to_numpy(tensor: Tensor) -> np.ndarray:
    """A float32 copy in Caffe's order."""
    return tensor.detach().to("cpu", torch.float32, copy=True, memory_format=torch.contiguous_format).numpy()


def to_tensor(array: np.ndarray, device: torch.device) -> Tensor:
    """A float32 copy on a device, in the layout that the layers want."""
    layout = torch.channels_last if array.ndim == 4 else torch.contiguous_format
    source = torch.from_numpy(np.require(array, np.float32, ["C", "W"]))
    return torch.empty(array.shape, dtype=torch.float32, device=device, memory_format=layout).copy_(source)


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """A float32 copy in the layers' layout. Bytes cross to a GPU as they are, while the host goes on."""
    tensor = torch.from_numpy(np.require(array, requirements=["C", "W"]))
    if device.type == "cuda":
        with torch.cuda.device(device):  # or pinning would take memory on the first GPU too
            tensor = tensor.pin_memory()
    layout = torch.channels_last if tensor.dim() == 4 else torch.contiguous_format
    return tensor.to(device, non_blocking=True).to(torch.float32, copy=True, memory_format=layout)


@contextmanager
def explaining_full_gpu() -> Iterator[None]:
    """Turn PyTorch's error for a full GPU into one that says what to do."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise PoseboxError(
            "the GPU is out of memory. See with nvidia-smi whether another program holds it, or choose "
            "another device (DEVICE or --device). In training, a smaller batch_size needs less."
        ) from error
