"""Caffe's solver states, binary and HDF5."""

from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from google.protobuf.message import DecodeError

from posebox.errors import PoseboxError, reading
from posebox.formats.files import replacing
from posebox.formats.schema import message_class
from posebox.formats.weights import blob_to_array, fill_blob, require_binary_fits, writing_hdf5


class SolverState(NamedTuple):
    """`history` has an array for each blob that a layer owns, in the net's order; Adam has two rounds."""

    iteration: int
    weights: str  # a path
    current_step: int
    history: list[np.ndarray]


def read_state(path: Path) -> SolverState:
    """Read a solver state. As in Caffe, the suffix .h5 says that it is HDF5."""
    with reading(path, "a solver state", DecodeError, KeyError):
        if path.suffix == ".h5":
            with h5py.File(path) as file:
                history = [np.asarray(file[f"history/{i}"], np.float32) for i in range(len(file["history"]))]
                iteration, step = (int(np.ravel(file[name])[0]) for name in ("iter", "current_step"))
                return SolverState(iteration, file["learned_net"][()].decode(), step, history)
        state = message_class("SolverState").FromString(path.read_bytes())
        if not state.HasField("iter") or not state.HasField("current_step"):
            raise PoseboxError(f"{path}: cannot be read as a solver state: it is cut short, or a caffemodel")
        return SolverState(
            state.iter, state.learned_net, state.current_step, [*map(blob_to_array, state.history)]
        )


def write_state(path: Path, state: SolverState) -> None:
    """Write a solver state that Caffe can restore."""
    if path.suffix == ".h5":
        weights = state.weights.encode()
        with writing_hdf5(path) as file:
            file["iter"] = np.array([state.iteration], "i4")
            file["current_step"] = np.array([state.current_step], "i4")
            file["learned_net"] = np.array(weights, f"S{len(weights) + 1}")
            file.create_group("history").update({str(i): array for i, array in enumerate(state.history)})
        return
    require_binary_fits(path, state.history)
    proto = message_class("SolverState")(
        iter=state.iteration, learned_net=state.weights, current_step=state.current_step
    )
    for array in state.history:
        fill_blob(proto.history.add(), array)
    with replacing(path) as partial:
        partial.write_bytes(proto.SerializeToString())
