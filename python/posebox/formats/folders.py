"""Finding the images and videos in folders, without taking posebox's own outputs for them."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path

from posebox.errors import PoseboxError, some_of
from posebox.formats.outputs import is_overlay, is_run_folder

SUFFIXES = {
    ".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".pgm",
    ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp",
}  # fmt: skip
VIDEO_SUFFIXES = {
    ".3gp", ".asf", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ogv",
    ".ts", ".webm", ".wmv",
}  # fmt: skip


def has_video_suffix(path: Path) -> bool:
    """Whether a file is named as a video."""
    return path.suffix.lower() in VIDEO_SUFFIXES


def has_image_suffix(path: Path) -> bool:
    """Whether a file is named as an image."""
    return path.suffix.lower() in SUFFIXES


def _walk(folder: Path, skip: Callable[[Path], bool] | None, above: tuple[Path, ...]) -> Iterator[Path]:
    real = folder.resolve()
    if real in above:  # a link has looped
        return
    for entry in list(os.scandir(folder)):
        if entry.name.startswith((".", "__MACOSX")):
            continue
        path = folder / entry.name
        if not entry.is_dir():
            yield path
        elif not (skip and skip(path)):
            yield from _walk(path, skip, (*above, real))


def list_files(folder: Path, skip: Callable[[Path], bool] | None = None) -> list[Path]:
    """The files in and below a folder, sorted, without hidden files and macOS's shadow copies.

    A folder for which `skip` is true is not entered.
    """
    return sorted(_walk(folder, skip, ()), key=str) if folder.is_dir() else []


@dataclass
class Gathered:
    """The images and videos that a user named as files or folders, and what lay among them."""

    images: dict[str, Path] = field(default_factory=dict)  # by their paths from the folder above them all
    other_files: list[Path] = field(default_factory=list)
    outputs: list[Path] = field(default_factory=list)  # posebox's own files and folders

    @property
    def notes(self) -> list[str]:
        """Sentences that count and name what was passed over."""
        kinds = {
            "file(s) whose suffix is not an image's": [*filterfalse(has_video_suffix, self.other_files)],
            "video(s), which are read only with a detector or boxes": [
                *filter(has_video_suffix, self.other_files)
            ],
            "output(s) of posebox's own": self.outputs,
        }
        return [
            f"Passed over {len(paths):,} {kind}: {some_of(path.name for path in paths)}."
            for kind, paths in kinds.items()
            if paths
        ]


def gather_images(given: Sequence[Path], videos: bool = False) -> Gathered:
    """The files that are named, and the images and perhaps videos in and below the named folders."""
    gathered = Gathered()

    def skip(folder: Path) -> bool:
        ours = is_run_folder(folder)
        if ours:
            gathered.outputs.append(folder)
        return ours

    folders = []
    images: list[Path] = []
    for path in given:
        if not path.exists():
            raise PoseboxError(f"{path}: no such file or folder")
        is_folder = path.is_dir()
        images_before = len(images)
        outputs_before = len(gathered.outputs)
        for file in list_files(path, skip) if is_folder else [path]:
            if is_folder and not (has_image_suffix(file) or (videos and has_video_suffix(file))):
                gathered.other_files.append(file)
            elif is_overlay(file):
                gathered.outputs.append(file)
            else:
                images.append(file)
        if len(images) > images_before:
            folders.append(os.path.abspath(path if is_folder else path.parent))
        elif len(gathered.outputs) == outputs_before:  # a shell's * may well name an output folder
            raise PoseboxError(" ".join([f"{path}: there are no images in it.", *gathered.notes]))
    if given and not images:
        raise PoseboxError(" ".join([f"{given[0]}: there are no images to read.", *gathered.notes]))
    if images:
        top = os.path.commonpath(folders)
        gathered.images = {os.path.relpath(image, top).replace(os.sep, "/"): image for image in images}
    return gathered
