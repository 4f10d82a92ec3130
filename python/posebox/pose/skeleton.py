"""The tree of parts: annotated joints, and the midway points between them (section 5.2)."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from posebox.datasets import lsp

Blend = tuple[str, str, float]  # the point at this fraction of the way from one joint to another


def other_side(name: str) -> str:
    """The name of a joint's mirror image."""
    side, _, rest = name.partition("_")
    return {"left": f"right_{rest}", "right": f"left_{rest}"}.get(side, name)


@dataclass(frozen=True)
class Skeleton:
    """Part 0 is the root, with parent -1, and every other part comes after its parent."""

    joints: tuple[str, ...]
    parts: tuple[Blend, ...]
    parents: tuple[int, ...]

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
    def mirrored_joints(self) -> list[int]:
        """The order of the joints after a flip."""
        return [self.joints.index(other_side(joint)) for joint in self.joints]

    def locate_parts(self, joints: np.ndarray) -> np.ndarray:
        """From ... x joints x 2 to ... x parts x 2."""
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
        """From ... x edges types to ... x parts classes. A part's first neighbour varies fastest."""
        within = [edge_types[..., edges] @ types ** np.arange(len(edges)) for edges in self.outgoing]
        return np.stack(within, axis=-1) + self.class_starts(types)[:-1]


def _full_body() -> Skeleton:
    parts: list[Blend] = [("head_top", "head_top", 0), ("neck", "neck", 0)]
    parents = [-1, 0]

    def extend(parent: int, start: str, end: str, steps: int) -> int:
        for step in range(1, steps + 1):
            parts.append((start, end, step / steps) if step < steps else (end, end, 0))
            parents.append(parent)
            parent = len(parts) - 1
        return parent

    for side in ("right", "left"):
        shoulder, elbow, wrist, hip, knee, ankle = (
            f"{side}_{joint}" for joint in ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
        )
        top = extend(1, "neck", shoulder, 1)
        extend(extend(top, shoulder, elbow, 2), elbow, wrist, 2)
        extend(extend(extend(top, shoulder, hip, 3), hip, knee, 2), knee, ankle, 2)
    return Skeleton(lsp.JOINTS, tuple(parts), tuple(parents))


FULL_BODY = _full_body()
