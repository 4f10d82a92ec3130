"""What a dense net trains on: fresh crops of whole people, with a target map for each head."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from posebox.pose.dense import GREY, IMAGE, PART_TARGETS, TRANSFORM, TYPE_TARGETS
from posebox.pose.patches import random_lighting
from posebox.pose.photos import Photo, cut_window, window_maps
from posebox.pose.relations import assign_types
from posebox.pose.settings import Augmentation, Crops
from posebox.pose.skeleton import Skeleton
from posebox.pose.views import make_views

IGNORED = -1
TYPE_RADIUS = 1.25  # a type is taught in the cells this near to its edge's part


@lru_cache(2)
def _epoch(seed: int, number: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, number]).permutation(count)


def _squared_distances(points: np.ndarray, side: int, cells: int) -> np.ndarray:
    """From each point to the centre of each cell of a square grid over the crop, in pixels."""
    dx, dy = np.square((np.arange(cells) + 0.5) * side / cells - 0.5 - points.T[..., None]).astype(np.float32)
    return dy[:, :, None] + dx[:, None, :]


@dataclass(frozen=True)
class CropSampler:
    """A sample depends only on its number, so a resumed run sees what an unbroken one would."""

    skeleton: Skeleton
    photos: Sequence[Photo]  # at the net's scale
    joints: np.ndarray  # in those photos' pixels
    centres: np.ndarray  # of the types, in person sizes
    sides: dict[str, int]  # of the image and the targets
    augmentation: Augmentation
    settings: Crops
    seed: int

    def _scrap(self, side: int, zoom: float, rng: np.random.Generator) -> np.ndarray:
        """A square from anywhere in any training photo, at any angle."""
        pixels, angle = self.photos[int(rng.integers(len(self.photos)))].pixels, rng.uniform(0, 2 * np.pi)
        matrix = zoom * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        centre = rng.uniform(0.2, 0.8, 2) * pixels.shape[1::-1]
        return cut_window(pixels, window_maps(centre, matrix, side), side)

    def _paint(self, pixels: np.ndarray, window_map: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The crop: among clutter or on grey, partly covered, in another light, and maybe blurred."""
        side, settings = self.sides[IMAGE], self.settings
        colour, flags = random_lighting(1, settings.lighting, rng)[0], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        cluttered = rng.random() < settings.clutter  # enlarged, so that nobody in it is of a person's size
        crop = (
            self._scrap(side, rng.uniform(2, 4), rng) if cluttered else np.full((side, side, 3), GREY, "u1")
        )
        cv2.warpAffine(
            cv2.transform(pixels, colour), window_map, (side, side), crop, flags, cv2.BORDER_TRANSPARENT
        )
        for _ in range(rng.poisson(settings.occluders)):
            size = int(rng.uniform(0.3, 0.9) * min(settings.person_size, side))
            top, left = rng.integers(side - size + 1, size=2)
            disc = cv2.circle(np.zeros((size, size), np.uint8), (size // 2, size // 2), size // 2, 1, -1)
            cv2.copyTo(self._scrap(size, 1, rng), disc, crop[top : top + size, left : left + size])
        if rng.random() < settings.blur:
            crop = cv2.GaussianBlur(crop, (0, 0), rng.uniform(0.4, 1.5), sigmaY=rng.uniform(0.4, 1.5))
        return crop

    def __call__(self, number: int) -> dict[str, np.ndarray]:
        """One row of each of the net's inputs."""
        rng, side, size = (
            np.random.default_rng([self.seed, 1, number]),
            self.sides[IMAGE],
            self.settings.person_size,
        )
        epoch, place = divmod(number, len(self.photos))
        photo = _epoch(self.seed, epoch, len(self.photos))[place]
        views = make_views(self.skeleton, self.joints, np.array([photo]), self.augmentation, rng)
        view = rng.integers(len(views))
        matrix = views.matrix[view]
        parts = views.parts[view] @ matrix.T
        middle = (np.nanmin(parts, 0) + np.nanmax(parts, 0)) / 2 + rng.normal(
            0, self.settings.shift * size, 2
        )
        crop = self._paint(
            self.photos[photo].pixels, window_maps(np.linalg.solve(matrix, middle), matrix, side), rng
        )
        parts += (side - 1) / 2 - middle

        spread = 2 * (self.settings.sigma * size) ** 2
        peaks = np.exp(np.maximum(-_squared_distances(parts, side, self.sides[PART_TARGETS]) / spread, -20))
        types = assign_types(self.skeleton.offsets(parts)[None] / size, self.centres)[0]
        cells = self.sides[TYPE_TARGETS]
        near = _squared_distances(parts, side, cells) <= (TYPE_RADIUS * side / cells) ** 2
        return {
            IMAGE: TRANSFORM(crop[None])[0],
            PART_TARGETS: np.nan_to_num(peaks, nan=IGNORED),
            TYPE_TARGETS: np.where(
                near[self.skeleton.edges[:, 0]], types[:, None, None].astype("f4"), IGNORED
            ),
        }
