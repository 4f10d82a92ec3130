"""Strict PCP and PDJ, on N x 14 x 2 joints in LSP's order. A missing (NaN) estimate is wrong."""

import numpy as np

from posebox.datasets.lsp import JOINTS

_SIDES = ("right", "left")
# Each stick's two ends, each the mean of some joints.
STICKS: dict[str, list[tuple[tuple[str, ...], ...]]] = {
    "torso": [(("right_shoulder", "left_shoulder"), ("right_hip", "left_hip"))],
    "head": [(("head_top",), ("neck",))],
    "upper_arms": [((f"{side}_shoulder",), (f"{side}_elbow",)) for side in _SIDES],
    "lower_arms": [((f"{side}_elbow",), (f"{side}_wrist",)) for side in _SIDES],
    "upper_legs": [((f"{side}_hip",), (f"{side}_knee",)) for side in _SIDES],
    "lower_legs": [((f"{side}_knee",), (f"{side}_ankle",)) for side in _SIDES],
}
PDJ_THRESHOLDS = np.arange(51) / 100
PDJ_JOINTS = ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")


def _point(joints: np.ndarray, *names: str) -> np.ndarray:
    return joints[:, [JOINTS.index(name) for name in names]].mean(1)


def _distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.linalg.norm(a - b, axis=-1)


def correct_sticks(estimate: np.ndarray, truth: np.ndarray) -> dict[str, np.ndarray]:
    """For each kind of stick, sides x N: whether both ends lie within half the true stick's length."""

    def correct(ends: tuple[tuple[str, ...], ...]) -> np.ndarray:
        error = np.maximum(*(_distance(_point(estimate, *end), _point(truth, *end)) for end in ends))
        return error <= 0.5 * _distance(*(_point(truth, *end) for end in ends))

    return {name: np.array([correct(ends) for ends in sticks]) for name, sticks in STICKS.items()}


def strict_pcp(estimate: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Percentages. The mean is over the ten sticks, so each limb counts twice."""
    correct = correct_sticks(estimate, truth)
    correct["mean"] = np.concatenate(list(correct.values()))
    return {name: 100 * float(each.mean()) for name, each in correct.items()}


def pdj_curves(estimate: np.ndarray, truth: np.ndarray) -> dict[str, np.ndarray]:
    """The percentage of each pair of joints found, at each of PDJ_THRESHOLDS times the torso's diagonal."""
    limits = PDJ_THRESHOLDS[:, None] * _distance(_point(truth, "left_shoulder"), _point(truth, "right_hip"))
    errors = _distance(estimate, truth).T
    return {
        f"{joint}s": 100 * np.mean([errors[JOINTS.index(f"{s}_{joint}")] <= limits for s in _SIDES], (0, 2))
        for joint in PDJ_JOINTS
    }


def score_poses(estimate: np.ndarray, truth: np.ndarray) -> dict[str, dict[str, float]]:
    """Strict PCP, and PDJ at 0.2."""
    pdj = {name: float(curve[20]) for name, curve in pdj_curves(estimate, truth).items()}
    return {"pcp": strict_pcp(estimate, truth), "pdj": pdj}
