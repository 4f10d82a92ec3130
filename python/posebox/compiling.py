"""Compiling loops with numba."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A decorator like numba's `njit`, whose function runs without Python's lock.

    The machine code is kept on disk for the next process, if there is a folder that can be written.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(function, cache=True, nogil=True, **options)
        except RuntimeError:  # numba has found no such folder
            return njit(function, nogil=True, **options)

    return decorate
