"""Leeds Sports Poses (Johnson and Everingham, BMVC 2010)."""

from pathlib import Path

import numpy as np

from posebox.datasets.records import Person, PoseSet
from posebox.datasets.source import Source
from posebox.errors import PoseboxError
from posebox.formats.matlab import read_matrix

SOURCE = Source(
    title="LSP",
    variable="LSP",
    page="http://www.comp.leeds.ac.uk/mat4saj/lsp.html",
    layout="joints.mat and images/im0001.jpg to im2000.jpg",
    marker="joints.mat",
    names=("lsp", "lsp_dataset", "lsp_dataset.zip"),
)
EXTENDED = Source(
    title="LSP's extended set",
    variable="LSPET",
    page="http://www.comp.leeds.ac.uk/mat4saj/lspet.html",
    layout="joints.mat and images/im00001.jpg to im10000.jpg",
    marker="joints.mat",
    names=("lspet", "lspet_dataset", "lspet_dataset.zip"),
)
COUNT = 2000
# In observer-centric labels "right" is the side that would be their right if the person faced the camera.
JOINTS = (
    "right_ankle", "right_knee", "right_hip", "left_hip", "left_knee", "left_ankle", "right_wrist",
    "right_elbow", "right_shoulder", "left_shoulder", "left_elbow", "left_wrist", "neck", "head_top",
)  # fmt: skip
FROM_CPM = [10, 9, 8, 11, 12, 13, 4, 3, 2, 5, 6, 7, 1, 0]  # where each of them is in CPM's order


def to_observer_centric(joints: np.ndarray) -> np.ndarray:
    """Swap the legs, and apart from them the arms, that lie on the wrong side of an upright torso.

    The last axis is x and y, and then whatever goes with a joint.
    """
    joints = joints.copy()
    down = joints[:, 2:4].mean(1) - joints[:, 8:10].mean(1)
    rightwards = np.stack([down[:, 1], -down[:, 0]], axis=1)
    for first in (0, 6):  # six joints from one end of the limbs to the other; the middle two join the torso
        limbs = joints[:, first : first + 6]
        swapped = ((limbs[:, 2, :2] - limbs[:, 3, :2]) * rightwards).sum(1) > 0
        limbs[swapped] = limbs[swapped, ::-1]
    return joints


def read(root: Path, person_centric: bool = False) -> PoseSet:
    """The first half of the images trains, and the second tests."""
    path = root / "joints.mat"
    labels = read_matrix(path, "joints")
    if labels.ndim != 3 or labels.shape[:2] != (3, len(JOINTS)) or not np.isfinite(labels).all():
        raise PoseboxError(f"{path}: joints must be 3 x 14 x N finite numbers; it is {labels.shape}")
    joints = labels.T[:, :, :2] - 1
    joints = joints if person_centric else to_observer_centric(joints)
    people = [Person(root / "images" / f"im{i + 1:04d}.jpg", pose) for i, pose in enumerate(joints)]
    caveat = "" if len(people) == COUNT else f"{len(people)} images, where LSP has {COUNT}"
    return PoseSet(people[: len(people) // 2], people[len(people) // 2 :], caveat)


def read_extended(root: Path, person_centric: bool = False) -> list[Person]:
    """More people to train on (Johnson and Everingham, CVPR 2011). Their hidden joints have no labels."""
    path = root / "joints.mat"
    labels = read_matrix(path, "joints")
    if labels.ndim != 3 or labels.shape[:2] != (len(JOINTS), 3):
        raise PoseboxError(f"{path}: the extended set's joints must be 14 x 3 x N; it is {labels.shape}")
    points, visible = np.split(labels.transpose(2, 0, 1), [2], axis=2)
    joints = np.where((visible > 0) | (points > 1).all(2, keepdims=True), points - 1, np.nan)
    joints = joints if person_centric else to_observer_centric(joints)
    return [Person(root / "images" / f"im{i + 1:05d}.jpg", pose) for i, pose in enumerate(joints)]


def has_torso(person: Person) -> bool:
    """Whether their shoulders and hips are labelled, which tell the observer's sides and their size."""
    return bool(np.isfinite(person.joints[[2, 3, 8, 9]]).all())
