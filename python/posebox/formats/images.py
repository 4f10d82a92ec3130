"""Images, always as height x width x 3 arrays of BGR bytes."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np

from posebox.errors import PoseboxError, reading
from posebox.formats.files import replacing

SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"}
ImageLike = str | Path | np.ndarray
Size = tuple[int, int]  # width, height


def read_image(path: Path, grey: bool = False) -> np.ndarray:
    """Decode an image as it is displayed."""
    with reading(path, "an image"):
        data = np.fromfile(path, np.uint8)
    image = cv2.imdecode(data, cv2.IMREAD_GRAYSCALE if grey else cv2.IMREAD_COLOR) if data.size else None
    if image is None:
        raise PoseboxError(f"{path}: cannot be read as an image: it is empty, cut short or of another kind")
    return image


def as_image(image: ImageLike) -> np.ndarray:
    """Read a path, or check an array."""
    if not isinstance(image, np.ndarray):
        return read_image(Path(image))
    if image.ndim != 3 or image.shape[2] != 3 or image.dtype != np.uint8 or not image.size:
        raise PoseboxError(f"an image must be height x width x 3 BGR uint8, not {image.shape} {image.dtype}")
    return image


def as_list(images: ImageLike | Iterable[ImageLike]) -> list[ImageLike]:
    """Several images, or one alone, which would otherwise be taken letter by letter or row by row."""
    if isinstance(images, str | Path) or (isinstance(images, np.ndarray) and images.ndim < 4):
        return [images]
    return list(images)


def write_image(path: Path, image: np.ndarray) -> None:
    """Encode an image in the format that its suffix names."""
    with replacing(path) as partial:
        cv2.imencode(path.suffix, image)[1].tofile(partial)


def list_images(folder: Path) -> list[Path]:
    """The images in and below a folder, sorted, without hidden files and macOS's shadow copies."""
    depth = len(folder.parts)
    found = (path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)
    shown = (p for p in found if not any(part.startswith((".", "__MACOSX")) for part in p.parts[depth:]))
    return sorted(shown, key=str)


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
