"""Where a labelled person lies in a training crop, after a random flip, turn, cut and error of their box."""

from dataclasses import dataclass

import numpy as np

from posebox.datasets.mixing import middle_of
from posebox.datasets.records import Subject
from posebox.formats.images import Size
from posebox.formats.joints import BODY, SIDES
from posebox.pose.body.framing import Framing
from posebox.pose.body.settings import Variation
from posebox.pose.body.tree import PART_JOINTS, TREE

LEFT, TOP, RIGHT, BOTTOM = range(4)
_CUT_SIDES = (0.08, 0.1, 0.08, 0.74)  # how often each side is the one that is cut
_BOX_ERROR = 0.035  # the standard deviation of each side's place, as a share of the long side
_LEAST_ROOM = 0.3  # of a torso's length: a box that ends this soon below the hips shows no legs
_LEGS = [BODY.index(f"{side}_{joint}") for side in SIDES for joint in ("knee", "ankle")]
_SHOULDERS = [BODY.index(f"{side}_shoulder") for side in SIDES]
_EDGE = 2  # a joint this many of the crop's pixels beyond what is shown still counts as there


@dataclass(frozen=True)
class View:
    """Coordinates are the crop's, in which a pixel spans from n to n + 1."""

    turn: np.ndarray
    framing: Framing
    parts: np.ndarray  # parts x 2, NaN where the place is unknown
    absent: np.ndarray  # the parts that are known not to be there
    hidden: np.ndarray | None  # the left, top, right and bottom of what a cut must hide


def _draw_turn(settings: Variation, is_flipped: bool, rng: np.random.Generator) -> np.ndarray:
    angle = 0.0
    if rng.random() < settings.tumbled:
        angle = rng.uniform(-np.pi, np.pi)
    elif rng.random() < settings.turned:
        angle = rng.normal(0, np.radians(settings.degrees))
    stretch = np.exp(rng.normal(0, 0.06)) * (-1 if is_flipped else 1)
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * (stretch, 1)


def _turned_box(box: np.ndarray, joints: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """A person fills about the ellipse in their box, and reaches at least to their joints in it."""
    half = (box[2:] - box[:2]) / 2
    middle = turn @ (box[:2] + half)
    reach = np.linalg.norm(turn * half, axis=1)
    inside = joints[((joints >= box[:2]) & (joints <= box[2:])).all(1)] @ turn.T
    points = np.vstack([middle - reach, middle + reach, inside])
    return np.concatenate([points.min(0), points.max(0)])


def _cut(box: np.ndarray, joints: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, int | None]:
    """The box of what is left of a person, and the side that was cut. A shoulder and two joints are left."""
    side = int(rng.choice(4, p=_CUT_SIDES))
    axis = side % 2
    lost = rng.uniform(0.15, 0.72 if side == BOTTOM else 0.4) * (box[axis + 2] - box[axis])
    rest = box.copy()
    rest[side] += lost if side in (LEFT, TOP) else -lost
    is_left = np.all((joints >= rest[:2]) & (joints <= rest[2:]), axis=1)
    left = joints[is_left]
    if len(left) < 3 or not is_left[_SHOULDERS].any():
        return box, None
    if side == BOTTOM:  # without its legs, a body may be much narrower
        margin = rng.uniform(0.15, 0.4) * (rest[BOTTOM] - rest[TOP])
        rest[LEFT] = max(rest[LEFT], left[:, 0].min() - margin)
        rest[RIGHT] = min(rest[RIGHT], left[:, 0].max() + margin)
    return rest, side


def _has_room_for_legs(box: np.ndarray, joints: np.ndarray) -> bool:
    """False only for someone who is upright, and whose box ends at their hips or above."""
    hips = middle_of(joints, "hip")
    across, down = hips - middle_of(joints, "shoulder")
    return not (down > abs(across) and box[BOTTOM] - hips[1] < _LEAST_ROOM * down)


def _misplace(box: np.ndarray, settings: Variation, rng: np.random.Generator) -> np.ndarray:
    """The box as a detector or a user might give it."""
    size = box[2:] - box[:2]
    growth = rng.normal(0, _BOX_ERROR, 4) * size.max()
    if rng.random() < settings.loose:
        growth += rng.uniform(0, 0.22, 4) * size.max()
        if rng.random() < 0.4:  # nearer to a square
            growth += np.tile(size.max() - size, 2) * rng.uniform(0.1, 0.5)
    return box + np.maximum(growth, -0.15 * np.tile(size, 2)) * (-1, -1, 1, 1)


def draw_view(
    subject: Subject, photo: Size | None, side: int, settings: Variation, rng: np.random.Generator
) -> View:
    """Without the `photo`'s size, nothing is taken to lie beyond it."""
    joints = subject.joints + 0.5
    absent = subject.absent.copy()
    box = np.array(subject.box, float)
    if photo:
        box = box.clip(0, np.tile(photo, 2))
        slack = 0.01 * (box[2:] - box[:2]).max()
        absent |= ((joints < -slack) | (joints > np.add(photo, slack))).any(1)
    is_flipped = rng.random() < 0.5
    if is_flipped:
        joints = joints[TREE.mirrored_joints]
        absent = absent[TREE.mirrored_joints]
    turn = _draw_turn(settings, is_flipped, rng)
    box = _turned_box(box, joints, turn)
    joints = joints @ turn.T
    cut_side = None
    if rng.random() < settings.cut:
        box, cut_side = _cut(box, joints, rng)
    if not _has_room_for_legs(box, joints):
        absent[_LEGS] |= np.isnan(joints[_LEGS, 0])

    framing = Framing.of(_misplace(box, settings, rng), side)
    joints = framing.to_crop(joints)
    shown = framing.shown.astype(float)
    hidden = None
    if cut_side is not None and rng.random() < 0.8:  # else only the box ends there, and the photo goes on
        line = np.clip(framing.to_crop(box.reshape(2, 2)).flat[cut_side], *shown[cut_side % 2 :: 2]).round()
        hidden = shown.astype(int)
        hidden[(cut_side + 2) % 4] = line
        shown[cut_side] = line
    absent |= ((joints < shown[:2] - _EDGE) | (joints > shown[2:] + _EDGE)).any(1)
    joints[absent] = np.nan
    return View(turn, framing, joints[PART_JOINTS], absent[PART_JOINTS], hidden)
