"""Labelled part patches and background patches, in shuffled order (section 4)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from posebox.formats.database import encode_datum, write_database
from posebox.pose.photos import Photo, cut_window, window_maps
from posebox.pose.settings import Patches
from posebox.pose.views import Views
from posebox.progress import track

CLEARANCE = 0.3  # a background patch's centre is at least this many person sizes from every part
_BLOCK = 4096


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
        views = zip(self.views.photo, self.views.parts, strict=True)
        self._parts = np.array([self.photos[photo].locate(parts) for photo, parts in views])
        self._labelled = np.flatnonzero(self.labels >= 0)

    def _away_from_person(self, view: int) -> np.ndarray:
        """A random point of a view's photo that is clear of the parts; failing that, the clearest tried."""
        extent = self.photos[self.views.photo[view]].pixels.shape[1::-1]
        points = self.rng.random((16, 2)) * extent - 0.5
        distances = np.nanmin(np.linalg.norm(points[:, None] - self._parts[view], axis=2), axis=1)
        return points[np.minimum(distances, CLEARANCE * self.side / self.settings.context).argmax()]

    def _place(self, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        """The image, centre, matrix and label of a patch. Indices past the parts' are background."""
        if index < len(self._labelled):
            view, part = divmod(int(self._labelled[index]), self.labels.shape[1])
            centre, label = self._parts[view, part], self.labels[view, part]
        elif self.scenes and self.rng.random() >= self.settings.background_from_photos:
            scene = self.scenes[int(self.rng.integers(len(self.scenes)))]
            flip = 1 - 2 * self.rng.integers(2)
            return scene, self.rng.random(2) * scene.shape[1::-1] - 0.5, np.diag([flip, 1.0]), 0
        else:
            view = int(self.rng.integers(len(self.views)))
            centre, label = self._away_from_person(view), 0
        return self.photos[self.views.photo[view]].pixels, centre, self.views.matrix[view], int(label)

    def sample(self, count: int) -> Iterator[tuple[np.ndarray, int]]:
        """The first `count` of all the patches in random order, each 3 x side x side, with its class."""
        order = self.rng.permutation(patch_count(len(self._labelled), self.settings))[:count]
        for start in range(0, len(order), _BLOCK):
            placed = map(self._place, order[start : start + _BLOCK].tolist())
            images, centres, matrices, labels = zip(*placed, strict=True)
            shifts = self.rng.uniform(-1, 1, (len(labels), 2)) * self.settings.shift
            maps = window_maps(np.array(centres) + shifts, np.array(matrices), (self.side, self.side))
            colours = random_lighting(len(labels), self.settings.lighting, self.rng)
            for image, window_map, colour, label in zip(images, maps, colours, labels, strict=True):
                patch = cut_window(image, window_map, (self.side, self.side))
                if self.settings.lighting:
                    patch = cv2.transform(patch, colour)
                yield np.array(cv2.split(patch)), label


def write_patches(path: Path, sampler: PatchSampler, count: int) -> None:
    """Write an LMDB of the sampler's first `count` patches."""
    patches = track(sampler.sample(count), path.name, count)
    write_database(path, (encode_datum(*patch) for patch in patches))
