"""What a dense net trains on: fresh crops of whole people, with a target map for each head."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from posebox.engines.feeding import shuffled
from posebox.formats.colours import GREY, IMAGENET, random_lighting
from posebox.formats.images import Size, rescale, resize
from posebox.pose.dense import IMAGE, PART_TARGETS, TYPE_TARGETS, margin
from posebox.pose.photos import Photo, cut_window, window_maps
from posebox.pose.relations import assign_types
from posebox.pose.settings import Augmentation, Crops, Frame
from posebox.pose.skeleton import Skeleton
from posebox.pose.views import make_views

IGNORED = -1
TYPE_RADIUS = 1.25  # a type is taught in the cells this near to its edge's part
Cut = tuple[np.ndarray, np.ndarray, np.ndarray]  # a crop, its parts' places, and which are out of frame


def _squared_distances(points: np.ndarray, size: Size, cells: Size) -> np.ndarray:
    """From each point to the centre of each cell of a grid over the crop, in pixels."""
    dx, dy = (
        np.square((np.arange(count) + 0.5) * length / count - 0.5 - along[:, None]).astype(np.float32)
        for along, length, count in zip(points.T, size, cells, strict=True)
    )
    return dy[:, :, None] + dx[:, None, :]


@dataclass(frozen=True)
class CropSampler:
    """A sample depends only on its number, so a resumed run sees what an unbroken one would."""

    skeleton: Skeleton
    photos: Sequence[Photo]  # at the net's scale
    joints: np.ndarray  # in those photos' pixels
    centres: np.ndarray  # of the types, in person sizes
    sizes: dict[str, Size]  # of the image and the targets
    augmentation: Augmentation
    settings: Crops
    seed: int

    def _scrap(self, size: Size, zoom: float, rng: np.random.Generator) -> np.ndarray:
        """A piece from anywhere in any training photo, at any angle."""
        pixels = self.photos[int(rng.integers(len(self.photos)))].pixels
        angle = rng.uniform(0, 2 * np.pi)
        matrix = zoom * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        centre = rng.uniform(0.2, 0.8, 2) * pixels.shape[1::-1]
        return cut_window(pixels, window_maps(centre, matrix, size), size)

    def _spoil(self, crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The crop, partly covered and maybe blurred."""
        for _ in range(rng.poisson(self.settings.occluders)):
            side = int(rng.uniform(0.3, 0.9) * min(self.settings.person_size, *crop.shape[:2]))
            top, left = rng.integers(np.subtract(crop.shape[:2], side - 1))
            disc = cv2.circle(np.zeros((side, side), np.uint8), (side // 2, side // 2), side // 2, 1, -1)
            cv2.copyTo(self._scrap((side, side), 1, rng), disc, crop[top : top + side, left : left + side])
        if rng.random() < self.settings.blur:
            crop = cv2.GaussianBlur(crop, (0, 0), rng.uniform(0.4, 1.5), sigmaY=rng.uniform(0.4, 1.5))
        return crop

    def _cut(
        self, pixels: np.ndarray, matrix: np.ndarray, parts: np.ndarray, rng: np.random.Generator
    ) -> Cut:
        """The person near the middle, among clutter or on grey, and in another light."""
        size = self.sizes[IMAGE]
        settings = self.settings
        parts = parts @ matrix.T
        middle = (np.nanmin(parts, 0) + np.nanmax(parts, 0)) / 2
        middle += rng.normal(0, settings.shift * settings.person_size, 2)
        pixels = cv2.transform(pixels, random_lighting(1, settings.lighting, rng)[0])
        if rng.random() < settings.clutter:  # enlarged, so that nobody in it is of a person's size
            crop = self._scrap(size, rng.uniform(2, 4), rng)
        else:
            crop = np.full((size[1], size[0], 3), GREY, np.uint8)
        window_map = window_maps(np.linalg.solve(matrix, middle), matrix, size)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        cv2.warpAffine(pixels, window_map, size, crop, flags, cv2.BORDER_TRANSPARENT)
        return self._spoil(crop, rng), parts + np.subtract(size, 1) / 2 - middle, np.zeros(len(parts), bool)

    def __call__(self, number: int) -> dict[str, np.ndarray]:
        """One row of each of the net's inputs."""
        rng = np.random.default_rng([self.seed, 1, number])
        photo = shuffled(self.seed, number, len(self.photos))
        views = make_views(self.skeleton, self.joints, np.array([photo]), self.augmentation, rng)
        view = rng.integers(len(views))
        crop, parts, absent = self._cut(self.photos[photo].pixels, views.matrix[view], views.parts[view], rng)

        size = self.sizes[IMAGE]
        cells = self.sizes[TYPE_TARGETS]
        person = self.settings.person_size
        spread = 2 * (self.settings.sigma * person) ** 2
        peaks = np.exp(np.maximum(-_squared_distances(parts, size, self.sizes[PART_TARGETS]) / spread, -20))
        peaks[absent] = 0
        types = assign_types(self.skeleton.offsets(parts)[None] / person, self.centres)[0].astype(np.float32)
        near = _squared_distances(parts, size, cells) <= (TYPE_RADIUS * size[0] / cells[0]) ** 2
        return {
            IMAGE: IMAGENET(crop[None])[0],
            PART_TARGETS: np.nan_to_num(peaks, nan=IGNORED),
            TYPE_TARGETS: np.where(near[self.skeleton.edges[:, 0]], types[:, None, None], IGNORED),
        }


@dataclass(frozen=True)
class FrameSampler(CropSampler):
    """For photos that are pedestrians' boxes. They stay tight, and are padded as DenseScorer pads them."""

    frame: Frame

    def _cut(
        self, pixels: np.ndarray, matrix: np.ndarray, parts: np.ndarray, rng: np.random.Generator
    ) -> Cut:
        size = (self.frame.width, self.frame.height)
        settings = self.settings
        half = np.subtract(size, 1) / 2
        centre = half + rng.normal(0, settings.shift * settings.person_size, 2)
        if rng.random() < self.frame.truncated:  # detectors lose legs more often than heads
            kept = rng.uniform(0.5, 0.9)
            matrix = matrix / [kept ** rng.random(), kept]
            centre[1] += (1 - kept) * half[1] * (-1 if rng.random() < 0.7 else 1)
        pixels = cv2.transform(pixels, random_lighting(1, settings.lighting, rng)[0])
        crop = self._spoil(cut_window(pixels, window_maps(centre, matrix, size), size), rng)
        if rng.random() < self.frame.coarse:
            crop = resize(rescale(crop, rng.uniform(0.3, 0.7))[0], *size)
        parts = (parts - centre) @ matrix.T
        near = margin(self.sizes[IMAGE][0] // self.sizes[PART_TARGETS][0])
        right, bottom = np.subtract(self.sizes[IMAGE], size) - near
        padded = cv2.copyMakeBorder(crop, near, bottom, near, right, cv2.BORDER_CONSTANT, value=GREY)
        return padded, parts + half + near, (np.abs(parts) > half + 0.5).any(1)
