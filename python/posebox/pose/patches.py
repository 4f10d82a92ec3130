"""Labelled part patches and background patches, in shuffled order (section 4)."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from posebox.formats.colours import random_lighting
from posebox.formats.database import encode_datum, write_database
from posebox.parallel import workers
from posebox.pose.photos import Photo, cut_window, window_maps
from posebox.pose.settings import Patches
from posebox.pose.views import Views
from posebox.process_pool import SharedImages, process_map
from posebox.progress import track

CLEARANCE = 0.3  # a background patch's centre is at least this many person sizes from every part
_WORTH_PROCESSES = 150_000  # fewer patches are cut about as soon as other processes could start
_BLOCK = 4096  # patches that are planned together; another number would give a seed other patches


def patch_count(part_patches: int, settings: Patches) -> int:
    """How many patches there are once the background has its share."""
    return round(part_patches / (1 - settings.background))


class Cuts(NamedTuple):
    """How to cut some patches, with every random choice made. Each array has one entry for each patch."""

    side: int
    sources: np.ndarray  # places in a sampler's `images`
    window_maps: np.ndarray
    colours: np.ndarray | None
    labels: np.ndarray


def cut_patches(images: Sequence[np.ndarray], cuts: Cuts) -> list[bytes]:
    """The planned patches as Datums."""
    patches = np.empty((len(cuts.labels), cuts.side, cuts.side, 3), np.uint8)
    for row, source in enumerate(cuts.sources.tolist()):
        patch = cut_window(images[source], cuts.window_maps[row], (cuts.side, cuts.side))
        patches[row] = patch if cuts.colours is None else cv2.transform(patch, cuts.colours[row])
    planes = np.ascontiguousarray(patches.transpose(0, 3, 1, 2))
    return list(map(encode_datum, planes, cuts.labels.tolist()))


@dataclass
class PatchSampler:
    """Chooses patches from views of people, and from scenes without people."""

    photos: Sequence[Photo]
    views: Views
    labels: np.ndarray  # views x parts; -1 where a joint is missing
    scenes: Sequence[np.ndarray]
    side: int
    settings: Patches
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self.images = [*(photo.pixels for photo in self.photos), *self.scenes]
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

    def _place_background(self) -> tuple[int, np.ndarray, np.ndarray]:
        """The source, centre and matrix of a random patch that shows no part."""
        if self.scenes and self.rng.random() >= self.settings.background_from_photos:
            scene = int(self.rng.integers(len(self.scenes)))
            flip = 1 - 2 * int(self.rng.integers(2))
            centre = self.rng.random(2) * self.scenes[scene].shape[1::-1] - 0.5
            return len(self.photos) + scene, centre, np.array([[flip, 0], [0, 1]])
        view = int(self.rng.integers(len(self.views)))
        return self.views.photo[view], self._away_from_person(view), self.views.matrix[view]

    def _plan_block(self, indices: np.ndarray) -> Cuts:
        """Make the random choices for some patches. Indices past the parts' are background."""
        # Each is first placed as a part, the last one if it is background; those are then placed again.
        views, parts = np.divmod(self._labelled.take(indices, mode="clip"), self.labels.shape[1])
        sources = self.views.photo[views]
        centres = self._parts[views, parts]
        matrices = self.views.matrix[views]
        labels = self.labels[views, parts]
        for row in np.flatnonzero(indices >= len(self._labelled)):
            sources[row], centres[row], matrices[row] = self._place_background()
            labels[row] = 0
        centres += self.rng.uniform(-1, 1, centres.shape) * self.settings.shift
        maps = window_maps(centres, matrices, (self.side, self.side))
        colours = random_lighting(len(indices), self.settings.lighting, self.rng)
        return Cuts(self.side, sources, maps, colours if self.settings.lighting else None, labels)

    def plan(self, count: int) -> Iterator[Cuts]:
        """The first `count` of all the patches in random order, in blocks."""
        order = self.rng.permutation(patch_count(len(self._labelled), self.settings))[:count]
        for start in range(0, len(order), _BLOCK):
            yield self._plan_block(order[start : start + _BLOCK])


@lru_cache(1)
def _read_once(images: SharedImages) -> list[np.ndarray]:
    return images.read()


def _cut_in_worker(images: SharedImages, cuts: Cuts) -> list[bytes]:
    return cut_patches(_read_once(images), cuts)


def write_patches(path: Path, sampler: PatchSampler, count: int) -> None:
    """Write an LMDB of the sampler's first `count` patches.

    This process makes every random choice, so the number of processes that cut cannot change the result.
    """
    with ExitStack() as stack:
        if count < _WORTH_PROCESSES or workers() == 1:
            blocks = (cut_patches(sampler.images, cuts) for cuts in sampler.plan(count))
        else:
            file = path.with_name(f"{path.name}.images")
            stack.callback(file.unlink, missing_ok=True)
            cut = partial(_cut_in_worker, SharedImages.write(file, sampler.images))
            blocks = stack.enter_context(closing(process_map(cut, sampler.plan(count))))
        write_database(path, track(chain.from_iterable(blocks), path.name, count))
