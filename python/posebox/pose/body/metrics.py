"""Scores of the 19 joints of `body`, on N x 19 x (x, y, confidence)."""

from collections.abc import Sequence

import numpy as np

from posebox.datasets import lsp
from posebox.datasets.records import Subject
from posebox.formats.joints import BODY
from posebox.pose.metrics import LSP, Protocol, distance

# COCO's standard deviation for each kind of joint. It has no neck and no top of the head.
_SIGMAS = {
    "nose": 0.026, "eye": 0.025, "ear": 0.035, "shoulder": 0.079, "elbow": 0.072, "wrist": 0.062,
    "hip": 0.107, "knee": 0.087, "ankle": 0.089, "neck": 0.079, "top": 0.079,
}  # fmt: skip
SIGMAS = np.array([_SIGMAS[joint.rpartition("_")[2]] for joint in BODY])
_FILLED = 0.53  # the share of their box that a person covers, as COCO's own scorer assumes
LIMB_JOINTS = slice(12)
LIMBS = Protocol(lsp.JOINTS, {name: sticks for name, sticks in LSP.sticks.items() if len(sticks) == 2}, {})


def similarities(points: np.ndarray, truth: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """N x 19: each joint's term of COCO's OKS. It is NaN without a label, and 0 without an estimate."""
    areas = _FILLED * (boxes[:, 2:] - boxes[:, :2]).prod(1, keepdims=True)
    terms = np.exp(-np.square(distance(points, truth) / (2 * SIGMAS)) / (2 * np.maximum(areas, 1)))
    return np.where(np.isnan(truth[..., 0]), np.nan, np.nan_to_num(terms))


def mean_oks(keypoints: np.ndarray, people: Sequence[Subject]) -> float:
    """In percent: the mean over people of the OKS of their twelve limb joints."""
    truth = np.array([person.joints for person in people])
    terms = similarities(keypoints[..., :2], truth, np.array([person.box for person in people]))[
        :, LIMB_JOINTS
    ]
    return 100 * float(np.nanmean(terms[np.isfinite(terms).any(1)], axis=1).mean())


def limb_pcp(keypoints: np.ndarray, people: Sequence[Subject]) -> float:
    """Strict PCP of the eight limbs, with each person's own sides."""
    return LIMBS.strict_pcp(keypoints[..., :2], np.array([person.joints for person in people]))["mean"]
