"""Finding a person at the scales that the model was trained to search."""

import math
from dataclasses import dataclass

import numpy as np

from posebox.datasets.records import Box, Focus
from posebox.pose.photos import Photo
from posebox.pose.search import Pose, Searcher, highest, pyramid, scales_round

# The longest image, in people's heights, that a model's few levels suit, and that a whole pyramid does.
MAX_PEOPLE_FOR_LEVELS = 2
MAX_PEOPLE_FOR_PYRAMID = 8


@dataclass(frozen=True)
class UsualSearch:
    """The scales come from the size of the person in focus if that is known, and else from the settings."""

    searcher: Searcher
    person_height: float  # in the net's pixels
    focus_length: float  # the usual Focus.length in those; 0 if the model's set had none
    enough: float = math.inf  # with early exit, the score that ends the search

    def scales(self, image: np.ndarray, focus: Focus) -> list[float]:
        """The factors to resize by; none for an image that is unlike those that they were chosen on."""
        settings = self.searcher.settings
        needs_focus = settings.from_box and self.focus_length > 0
        if needs_focus and focus.length:
            return scales_round(self.focus_length / focus.length, settings)
        size = Photo.cut(image, focus.window)[0].shape[:2]
        people_long = max(size) * settings.first_scale / self.person_height
        if settings.levels:
            suits = people_long <= MAX_PEOPLE_FOR_LEVELS and not needs_focus
        else:
            suits = people_long <= MAX_PEOPLE_FOR_PYRAMID
        return pyramid(settings, min(size), self.searcher.scorer.side) if suits else []

    def _exit_early(self, photos: list[Photo], neck: Box | None) -> Pose:
        """The smallest level first, since it costs least, and each further one only while no pose is sure."""
        poses = []
        for photo in reversed(photos):
            poses.append(self.searcher.best_pose(self.searcher.levels([photo], neck)))
            if poses[-1].score >= self.enough:
                break
        return highest(poses)

    def __call__(self, image: np.ndarray, focus: Focus) -> Pose | None:
        """The best pose, or None if the usual scales do not suit the image."""
        scales = self.scales(image, focus)
        if not scales:
            return None
        photos = (Photo.of(image, scale, focus.window) for scale in scales)
        if self.enough < math.inf:
            return self._exit_early([*photos], focus.neck)
        return self.searcher.best_pose(self.searcher.levels(photos, focus.neck))
