"""An ONNX graph in a form that is easy to build and to rewrite."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

MICROSOFT = "com.microsoft"  # the domain of ONNX Runtime's own operators
Operand = str | np.ndarray  # the name of a value, or a constant
Axes = Sequence[int | str | None]  # each axis's length; a name or None leaves it free


@dataclass
class Op:
    """One operator."""

    type: str
    inputs: list[Operand]
    outputs: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)
    domain: str = ""


@dataclass
class Graph:
    """Operators in the order in which they run. Each value is written once."""

    inputs: dict[str, Axes] = field(default_factory=dict)
    outputs: dict[str, Axes] = field(default_factory=dict)
    ops: list[Op] = field(default_factory=list)

    def sole_readers(self) -> dict[str, Op]:
        """For each value that only one operator reads, that operator."""
        readers = defaultdict(list)
        for op in self.ops:
            for operand in op.inputs:
                if isinstance(operand, str):
                    readers[operand].append(op)
        return {name: ops[0] for name, ops in readers.items() if len(ops) == 1 and name not in self.outputs}


def floats(values: Any) -> np.ndarray:
    """A constant of real numbers."""
    return np.asarray(values, np.float32)


def integers(values: Any) -> np.ndarray:
    """A constant of axes, lengths or places."""
    return np.asarray(values, np.int64)
