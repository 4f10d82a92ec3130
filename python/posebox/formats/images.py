"""Images, always as height x width x 3 arrays of BGR bytes."""

import io
import struct
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
from pillow_heif import register_heif_opener

from posebox.errors import PoseboxError, reading
from posebox.formats.files import replacing
from posebox.formats.folders import has_image_suffix, list_files
from posebox.formats.outputs import is_overlay_folder, is_run_folder
from posebox.limits import MAX_PIXELS, MIN_SIDE

ImageLike = str | Path | np.ndarray | Image.Image
Size = tuple[int, int]  # width, height

register_heif_opener()
# Pillow knows more, but some of those, such as EPS, are programs rather than pictures.
_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "WEBP", "TIFF", "AVIF", "HEIF", "JPEG2000")
_DAMAGED = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, LookupError, struct.error)
_TURNS = {  # what sets an image upright, by its EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def _upright(image: Image.Image) -> Image.Image:
    """An image turned as it is shown. Unlike Pillow's exif_transpose, this survives damaged EXIF."""
    with suppress(*_DAMAGED):
        return image.transpose(_TURNS[image.getexif()[ExifTags.Base.Orientation]])
    return image


def _to_bgr(image: Image.Image, name: object) -> np.ndarray:
    """The pixels of a PIL image as it is shown, without their alpha."""
    image.load()
    image = _upright(image)
    if image.mode.startswith(("I", "F")):  # one channel of more than 8 bits, which `convert` would clip
        levels = np.asarray(image)
        if image.mode == "F" or levels.min() < 0 or levels.max() > 0xFFFF:
            raise PoseboxError(f"{name}: its pixels have 32 bits; save it with 8 or 16")
        return cv2.cvtColor((levels >> 8).astype(np.uint8), cv2.COLOR_GRAY2BGR)
    if image.mode not in ("RGB", "RGBA"):
        image = image.convert("RGBA")  # a palette may have alpha
    return cv2.cvtColor(np.asarray(image), cv2.COLOR_RGB2BGR)  # which drops a fourth channel


def decode_image(data: bytes, name: object) -> np.ndarray:
    """The bytes of an image file, as it is displayed. `name` is for errors."""
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            if image.width * image.height <= MAX_PIXELS:
                return _to_bgr(image, name)
        cause = f"it has more than {MAX_PIXELS:,} pixels"
    except Image.DecompressionBombError:  # Pillow's own limit, which may be the lower one
        cause = f"it has more than {min(MAX_PIXELS, 2 * (Image.MAX_IMAGE_PIXELS or 0)):,} pixels"
    except UnidentifiedImageError:
        cause = "it is empty, cut short or of another kind"
    except _DAMAGED:
        cause = "it is cut short or damaged"
    raise PoseboxError(f"{name}: cannot be read as an image: {cause}")


def read_image(path: Path) -> np.ndarray:
    """Decode an image as it is displayed."""
    with reading(path, "an image"):
        data = path.read_bytes()
    return decode_image(data, path)


def stored_size(path: Path) -> Size:
    """An image's width and height, from its header and before any turn. A bad file's is 0 x 0."""
    with suppress(*_DAMAGED, Image.DecompressionBombError), Image.open(path, formats=_FORMATS) as image:
        return image.size
    return 0, 0


def require_size(pixels: np.ndarray, name: object) -> np.ndarray:
    """Refuse an image that is too small to show a person."""
    height, width = pixels.shape[:2]
    if min(height, width) < MIN_SIDE:
        raise PoseboxError(
            f"{name}: it is {width} x {height} pixels, and each side needs at least {MIN_SIDE}"
        )
    return pixels


def as_image(image: ImageLike) -> np.ndarray:
    """Read a path, convert a PIL image, or check an array, that is to show a person."""
    if isinstance(image, str | Path):
        return require_size(read_image(Path(image)), image)
    if isinstance(image, Image.Image):
        name = getattr(image, "filename", "") or "a PIL image"
        with reading(name, "an image", *_DAMAGED, AttributeError):
            return require_size(_to_bgr(image, name), name)
    pixels = np.asarray(image)
    if pixels.ndim != 3 or pixels.shape[2] != 3 or pixels.dtype != np.uint8:
        raise PoseboxError(
            f"an image must be height x width x 3 BGR uint8, not {pixels.shape} {pixels.dtype}"
        )
    return require_size(pixels, "an image")


def as_list(images: ImageLike | Iterable[ImageLike]) -> list[ImageLike]:
    """Several images, or one alone, which would otherwise be taken letter by letter or row by row."""
    if isinstance(images, str | Path | Image.Image) or (isinstance(images, np.ndarray) and images.ndim < 4):
        return [images]
    several = list(images)
    for image in several:
        # One may be listed for each of its boxes, and two threads cannot read its file at once.
        if isinstance(image, Image.Image):
            with suppress(*_DAMAGED, AttributeError):  # `as_image` reports these
                image.load()
    return several


def write_image(path: Path, image: np.ndarray) -> None:
    """Encode an image in the format that its suffix names."""
    with replacing(path) as partial:
        partial.write_bytes(cv2.imencode(path.suffix, image)[1].data)


def list_images(folder: Path) -> list[Path]:
    """The images in and below a folder, sorted, without hidden files and our outputs' folders."""
    files = list_files(folder, skip=lambda below: is_run_folder(below) or is_overlay_folder(below))
    return [path for path in files if has_image_suffix(path)]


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


def warp(image: np.ndarray, mapping: np.ndarray, size: Size, beyond: Sequence[float]) -> np.ndarray:
    """A view in which an image's point p lies at `mapping @ (p, 1)`. A pixel spans from n to n + 1.

    Where the view shrinks the image, blocks of pixels are averaged first, so that detail does not alias.
    """
    matrix = mapping[:, :2]
    corners = np.array([[0, 0], [size[0], 0], [0, size[1]], size]) - mapping[:, 2]
    sources = corners @ np.linalg.inv(matrix).T
    whole = np.array(image.shape[1::-1])
    block = int(np.clip(1.3 / np.sqrt(abs(np.linalg.det(matrix))), 1, whole.min()))
    low = np.clip(sources.min(0) - block, 0, whole - block).astype(int)
    blocks = np.maximum((np.minimum(sources.max(0) + 2 * block, whole) - low) // block, 1).astype(int)
    high = low + blocks * block
    piece = image[low[1] : high[1], low[0] : high[0]]
    if block > 1:
        piece = cv2.resize(piece, blocks.tolist(), interpolation=cv2.INTER_AREA)
    shift = mapping @ (*(low + block / 2), 1) - 0.5  # OpenCV counts from the centre of a pixel
    return cv2.warpAffine(piece, np.column_stack([matrix * block, shift]), size, borderValue=beyond)


def scale_points(points: np.ndarray, factors: np.ndarray | float) -> np.ndarray:
    """Where points land after resizing; whole coordinates are pixel centres."""
    return (points + 0.5) * factors - 0.5
