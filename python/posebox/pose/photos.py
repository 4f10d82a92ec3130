"""Training photos held at the scale at which the net sees their people, and windows cut from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from posebox.formats.images import read_image, rescale, scale_points

MAX_SCENE_SIDE = 640  # person-free images are shrunk to this, so that a folder of large photos fits in memory


@dataclass(frozen=True)
class Photo:
    """A resized image, and the x and y factors that it was resized by."""

    pixels: np.ndarray
    factors: np.ndarray

    def locate(self, points: np.ndarray) -> np.ndarray:
        """Where points of the original image lie in this one."""
        return scale_points(points, self.factors)


def read_people(paths: Sequence[Path], scales: np.ndarray) -> list[Photo]:
    """Read photos, each resized by its own factor."""
    return [Photo(*rescale(read_image(path), scale)) for path, scale in zip(paths, scales, strict=True)]


def read_scene(path: Path) -> np.ndarray:
    """Read a person-free image."""
    image = read_image(path)
    return rescale(image, min(1, MAX_SCENE_SIDE / max(image.shape)))[0]


def window_maps(centres: np.ndarray, matrices: np.ndarray, side: int) -> np.ndarray:
    """The ... x 2 x 3 maps from the pixels of square windows to their images'."""
    inverse = np.linalg.inv(matrices)
    origin = centres - inverse.sum(-1) * (side - 1) / 2
    return np.concatenate([inverse, origin[..., None]], axis=-1)


def cut_window(image: np.ndarray, window_map: np.ndarray, side: int) -> np.ndarray:
    """Sample a window, repeating the image's border."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, window_map, (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE)
