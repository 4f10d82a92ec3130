"""A trained model's folder: net.prototxt and weights.caffemodel for stock Caffe, and model.json."""

import os
import shutil
from pathlib import Path
from typing import Any

from msgspec import Struct, to_builtins

from posebox.errors import PoseboxError
from posebox.formats import upgrade
from posebox.formats.files import digest_files, read_record, write_record
from posebox.formats.prototxt import Message, write_prototxt
from posebox.resources import MODELS as SHIPPED

NET, WEIGHTS, COMPRESSED, RECORD = "net.prototxt", "weights.caffemodel", "weights.caffemodel.h5", "model.json"
POSE = "pose"  # the folder, within a re-identification model's own, of what finds its joints
DEFAULT_POSE = "body"
DEFAULT_DETECTOR = "people"
SAME = "same.json"  # a re-identification model's threshold, which is no part of its fingerprint
TRUST = "POSEBOX_TRUST"
_UNSAFE = {"Python", "python_param", "HDF5Output", "Data", "ImageData", "HDF5Data", "WindowData"}


def weights_file(folder: Path) -> Path:
    """A model's caffemodel."""
    return folder / (COMPRESSED if (folder / COMPRESSED).exists() else WEIGHTS)


def read_net(folder: Path) -> Message:
    """A model's net. It may be a stranger's, so it may run code or touch files only if the user says."""
    net = upgrade.read_net(folder / NET)
    for layer in () if os.environ.get(TRUST) == "1" else net.all("layer"):
        if _UNSAFE & {*map(str, layer.all("type")), *(entry.name for entry in layer.fields)}:
            layer.fail(f"this layer could run code or touch files. If you trust the model, set {TRUST}=1")
    return net


def files(folder: Path) -> list[Path]:
    """All that makes a model."""
    return [folder / NET, weights_file(folder), folder / RECORD]


def copy(source: Path, target: Path) -> None:
    """Copy a file into a model's folder."""
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def save_record(folder: Path, record: Struct) -> None:
    """Write model.json from a PoseRecord or a ReidRecord."""
    write_record(folder / RECORD, to_builtins(record))


def save_model(folder: Path, deploy: Message, weights: Path, record: Struct) -> None:
    """Write a model's files."""
    write_prototxt(folder / NET, deploy)
    copy(weights, folder / WEIGHTS)  # never a link, since `caffe train` may write over the snapshot
    save_record(folder, record)


def find_model(path: Path, task: str = "") -> tuple[Path, dict[str, Any]]:
    """The folder and record of a model, given that folder, its experiment's, or a shipped model's name."""
    folder = next((each for each in (path, path / "model", SHIPPED / path) if (each / RECORD).exists()), None)
    if folder is None:
        shipped = ", ".join(sorted(each.parent.name for each in SHIPPED.glob(f"*/{RECORD}")))
        raise PoseboxError(f"{path}: not a model: it has no {RECORD}. The shipped models are: {shipped}")
    record = read_record(folder / RECORD, "a model's record")
    if task and record.get("task") != task:
        raise PoseboxError(f"{path}: this is a {record.get('task')} model, and a {task} model is needed")
    return folder.resolve(), record  # past any link, which another run may move


def digest_model(folder: Path) -> str:
    """A fingerprint of a model's content, with that of whatever finds its joints."""
    return digest_files([*files(folder), *filter(Path.exists, files(folder / POSE))])
