"""What the detector trains on: mosaics of photos at many scales."""

from dataclasses import dataclass
from itertools import pairwise, product

import cv2
import numpy as np

from posebox.datasets.records import Mixture, Scene
from posebox.formats.colours import GREY, IMAGENET, random_lighting
from posebox.formats.images import Size, read_image, warp
from posebox.people.boxes import areas
from posebox.people.heads import IMAGE, Cells
from posebox.people.settings import Mosaics

LEAST_SHOWN = 0.25  # a person of whose box a tile shows less than this is in doubt
LEAST_LENGTH = 16  # and so is one whose long side has fewer pixels than this


def _within(points: np.ndarray, box: np.ndarray) -> np.ndarray:
    return np.all((points >= box[:2]) & (points < box[2:]), axis=1)


@dataclass(frozen=True)
class MosaicSampler:
    """A sample depends only on its number, so a resumed run sees what an unbroken one would."""

    scenes: Mixture[Scene]
    size: Size
    strides: tuple[int, ...]
    settings: Mosaics
    seed: int

    def _tiles(self, rng: np.random.Generator) -> list[np.ndarray]:
        """The left, top, right and bottom of each tile of an uneven grid."""
        count = 1 + rng.choice(3, p=np.divide(self.settings.grids, sum(self.settings.grids)))
        spans = []
        for length in self.size:
            inner = (np.arange(1, count) + rng.uniform(-0.35, 0.35, count - 1)) * length / count
            spans.append(pairwise([0, *inner.astype(int), length]))
        return [np.array([left, top, right, bottom]) for (left, right), (top, bottom) in product(*spans)]

    def _fill(
        self, scene: Scene, size: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """A tile's pixels, and the scene's sure and doubtful boxes in those, not yet cut to the tile."""
        settings = self.settings
        photo = read_image(scene.image)
        whole = np.array(photo.shape[1::-1])
        zoom = np.exp(
            rng.uniform(np.log(settings.least_zoom), np.log(settings.most_zoom)) + rng.normal(0, 0.07, 2)
        )
        factors = zoom * (size / whole).max()
        shift = rng.random(2) * (size - whole * factors)
        if rng.random() < 0.5:
            shift[0] += whole[0] * factors[0]
            factors[0] *= -1
        pixels = warp(photo, np.column_stack([np.diag(factors), shift]), (int(size[0]), int(size[1])), GREY)
        pixels = cv2.transform(pixels, random_lighting(1, settings.lighting, rng)[0])
        if rng.random() < settings.blur:
            pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.4, 1.2), sigmaY=rng.uniform(0.4, 1.2))
        corners = np.concatenate([scene.boxes, scene.doubtful]).reshape(-1, 2, 2).clip(0, whole)
        return pixels, np.sort(corners * factors + shift, axis=1).reshape(-1, 4)

    def __call__(self, number: int) -> dict[str, np.ndarray]:
        """One row of each of the net's inputs."""
        rng = np.random.default_rng([self.seed, 1, number])
        cells = Cells.over(self.size, self.strides)
        image = np.empty((self.size[1], self.size[0], 3), np.uint8)
        unlabelled = np.zeros(len(cells.centres), bool)
        people = []
        doubtful = []
        for tile in self._tiles(rng):
            scene = self.scenes.draw(rng)
            size = tile[2:] - tile[:2]
            pixels, boxes = self._fill(scene, size, rng)
            image[tile[1] : tile[3], tile[0] : tile[2]] = pixels
            shown = boxes.clip(0, np.tile(size, 2)) + np.tile(tile[:2], 2)
            is_sure = np.arange(len(boxes)) < len(scene.boxes)
            is_sure &= areas(shown) > LEAST_SHOWN * areas(boxes)
            is_sure &= (shown[:, 2:] - shown[:, :2]).max(1) >= LEAST_LENGTH
            people.append(shown[is_sure])
            doubtful.append(shown[~is_sure & (areas(shown) > 0)])
            if not scene.is_complete:
                unlabelled |= _within(cells.centres, tile) & ~_within(cells.centres, shown[0])
        targets = cells.targets(np.concatenate(people), np.concatenate(doubtful), unlabelled)
        return {IMAGE: IMAGENET(image[None])[0], **targets}
