"""Caffemodels, binary and HDF5, as dictionaries from a layer's name to its arrays."""

import io
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from posebox.errors import PoseboxError, reading
from posebox.formats.files import replacing
from posebox.formats.prototxt import Message
from posebox.formats.schema import message_class

Weights = dict[str, list[np.ndarray]]
Shape = tuple[int, ...]
_ITERATION_TAG = b"\x08"  # how a binary solver state begins: with its field 1, a whole number


def blob_to_array(blob: Any) -> np.ndarray:
    """The values of a BlobProto, of the current form or the older four-dimensional one."""
    old = any(blob.HasField(name) for name in ("num", "channels", "height", "width"))
    shape = (blob.num, blob.channels, blob.height, blob.width) if old else tuple(blob.shape.dim)
    chunks = blob.double_data or blob.data
    dtype = "<f8" if blob.double_data else "<f4"
    return np.frombuffer(b"".join(chunks), dtype).astype(np.float32, copy=False).reshape(shape)


def fill_blob(blob: Any, array: np.ndarray) -> None:
    """Store an array in a BlobProto."""
    blob.shape.SetInParent()
    blob.shape.dim.extend(array.shape)
    blob.data.append(np.asarray(array, "<f4").tobytes())


def _solver_state_error(path: Path) -> PoseboxError:
    beside = path.name.replace(".solverstate", ".caffemodel")
    where = beside if beside != path.name else "the .caffemodel of the same iteration"
    return PoseboxError(f"{path}: this is a solver state, which holds no weights; they are in {where}")


def _read_hdf5(path: Path, net: Message) -> Weights:
    import h5py

    weights: dict[str, dict[int, np.ndarray]] = {}

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            layer, _, index = name.rpartition("/")
            weights.setdefault(layer, {})[int(index)] = np.asarray(item, np.float32)

    with h5py.File(path) as file:
        if "learned_net" in file and "data" not in file:
            raise _solver_state_error(path)
        file["data"].visititems(visit)
    shared: dict[str, np.ndarray] = {}
    for layer in net.all("layer"):
        for index, param in enumerate(layer.all("param")):
            name = param.get("name")
            blobs = weights.setdefault(layer.get("name"), {})
            if name and index in blobs:
                shared.setdefault(name, blobs[index])
            elif name in shared:
                blobs[index] = shared[name]
    return {layer: [blobs[i] for i in sorted(blobs)] for layer, blobs in weights.items() if blobs}


def _is_solver_state(content: bytes) -> bool:
    try:
        state = message_class("SolverState").FromString(content)
    except DecodeError:
        return False
    return state.HasField("iter") and state.HasField("learned_net")


def _read_binary(path: Path) -> Weights:
    content = path.read_bytes()
    if content.startswith(_ITERATION_TAG) and _is_solver_state(content):
        raise _solver_state_error(path)
    try:
        saved = message_class("NetParameter").FromString(content)
    except DecodeError:
        raise ValueError("it is cut short, or is another kind of file") from None
    layers = [layer for layer in (*saved.layers, *saved.layer) if layer.blobs]
    return {layer.name: [blob_to_array(blob) for blob in layer.blobs] for layer in layers}


def read_weights(path: Path, net: Message | None = None) -> Weights:
    """Read a caffemodel of either kind. HDF5 holds a shared blob once, so `net` says who else has it."""
    import h5py  # only when it is needed, since a command that finds its graph in the cache starts sooner

    with reading(path, "a caffemodel", KeyError):
        weights = _read_hdf5(path, net or Message()) if h5py.is_hdf5(path) else _read_binary(path)
    if not weights:
        raise PoseboxError(f"{path}: cannot be read as a caffemodel: it holds no weights")
    return weights


@contextmanager
def writing_hdf5(path: Path) -> Iterator[Any]:
    """Build an HDF5 file in memory, then write it. The HDF5 library crashes if a write of its own fails."""
    import h5py

    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        yield file
    with replacing(path) as partial:
        partial.write_bytes(content.getbuffer())


def _compression(array: np.ndarray, error: float) -> dict[str, Any]:
    """Round a large array to the decimal place that keeps its error below this share of its spread."""
    if array.size < 10_000 or not array.std():
        return {}
    decimals = max(0, math.ceil(-math.log10(error * 12**0.5 * array.std())))
    return {
        "scaleoffset": decimals,
        "fillvalue": np.inf,  # HDF5 rounds whatever is within a whole step of this to it
        "compression": "gzip",
        "compression_opts": 9,
        "chunks": array.shape,
    }


def require_binary_fits(path: Path, arrays: Iterable[np.ndarray]) -> None:
    """Protobuf cannot hold 2 GiB in one message."""
    if 4 * sum(array.size for array in arrays) >= 2**31 - 2**20:
        raise PoseboxError(
            f"{path}: a binary file cannot hold 2 GiB; set snapshot_format: HDF5 in the solver"
        )


def write_weights(path: Path, weights: Weights, error: float = 0) -> None:
    """Write a caffemodel: HDF5 if its name ends in .h5, and else binary. An `error` compresses HDF5."""
    if path.suffix == ".h5":
        with writing_hdf5(path) as file:
            for name, arrays in weights.items():
                for index, array in enumerate(arrays):
                    options = _compression(array, error) if error else {}
                    file.create_dataset(f"data/{name}/{index}", data=array, **options)
        return
    require_binary_fits(path, (array for arrays in weights.values() for array in arrays))
    net = message_class("NetParameter")()
    for name, arrays in weights.items():
        layer = net.layer.add(name=name)
        for array in arrays:
            fill_blob(layer.blobs.add(), array)
    with replacing(path) as partial:
        partial.write_bytes(net.SerializeToString())


def _fits(found: Shape, wanted: Shape) -> bool:
    """Old blobs always have four axes, and match from the right."""
    return found == wanted or found == (1,) * (4 - len(wanted)) + wanted


def fit_weights(weights: Weights, shapes: Mapping[str, Sequence[Shape]], source: object) -> Weights:
    """The weights of the layers in `shapes`, matched by name as Caffe does and checked for size."""
    fitted = {}
    for name, wanted in shapes.items():
        if name not in weights:
            continue
        found = [array.shape for array in weights[name]]
        if len(found) != len(wanted) or not all(map(_fits, found, wanted)):
            raise PoseboxError(f"{source}: layer '{name}' has shapes {found}, the net needs {list(wanted)}")
        fitted[name] = [array.reshape(shape) for array, shape in zip(weights[name], wanted, strict=True)]
    if shapes and not fitted:
        raise PoseboxError(
            f"{source}: none of its layers ({', '.join(list(weights)[:3])}, ...) has the name of "
            f"one of the net's ({', '.join(list(shapes)[:3])}, ...)"
        )
    return fitted
