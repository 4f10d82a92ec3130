"""The one test of whether a GPU can be used, and the choice of a device.

A device is named `cpu`, `cuda` or `cuda:N`, and None means the best one that works. PyTorch is imported only
where there is a GPU's driver, so asking is cheap, and works when PyTorch is not installed.
"""

import re
import shutil
import warnings
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from posebox.engines.launch import local_rank, local_world_size
from posebox.errors import PoseboxError
from posebox.formats.prototxt import Message
from posebox.progress import log

CPU = "cpu"
_DRIVER_FILES = ("/dev/nvidiactl", "/dev/kfd")  # NVIDIA's and AMD's
_FIRST_WITH_BFLOAT16 = (8, 0)  # the compute capability of Ampere; older cards only emulate bfloat16


class Gpu(NamedTuple):
    """One card. `fault` says why PyTorch cannot compute on it, and is empty if it can."""

    name: str
    has_bfloat16: bool = False
    fault: str = ""


def _has_driver() -> bool:
    return bool(shutil.which("nvidia-smi")) or any(Path(name).exists() for name in _DRIVER_FILES)


@cache
def gpu_count() -> int:
    """How many cards PyTorch finds, whether or not it can compute on them."""
    if not _has_driver() or find_spec("torch") is None:
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an error of PyTorch's means a full GPU. CUDA's libraries each have their own words for it."""
    return bool(re.search(r"(CUDA|HIP)( error:)? out of memory|_STATUS_\w*ALLOC\w*_FAILED", str(error)))


@cache
def probe_gpu(index: int) -> Gpu:
    """Try a card by computing on it, since PyTorch also lists cards that its build has no kernels for."""
    import torch

    name = f"cuda:{index}"
    with warnings.catch_warnings(action="ignore"):  # PyTorch's own warning would repeat the fault
        try:
            name = torch.cuda.get_device_name(index)
            torch.ones(1, device=f"cuda:{index}").add_(1).item()
        except RuntimeError as error:
            if not is_out_of_memory(error):  # a full card is reported when it is used, not passed over
                cause = str(error).splitlines()[0]
                return Gpu(name, fault=f"PyTorch {torch.__version__} cannot compute on {name}: {cause}")
    return Gpu(name, torch.cuda.get_device_capability(index) >= _FIRST_WITH_BFLOAT16)


def check_device(device: str | None) -> None:
    """Refuse a name that is no device's."""
    if device is not None and not re.fullmatch(r"cpu|cuda(:[0-9]{1,3})?", str(device)):
        raise PoseboxError(f"there is no device '{device}'; choose cpu, cuda, or one GPU such as cuda:1")


def gpu_index(device: str | None) -> int | None:
    """The N of `cuda:N`, or None for any other device."""
    number = str(device).partition(":")[2]
    return int(number) if number else None


def _candidates(device: str | None) -> list[int]:
    """The cards that a request may mean, best first. Under torchrun, each process has its own."""
    index = gpu_index(device)
    processes = local_world_size()
    if processes > 1 and index is not None:
        raise PoseboxError(
            f"{processes} processes cannot share {device}; choose their GPUs with CUDA_VISIBLE_DEVICES"
        )
    if processes > gpu_count():
        raise PoseboxError(
            f"there are {processes} processes and {gpu_count()} GPU(s), and each process needs its own. "
            "Start fewer, or use the device cpu."
        )
    if processes > 1:
        return [local_rank()]
    if index is None:
        return list(range(gpu_count()))
    if index >= gpu_count():
        raise PoseboxError(f"there is no {device}: the last GPU is cuda:{gpu_count() - 1}")
    return [index]


@cache
def _warn_once(fault: str) -> None:
    log.warning("warning: %s. Using the CPU; install a build of PyTorch that supports this GPU.", fault)


def choose_device(device: str | None = None) -> str:
    """`cpu` or `cuda:N`. A GPU that was asked for must work; with no request, the CPU is the fallback."""
    check_device(device)
    if str(device) == CPU or (device is None and not gpu_count()):
        return CPU
    if not gpu_count():
        cause = "PyTorch finds no GPU" if find_spec("torch") else "PyTorch is not installed"
        raise PoseboxError(f"the device {device} cannot be used: {cause}")
    candidates = _candidates(device)
    for index in candidates:
        if not probe_gpu(index).fault:
            return f"cuda:{index}"
    fault = probe_gpu(candidates[0]).fault
    if device is not None:
        raise PoseboxError(f"the device {device} cannot be used: {fault}")
    _warn_once(fault)
    return CPU


def solver_device(solver: Message, device: str | None = None) -> str | None:
    """The device to ask for: the user's choice, or else what a solver's own fields say."""
    if device is not None:
        return device
    if solver.get("solver_mode") in (CPU.upper(), 0):
        return CPU
    if solver.get("device_id") and local_world_size() == 1 and gpu_count():
        return f"cuda:{solver.get('device_id')}"
    return None


def trains_on_gpu(engine: str, solver: Message, device: str | None = None) -> bool:
    """Whether PyTorch is the one to run a solver, and has a GPU for it."""
    return engine == "torch" and choose_device(solver_device(solver, device)) != CPU


def chosen_gpu(device: str | None = None) -> Gpu | None:
    """The card that `choose_device` gives, or None if it gives the CPU."""
    index = gpu_index(choose_device(device))
    return None if index is None else probe_gpu(index)


def gpu_name(device: str | None = None) -> str:
    """The name of the GPU that PyTorch would use, or an empty string if it would use the CPU."""
    gpu = chosen_gpu(device)
    return gpu.name if gpu else ""
