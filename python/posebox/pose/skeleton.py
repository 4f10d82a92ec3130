"""The tree of parts: annotated joints, and the midway points between them (section 5.2)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from posebox.datasets import flic, lsp
from posebox.pose.settings import Limb

Blend = tuple[str, str, float]  # the point at this fraction of the way from one joint to another
NECK = 1  # in both of the paper's trees


@dataclass(frozen=True)
class Skeleton:
    """Part 0 is the root, with parent -1, and every other part comes after its parent."""

    joints: tuple[str, ...]
    parts: tuple[Blend, ...]
    parents: tuple[int, ...]
    pairs: tuple[tuple[str, ...], ...] = ()  # the joints that a flip swaps

    @classmethod
    def of(cls, record: dict[str, Any]) -> "Skeleton":
        """From its JSON form."""
        parts, pairs = (tuple(map(tuple, record[name])) for name in ("parts", "pairs"))
        return cls(tuple(record["joints"]), parts, tuple(record["parents"]), pairs)

    @classmethod
    def grow(
        cls, limbs: Sequence[Limb], pairs: Sequence[Sequence[str]], joints: Sequence[str] = ()
    ) -> "Skeleton":
        """The tree whose root is the first limb's start. Each limb starts at a joint already in it."""
        parts: list[Blend] = [(limbs[0].start, limbs[0].start, 0)]
        parents = [-1]
        for limb in limbs:
            start, end, steps = limb.start, limb.end, limb.steps
            if (start, start, 0) not in parts or (end, end, 0) in parts:
                raise ValueError(f"the limb from {start} to {end} must lead from the tree to a new joint")
            parents += [parts.index((start, start, 0)), *range(len(parts), len(parts) + steps - 1)]
            parts += [*((start, end, step / steps) for step in range(1, steps)), (end, end, 0)]
        named = tuple(joints) or (limbs[0].start, *(limb.end for limb in limbs))
        paired = [joint for pair in pairs for joint in pair]
        if any(len(pair) != 2 for pair in pairs) or len(set(paired) & set(named)) != len(paired):
            raise ValueError("each pair must be two of the limbs' joints, and no joint may be in two pairs")
        return cls(named, tuple(parts), tuple(parents), tuple(map(tuple, pairs)))

    @cached_property
    def edges(self) -> np.ndarray:
        """The directed edges (i, j). Child k has row 2k-2 from its parent, and row 2k-1 back to it."""
        pairs = [(parent, child) for child, parent in enumerate(self.parents) if child]
        return np.array([edge for pair in pairs for edge in (pair, pair[::-1])])

    @cached_property
    def outgoing(self) -> list[list[int]]:
        """For each part, its edges to its neighbours, in the neighbours' order."""
        return [np.flatnonzero(self.edges[:, 0] == part).tolist() for part in range(len(self.parts))]

    @cached_property
    def joint_parts(self) -> list[int]:
        """The part that is each joint."""
        return [self.parts.index((joint, joint, 0)) for joint in self.joints]

    @cached_property
    def limbs(self) -> list[list[int]]:
        """For each joint but the root, the joint above it in the tree, and itself."""
        above = (
            (self.parts[self.parents[part]][0], self.parts[part][0]) for part in self.joint_parts if part
        )
        return [[*map(self.joints.index, names)] for names in above]

    @cached_property
    def _other_side(self) -> dict[str, str]:
        swapped = {pair[side]: pair[1 - side] for pair in self.pairs for side in (0, 1)}
        return {joint: swapped.get(joint, joint) for joint in self.joints}

    @cached_property
    def mirrored_joints(self) -> list[int]:
        """The order of the joints after a flip."""
        return [self.joints.index(self._other_side[joint]) for joint in self.joints]

    @cached_property
    def mirrored_parts(self) -> dict[int, int]:
        """Each part's mirror image, for those that have one in the tree."""
        places = {blend: i for i, (a, b, f) in enumerate(self.parts) for blend in ((b, a, 1 - f), (a, b, f))}
        images = ((self._other_side[a], self._other_side[b], f) for a, b, f in self.parts)
        return {part: places[image] for part, image in enumerate(images) if image in places}

    def locate_parts(self, joints: np.ndarray) -> np.ndarray:
        """From ... x joints x 2 to ... x parts x 2. A missing joint is NaN, and so are the parts on it."""
        start, end = ([self.joints.index(part[side]) for part in self.parts] for side in (0, 1))
        fraction = np.array([part[2] for part in self.parts])[:, None]
        return joints[..., start, :] * (1 - fraction) + joints[..., end, :] * fraction

    def offsets(self, parts: np.ndarray) -> np.ndarray:
        """The position of j relative to i, for every directed edge: ... x edges x 2."""
        return parts[..., self.edges[:, 1], :] - parts[..., self.edges[:, 0], :]

    def class_starts(self, types: int) -> list[int]:
        """Each part's first class in Eq. 4's space, then the size of that space. Background is class 0."""
        return list(accumulate((types ** len(edges) for edges in self.outgoing), initial=1))

    def classes(self, edge_types: np.ndarray, types: int) -> np.ndarray:
        """From ... x edges types to ... x parts classes. A part's first neighbour varies fastest.

        A part with an edge of unknown type, -1, gets the class -1.
        """
        within = [edge_types[..., edges] @ types ** np.arange(len(edges)) for edges in self.outgoing]
        known = np.stack([edge_types[..., edges].min(-1) >= 0 for edges in self.outgoing], axis=-1)
        return np.where(known, np.stack(within, axis=-1) + self.class_starts(types)[:-1], -1)


def _body(joints: Sequence[str], head: str) -> Skeleton:
    """The limbs, of those below, whose ends are among the joints."""
    limbs = [Limb(head, "neck")]
    for side in ("right", "left"):
        limbs.append(Limb("neck", f"{side}_shoulder"))
        for start, end, steps in (
            ("shoulder", "elbow", 2),
            ("elbow", "wrist", 2),
            ("shoulder", "hip", 3),
            ("hip", "knee", 2),
            ("knee", "ankle", 2),
        ):
            if f"{side}_{end}" in joints:
                limbs.append(Limb(f"{side}_{start}", f"{side}_{end}", steps))
    pairs = [(joint, joint.replace("right", "left")) for joint in joints if joint.startswith("right")]
    return Skeleton.grow(limbs, pairs, joints)


FULL_BODY = _body(lsp.JOINTS, "head_top")
UPPER_BODY = _body(flic.JOINTS, "nose")
