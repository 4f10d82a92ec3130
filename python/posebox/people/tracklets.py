"""Linking each frame's boxes to the last frame's, by their motion and their colours.

A tracklet ends as soon as there is doubt, such as when two people cross. `joining` puts the pieces together.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import cv2
import numpy as np

from posebox.people.boxes import areas, shared_areas

PATIENCE = 0.45  # seconds for which a tracklet waits for its person
GATE = 8.0  # the highest cost of a link
DOUBT = 2.5  # a link is refused if a rival costs less than this much more
# Each of these differences costs 1. Distances are shares of the person's height.
_JITTER = 0.09
_DRIFT = 0.45  # more for each second since the person was seen
_UNKNOWN_SPEED = 0.7  # and more again, until their speed is known
_GROWTH = 0.16  # of the height's logarithm
_TINT = 0.22  # Hellinger's distance between two histograms of colour
_SHORTEST = 4  # a tracklet of fewer boxes is not cut, or two who walk together would give one a frame
_NESTED = 0.5  # of the smaller of two boxes
_THUMBNAIL = (192, 108)
_LEVELS = 5  # of each channel, in a histogram
_STRIPES = 3


def crop_of(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The pixels in a box of left, top, right and bottom; at least one."""
    size = np.array(image.shape[1::-1])
    left, top = np.clip(box[:2].round(), 0, size - 1).astype(int)
    right, bottom = np.clip(box[2:4].round(), (left + 1, top + 1), size).astype(int)
    return image[top:bottom, left:right]


