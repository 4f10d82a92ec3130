"""Finding a person of unknown size: a rough look at each scale, and a close one where that is promising."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, count, pairwise, takewhile
from typing import NamedTuple

import numpy as np

from posebox.datasets.records import Box
from posebox.pose.decoder import Decoder
from posebox.pose.photos import Photo
from posebox.pose.score_maps import Scorer
from posebox.pose.search import Pose, bar_neck, best_pose, score_level
from posebox.pose.settings import Search

LARGEST, SMALLEST = 1.1, 1 / 6  # a person's height, as a share of the image's long side
LEAST_PIXELS = 60
STEP = 2**0.5  # between rough looks
CLOSE = (1, STEP**-0.5, STEP**0.5)  # a close look's scales, as multiples of the rough one's
MARGIN = 0.25  # its window goes this many heights beyond the rough pose


class Sighting(NamedTuple):
    """A rough pose, in the image's pixels."""

    score: float
    height: float  # that of the person looked for
    parts: np.ndarray


def heights(long_side: float) -> list[float]:
    """The heights to look for, tallest first. The last one's close look reaches the least person."""
    steps = (LARGEST * long_side / STEP**level for level in count(1))
    least = max(LEAST_PIXELS, SMALLEST * long_side)
    return [LARGEST * long_side, *takewhile(lambda height: height * CLOSE[2] > least, steps)]


@dataclass(frozen=True)
class ScaleSearch:
    """It stops at the first pose that scores `sure`, so of several people it prefers the largest."""

    scorer: Scorer
    decoder: Decoder
    settings: Search
    person_height: float  # in the net's pixels
    sure: float

    def _glance(self, image: np.ndarray, height: float, neck: Box | None) -> Sighting:
        photo = Photo.of(image, self.person_height / height)
        score, cells = self.decoder.sketch(
            bar_neck(self.scorer.unary(photo.pixels), self.scorer, photo, neck)
        )
        return Sighting(score, height, photo.restore(self.scorer.to_pixels(cells)))

    def _promising(self, image: np.ndarray, neck: Box | None) -> Iterator[Sighting]:
        """The sightings that are better than the next one, and than all before them."""
        sightings, record = (
            (self._glance(image, each, neck) for each in heights(max(image.shape[:2]))),
            -np.inf,
        )
        for sighting, following in pairwise(chain(sightings, [None])):
            if sighting and sighting.score > max(record, following.score if following else -np.inf):
                record = sighting.score
                yield sighting

    def _inspect(self, image: np.ndarray, sighting: Sighting, neck: Box | None) -> Pose:
        margin, scale = MARGIN * sighting.height, self.person_height / sighting.height
        window = (*sighting.parts.min(0) - margin, *sighting.parts.max(0) + margin)
        photos = (Photo.of(image, scale * each, window) for each in CLOSE)
        levels = (score_level(self.scorer, photo, self.settings.flip, neck) for photo in photos)
        return best_pose(self.decoder, self.scorer, levels, self.settings.refine)

    def __call__(self, image: np.ndarray, window: Box | None = None, neck: Box | None = None) -> Pose:
        """The best pose in an image or a window of it."""
        long_side = max(Photo.cut(image, window)[0].shape[:2])
        whole = Photo.of(image, min(1, CLOSE[2] * self.person_height / heights(long_side)[-1]), window)
        neck = neck and tuple(whole.locate(np.reshape(neck, (2, 2))).ravel())
        poses = []
        for sighting in self._promising(whole.pixels, neck):
            poses.append(self._inspect(whole.pixels, sighting, neck))
            if poses[-1].score >= self.sure:
                break
        keypoints, score = max(poses, key=lambda pose: pose.score)
        return Pose(np.column_stack([whole.restore(keypoints[:, :2]), keypoints[:, 2]]), score)
