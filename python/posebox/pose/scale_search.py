"""Finding a person of unknown size: a rough look at each scale, and a close one where that is promising."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, count, pairwise, takewhile
from typing import NamedTuple

import numpy as np

from posebox.datasets.records import Box, Focus
from posebox.errors import PoseboxError
from posebox.pose.decoder import NOT_FINITE
from posebox.pose.photos import Photo
from posebox.pose.search import WHOLE_IMAGE, Pose, Searcher, bar_neck, highest

LARGEST, SMALLEST = 1.1, 1 / 6  # a person's height, as a share of the image's long side
LEAST_PIXELS = 60
STEP = 2**0.5  # between rough looks
CLOSE = (1, STEP**-0.5, STEP**0.5)  # a close look's scales, as multiples of the rough one's
MARGIN = 0.25  # its window goes this many heights beyond the rough pose


class Sighting(NamedTuple):
    """A rough pose, in the image's pixels."""

    score: float
    scale: float  # the factor that the image was resized by
    parts: np.ndarray


def heights(long_side: float) -> list[float]:
    """The heights to look for, tallest first. The last one's close look reaches the least person."""
    steps = (LARGEST * long_side / STEP**level for level in count(1))
    least = max(LEAST_PIXELS, SMALLEST * long_side)
    return [LARGEST * long_side, *takewhile(lambda height: height * CLOSE[2] > least, steps)]


@dataclass(frozen=True)
class ScaleSearch:
    """It stops at the first pose that scores `sure`, so of several people it prefers the largest."""

    searcher: Searcher
    person_height: float  # in the net's pixels
    sure: float

    def scales(self, image: np.ndarray, focus: Focus) -> list[float]:
        """The factors that the rough looks resize by."""
        long_side = max(Photo.cut(image, focus.window)[0].shape[:2])
        return [self.person_height / height for height in heights(long_side)]

    def _glance(self, image: np.ndarray, scale: float, neck: Box | None) -> Sighting:
        scorer = self.searcher.scorer
        photo = Photo.of(image, scale)
        score, cells = self.searcher.decoder.sketch(bar_neck(scorer.unary(photo.pixels), scorer, photo, neck))
        return Sighting(score, scale, photo.restore(scorer.to_pixels(cells)))

    def _promising(self, image: np.ndarray, neck: Box | None) -> Iterator[Sighting]:
        """The sightings that are better than the next one, and than all before them."""
        sightings = (self._glance(image, scale, neck) for scale in self.scales(image, WHOLE_IMAGE))
        best = -np.inf
        for sighting, following in pairwise(chain(sightings, [None])):
            if sighting and sighting.score > max(best, following.score if following else -np.inf):
                best = sighting.score
                yield sighting

    def _inspect(self, image: np.ndarray, sighting: Sighting, neck: Box | None) -> Pose:
        margin = MARGIN * self.person_height / sighting.scale
        window = (*sighting.parts.min(0) - margin, *sighting.parts.max(0) + margin)
        photos = (Photo.of(image, sighting.scale * each, window) for each in CLOSE)
        return self.searcher.best_pose(self.searcher.levels(photos, neck))

    def __call__(self, image: np.ndarray, focus: Focus) -> Pose:
        """The best pose in an image, or in the window of it that is in focus."""
        whole = Photo.of(image, min(1, CLOSE[2] * self.scales(image, focus)[-1]), focus.window)
        neck = focus.neck and tuple(whole.locate(np.reshape(focus.neck, (2, 2))).ravel())
        poses = []
        for sighting in self._promising(whole.pixels, neck):
            poses.append(self._inspect(whole.pixels, sighting, neck))
            if poses[-1].score >= self.sure:
                break
        if not poses:
            raise PoseboxError(NOT_FINITE)
        keypoints, score = highest(poses)
        return Pose(np.column_stack([whole.restore(keypoints[:, :2]), keypoints[:, 2]]), score)
