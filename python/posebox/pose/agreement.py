"""PCKh against another model's joints, and whether confidence foretells it. Joints are in LSP's order."""

from itertools import pairwise

import numpy as np

from posebox.datasets.lsp import JOINTS
from posebox.pose.metrics import LSP, distance

BANDS = (0, 0.2, 0.4, 0.6, 0.8, 1)
Rows = dict[str, dict[str, float]]


def head_errors(estimate: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each joint's error, in lengths of the line from the neck to the top of the head."""
    head = distance(truth[:, JOINTS.index("head_top")], truth[:, JOINTS.index("neck")])
    return distance(estimate[..., :2], truth) / np.maximum(head, 1e-6)[:, None]


def head_hits(estimate: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Which joints are within half of that."""
    return head_errors(estimate, truth) <= 0.5


def pckh(hits: np.ndarray) -> dict[str, float]:
    """The percentage of hits, for each kind of joint and for all."""
    groups = {"head": ["head_top", "neck"], **LSP.points, "mean": list(JOINTS)}
    return {
        name: 100 * float(hits[:, [*map(JOINTS.index, joints)]].mean()) for name, joints in groups.items()
    }


def by_confidence(keypoints: np.ndarray, truth: np.ndarray) -> Rows:
    """For each band of confidence, its percentage of the joints, and their PCKh."""
    hits, band = head_hits(keypoints, truth), np.digitize(keypoints[..., 2], BANDS[1:-1])
    return {
        f"{low} to {high}": {
            "share_of_joints": 100 * float(np.mean(band == i)),
            "pckh": 100 * float(hits[band == i].mean()),
        }
        for i, (low, high) in enumerate(pairwise(BANDS))
        if (band == i).any()
    }


def by_visibility(confidence: np.ndarray, outside: np.ndarray) -> Rows:
    """The confidences of the joints that are in the frame, and of those that are not."""
    groups = {"joints in the frame": confidence[~outside], "joints out of it": confidence[outside]}
    return {
        name: {"median_confidence": float(np.median(each)), "share_under_0.2": float(np.mean(each < 0.2))}
        for name, each in groups.items()
        if each.size
    }
