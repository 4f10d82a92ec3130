"""Lets one compiled loop take float32 or bfloat16. Numba lacks the second, so it comes as its 16 bits."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload


def widen(value: Any) -> Any:
    """An element of a blob, as float32."""
    raise TypeError("only a compiled loop can call this")


def narrow(value: Any, blob: np.ndarray) -> Any:
    """A float32, as an element of this blob."""
    raise TypeError("only a compiled loop can call this")


@overload(widen, strict=False)
def _widen(value: Any) -> Callable:
    if value != types.uint16:
        return lambda value: value
    return lambda value: np.uint32(np.uint32(value) << np.uint32(16)).view(np.float32)


@overload(narrow, strict=False)
def _narrow(value: Any, blob: Any) -> Callable:
    if blob.dtype != types.uint16:
        return lambda value, blob: value
    return lambda value, blob: np.uint16(
        np.uint32(np.float32(value).view(np.uint32) + np.uint32(0x8000)) >> 16
    )