def _colours(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The square roots of the histograms of some stripes of a person's middle, as one unit vector."""
    middle = cv2.resize(crop_of(image, box), (20, 16 * _STRIPES))[:, 4:-4]
    levels = (np.sqrt(middle / 256, dtype=np.float32) * _LEVELS).astype(int)
    bins = (levels @ _LEVELS ** np.arange(3)).reshape(_STRIPES, -1) + _LEVELS**3 * np.arange(_STRIPES)[
        :, None
    ]
    return np.sqrt(np.bincount(bins.ravel(), minlength=_STRIPES * _LEVELS**3) / bins.size)


def _clearness(boxes: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """From 0 to 1: how good a view of its person each box is likely to be."""
    covered = shared_areas(boxes, boxes) / np.maximum(areas(boxes), 1)[:, None]
    np.fill_diagonal(covered, 0)
    is_behind = boxes[:, None, 3] > boxes[:, 3]  # whoever stands lower in the picture is nearer
    hidden = (covered * np.where(is_behind, 0.4, 1)).max(1, initial=0)
    is_cut = ((boxes[:, :2] < 2) | (boxes[:, 2:4] > np.subtract(size, 2))).any(1)
    sharpness = np.minimum((boxes[:, 3] - boxes[:, 1]) / 128, 1) ** 0.5
    return boxes[:, 4].clip(0, 1) * (1 - hidden) ** 2 * np.where(is_cut, 0.4, 1) * sharpness


def _is_second_box(boxes: np.ndarray) -> np.ndarray:
    """Whether each box lies mostly on a far surer one, and so is likely to be of the same person."""
    shares = shared_areas(boxes, boxes) / np.maximum(np.minimum.outer(areas(boxes), areas(boxes)), 1)
    return np.asarray(((shares > _NESTED) & (boxes[:, None, 4] < 0.9 * boxes[:, 4])).any(1))


class Sight(NamedTuple):
    """What the tracker needs of one frame. It can be worked out for several frames at once."""

    boxes: np.ndarray  # rows of left, top, right, bottom and score; any further columns are carried along
    colours: np.ndarray
    clearness: np.ndarray
    thumbnail: np.ndarray
    size: tuple[int, ...]

    @classmethod
    def of(cls, image: np.ndarray, boxes: np.ndarray) -> Self:
        size = image.shape[1::-1]
        colours = np.reshape([_colours(image, box) for box in boxes], (len(boxes), _STRIPES * _LEVELS**3))
        larger = cv2.resize(image, (2 * _THUMBNAIL[0], 2 * _THUMBNAIL[1]))
        thumbnail = cv2.pyrDown(cv2.cvtColor(larger, cv2.COLOR_BGR2GRAY)).astype(np.float32)
        return cls(boxes, colours, _clearness(boxes, size), thumbnail, size)


def centres_and_heights(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of rows of left, top, right and bottom."""
    return (boxes[:, :2] + boxes[:, 2:4]) / 2, np.maximum(boxes[:, 3] - boxes[:, 1], 1)


@dataclass
class _Head:
    """The newest end of a tracklet."""

    number: int
    time: float
    centre: np.ndarray
    height: float
    colours: np.ndarray  # a running mean
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))  # in pixels a second
    length: int = 1

    def extend(self, time: float, centre: np.ndarray, height: float, colours: np.ndarray) -> None:
        share = max(1 / self.length, 0.35)
        self.velocity += share * ((centre - self.centre) / max(time - self.time, 1e-3) - self.velocity)
        self.colours += 0.3 * (colours - self.colours)
        self.height += 0.6 * (height - self.height)
        self.centre = centre
        self.time = time
        self.length += 1


class Tracker:
    """Numbers the boxes of one frame after another. Only a box that scores `sure` can begin a tracklet."""

    def __init__(self, sure: float) -> None:
        self._sure = sure
        self._heads: list[_Head] = []
        self._count = 0
        self._last = 0.0  # the time of the frame before, which counts however long ago it was
        self._thumbnail: np.ndarray | None = None

    @property
    def open(self) -> set[int]:
        """The tracklets that may still grow."""
        return {head.number for head in self._heads}

    def _follow_camera(self, sight: Sight) -> None:
        if self._thumbnail is not None:
            window = cv2.createHanningWindow(_THUMBNAIL, cv2.CV_32F)
            shift, strength = cv2.phaseCorrelate(self._thumbnail.copy(), sight.thumbnail.copy(), window)
            for head in self._heads if strength > 0.1 else ():
                head.centre = head.centre + np.multiply(shift, sight.size) / _THUMBNAIL
        self._thumbnail = sight.thumbnail

    def _costs(self, time: float, sight: Sight) -> np.ndarray:
        """tracklets x boxes."""
        centres, heights = centres_and_heights(sight.boxes)
        costs = np.empty((len(self._heads), len(centres)))
        for row, head in zip(costs, self._heads, strict=True):
            elapsed = time - head.time
            spread = _JITTER + elapsed * (_DRIFT + (_UNKNOWN_SPEED if head.length == 1 else 0))
            misses = np.linalg.norm(centres - head.centre - elapsed * head.velocity, axis=1) / head.height
            tints = 1 - sight.colours @ head.colours / np.linalg.norm(head.colours)
            row[:] = (
                (misses / spread) ** 2 + (np.log(heights / head.height) / _GROWTH) ** 2 + tints / _TINT**2
            )
            # One who was just seen comes before one who was lost.
            row += 2 * np.log(spread / _JITTER) - 1
        return costs

    def __call__(self, time: float, sight: Sight) -> np.ndarray:
        """Each box's tracklet, or -1."""
        from scipy.optimize import linear_sum_assignment  # slow to import

        self._heads = [
            head for head in self._heads if time - head.time <= PATIENCE or head.time == self._last
        ]
        self._last = time
        self._follow_camera(sight)
        centres, heights = centres_and_heights(sight.boxes)
        costs = np.minimum(self._costs(time, sight), GATE)
        numbers = np.full(len(centres), -1)
        ended = set()
        for row, column in zip(*linear_sum_assignment(costs), strict=True):
            if costs[row, column] >= GATE:
                continue
            head = self._heads[row]
            rivals = np.delete(costs[:, column], row)
            if head.length >= _SHORTEST and (rivals < min(costs[row, column] + DOUBT, GATE)).any():
                ended.add(head.number)
            else:
                head.extend(time, centres[column], heights[column], sight.colours[column])
                numbers[column] = head.number
        self._heads = [head for head in self._heads if head.number not in ended]
        may_begin = (sight.boxes[:, 4] >= self._sure) & ~_is_second_box(sight.boxes)
        for column in np.flatnonzero((numbers < 0) & may_begin):
            self._heads.append(
                _Head(self._count, time, centres[column], heights[column], sight.colours[column].copy())
            )
            numbers[column] = self._count
            self._count += 1
        return numbers
