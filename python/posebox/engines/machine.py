"""What a run was measured on."""

import os
import platform
import re
from pathlib import Path

from posebox.engines.caffe_install import own_caffe
from posebox.engines.devices import chosen_gpu, gpu_name
from posebox.engines.launch import world_size
from posebox.parallel import cores

_LIMITS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_CORETYPE")


def _processor(pattern: str) -> re.Match | None:
    info = Path("/proc/cpuinfo")
    return re.search(pattern, info.read_text()) if info.exists() else None


def has_bfloat16(device: str | None = None) -> bool:
    """Whether a device has instructions for bfloat16. Without them, mixed precision is far slower."""
    gpu = chosen_gpu(device)
    return gpu.has_bfloat16 if gpu else bool(_processor(r"bf16\b"))


def _gpu_of(engine: str, device: str | None) -> str:
    if engine == "torch":
        return gpu_name(device)
    if engine == "caffe" and own_caffe() and device != "cpu":
        from posebox.engines.pycaffe import gpu_for

        if gpu_for(device) is not None:
            return gpu_name() or "a GPU"  # Caffe may well use a card that PyTorch cannot name
    return ""


def hardware(engine: str, device: str | None = None) -> str:
    """The processor, how many of its cores this process may use, and the GPU if the engine uses one."""
    name = _processor(r"model name\s*: (.*)")
    facts = [name[1] if name else platform.machine(), f"{cores()} cores"]
    facts += [f"{limit}={os.environ[limit]}" for limit in _LIMITS if os.environ.get(limit)]
    facts.append(_gpu_of(engine, device))
    if world_size() > 1:
        facts.append(f"{world_size()} processes")
    return ", ".join(filter(None, facts))
