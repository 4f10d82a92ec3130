"""Telling posebox's own outputs from a user's files, so that neither is read or replaced as the other."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from posebox.errors import PoseboxError
from posebox.formats.files import digest_content, locked, read_record, replacing, write_record

# How each kind of file that we write begins. Release 0.1's pages have no generator.
PAGE = re.compile(
    rb'<!doctype html>\s*<html lang="en">\s*<meta charset="utf-8">\s*'
    rb'(<meta name="generator" content="posebox">|<meta name="viewport" [^>]*>'
    rb'<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; img-src data:; style)'
)
POSES = re.compile(rb'\[\n(\]\n$|\{"file_name": .*"box": .*"joint_names": )')
RANKS = re.compile(
    rb"(\xef\xbb\xbf)?query,rank,gallery,distance(,same(,x,y,width,height(,frame,track,start,end)?)?)?(,status)?\r?\n"
)
COCO_RESULTS = re.compile(rb'\[\n(\]\n$|\{"image_id": .*, "category_id": [^,]*, "keypoints": \[)')
COCO_IMAGES = re.compile(rb'\{"info": \{\}, "images": \[')
PLOT = re.compile(  # matplotlib's figure of our size, 7 x 4.5 inches
    rb"\x89PNG.{8}IHDR\0\0\x02\xbc\0\0\x01\xc2.{,99}Matplotlib"
    rb'|<\?xml.{,400}width="504pt" height="324pt".{,999}Matplotlib'
    rb"|\xff\xd8.{4}JFIF...\x01\0d\0d.{,999}\xff\xc0\0\x11\x08\x01\xc2\x02\xbc"
    rb"|%PDF-1.4\n%\xac\xdc.{,999}MediaBox \[ 0 0 504 324 \]",
    re.DOTALL,
)
_STAGE = re.compile(rb'\{\s*"version": \d+,\s*"stage": ')

POSES_FILE = "poses.json"
OVERLAYS = "overlays"
TRACKS = "tracks"
# An overlay is a JPEG with this comment after its header, so it is known wherever it is moved.
OVERLAY_COMMENT = b"\xff\xfe\x00\x11posebox overlay"
VIDEO_COMMENT = b"\x00\x00\x00\x17freeposebox overlay"  # a video ends with this, which players pass over
JPEG_HEADER_BYTES = 20
_OVERLAY = re.compile(rb"\xff\xd8.{18}" + re.escape(OVERLAY_COMMENT), re.DOTALL)
_OPENCV_JPEG = re.compile(bytes.fromhex("ffd8 ffe000104a46494600010100000100010000 ffdb00430002010101010102"))
_HEAD_BYTES = 8192


def begins_as(path: Path, start: re.Pattern[bytes]) -> bool:
    """Whether a file can be read, and begins so."""
    try:
        with path.open("rb", buffering=0) as file:
            return bool(start.match(file.read(_HEAD_BYTES)))
    except OSError:
        return False


def _ends_with(path: Path, end: bytes) -> bool:
    try:
        with path.open("rb") as file:
            file.seek(-len(end), os.SEEK_END)
            return file.read() == end
    except OSError:
        return False


def is_overlay_folder(folder: Path) -> bool:
    """Whether a folder is the `overlays` beside our poses.json, or beside the work towards one."""
    if folder.name != OVERLAYS:
        return False
    return begins_as(folder.parent / POSES_FILE, POSES) or (folder.parent / f".{POSES_FILE}.work").is_dir()


def is_overlay(path: Path) -> bool:
    """Whether `estimate` drew an image or a video.

    Release 0.1's overlays have no comment. They are OpenCV's JPEGs, with names like photo.png.jpg, in
    an overlay folder.
    """
    if path.suffix == ".mp4":
        return _ends_with(path, VIDEO_COMMENT)
    if path.suffix.lower() not in (".jpg", ".jpeg"):
        return False
    if begins_as(path, _OVERLAY):
        return True
    if len(path.suffixes) < 2:
        return False
    return any(map(is_overlay_folder, Path(os.path.abspath(path)).parents)) and begins_as(path, _OPENCV_JPEG)


def is_run_folder(folder: Path) -> bool:
    """Whether training or evaluating wrote a folder: all of output/, or one step's part of it."""
    if (folder / ".posebox-output").exists() or begins_as(folder / "stage.json", _STAGE):
        return True
    if folder.name != "output":  # release 0.1 did not mark it, so it is known by its name and layout
        return False
    return any(folder.glob("*/*/runs/*-????????????")) or any(folder.glob("*/shared/????????????"))


def require_ours(path: Path, start: re.Pattern[bytes] | None = None) -> None:
    """Refuse to go on if a file is in the way, unless it is empty or begins as ours of its kind do."""
    if path.parent.is_file():
        raise PoseboxError(f"{path.parent}: it is a file, and a folder is needed")
    if not path.exists():
        return
    if path.is_file() and (path.stat().st_size == 0 or (start and begins_as(path, start))):
        return
    raise PoseboxError(
        f"{path}: posebox did not write it as it now is, and will not replace it. "
        "Move it, or write to another place."
    )


def _move_in(staging: Path, folder: Path, ledger: Path | None) -> None:
    files = sorted(path for path in staging.rglob("*") if path.is_file())
    new = {path.relative_to(staging).as_posix(): digest_content(path) for path in files}
    old = read_record(ledger, "a list of files").get("files", []) if ledger and ledger.exists() else []
    unedited = {name for name, content in old if content and digest_content(folder / name) == content}
    for name, content in new.items():
        if name not in unedited and digest_content(folder / name) != content:
            require_ours(folder / name)
    if ledger:
        write_record(ledger, {"files": [*old, *new.items()]})  # if we are killed below, both are ours
    for name in new:
        with replacing(folder / name) as partial:
            shutil.move(staging / name, partial)
    for name in unedited - new.keys():
        if folder.resolve() in (folder / name).resolve().parents:
            (folder / name).unlink()
    if ledger:
        write_record(ledger, {"files": [*new.items()]})


@contextmanager
def filling(folder: Path, remember_as: str = "") -> Iterator[Path]:
    """Yield an empty folder, whose files move into `folder` if the block succeeds.

    If one of them would replace a different file, none moves. With `remember_as`, a hidden list of what was
    written stays in `folder`. The next call with that name may then replace those files, and removes the ones
    that it does not write again, unless they have been edited.
    """
    staging = folder / ".posebox.partial"
    with locked(folder / ".posebox.lock"):
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            yield staging
            _move_in(staging, folder, folder / f".posebox-{remember_as}.json" if remember_as else None)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
