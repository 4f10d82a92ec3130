"""What a run was measured on."""

import os
import platform
import re
from pathlib import Path

from posebox.engines.caffe_install import own_caffe
from posebox.engines.interface import gpu_name
from posebox.engines.launch import world_size

_LIMITS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS")


def hardware(engine: str) -> str:
    """The processor, how many of its cores this process may use, and the GPU if the engine could use it."""
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    facts = [name[1] if name else platform.machine(), f"{cores} cores"]
    facts += [f"{limit}={os.environ[limit]}" for limit in _LIMITS if os.environ.get(limit)]
    facts += [gpu_name()] if engine == "torch" or own_caffe() else []
    facts += [f"{world_size()} processes"] if world_size() > 1 else []
    return ", ".join(filter(None, facts))
