"""A smaller copy of a model, whose weights stock Caffe still loads."""

from pathlib import Path

from posebox.errors import PoseboxError
from posebox.formats.model import COMPRESSED, NET, RECORD, copy, find_model, weights_file
from posebox.formats.prototxt import read_prototxt
from posebox.formats.weights import read_weights, write_weights


def compress_model(path: Path, target: Path) -> Path:
    """Copy a model, with its weights rounded and compressed. Gives their file."""
    folder, _ = find_model(path)
    if (target / RECORD).exists():
        raise PoseboxError(f"{target}: it already holds a model")
    deployed = {layer.get("name") for layer in read_prototxt(folder / NET).all("layer")}
    weights = {name: blobs for name, blobs in read_weights(weights_file(folder)).items() if name in deployed}
    write_weights(target / COMPRESSED, weights, compressed=True)
    for file in (*folder.glob("*/*"), folder / NET, folder / RECORD):  # below it lies its pose model, if any
        copy(file, target / file.relative_to(folder))
    return target / COMPRESSED
