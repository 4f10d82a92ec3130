"""Everyone in a photo: a detector proposes boxes, and the poses in them give a second opinion."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from posebox.formats.boxes import require_in_image
from posebox.people.boxes import to_sized
from posebox.people.detector import Detector
from posebox.pose.body.finder import BodyFinder
from posebox.pose.people import FoundPerson, believed
from posebox.pose.search import Pose

Boxes = Sequence[Sequence[float]] | np.ndarray
_SURE_OF_WHOLE = 0.8  # the score with which a picture whose boxes are all doubted is itself one person


class PoseModel(Protocol):
    """Any model that finds a pose in each row of x, y, width and height."""

    threshold: float

    def in_boxes(self, image: np.ndarray, boxes: np.ndarray) -> list[Pose]: ...


def people_in_boxes(model: PoseModel, image: np.ndarray, boxes: Boxes) -> list[FoundPerson]:
    """The person in each row of x, y, width, height and perhaps a score, whatever their pose scores."""
    for box in boxes:
        require_in_image(box[:4], image)
    poses = model.in_boxes(image, np.reshape([box[:4] for box in boxes], (-1, 4)))
    return [
        FoundPerson(tuple(map(float, box[:4])), float(box[4]) if len(box) > 4 else None, *pose)
        for box, pose in zip(boxes, poses, strict=True)
    ]


def as_one_person(model: PoseModel, image: np.ndarray, doubted: np.ndarray) -> list[FoundPerson]:
    """The `doubted` boxes may fit badly round someone who fills a tight crop, in a rare pose."""
    if not len(doubted) or not isinstance(model, BodyFinder):
        return []
    whole = (0, 0, image.shape[1], image.shape[0], 0)
    return believed(people_in_boxes(model, image, [whole]), max(model.threshold, _SURE_OF_WHOLE))


def find_everyone(detector: Detector, model: PoseModel, image: np.ndarray) -> list[FoundPerson]:
    """From left to right, which is how overlays and queries number them."""
    boxes = to_sized(detector.find(image))
    people = believed(people_in_boxes(model, image, boxes), model.threshold)
    people = people or as_one_person(model, image, boxes)
    return sorted(people, key=lambda person: person.box[0] + person.box[2] / 2)
