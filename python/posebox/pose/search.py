"""An image's score maps at several scales, and the best pose over them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count, islice, takewhile, tee
from typing import NamedTuple

import numpy as np

from posebox.datasets.records import Box, Focus
from posebox.pose.decoder import Decoder
from posebox.pose.photos import Photo
from posebox.pose.score_maps import BARRED, ScoreMaps, Scorer
from posebox.pose.settings import Search
from posebox.pose.skeleton import NECK

WHOLE_IMAGE = Focus(window=(), length=0)
_NEIGHBOURS = np.array([(-1, 0), (0, -1), (0, 0), (1, 0), (0, 1)])  # x and y: before, at and after a cell


class Pose(NamedTuple):
    """One person, in 0-based pixels of the image given."""

    keypoints: np.ndarray  # joints x (x, y, confidence); the confidence is p(c = joint | patch) of Eq. 5
    score: float  # F of Eq. 3


class Level(NamedTuple):
    """One scale of a pyramid."""

    photo: Photo
    maps: ScoreMaps


def pyramid(search: Search, short_side: float, patch_side: int) -> list[float]:
    """The factors that an image is resized by: at least one, and none that leaves less than a patch."""
    scales = (search.first_scale * 2 ** (-level / search.levels_per_octave) for level in count())
    fitting = takewhile(lambda scale: scale * short_side >= patch_side, scales)
    return list(islice(fitting, search.levels or None)) or [search.first_scale]


def scales_round(scale: float, search: Search) -> list[float]:
    """The pyramid's levels, centred on the likeliest."""
    levels = max(1, search.levels)
    return [scale * 2 ** (((levels - 1) / 2 - level) / search.levels_per_octave) for level in range(levels)]


def bar_neck(unary: np.ndarray, scorer: Scorer, photo: Photo, neck: Box | None) -> np.ndarray:
    """Bar the neck, in place, from outside its box."""
    if neck:
        low, high = scorer.to_cells(photo.locate(np.reshape(neck, (2, 2))))
        cells = np.moveaxis(np.indices(unary.shape[1:])[::-1], 0, -1)
        unary[NECK][((cells < low - 0.5) | (cells > high + 0.5)).any(-1)] = BARRED
    return unary


def refine(unary: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Move each part, within its cell, to the top of a parabola through its log-probability on each axis."""
    last = np.subtract(unary.shape[:0:-1], 1)
    places = np.abs(last - np.abs(last - np.abs(cells[:, None] + _NEIGHBOURS)))  # reflected at the borders
    places = np.minimum(places, last)  # for an axis of one cell
    values = unary[np.arange(len(cells))[:, None], places[..., 1], places[..., 0]]
    before, own, after = values[:, :2], values[:, 2:3], values[:, 3:]
    return cells + np.clip((after - before) / np.maximum(2 * (2 * own - before - after), 1e-6), -0.5, 0.5)


def best_pose(decoder: Decoder, scorer: Scorer, levels: Iterable[Level], refined: bool) -> Pose:
    """The pose with the highest score on any one level."""
    levels = iter(levels)
    photo, maps = next(levels)
    score, pose = decoder.decode(decoder.graph.select_terms(maps))
    for level in levels:
        better = decoder.decode_above(decoder.graph.select_terms(level.maps), score)
        if better:
            photo, maps = level
            score, pose = better
    parts = scorer.skeleton.joint_parts
    cells = pose.cells[parts]
    confidence = np.exp(np.minimum(maps.unary[parts, cells[:, 1], cells[:, 0]], 0))
    points = photo.restore(scorer.to_pixels(refine(maps.unary[parts], cells) if refined else cells))
    return Pose(np.column_stack([points, confidence]), score)


@dataclass(frozen=True)
class Searcher:
    """What every way of searching needs: a net's scorer, the graph's decoder, and the model's settings."""

    scorer: Scorer
    decoder: Decoder
    settings: Search

    def levels(self, photos: Iterable[Photo], neck: Box | None = None) -> Iterator[Level]:
        """Run the net on each photo, as the level is asked for."""
        photos, again = tee(photos)
        images = (photo.pixels for photo in again)
        scored = map(self.scorer.both_ways, images) if self.settings.flip else self.scorer.levels(images)
        for photo, maps in zip(photos, scored, strict=True):
            bar_neck(maps.unary, self.scorer, photo, neck)
            yield Level(photo, maps)

    def best_pose(self, levels: Iterable[Level]) -> Pose:
        """The pose with the highest score on any one level."""
        return best_pose(self.decoder, self.scorer, levels, self.settings.refine)


def highest(poses: Iterable[Pose]) -> Pose:
    """The pose with the highest score."""
    return max(poses, key=lambda pose: pose.score)
