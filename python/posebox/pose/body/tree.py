"""The tree of `body`. Its parts are its joints, with no midway points, and its root is the neck."""

from posebox.formats.joints import BODY, SIDES
from posebox.pose.settings import Limb
from posebox.pose.skeleton import Skeleton

_ON_EACH_SIDE = (
    ("shoulder", "elbow"), ("elbow", "wrist"), ("shoulder", "hip"), ("hip", "knee"), ("knee", "ankle"),
    ("eye", "ear"),
)  # fmt: skip


def _grow() -> Skeleton:
    limbs = [Limb("neck", "head_top"), Limb("neck", "nose")]
    for side in SIDES:
        limbs += [Limb("neck", f"{side}_shoulder"), Limb("nose", f"{side}_eye")]
        limbs += [Limb(f"{side}_{start}", f"{side}_{end}") for start, end in _ON_EACH_SIDE]
    pairs = [(joint, joint.replace("right", "left")) for joint in BODY if joint.startswith("right")]
    return Skeleton.grow(limbs, pairs, BODY)


TREE = _grow()
PART_JOINTS = [BODY.index(joint) for joint, _, _ in TREE.parts]  # the joint that each part is
