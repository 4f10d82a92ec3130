"""What an engine provides, and how one is chosen."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Protocol

import numpy as np

from posebox.errors import PoseboxError
from posebox.formats.prototxt import Message
from posebox.formats.weights import Shape, Weights

ENGINES = {"caffe": "posebox.engines.pycaffe"}


class Network(Protocol):
    """A net in the TEST phase. Shapes are those of the prototxt's own inputs."""

    inputs: list[str]
    outputs: list[str]
    blob_shapes: dict[str, Shape]
    param_shapes: dict[str, list[Shape]]

    def forward(self, inputs: dict[str, np.ndarray], blobs: Sequence[str]) -> list[np.ndarray]:
        """Reshape to the inputs, run, and give copies of the named blobs."""

    def get_weights(self) -> Weights:
        """Copies of every layer's parameters."""

    def set_weights(self, weights: Weights) -> None:
        """Overwrite some layers' parameters with arrays of the right shapes."""

    def close(self) -> None:
        """Release the net."""


class Solver(Protocol):
    """A running solver. It logs, tests and takes snapshots as its prototxt says."""

    param_shapes: dict[str, list[Shape]]

    def step(self, count: int) -> dict[str, float]:
        """Take steps, and give the last batch's scalar outputs."""

    def set_weights(self, weights: Weights) -> None:
        """Overwrite some layers' parameters with arrays of the right shapes."""

    def restore(self, state: Path) -> None:
        """Carry on from a solver state, at its place in the data."""

    def snapshot(self) -> None:
        """Write the weights and the solver state now."""

    def close(self) -> None:
        """Release the solver."""


class Engine(Protocol):
    """A module that runs Caffe's files."""

    def open_network(self, net: Message) -> Network:
        """Build a net whose stage rules are already applied."""

    def open_solver(self, solver: Path, log: Path) -> Solver:
        """Build a solver that appends to `log`."""


def check_engine(name: str) -> None:
    """Refuse a name that is no engine's."""
    if name not in ENGINES:
        raise PoseboxError(f"there is no engine '{name}'; choose from {', '.join(ENGINES)}")


def load_engine(name: str) -> Engine:
    """Import an engine by name."""
    check_engine(name)
    return import_module(ENGINES[name])


def default_engine() -> str:
    """The engine for a model when none is named."""
    return "caffe"
