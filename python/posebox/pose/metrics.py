"""Strict PCP and PDJ, on N x joints x 2. A missing (NaN) estimate is wrong; a missing label is left out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from posebox.datasets import flic, lsp
from posebox.pose.settings import Limb

Stick = tuple[tuple[str, ...], tuple[str, ...]]  # its two ends, each the mean of some joints
PDJ_THRESHOLDS = np.arange(51) / 100
_SIDES = ("right", "left")


def distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Between points, which are the last axis."""
    return np.linalg.norm(a - b, axis=-1)


def share_within(errors: np.ndarray, limits: np.ndarray) -> float:
    """The percentage of errors within their limits, of those whose limit is known."""
    return 100 * float((errors <= limits).sum() / max(1, np.isfinite(limits).sum()))


def pdj_scores(errors: dict[str, np.ndarray], scales: dict[str, np.ndarray]) -> dict[str, Any]:
    """PDJ at 0.2, and at each of PDJ_THRESHOLDS."""
    curves = {name: [share_within(errors[name], t * scales[name]) for t in PDJ_THRESHOLDS] for name in errors}
    return {
        "pdj": {name: curve[20] for name, curve in curves.items()},
        "pdj_curves": {name: np.round(curve, 2).tolist() for name, curve in curves.items()},
    }


@dataclass(frozen=True)
class Protocol:
    """What a set scores: groups of sticks by PCP, and groups of joints by PDJ."""

    joints: tuple[str, ...]
    sticks: dict[str, list[Stick]]
    points: dict[str, list[str]]

    @classmethod
    def of(cls, joints: tuple[str, ...], limbs: Sequence[Limb]) -> "Protocol":
        """Every limb and joint of a user's skeleton."""
        sticks: dict[str, list[Stick]] = {f"{e.start}-{e.end}": [((e.start,), (e.end,))] for e in limbs}
        return cls(joints, sticks, {joint: [joint] for joint in joints})

    def ends(self, poses: np.ndarray, sticks: list[Stick]) -> np.ndarray:
        """sticks x 2 ends x N x 2."""
        return np.array(
            [[poses[:, [*map(self.joints.index, end)]].mean(1) for end in each] for each in sticks]
        )

    def strict_pcp(self, estimate: np.ndarray, truth: np.ndarray) -> dict[str, float]:
        """Both ends must lie within half the true stick's length. The mean is over sticks, not groups."""
        groups = self.sticks | {"mean": [stick for sticks in self.sticks.values() for stick in sticks]}
        pairs = {name: (self.ends(estimate, each), self.ends(truth, each)) for name, each in groups.items()}
        return {
            name: share_within(distance(found, true).max(1), 0.5 * distance(true[:, 0], true[:, 1]))
            for name, (found, true) in pairs.items()
        }

    def _scale(self, truth: np.ndarray) -> np.ndarray:
        """The torso's diagonal; without one, a third of the pose's, which is about the same."""
        if {"left_shoulder", "right_hip"} <= set(self.joints):
            return distance(*self.ends(truth, [(("left_shoulder",), ("right_hip",))])[0])
        return distance(np.nanmin(truth, 1), np.nanmax(truth, 1)) / 3

    def score(self, estimate: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
        """Strict PCP and PDJ."""
        errors = distance(estimate, truth).T
        scales = np.where(np.isnan(truth[..., 0].T), np.nan, self._scale(truth))
        rows = {name: [*map(self.joints.index, joints)] for name, joints in self.points.items()}
        pdj = pdj_scores(*({name: table[each] for name, each in rows.items()} for table in (errors, scales)))
        return {"pcp": self.strict_pcp(estimate, truth), **pdj}


def _limbs(start: str, end: str) -> list[Stick]:
    return [((f"{side}_{start}",), (f"{side}_{end}",)) for side in _SIDES]


def _pairs(*names: str) -> dict[str, list[str]]:
    return {f"{name}s": [f"{side}_{name}" for side in _SIDES] for name in names}


TORSO: Stick = (("right_shoulder", "left_shoulder"), ("right_hip", "left_hip"))
_ARMS = {"upper_arms": _limbs("shoulder", "elbow"), "lower_arms": _limbs("elbow", "wrist")}
_LEGS = {"upper_legs": _limbs("hip", "knee"), "lower_legs": _limbs("knee", "ankle")}
LSP = Protocol(
    lsp.JOINTS,
    {"torso": [TORSO], "head": [(("head_top",), ("neck",))], **_ARMS, **_LEGS},
    _pairs("shoulder", "elbow", "wrist", "hip", "knee", "ankle"),
)
FLIC = Protocol(flic.JOINTS, _ARMS, _pairs("shoulder", "elbow", "wrist"))
