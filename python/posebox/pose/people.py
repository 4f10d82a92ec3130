"""A person who was found in a photo, and choosing among several."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from posebox.people.boxes import areas, to_corners, to_sized

SURE_JOINT = 0.2  # the confidence from which a joint's place counts in telling two poses apart
_SAME_PLACE = 0.06  # of the smaller box's long side: two joints this near are one
_SAME_POSE = 0.6  # a pose that has this share of its sure joints in common with another is that other


class FoundPerson(NamedTuple):
    """One person of a photo. Coordinates are its pixels."""

    box: tuple[float, ...]  # x, y, width and height; empty if the whole photo was searched for one person
    box_score: float | None  # the detector's, from 0 to 1; None for a box that was given without one
    keypoints: np.ndarray  # joints x (x, y, confidence); the confidence of an absent joint is 0
    score: float  # the pose's

    def as_row(self) -> np.ndarray:
        """The box's corners and score, the pose's score, and the keypoints, for a tracker to carry."""
        return np.concatenate(
            [to_corners(np.array(self.box)), [self.box_score or 0, self.score], self.keypoints.ravel()]
        )

    @classmethod
    def of_row(cls, row: np.ndarray) -> Self:
        """The inverse of `as_row`."""
        return cls(tuple(to_sized(row[:4]).tolist()), float(row[4]), row[6:].reshape(-1, 3), float(row[5]))


def _is_repeat(person: FoundPerson, of: FoundPerson) -> bool:
    sure = person.keypoints[:, 2] >= SURE_JOINT
    reach = _SAME_PLACE * min(max(person.box[2:]), max(of.box[2:]))
    near = np.linalg.norm(person.keypoints[:, :2] - of.keypoints[:, :2], axis=1) <= reach
    return bool(sure.any() and (near & (of.keypoints[:, 2] > 0))[sure].mean() >= _SAME_POSE)


def believed(people: Sequence[FoundPerson], threshold: float) -> list[FoundPerson]:
    """Those whose pose scores enough, each once. They must be in order, the surest box first."""
    kept: list[FoundPerson] = []
    for person in people:
        if person.score >= threshold and not any(_is_repeat(person, other) for other in kept):
            kept.append(person)
    return kept


def by_prominence(boxes: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Rows of x, y, width, height and score, from the largest, surest and most central."""
    corners = to_corners(boxes)
    size = np.array(image.shape[1::-1])
    off_centre = np.linalg.norm((corners[:, :2] + corners[:, 2:4]) / 2 / size - 0.5, axis=1)
    return boxes[np.argsort(-np.sqrt(areas(corners)) * boxes[:, 4] * (1 - off_centre), kind="stable")]
