"""Images, always as height x width x 3 arrays of BGR bytes."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from posebox.errors import PoseboxError, reading
from posebox.formats.files import replacing
from posebox.limits import MAX_PIXELS, MIN_SIDE

# OpenCV may not read the last few, but a photo that is passed over in silence would be worse than an error.
SUFFIXES = {
    ".bmp", ".jfif", ".jpe", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp",
    ".avif", ".gif", ".heic", ".heif",
}  # fmt: skip
ImageLike = str | Path | np.ndarray
Size = tuple[int, int]  # width, height


def read_image(path: Path, grey: bool = False) -> np.ndarray:
    """Decode an image as it is displayed."""
    with reading(path, "an image"):
        data = np.frombuffer(path.read_bytes(), np.uint8)
    try:
        image = cv2.imdecode(data, cv2.IMREAD_GRAYSCALE if grey else cv2.IMREAD_COLOR) if data.size else None
    except cv2.error as error:
        cause = f"it has more than {MAX_PIXELS:,} pixels" if "IO_MAX_IMAGE" in error.err else error.err
        raise PoseboxError(f"{path}: cannot be read as an image: {cause}") from error
    if image is None:
        raise PoseboxError(f"{path}: cannot be read as an image: it is empty, cut short or of another kind")
    return image


def as_image(image: ImageLike) -> np.ndarray:
    """Read a path, or check an array, that is to show a person."""
    pixels, name = (
        (read_image(Path(image)), image) if isinstance(image, str | Path) else (np.asarray(image), "an image")
    )
    if pixels.ndim != 3 or pixels.shape[2] != 3 or pixels.dtype != np.uint8:
        raise PoseboxError(
            f"an image must be height x width x 3 BGR uint8, not {pixels.shape} {pixels.dtype}"
        )
    if min(height := len(pixels), width := pixels.shape[1]) < MIN_SIDE:
        raise PoseboxError(
            f"{name}: it is {width} x {height} pixels, and each side needs at least {MIN_SIDE}"
        )
    return pixels


def as_list(images: ImageLike | Iterable[ImageLike]) -> list[ImageLike]:
    """Several images, or one alone, which would otherwise be taken letter by letter or row by row."""
    if isinstance(images, str | Path) or (isinstance(images, np.ndarray) and images.ndim < 4):
        return [images]
    return list(images)


def write_image(path: Path, image: np.ndarray) -> None:
    """Encode an image in the format that its suffix names."""
    with replacing(path) as partial:
        partial.write_bytes(cv2.imencode(path.suffix, image)[1].data)


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # a link has looped
        return
    for entry in list(os.scandir(folder)):
        if not entry.name.startswith((".", "__MACOSX")):
            if entry.is_dir():
                yield from _walk(folder / entry.name, (*above, real))
            elif (path := folder / entry.name).suffix.lower() in SUFFIXES:
                yield path


def list_images(folder: Path) -> list[Path]:
    """The images in and below a folder, sorted, without hidden files and macOS's shadow copies."""
    return sorted(_walk(folder, ()), key=str) if folder.is_dir() else []


def gather_images(given: Sequence[Path], without: Path | None = None) -> dict[str, Path]:
    """The images that a user names as files or folders, by their paths from the folder above them all."""
    folders, images, left_out = [], [], f"{os.path.abspath(without)}{os.sep}" if without else ""
    for path in given:
        if not path.exists():
            raise PoseboxError(f"{path}: no such file or folder")
        folders.append(os.path.abspath(path if path.is_dir() else path.parent))
        found = list_images(path) if path.is_dir() else [path]
        found = [image for image in found if not (left_out and os.path.abspath(image).startswith(left_out))]
        if not found:
            raise PoseboxError(f"{path}: there are no images in it")
        images += found
    top = os.path.commonpath(folders)
    return {os.path.relpath(image, top): image for image in images}


def short_names(paths: Sequence[Path]) -> list[str]:
    """The files' names, with as few of the folders above them as tells them all apart."""
    distinct, depth = set(paths), 1
    while len({path.parts[-depth:] for path in distinct}) < len(distinct):
        depth += 1
    return [Path(*path.parts[-depth:]).as_posix() for path in paths]


def resize(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resize, averaging when shrinking so that fine detail does not alias."""
    shrinks = width * height < image.shape[0] * image.shape[1]
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def rescale(image: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """Resize by a factor. Also gives the exact x and y factors, after rounding to whole pixels."""
    size = np.array(image.shape[1::-1])
    width, height = np.maximum(1, np.rint(size * scale)).astype(int)
    return resize(image, width, height), np.array([width, height]) / size


def scale_points(points: np.ndarray, factors: np.ndarray | float) -> np.ndarray:
    """Where points land after resizing; whole coordinates are pixel centres."""
    return (points + 0.5) * factors - 0.5
