"""How each pose benchmark is scored. An evaluator takes arrays and records, and runs no model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from posebox.datasets.records import Person, PoseSet
from posebox.formats.images import read_image
from posebox.formats.results import Scores
from posebox.pose import agreement, metrics
from posebox.pose.metrics import distance
from posebox.pose.settings import Tree
from posebox.pose.skeleton import FULL_BODY, UPPER_BODY, Skeleton
from posebox.pose.stickmen import score_sticks, to_sticks

SHOWN_HEIGHT = 0.6  # of each pedestrian's crop, to see what confidence the joints below that get


class Verdict(NamedTuple):
    """The scores, and each person's error, by which the best and the worst are picked to be shown."""

    scores: Scores
    errors: np.ndarray


@dataclass(frozen=True)
class PoseProtocol:
    """The tree that a benchmark trains, and how the joints that it finds are scored."""

    skeleton: Skeleton
    sticks: metrics.Protocol  # the joints that are scored, and the sticks between them
    # From those sticks, the labels, and views x people x joints x (x, y, confidence).
    evaluate: Callable[[metrics.Protocol, PoseSet, np.ndarray], Verdict]
    views: tuple[float, ...] = (1,)  # the model is run on each of these shares of an image's height
    tight_boxes: bool = False  # whether each image is a person's box, to be stretched to one size


def labels_of(people: Sequence[Person]) -> np.ndarray:
    """people x joints x 2."""
    return np.array([person.joints for person in people])


def _relative_errors(estimate: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each person's mean error, as a share of their size."""
    sizes = distance(np.nanmin(truth, 1), np.nanmax(truth, 1))
    return np.nanmean(distance(estimate, truth), 1) / sizes.clip(1)


def evaluate_joints(sticks: metrics.Protocol, data: PoseSet, keypoints: np.ndarray) -> Verdict:
    """Strict PCP and PDJ."""
    estimate = keypoints[0, ..., :2]
    truth = labels_of(data.test)
    return Verdict(sticks.score(estimate, truth), _relative_errors(estimate, truth))


def evaluate_stickmen(_: metrics.Protocol, data: PoseSet, keypoints: np.ndarray) -> Verdict:
    """Buffy's own PCP too. Its labels are the ends of sticks."""
    estimate = to_sticks(keypoints[0, ..., :2])
    ends = labels_of(data.test)
    scores = score_sticks(estimate, ends.reshape(estimate.shape))
    return Verdict(scores, _relative_errors(estimate.reshape(ends.shape), ends))


def evaluate_agreement(_: metrics.Protocol, data: PoseSet, keypoints: np.ndarray) -> Verdict:
    """PCKh against another model's joints, beside a constant pose's, and what the confidences are worth."""
    whole, cut_off = keypoints
    truth = labels_of(data.test)
    hits = agreement.head_hits(whole, truth)
    heights = np.array([len(read_image(person.image)) for person in data.test])
    scores: dict = {
        "pckh": agreement.pckh(hits),
        "constant_pckh": agreement.pckh(agreement.head_hits(labels_of(data.train).mean(0), truth)),
        "by_confidence": agreement.by_confidence(whole, truth),
        "cut_off": agreement.by_visibility(cut_off[..., 2], truth[..., 1] > SHOWN_HEIGHT * heights[:, None]),
    }
    return Verdict(scores, -hits.mean(1))


def own_protocol(tree: Tree) -> PoseProtocol:
    """For a user's skeleton, every limb and joint is scored."""
    skeleton = Skeleton.grow(tree.limbs, tree.pairs)
    return PoseProtocol(skeleton, metrics.Protocol.of(skeleton.joints, tree.limbs), evaluate_joints)


PROTOCOLS = {
    "lsp": PoseProtocol(FULL_BODY, metrics.LSP, evaluate_joints),
    "flic": PoseProtocol(UPPER_BODY, metrics.FLIC, evaluate_joints),
    "buffy": PoseProtocol(UPPER_BODY, metrics.FLIC, evaluate_stickmen),
    "pedestrian": PoseProtocol(
        FULL_BODY, metrics.LSP, evaluate_agreement, (1, SHOWN_HEIGHT), tight_boxes=True
    ),
}
