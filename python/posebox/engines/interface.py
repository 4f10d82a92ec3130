"""What an engine provides, and how one is chosen."""

from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import Protocol

import numpy as np

from posebox.engines.caffe_install import is_packaged, own_caffe
from posebox.engines.devices import gpu_name
from posebox.errors import PoseboxError
from posebox.extras import explaining
from posebox.formats.prototxt import Message
from posebox.formats.weights import Shape, Weights

ONNX = "onnx"
ENGINES = {
    "caffe": "posebox.engines.pycaffe",
    "torch": "posebox.engines.pytorch",
    ONNX: "posebox.engines.onnx",
}
TRAINING_ENGINES = ("caffe", "torch")  # the others open networks, and no solvers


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

    def step(self, count: int, batches: Iterator[dict[str, np.ndarray]] | None = None) -> dict[str, float]:
        """Take steps, each on the next of `batches` if the net is fed. Gives the last scalar outputs."""

    def set_weights(self, weights: Weights) -> None:
        """Overwrite some layers' parameters with arrays of the right shapes."""

    def restore(self, state: Path) -> None:
        """Carry on from a solver state, at its place in the data."""

    def get_weights(self) -> Weights:
        """Copies of every layer's parameters."""

    def snapshot(self) -> None:
        """Take a snapshot now."""

    def finish(self) -> None:
        """After the last step, take the last snapshot and test."""

    def close(self) -> None:
        """Release the solver."""


class Engine(Protocol):
    """A module that runs Caffe's files."""

    def open_network(self, net: Message, device: str | None = None) -> Network:
        """Build a net whose stage rules are already applied."""

    def open_solver(self, solver: Path, log: Path, mixed: bool = False, device: str | None = None) -> Solver:
        """Build a solver that appends to `log`, in float32 or mixed precision."""


def check_engine(name: str) -> None:
    """Refuse a name that is no engine's."""
    if name not in ENGINES:
        raise PoseboxError(f"there is no engine '{name}'; choose from {', '.join(ENGINES)}")


def load_engine(name: str) -> Engine:
    """Import an engine by name."""
    check_engine(name)
    with explaining(f"the {name} engine"):
        return import_module(ENGINES[name])


def default_engine(device: str | None = None) -> str:
    """The one to train on: Caffe, the reference, unless it cannot be had or would leave a GPU idle."""
    return "caffe" if own_caffe() or (is_packaged() and not gpu_name(device)) else "torch"
