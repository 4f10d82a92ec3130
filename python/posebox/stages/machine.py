"""What a run was measured on."""

import os
import platform
import re
from pathlib import Path


def hardware() -> str:
    """The processor, and how many of its cores this process may use."""
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = os.environ.get("OPENBLAS_NUM_THREADS")
    limit = f", OPENBLAS_NUM_THREADS={threads}" if threads else ""
    return f"{name[1] if name else platform.machine()}, {cores} cores{limit}"
