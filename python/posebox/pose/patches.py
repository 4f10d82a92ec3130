"""Labelled part patches and background patches, in shuffled order (section 4)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from posebox.formats.database import encode_datum, write_database
from posebox.parallel import thread_map
from posebox.pose.photos import Photo, cut_window, window_maps
from posebox.pose.settings import Patches
from posebox.pose.views import Views
from posebox.progress import track

CLEARANCE = 0.3  # a background patch's centre is at least this many person sizes from every part
_BLOCK = 4096  # patches that are planned together; another number would give a seed other patches


def patch_count(part_patches: int, settings: Patches) -> int:
    """How many patches there are once the background has its share."""
    return round(part_patches / (1 - settings.background))


def random_lighting(count: int, strength: float, rng: np.random.Generator) -> np.ndarray:
    """count x 3 x 4 colour maps that change saturation, colour balance, contrast and brightness."""
    saturation = np.exp(rng.normal(0, strength, (count, 1, 1)))
    mix = saturation * np.eye(3) + (1 - saturation) / 3
    gain = np.exp(rng.normal(0, strength, (count, 1, 1)) + rng.normal(0, strength / 4, (count, 3, 1)))
    offset = rng.normal(0, 50 * strength, (count, 1, 1)) + 64 * (1 - gain.mean(1, keepdims=True))
    return np.concatenate([gain * mix, np.broadcast_to(offset, (count, 3, 1))], axis=2)


class Cuts(NamedTuple):
    """How to cut some patches, with every random choice made. Each field has one entry for each patch."""

    images: list[np.ndarray]
    window_maps: np.ndarray
    colours: np.ndarray
    labels: np.ndarray


@dataclass
class PatchSampler:
    """Cuts patches from views of people, and from scenes without people."""

    photos: Sequence[Photo]
    views: Views
    labels: np.ndarray  # views x parts; -1 where a joint is missing
    scenes: Sequence[np.ndarray]
    side: int
    settings: Patches
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self._parts = np.empty_like(self.views.parts)  # in the pixels of the resized photos
        for photo in np.unique(self.views.photo):
            own = self.views.photo == photo
            self._parts[own] = self.photos[photo].locate(self.views.parts[own])
        self._labelled = np.flatnonzero(self.labels >= 0)

    def _away_from_person(self, view: int) -> np.ndarray:
        """A random point of a view's photo that is clear of the parts; failing that, the clearest tried."""
        extent = self.photos[self.views.photo[view]].pixels.shape[1::-1]
        points = self.rng.random((16, 2)) * extent - 0.5
        gaps = points[:, None] - self._parts[view]
        distances = np.sqrt(np.fmin.reduce(gaps[..., 0] ** 2 + gaps[..., 1] ** 2, axis=1))
        return points[np.minimum(distances, CLEARANCE * self.side / self.settings.context).argmax()]

    def _place_background(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The image, centre and matrix of a random patch that shows no part."""
        if self.scenes and self.rng.random() >= self.settings.background_from_photos:
            scene = self.scenes[int(self.rng.integers(len(self.scenes)))]
            flip = 1 - 2 * int(self.rng.integers(2))
            return scene, self.rng.random(2) * scene.shape[1::-1] - 0.5, np.array([[flip, 0], [0, 1]])
        view = int(self.rng.integers(len(self.views)))
        photo = self.photos[self.views.photo[view]]
        return photo.pixels, self._away_from_person(view), self.views.matrix[view]

    def _plan(self, indices: np.ndarray) -> Cuts:
        """Make the random choices for some patches. Indices past the parts' are background."""
        # Each is first placed as a part, the last one if it is background; those are then placed again.
        views, parts = np.divmod(self._labelled.take(indices, mode="clip"), self.labels.shape[1])
        images = [self.photos[photo].pixels for photo in self.views.photo[views].tolist()]
        centres = self._parts[views, parts]
        matrices = self.views.matrix[views]
        labels = self.labels[views, parts]
        for row in np.flatnonzero(indices >= len(self._labelled)):
            images[row], centres[row], matrices[row] = self._place_background()
            labels[row] = 0
        centres += self.rng.uniform(-1, 1, centres.shape) * self.settings.shift
        maps = window_maps(centres, matrices, (self.side, self.side))
        return Cuts(images, maps, random_lighting(len(indices), self.settings.lighting, self.rng), labels)

    def _cut(self, cuts: Cuts) -> list[tuple[np.ndarray, int]]:
        """The planned patches, with their classes."""
        patches = np.empty((len(cuts.labels), self.side, self.side, 3), np.uint8)
        for row, (image, window_map) in enumerate(zip(cuts.images, cuts.window_maps, strict=True)):
            patch = cut_window(image, window_map, (self.side, self.side))
            patches[row] = cv2.transform(patch, cuts.colours[row]) if self.settings.lighting else patch
        planes = np.ascontiguousarray(patches.transpose(0, 3, 1, 2))
        return list(zip(planes, cuts.labels.tolist(), strict=True))

    def sample(self, count: int) -> Iterator[tuple[np.ndarray, int]]:
        """The first `count` of all the patches in random order, each 3 x side x side, with its class.

        One thread makes every random choice, so the number of threads that cut cannot change the result.
        """
        order = self.rng.permutation(patch_count(len(self._labelled), self.settings))[:count]
        plans = (self._plan(order[start : start + _BLOCK]) for start in range(0, len(order), _BLOCK))
        for patches in thread_map(self._cut, plans):
            yield from patches


def write_patches(path: Path, sampler: PatchSampler, count: int) -> None:
    """Write an LMDB of the sampler's first `count` patches."""
    patches = track(sampler.sample(count), path.name, count)
    write_database(path, (encode_datum(*patch) for patch in patches))
