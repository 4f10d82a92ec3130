"""The sets that `people` and `body` learn from, each brought to the one form of labels that its net takes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from posebox.datasets import everyday, flic, inria, lsp
from posebox.datasets.records import Mixture, Person, Scene, Splits, Subject, overlap
from posebox.formats.joints import BODY, SIDES

JOINT_MARGIN = 0.07  # a person reaches this far beyond their joints, as a share of the long side
# On the line from the shoulders' middle (0) to the head's (1), where LSP's labellers would put these.
_NECK = 0.4
_HEAD_TOP = 1.65
_LEAST_JOINTS = 8  # fewer would say too little about a person's box
_NO_BOXES = np.empty((0, 4))


def _labelled(person: Person | Subject) -> int:
    return int(np.isfinite(person.joints[:, 0]).sum())


def middle_of(joints: np.ndarray, name: str) -> np.ndarray:
    """The point between a left joint and the right one."""
    return joints[[BODY.index(f"{side}_{name}") for side in SIDES]].mean(0)


def box_round(joints: np.ndarray) -> tuple[float, ...]:
    """The box of a person of whom only the joints are labelled."""
    low = np.nanmin(joints, 0)
    high = np.nanmax(joints, 0)
    margin = JOINT_MARGIN * max(1, *(high - low))
    return tuple(np.concatenate([low - margin, high + margin + 1]).tolist())


def _with_head(joints: np.ndarray) -> np.ndarray:
    """The neck and the top of the head, for a set that labels the face instead."""
    shoulders = middle_of(joints, "shoulder")
    ears = middle_of(joints, "ear")
    head = ears if np.isfinite(ears).all() else middle_of(joints, "eye")
    joints = joints.copy()
    for name, place in (("neck", _NECK), ("head_top", _HEAD_TOP)):
        joints[BODY.index(name)] = shoulders + place * (head - shoulders)
    return joints


def as_subject(person: Person, names: Sequence[str]) -> Subject:
    """One whose joints have these names. Those of `body` that are not among them are unknown."""
    joints = np.full((len(BODY), 2), np.nan)
    joints[[BODY.index(name) for name in names]] = person.joints
    return Subject(person.image, person.box or box_round(joints), joints, np.zeros(len(BODY), bool))


def everyday_subjects(root: Path) -> Splits[Subject]:
    """Stanford 40's."""
    return everyday.read_joints(root).each(lambda each: replace(each, joints=_with_head(each.joints)))


def _without_test(items: list, period: int) -> Splits:
    return Splits([item for number, item in enumerate(items) if number % period], items[::period], [])


def lsp_subjects(root: Path) -> Splits[Subject]:
    """LSP's training photos, of which a tenth validate, and its test photos."""
    data = lsp.read(root, person_centric=True)
    return replace(_without_test(data.train, 10), test=data.test).each(
        lambda each: as_subject(each, lsp.JOINTS)
    )


def extended_subjects(root: Path) -> Splits[Subject]:
    """LSP's extended set, of which one photo in 25 validates."""
    people = [
        each for each in lsp.read_extended(root, person_centric=True) if _labelled(each) >= _LEAST_JOINTS
    ]
    return _without_test(people, 25).each(lambda each: as_subject(each, lsp.JOINTS))


def extended_scenes(root: Path) -> Splits[Scene]:
    """Those of its training photos whose joints show the person's whole box. Nobody else is labelled."""
    whole = [each for each in extended_subjects(root).train if _labelled(each) >= len(lsp.JOINTS) - 1]
    return Splits(
        [Scene(each.image, np.array([each.box]), _NO_BOXES, is_complete=False) for each in whole], [], []
    )


def flic_subjects(root: Path) -> Splits[Subject]:
    """FLIC's training frames. The last twentieth validate, since neighbouring frames are alike."""

    def standing(person: Person) -> Subject:
        """The legs have no labels, so the box is drawn as if they hung straight down."""
        subject = as_subject(person, flic.WITH_EYES)
        joints = _with_head(subject.joints)
        hips = middle_of(joints, "hip")
        feet = np.add(hips, (0, 1.6 * np.linalg.norm(hips - middle_of(joints, "shoulder"))))
        return replace(subject, joints=joints, box=box_round(np.vstack([joints, feet])))

    people = [standing(person) for person in flic.read_own_sides(root)]
    kept = len(people) - len(people) // 20
    return Splits(people[:kept], people[kept:], [])


def empty_scenes(root: Path) -> Splits[Scene]:
    """Person-free images. A fifth of them test, and a fifth validate."""
    scenes = [Scene(image, _NO_BOXES, _NO_BOXES) for image in inria.read(root)]
    return Splits.by_number(scenes, range(len(scenes)), period=5)


def nobodies(scenes: Sequence[Scene], each: int) -> list[Subject]:
    """Boxes with nobody in them, up to `each` for a scene. They are what a detector's mistakes look like."""
    rng = np.random.default_rng(0)
    unknown = np.full((len(BODY), 2), np.nan)
    found = []
    for scene in scenes:
        people = np.concatenate([scene.boxes, scene.doubtful])
        for _ in range(each):
            height = rng.uniform(50, 240)
            size = np.minimum([height * rng.uniform(0.3, 1.2), height], 240)
            corner = rng.uniform(0, (320, 240) - size + 1)  # nearly every photo is larger than this
            box = (*corner.tolist(), *(corner + size).tolist())
            if not any(overlap(box, person) for person in people):
                found.append(Subject(scene.image, box, unknown, np.ones(len(BODY), bool)))
    return found


def without_unlabelled_joints(subjects: Mixture[Subject]) -> Mixture[Subject]:
    """A joint that no set labels is taught as absent, so that the net never makes up a place for it."""
    everyone = [subject for each in subjects.sets.values() for subject in each]
    never = np.isnan([subject.joints[:, 0] for subject in everyone]).all(0)
    if not never.any():
        return subjects
    sets = {
        name: [replace(one, absent=one.absent | never) for one in each]
        for name, each in subjects.sets.items()
    }
    return Mixture(sets, subjects.weights)
