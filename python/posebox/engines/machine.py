"""What a run was measured on."""

import os
import platform
import re
from pathlib import Path

from posebox.engines.caffe_install import own_caffe
from posebox.engines.interface import gpu_name
from posebox.engines.launch import world_size
from posebox.parallel import cores

_LIMITS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_CORETYPE")


def _processor(pattern: str) -> re.Match | None:
    info = Path("/proc/cpuinfo")
    return re.search(pattern, info.read_text()) if info.exists() else None


def has_bfloat16() -> bool:
    """Whether mixed precision would be faster here; without the instructions for it, it is far slower."""
    return bool(gpu_name() or _processor(r"bf16\b"))


def hardware(engine: str) -> str:
    """The processor, how many of its cores this process may use, and the GPU if the engine could use it."""
    name = _processor(r"model name\s*: (.*)")
    facts = [name[1] if name else platform.machine(), f"{cores()} cores"]
    facts += [f"{limit}={os.environ[limit]}" for limit in _LIMITS if os.environ.get(limit)]
    facts += [gpu_name()] if engine == "torch" or own_caffe() else []
    facts += [f"{world_size()} processes"] if world_size() > 1 else []
    return ", ".join(filter(None, facts))
