"""The image dependent terms at every cell of an image: Eq. 5 and Eq. 6."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from posebox.pose.skeleton import Skeleton

BARRED = -1e4  # a log-probability that no pose would choose
LOG_FLOOR = float(np.log(np.finfo(np.float32).tiny))


class ScoreMaps(NamedTuple):
    """Log-probabilities, whose last two axes are rows and columns of cells."""

    unary: np.ndarray  # parts x ...: Eq. 5
    idpr: np.ndarray  # edges x T x ...: Eq. 6


class Scorer(ABC):
    """Gives an image's score maps. Cell (0, 0) is centred on the image's top left corner."""

    skeleton: Skeleton
    stride: int
    side: int  # the net's window: an image should be no smaller

    @abstractmethod
    def __call__(self, image: np.ndarray) -> ScoreMaps:
        """The score maps of a BGR image."""

    def unary(self, image: np.ndarray) -> np.ndarray:
        """Eq. 5 alone, which may cost less."""
        return self(image).unary

    def batch(self, images: Sequence[np.ndarray]) -> list[ScoreMaps]:
        """Those of several images of one size."""
        return [*map(self, images)]

    def levels(self, images: Iterable[np.ndarray]) -> Iterator[ScoreMaps]:
        """Those of images of any sizes, such as a pyramid's levels. A net may share work among them."""
        return map(self, images)

    def to_pixels(self, cells: np.ndarray) -> np.ndarray:
        """The centres of cells."""
        return cells * self.stride - (1 - self.side % 2) / 2

    def to_cells(self, pixels: np.ndarray) -> np.ndarray:
        """The inverse of `to_pixels`, not rounded."""
        return (pixels - self.to_pixels(np.zeros(2))) / self.stride

    def _with_twin(self, image: np.ndarray, twin: np.ndarray) -> tuple[ScoreMaps, np.ndarray]:
        """An image's score maps, and the unary terms of another of its size."""
        return self(image), self(twin).unary

    def both_ways(self, image: np.ndarray) -> ScoreMaps:
        """The score maps, with the unary terms averaged with those of the mirror image."""
        spare = (self.side % 2 - image.shape[1]) % self.stride  # so that flipping takes cells to cells
        image = cv2.copyMakeBorder(image, 0, 0, 0, spare, cv2.BORDER_REPLICATE)
        maps, flipped = self._with_twin(image, cv2.flip(image, 1))
        mirrored = flipped[..., ::-1]
        for part, twin in self.skeleton.mirrored_parts.items():
            maps.unary[part] = (maps.unary[part] + mirrored[twin]) / 2
        return maps
