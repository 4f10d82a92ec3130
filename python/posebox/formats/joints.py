"""Other tools' joints: their names in any usual spelling, their orders, and their arrays."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from posebox.errors import PoseboxError, some_of
from posebox.formats.annotations import Annotation
from posebox.formats.table import heading

SIDES = ("left", "right")
_OTHER = ""  # in an order, a joint that nothing here uses
_SPELLINGS = {
    "shoulder": ("sho", "shldr"), "elbow": ("elb",), "wrist": ("wri",), "hip": (), "knee": ("kne",),
    "ankle": ("ank",), "eye": (), "ear": (),
}  # fmt: skip
_NAMES = {
    "nose": "nose",
    **dict.fromkeys(("headtop", "tophead", "topofhead", "topofthehead", "crown", "top"), "head_top"),
    **dict.fromkeys(("neck", "upperneck", "headbottom"), "neck"),
    **{
        spelling: f"{side}_{part}"
        for part, shorts in _SPELLINGS.items()
        for side in SIDES
        for word in (part, *shorts)
        for spelling in (side + word, side[0] + word, word + side, word + side[0])
    },
}
_AXES = {"x": "x", "y": "y"} | dict.fromkeys(
    ("confidence", "conf", "score", "c", "visibility", "v"), "confidence"
)


def _by_side(*parts: str, sides: Sequence[str] = SIDES[::-1]) -> list[str]:
    """All of one side's joints, and then the other's."""
    return [f"{side}_{part}" for side in sides for part in parts]


def _by_part(*parts: str, sides: Sequence[str] = SIDES) -> list[str]:
    """Both of one joint, and then both of the next."""
    return [f"{side}_{part}" for part in parts for side in sides]


def _padded(names: Sequence[str], count: int) -> list[str]:
    return [*names, *[_OTHER] * (count - len(names))]


_ARMS = _by_side("shoulder", "elbow", "wrist")
_LEGS = _by_side("hip", "knee", "ankle")
LIMBS = (*_ARMS, *_LEGS)
COCO = ("nose", *_by_part("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle"))
FACE = COCO[:5]
_OPENPOSE_FACE = _by_part("eye", "ear", sides=SIDES[::-1])
_OPENPOSE_TOP = ["nose", _OTHER, *_ARMS]  # what OpenPose calls the neck is midway between the shoulders
_BODY_19 = [*_OPENPOSE_TOP, _OTHER, *_LEGS, *_OPENPOSE_FACE]
_LSP_LEGS = [*_LEGS[2::-1], *_LEGS[3:]]
_LSP_ARMS = [*_ARMS[2::-1], *_ARMS[3:]]
ORDERS: dict[str, Sequence[str]] = {
    "LSP": [*_LSP_LEGS, *_LSP_ARMS, "neck", "head_top"],
    "CrowdPose": [*COCO[5:], "head_top", "neck"],
    "AI Challenger": [*LIMBS, "head_top", "neck"],
    "CPM": ["head_top", "neck", *LIMBS],
    "OpenPose's MPI": ["head_top", "neck", *LIMBS, _OTHER],
    "MPII": [*_LSP_LEGS, _OTHER, _OTHER, "neck", "head_top", *_LSP_ARMS],
    "COCO": COCO,
    "Human3.6M": [_OTHER, *_LEGS, _OTHER, "neck", "nose", "head_top", *_ARMS[3:], *_ARMS[:3]],
    "OpenPose's COCO": [*_OPENPOSE_TOP, *_LEGS, *_OPENPOSE_FACE],
    "BODY_19": _BODY_19,
    "BODY_23": _padded(["nose", *LIMBS, *_OPENPOSE_FACE], 23),
    "COCO with feet": _padded(COCO, 23),
    "BODY_25": _padded(_BODY_19, 25),
    "BODY_25B": _padded([*COCO, "neck", "head_top"], 25),
    "Halpe": _padded([*COCO, "head_top", "neck"], 26),
    "COCO-WholeBody": _padded(COCO, 133),
    "BODY_135": _padded([*COCO, "neck", "head_top"], 135),
    "Halpe's whole body": _padded([*COCO, "head_top", "neck"], 136),
}
BODY = (*ORDERS["LSP"], *FACE)  # the joints of our model of that name
_USUAL = ("COCO", "BODY_25")  # far commoner than the other orders of their lengths
_STEP = 0.08  # in an upright body, each of shoulder, hip, knee and ankle is this share of it below the last
_MOST_RELATIVE = 1.5  # a joint may lie outside its image


def plain_name(name: str) -> str:
    """Our spelling of a joint's name: LShoulder, l_sho and "Shoulder (left)" are all left_shoulder."""
    letters = re.sub(r"[\W_]", "", name.lower())
    return _NAMES.get(letters, heading(name))


