"""A smaller copy of a model, whose weights stock Caffe still loads."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from posebox.errors import PoseboxError
from posebox.formats.calibration import read_calibration, write_calibration
from posebox.formats.files import read_record, write_record
from posebox.formats.model import (
    COMPRESSED,
    NET,
    POSE,
    RECORD,
    SAME,
    copy,
    digest_model,
    find_model,
    weights_file,
)
from posebox.formats.outputs import filling
from posebox.formats.prototxt import write_prototxt
from posebox.formats.upgrade import read_net
from posebox.formats.weights import read_weights, write_weights

ROUNDING_ERROR = 0.03


class Compressed(NamedTuple):
    """The new weights' file, the layers that had to be renamed, and whether int8 ranges went along."""

    weights: Path
    renamed: dict[str, str]
    has_ranges: bool


def _hdf5_names(names: Collection[str], taken: Collection[str]) -> dict[str, str]:
    """New names for the layers that HDF5 would take for paths, and whose weights Caffe would then skip."""
    renamed: dict[str, str] = {}
    for name in names:
        if "/" in name or name in ("", "."):
            new = name.replace("/", "_") if "/" in name else "_"
            while new in taken or new in renamed.values():
                new += "_"
            renamed[name] = new
    return renamed


def compress_model(path: Path, target: Path, error: float = ROUNDING_ERROR) -> Compressed:
    """Copy a model, with its weights rounded and compressed. No file in `target` is replaced.

    `error` is the rounding error that a layer's weights may have, as a share of their standard deviation.
    """
    folder, _ = find_model(path)
    if (target / RECORD).exists():
        raise PoseboxError(f"{target}: it already holds a model")
    net = read_net(folder / NET)
    layers = {str(layer.get("name", "")): layer for layer in net.all("layer")}
    weights = {
        name: blobs for name, blobs in read_weights(weights_file(folder), net).items() if name in layers
    }
    renamed = _hdf5_names(weights, layers)
    calibration = None if renamed else read_calibration(folder)  # its ranges go by the old names
    pose_files = [file for file in (folder / POSE).rglob("*") if file.is_file()]
    with filling(target) as staging:
        for file in (*pose_files, folder / NET, folder / RECORD):
            copy(file, staging / file.relative_to(folder))
        if renamed:
            for old, new in renamed.items():
                layers[old].set("name", new)
            write_prototxt(staging / NET, net)
        weights = {renamed.get(name, name): blobs for name, blobs in weights.items()}
        write_weights(staging / COMPRESSED, weights, error)
        if calibration:
            # Rounding hardly moves a blob's range. Scores are of the old weights, so they stay behind.
            write_calibration(staging, calibration.ranges)
        threshold = read_record(folder / SAME, "a threshold") if (folder / SAME).exists() else {}
        if threshold.get("model") == digest_model(folder):  # nor does it move the threshold
            write_record(staging / SAME, threshold | {"model": digest_model(staging)})
    return Compressed(target / COMPRESSED, renamed, calibration is not None)
