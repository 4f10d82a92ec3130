"""Frames Labeled In Cinema (Sapp and Taskar, CVPR 2013)."""

from pathlib import Path

import numpy as np

from posebox.datasets.records import Focus, Person, PoseSet
from posebox.datasets.source import Source
from posebox.errors import reading
from posebox.formats.matlab import read_structs

SOURCE = Source(
    title="FLIC",
    variable="FLIC",
    page="https://bensapp.github.io/flic-dataset.html",
    layout="examples.mat and images/",
    marker="examples.mat",
    names=("FLIC", "flic", "FLIC.zip"),
)
COUNTS = (3987, 1016)
# Observer-centric. The neck is not labelled: it is the middle of the shoulders.
JOINTS = (
    "left_shoulder", "left_elbow", "left_wrist", "right_shoulder", "right_elbow", "right_wrist", "left_hip",
    "right_hip", "nose", "neck",
)  # fmt: skip
_COLUMNS = [0, 1, 2, 3, 4, 5, 6, 9, 16]  # of `coords`, for all but the neck
WITH_EYES = (*JOINTS[:-1], "left_eye", "right_eye")
_EYE_COLUMNS = [12, 13]
_SWAPPED = [3, 4, 5, 0, 1, 2, 7, 6, 8, 9]


def torso_focus(box: np.ndarray) -> Focus:
    """Where the paper looks for the person whose torso has this box."""
    (left, top, right, bottom), (width, height) = box, box[2:] - box[:2]
    middle = (left + right) / 2
    return Focus(
        window=(middle - 2.8 * width, top - 1.4 * width, middle + 2.8 * width, top + 2.8 * width),
        length=height,
        neck=(left - 2 * width / 3, top - height / 2, right + 2 * width / 3, bottom + height / 4),
    )


def to_observer_centric(joints: np.ndarray) -> np.ndarray:
    """Swap the sides of one pose of JOINTS, if the person faces away."""
    faces_away = joints[0, 0] < joints[3, 0] and joints[6, 0] < joints[7, 0]
    return joints[_SWAPPED] if faces_away else joints


def _person(root: Path, example: dict) -> Person:
    joints = np.asarray(example["coords"], float).T[_COLUMNS] - 1
    box = np.asarray(example["torsobox"], float) - 1
    joints = to_observer_centric(np.vstack([joints, joints[[0, 3]].mean(0)]))
    return Person(root / "images" / example["filepath"], joints, tuple(box.tolist()), torso_focus(box))


def read_own_sides(root: Path) -> list[Person]:
    """The training people as they were labelled: the joints are WITH_EYES, and left is the person's own."""
    path = root / SOURCE.marker
    columns = _COLUMNS + _EYE_COLUMNS
    examples = read_structs(path, "examples")
    with reading(path, "FLIC's examples", KeyError, IndexError, TypeError):
        return [
            Person(root / "images" / each["filepath"], np.asarray(each["coords"], float).T[columns] - 1)
            for each in examples
            if each["istrain"]
        ]


def read(root: Path) -> PoseSet:
    """The publisher's two splits. A frame may hold several people."""
    path = root / SOURCE.marker
    examples = read_structs(path, "examples")
    with reading(path, "FLIC's examples", KeyError, IndexError, TypeError):
        train, test = ([_person(root, e) for e in examples if e[split]] for split in ("istrain", "istest"))
    counts = len(train), len(test)
    caveat = "" if counts == COUNTS else "{} and {} people, where FLIC has {} and {}".format(*counts, *COUNTS)
    return PoseSet(train, test, caveat)
