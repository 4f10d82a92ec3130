"""Buffy's scores, on sticks of N x 6 x 2 ends x 2 whose ends are in no particular order."""

from typing import Any

import numpy as np

from posebox.datasets.buffy import LOWER_ARMS, TORSO, UPPER_ARMS
from posebox.pose import metrics
from posebox.pose.metrics import distance


def to_sticks(joints: np.ndarray) -> np.ndarray:
    """The sticks of FLIC's joints. They say nothing of the head's."""
    sticks = [metrics.TORSO, *metrics.FLIC.sticks["upper_arms"], *metrics.FLIC.sticks["lower_arms"]]
    ends = metrics.FLIC.ends(joints, sticks).transpose(2, 0, 1, 3)
    return np.concatenate([ends, np.full_like(ends[:, :1], np.nan)], axis=1)


def _correct(estimate: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """N x 6 by the toolkit's rule, and by the strict one."""
    backwards = distance(estimate[:, :, 0], truth[:, :, 1]) < distance(estimate[:, :, 0], truth[:, :, 0])
    errors = np.where(backwards[..., None, None], estimate[:, :, ::-1], estimate) - truth
    along = truth[:, :, 1] - truth[:, :, 0]
    length = np.linalg.norm(along, axis=-1)
    axes = np.stack([along, along[..., ::-1] * [1, -1]], axis=-1) / length[..., None, None]
    loose = np.abs(errors @ axes).mean(2).max(2) < 0.5 * length
    return loose, np.linalg.norm(errors, axis=-1).max(2) <= 0.5 * length


def _arm_joints(sticks: np.ndarray) -> np.ndarray:
    """Shoulders, elbows and wrists: 3 x N x 2 sides x 2. An arm's two sticks come nearest at its elbow."""
    upper, lower = sticks[:, UPPER_ARMS], sticks[:, LOWER_ARMS]
    gaps = distance(upper[:, :, :, None], lower[:, :, None]).reshape(len(sticks), 2, 4)
    ends = np.divmod(gaps.argmin(2)[..., None, None], 2)
    (shoulder, above), (wrist, below) = (
        [np.take_along_axis(stick, end, 2)[:, :, 0] for end in (1 - near, near)]
        for stick, near in zip((upper, lower), ends, strict=True)
    )
    return np.array([shoulder, (above + below) / 2, wrist])


def score_sticks(estimate: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
    """Buffy PCP, strict PCP and PDJ. As in the paper's Table 3, the mean is over the four arm sticks."""
    groups = {"upper_arms": UPPER_ARMS, "lower_arms": LOWER_ARMS, "mean": UPPER_ARMS + LOWER_ARMS}
    groups |= {"six_parts": list(range(6))} if np.isfinite(estimate).all((2, 3)).any(0).all() else {}
    loose, strict = (
        {n: 100 * float(c[:, g].mean()) for n, g in groups.items()} for c in _correct(estimate, truth)
    )
    true = _arm_joints(truth)
    waist = np.take_along_axis(truth[:, TORSO], truth[:, TORSO, :, 1].argmax(1)[:, None, None], 1)[:, 0]
    errors = dict(zip(("shoulders", "elbows", "wrists"), distance(_arm_joints(estimate), true), strict=True))
    scale = np.tile(distance(true[0, :, 1], waist)[:, None], 2)  # there are no hips to measure to
    return {"buffy_pcp": loose, "pcp": strict, **metrics.pdj_scores(errors, dict.fromkeys(errors, scale))}
