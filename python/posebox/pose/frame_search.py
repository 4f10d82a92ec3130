"""Finding the person who fills a tight box, which is stretched to the one size that the model knows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from posebox.datasets.records import Box
from posebox.formats.images import Size
from posebox.pose.photos import Photo
from posebox.pose.search import Level, Pose, Searcher, scales_round


@dataclass(frozen=True)
class FrameSearch:
    """Every box has the frame's size, so the net takes several at once."""

    searcher: Searcher
    frame: Size

    def _levels(self, crops: Sequence[np.ndarray], scale: float, window: Box | None) -> list[Level]:
        """One level of each crop."""
        scorer = self.searcher.scorer
        width, height = (round(length * scale) for length in self.frame)
        photos = [Photo.stretched(crop, (width, height), window) for crop in crops]
        pixels = [photo.pixels for photo in photos]
        maps = map(scorer.both_ways, pixels) if self.searcher.settings.flip else scorer.batch(pixels)
        return [*map(Level, photos, maps)]

    def __call__(self, crops: Sequence[np.ndarray], window: Box | None = None) -> list[Pose]:
        """The best pose in each crop, or in a window of it."""
        by_scale = [self._levels(crops, scale, window) for scale in scales_round(1, self.searcher.settings)]
        return [self.searcher.best_pose(levels) for levels in zip(*by_scale, strict=True)]
