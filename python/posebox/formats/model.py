"""A trained model's folder: net.prototxt and weights.caffemodel for stock Caffe, and model.json."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from posebox.errors import PoseboxError
from posebox.formats.files import digest_files, read_record, write_record
from posebox.formats.prototxt import Message, write_prototxt

NET, WEIGHTS, RECORD = "net.prototxt", "weights.caffemodel", "model.json"
FILES = (NET, WEIGHTS, RECORD)


def link_or_copy(source: Path, target: Path) -> None:
    """Give a file that never changes a second name, without a second copy where the disk allows it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    with suppress(OSError):
        os.link(source, target)
        return
    shutil.copyfile(source, target)


def write_model(folder: Path, task: str, deploy: Message, weights: Path, record: dict[str, Any]) -> None:
    """Write a model's files."""
    write_prototxt(folder / NET, deploy)
    link_or_copy(weights, folder / WEIGHTS)
    write_record(folder / RECORD, {"task": task, **record})


def find_model(path: Path, task: str) -> tuple[Path, dict[str, Any]]:
    """The folder and record of a model, given that folder or its experiment's."""
    folder = path if (path / RECORD).exists() else path / "model"
    if not (folder / RECORD).exists():
        raise PoseboxError(f"{path}: not a model: it has no {RECORD}")
    record = read_record(folder / RECORD, "a model's record")
    if record.get("task") != task:
        raise PoseboxError(f"{path}: this is a {record.get('task')} model, and a {task} model is needed")
    return folder.resolve(), record  # past any link, which another run may move


def digest_model(folder: Path) -> str:
    """A fingerprint of a model's content."""
    return digest_files(folder / name for name in FILES)
