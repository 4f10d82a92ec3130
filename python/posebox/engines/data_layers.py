"""The files behind Data, ImageData and HDF5Data layers, as samples that can be read in any order.

A sample depends only on its position in the run and the seed. That is why a resumed run needs no saved data
position or random state, and why several processes can each read their share of a batch.
"""

from abc import ABC, abstractmethod
from functools import cached_property, lru_cache
from pathlib import Path

import cv2
import h5py
import numpy as np
from google.protobuf.message import DecodeError

from posebox.engines.analysis.layer import Layer, refuse, show
from posebox.errors import reading
from posebox.formats.database import Database, decode_datum
from posebox.formats.files import read_text
from posebox.formats.schema import enum_name, message_class
from posebox.formats.upgrade import OLD_TRANSFORM
from posebox.formats.weights import Shape, blob_to_array

_JPEG_START = b"\xff\xd8"
_JPEG_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif")


class DataReader(ABC):
    """One data layer's samples. Means and scales of single values are left to the engine's device."""

    count: int

    def __init__(self, layer: Layer, seed: tuple[int, ...]) -> None:
        self.layer = layer
        self.seed = seed
        self.transform = layer.spec.transform_param
        self.batch_size = layer.param.batch_size
        layer.require(self.batch_size, "it needs a batch_size above 0")
        for field, _ in layer.param.ListFields():
            if field.name in OLD_TRANSFORM:
                refuse(layer.source, f"{field.name} outside transform_param, where Caffe ignores it")
        both = self.transform.mean_file and self.transform.mean_value
        layer.require(not both, "give mean_file or mean_value, not both")
        self._order = lru_cache(2)(self._shuffled)

    @abstractmethod
    def read(self, index: int) -> list[np.ndarray]:
        """One sample's value for each top."""

    def _shuffled(self, epoch: int) -> np.ndarray:
        return np.random.default_rng([*self.seed, 0, epoch]).permutation(self.count)

    def labels(self, top: str) -> set[int]:
        """Every value that a top takes."""
        place = self.layer.tops.index(top)
        return {int(value) for index in range(self.count) for value in np.unique(self.read(index)[place])}

    def has_jpegs(self) -> bool:
        """Whether the samples are stored as JPEGs."""
        return False

    @cached_property
    def _mean_image(self) -> np.ndarray:
        path = Path(self.transform.mean_file)
        with reading(path, "a mean image", DecodeError):
            mean = blob_to_array(message_class("BlobProto").FromString(path.read_bytes()))
            return mean.reshape(mean.shape[-3:])

    def _cut(self, pixels: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """Subtract the mean image, crop and mirror, given three random numbers from 0 to 1."""
        if self.transform.mean_file:
            self.layer.require(
                self._mean_image.shape == pixels.shape, f"its mean_file is not {show(pixels.shape)}"
            )
            pixels = pixels - self._mean_image
        crop = self.transform.crop_size
        if crop:
            spare = np.array(pixels.shape[1:]) - crop
            self.layer.require(
                spare.min() >= 0, f"crop_size {crop} is larger than a sample of {show(pixels.shape)}"
            )
            top, left = (draws[:2] * (spare + 1)).astype(int) if self.layer.training else spare // 2
            pixels = pixels[:, top : top + crop, left : left + crop]
        return pixels[:, :, ::-1] if self.transform.mirror and draws[2] < 0.5 else pixels

    def batch(self, number: int, share: slice = slice(None)) -> list[np.ndarray]:
        """Some rows of a run's `number`th batch, for each top."""
        draws = np.random.default_rng([*self.seed, 1, number]).random((self.batch_size, 3))
        shuffle = getattr(self.layer.param, "shuffle", False)
        samples = []
        for row in range(self.batch_size)[share]:
            epoch, index = divmod(number * self.batch_size + row, self.count)
            first, *rest = self.read(int(self._order(epoch)[index]) if shuffle else index)
            samples.append([self._cut(first, draws[row]), *rest])
        sizes = sorted({show(sample[0].shape) for sample in samples})
        self.layer.require(len(sizes) == 1, f"its samples differ in size: {' and '.join(sizes[:2])}")
        return [np.array(column) for column in zip(*samples, strict=True)][: len(self.layer.tops)]

    @cached_property
    def shapes(self) -> list[Shape]:
        """The shape of each top."""
        self.layer.require(self.count, f"{self.layer.param.source} is empty")
        shapes = [(self.batch_size, *array.shape[1:]) for array in self.batch(0, slice(1))]
        means = len(self.transform.mean_value)
        self.layer.require(
            means < 2 or means == shapes[0][1], f"{means} mean_value do not fit {show(shapes[0])}"
        )
        return shapes


def _decode(content: np.ndarray, flags: int, size: tuple[int, int] = (0, 0)) -> np.ndarray:
    """An image's planes, at a width and height if they are given. Like Caffe, this leaves both to OpenCV."""
    try:
        image = cv2.imdecode(content, flags)
    except cv2.error:
        image = None
    if image is None:
        raise ValueError("the image is empty, cut short, too large or of an unknown kind")
    if all(size):
        image = cv2.resize(image, size)
    return np.atleast_3d(image).transpose(2, 0, 1)


class LmdbReader(DataReader):
    """A Data layer."""

    def __init__(self, layer: Layer, seed: tuple[int, ...]) -> None:
        super().__init__(layer, seed)
        if enum_name(layer.param, "backend") != "LMDB":
            refuse(layer.source, "the LEVELDB backend, which is Caffe's default (backend: LMDB is the other)")
        self.database = Database.open(Path(layer.param.source))
        self.count = len(self.database)
        colour = self.transform.force_color
        grey = self.transform.force_gray
        layer.require(not (colour and grey), "give force_color or force_gray, not both")
        self.flags = cv2.IMREAD_COLOR if colour else cv2.IMREAD_GRAYSCALE if grey else cv2.IMREAD_UNCHANGED

    def read(self, index: int) -> list[np.ndarray]:
        with reading(self.layer.param.source, f"an LMDB of Datums (entry {index})", DecodeError):
            pixels, label = decode_datum(self.database[index])
            if pixels.ndim == 1:
                pixels = _decode(pixels, self.flags)
        return [pixels, np.array(label, np.float32)]

    def batch(self, number: int, share: slice = slice(None)) -> list[np.ndarray]:
        """Plain pixels that need no transform here are read all at once, which keeps up with a GPU."""
        if not (self.transform.mean_file or self.transform.crop_size or self.transform.mirror):
            rows = number * self.batch_size + np.arange(self.batch_size)[share]
            with reading(self.layer.param.source, "an LMDB of Datums", DecodeError):
                found = self.database.read_pixels((rows % self.count).tolist())
            if found is not None:
                return list(found)[: len(self.layer.tops)]
        return super().batch(number, share)

    def has_jpegs(self) -> bool:
        with reading(self.layer.param.source, "an LMDB of Datums", DecodeError):
            pixels, _ = decode_datum(self.database[0])
        return pixels.ndim == 1 and pixels[:2].tobytes() == _JPEG_START


def _lines(layer: Layer) -> list[str]:
    return [
        line.strip() for line in read_text(Path(layer.param.source), "a list").splitlines() if line.strip()
    ]


class ImageListReader(DataReader):
    """An ImageData layer: a list of lines that each have a path and a label."""

    def __init__(self, layer: Layer, seed: tuple[int, ...]) -> None:
        super().__init__(layer, seed)
        if layer.param.rand_skip:
            refuse(layer.source, "rand_skip")
        layer.require(
            bool(layer.param.new_height) == bool(layer.param.new_width), "give new_height and new_width"
        )
        with reading(layer.param.source, "lines of a path and a label"):
            self.entries = [
                (name, int(label)) for name, label in (line.rsplit(None, 1) for line in _lines(layer))
            ]
        self.count = len(self.entries)

    def labels(self, top: str) -> set[int]:
        return {label for _, label in self.entries}

    def has_jpegs(self) -> bool:
        return any(name.lower().endswith(_JPEG_SUFFIXES) for name, _ in self.entries)

    def read(self, index: int) -> list[np.ndarray]:
        name, label = self.entries[index]
        param = self.layer.param
        path = Path(param.root_folder + name)
        flags = cv2.IMREAD_COLOR if param.is_color else cv2.IMREAD_GRAYSCALE
        with reading(path, "an image"):
            pixels = _decode(np.fromfile(path, np.uint8), flags, (param.new_width, param.new_height))
        return [pixels, np.array(label, np.float32)]


class Hdf5Reader(DataReader):
    """An HDF5Data layer: a list of files, each with a data set for each top."""

    def __init__(self, layer: Layer, seed: tuple[int, ...]) -> None:
        super().__init__(layer, seed)
        self.files = _lines(layer)
        sizes: list[int] = []
        for name in self.files:
            with reading(name, f"HDF5 with {', '.join(layer.tops)}", KeyError), h5py.File(name) as file:
                rows = {len(file[top]) for top in layer.tops}
            layer.require(len(rows) == 1, f"the data sets of {name} differ in length")
            sizes += rows
        self.starts = np.cumsum([0, *sizes])
        self.count = int(self.starts[-1])
        self._load = lru_cache(2)(self._read_file)

    def _read_file(self, number: int) -> list[np.ndarray]:
        with h5py.File(self.files[number]) as file:
            return [np.asarray(file[top], np.float32) for top in self.layer.tops]

    def _shuffled(self, epoch: int) -> np.ndarray:
        """The files in a random order, and the rows within each, so that one file is in memory at a time."""
        rng = np.random.default_rng([*self.seed, 0, epoch])
        spans = (np.arange(*self.starts[i : i + 2]) for i in rng.permutation(len(self.files)))
        return np.concatenate([rng.permutation(span) for span in spans])

    def read(self, index: int) -> list[np.ndarray]:
        number = int(np.searchsorted(self.starts, index, "right")) - 1
        return [array[index - self.starts[number]] for array in self._load(number)]


READERS: dict[str, type[DataReader]] = {
    "Data": LmdbReader,
    "ImageData": ImageListReader,
    "HDF5Data": Hdf5Reader,
}


def open_reader(layer: Layer, seed: tuple[int, ...] = (0,)) -> DataReader:
    """Open a data layer's files."""
    return READERS[layer.type](layer, seed)
