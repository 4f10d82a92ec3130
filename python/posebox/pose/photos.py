"""Training photos held at the scale at which the net sees their people, and windows cut from them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from posebox.datasets.records import Box, Person
from posebox.formats.images import Size, read_image, rescale, resize, scale_points
from posebox.parallel import thread_map

MAX_SCENE_SIDE = 640  # person-free images are shrunk to this, so that a folder of large photos fits in memory
MARGIN = 5.5  # a training photo is kept to this many person sizes round its person, for the same reason


@dataclass(frozen=True)
class Photo:
    """A piece of an image, resized: the x and y factors that it was resized by, and where it began."""

    pixels: np.ndarray
    factors: np.ndarray
    origin: np.ndarray = field(default_factory=lambda: np.zeros(2))

    @staticmethod
    def cut(image: np.ndarray, window: Box | None) -> tuple[np.ndarray, np.ndarray]:
        """The part of an image that lies in a window, and at least one pixel of it; and where that begins."""
        size = np.array(image.shape[1::-1])
        low = np.clip(np.floor(window[:2] if window else (0, 0)), 0, size - 1).astype(int)
        high = np.clip(np.ceil(window[2:] if window else size), low, size - 1).astype(int) + 1
        return image[low[1] : high[1], low[0] : high[0]], low

    @classmethod
    def of(cls, image: np.ndarray, scale: float, window: Box | None = None) -> "Photo":
        """An image, or a window of it, resized by a factor."""
        pixels, origin = cls.cut(image, window)
        return cls(*rescale(pixels, scale), origin)

    @classmethod
    def stretched(cls, image: np.ndarray, size: Size, window: Box | None = None) -> "Photo":
        """The same at a width and height."""
        pixels, origin = cls.cut(image, window)
        return cls(resize(pixels, *size), np.divide(size, pixels.shape[1::-1]), origin)

    def locate(self, points: np.ndarray) -> np.ndarray:
        """Where points of the original image lie in this one."""
        return scale_points(points - self.origin, self.factors)

    def restore(self, points: np.ndarray) -> np.ndarray:
        """The inverse of `locate`."""
        return scale_points(points, 1 / self.factors) + self.origin


def read_people(people: Sequence[Person], sizes: np.ndarray, person_size: float) -> list[Photo]:
    """Read photos, each resized so that its person has the one size."""

    def read(index: int) -> Photo:
        joints = people[index].joints
        margin = MARGIN * sizes[index]
        window = (*np.nanmin(joints, 0) - margin, *np.nanmax(joints, 0) + margin)
        return Photo.of(read_image(people[index].image), person_size / sizes[index], window)

    return list(thread_map(read, range(len(people))))


def read_scene(path: Path) -> np.ndarray:
    """Read a person-free image."""
    image = read_image(path)
    return rescale(image, min(1, MAX_SCENE_SIDE / max(image.shape)))[0]


def window_maps(centres: np.ndarray, matrices: np.ndarray, size: Size) -> np.ndarray:
    """The ... x 2 x 3 maps from the pixels of windows to their images'."""
    inverse = np.linalg.inv(matrices)
    origin = centres - inverse @ np.subtract(size, 1) / 2
    return np.concatenate([inverse, origin[..., None]], axis=-1)


def cut_window(image: np.ndarray, window_map: np.ndarray, size: Size) -> np.ndarray:
    """Sample a window, repeating the image's border."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, window_map, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