def joint_column(cell: str) -> str:
    """Our spelling of a CSV's heading: LShoulder.X and x_left_shoulder are both left_shoulder_x."""
    axes = "|".join(_AXES)
    words = re.sub(r"(?<=[a-z])(?=[XY]$)", "_", cell)
    after = re.fullmatch(rf"(?P<joint>.+?)(?P<gap>[\W_]*)(?P<axis>{axes})\W*", words, re.I)
    before = re.fullmatch(rf"(?P<axis>{axes})(?P<gap>[\W_]*)(?P<joint>.+)", words, re.I)
    for match in (after, before):
        # Without a gap, only a known joint's name shows where the axis begins.
        if match and (match["gap"] or plain_name(match["joint"]) in _NAMES.values()):
            return f"{plain_name(match['joint'])}_{_AXES[match['axis'].lower()]}"
    is_file = re.sub(r"[\W_]", "", cell.lower()) == "filename"
    return "file_name" if is_file else heading(cell)


def read_keypoints(row: Annotation) -> np.ndarray:
    """A row's joints x (x, y, confidence), from a flat list or from a list for each joint."""
    try:
        values = np.array(row.keypoints, float)
    except (TypeError, ValueError, OverflowError):
        raise PoseboxError(f"{row.place}: its keypoints must be numbers, as many for each joint") from None
    names = len(row.joint_names)
    if values.ndim == 1 and len(values) == 2 * names:
        values = values.reshape(-1, 2)
    elif values.ndim == 1 and len(values) % 3 == 0:
        values = values.reshape(-1, 3)
    if values.ndim != 2 or values.shape[1] not in (2, 3) or names not in (0, len(values)):
        joints = f"each of its {names} joints" if names else "each joint"
        raise PoseboxError(
            f"{row.place}: its keypoints must be an x, a y and a confidence for {joints}, "
            f"and they are {values.size} numbers"
        )
    if values.shape[1] == 2:  # tools without confidences put a missing joint at 0, 0
        return np.c_[values, values.any(axis=1)]
    return values


def only_found(keypoints: np.ndarray) -> np.ndarray:
    """NaN for a joint without confidence. COCO's flags 1 and 2 both count as full confidence."""
    is_found = (keypoints[:, 2] > 0) & np.isfinite(keypoints).all(axis=1)
    return np.where(is_found[:, None], np.minimum(keypoints, [np.inf, np.inf, 1]), np.nan)


def is_relative(points: np.ndarray) -> bool:
    """Whether a pose's joints, NaN where missing, are too close to 0 to be pixels."""
    known = points[np.isfinite(points).all(axis=1), :2]
    return len(known) > 1 and bool(known.any()) and bool(np.abs(known).max() <= _MOST_RELATIVE)


def require_pixels(poses: Iterable[np.ndarray], source: Path) -> None:
    """Refuse poses whose coordinates are all shares of their images."""
    if {is_relative(pose) for pose in poses} == {True}:
        raise PoseboxError(f"{source}: its coordinates lie between 0 and 1, and must be in pixels")


def resolve_names(given: Sequence[str], place: str) -> list[str]:
    """Our spellings of a body's joints. If one is lacking, then a name that is not known is refused."""
    names = [plain_name(name) for name in given]
    if "head_top" not in names:
        names = ["head_top" if name == "head" else name for name in names]
    if names[:8] == ["nose", "neck", *_ARMS]:
        names[:8] = _OPENPOSE_TOP
    known = [name for name in names if name in _NAMES.values()]
    if twice := [name for name in known if known.count(name) > 1]:
        raise PoseboxError(f"{place}: more than one of its joints is the {twice[0]}")
    lacking = [name for name in LIMBS if name not in known]
    if not {"head_top", *FACE} & set(known):
        lacking.append("head_top")
    unknown = [name for name, ours in zip(given, names, strict=True) if ours and ours not in known]
    if lacking and unknown:
        raise PoseboxError(
            f"{place}: it has no {some_of(lacking)}, and these joints' names are not known: "
            f"{some_of(unknown, 6)}. Name them like left_shoulder, LShoulder or l_sho"
        )
    return names


def _count_upright(poses: np.ndarray, order: Sequence[str]) -> int:
    """How many poses are those of someone standing, if their joints are in this order."""
    heights = poses[:, [order.index(name) for name in _by_side("shoulder", "hip", "knee", "ankle")], 1]
    steps = np.diff(heights.reshape(len(poses), 2, 4))
    least = _STEP * np.ptp(heights, axis=1)
    return int((steps > least[:, None, None]).all(axis=(1, 2)).sum())


def tell_order(poses: Sequence[np.ndarray], source: Path) -> Sequence[str]:
    """The names of unnamed joints, by their count.

    Where several tools have that count, it is the one order in which the people stand upright.
    """
    count = len(poses[0])
    fitting = [name for name, order in ORDERS.items() if len(order) == count]
    if len(fitting) > 1:
        stacked = np.array(poses)
        upright = {name: _count_upright(stacked, ORDERS[name]) for name in fitting}
        best, second, *_ = sorted(fitting, key=upright.__getitem__, reverse=True)
        if upright[best] >= max(len(poses) / 3, 3 * upright[second]):
            return ORDERS[best]
    if len(fitting) == 1 or (fitting and fitting[0] in _USUAL):
        return ORDERS[fitting[0]]
    cause = f"it could be that of {' or '.join(fitting)}" if fitting else "no known tool gives that many"
    raise PoseboxError(
        f"{source}: the order of its {count} unnamed joints cannot be told: {cause}. "
        'Name them, with "joint_names" in each entry or "keypoints" in the category'
    )
