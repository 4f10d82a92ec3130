"""Settings of the whole process. Commands make them; the library leaves its caller's process as it is."""

import ctypes
import os
import platform

# The numbers of mallopt's options, from glibc's malloc.h
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4


def keep_freed_memory() -> None:
    """Stop glibc from returning each large array to the system, only to fault it in again a step later."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def tune_process() -> None:
    """Set up a process that exists to run nets. Call it before the first net is opened."""
    keep_freed_memory()
    # On a GPU, float32 then means float32, and not the rounder TF32. Mixed precision is asked for by name.
    os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")
