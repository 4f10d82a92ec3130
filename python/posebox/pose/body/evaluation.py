"""How a model like `body` is scored on the benchmarks' own labels. These run no model.

Every model is given the same boxes, which are drawn round the labelled joints.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from posebox.datasets import buffy, flic, lsp
from posebox.datasets.mixing import box_round
from posebox.datasets.records import Person
from posebox.datasets.source import Source
from posebox.formats.joints import BODY
from posebox.pose import metrics
from posebox.pose.body.metrics import LIMBS
from posebox.pose.evaluation import labels_of
from posebox.pose.stickmen import score_sticks, to_sticks

_ABOVE_NOSE = 0.8  # FLIC labels no head, which reaches about this much further than shoulders to nose
_HIPS = [lsp.JOINTS.index(f"{side}_hip") for side in ("right", "left")]
_SHOULDERS = [lsp.JOINTS.index(f"{side}_shoulder") for side in ("right", "left")]
LEGS = [joint for joint, name in enumerate(lsp.JOINTS) if name.endswith(("knee", "ankle"))]


class Exam(NamedTuple):
    """One benchmark's test people, each with a box; and the strict PCP of their limbs, from N x 19 x 2."""

    source: Source
    read: Callable[[Path], list[Person]]
    score: Callable[[np.ndarray, np.ndarray], float]


def _boxed(person: Person, points: np.ndarray) -> Person:
    return Person(person.image, person.joints, box_round(points))


def read_lsp(root: Path) -> list[Person]:
    """Left is each person's own."""
    return [_boxed(person, person.joints) for person in lsp.read(root, person_centric=True).test]


def _read_flic(root: Path) -> list[Person]:
    def boxed(person: Person) -> Person:
        nose, neck = person.joints[-2:]
        return _boxed(person, np.vstack([person.joints, nose + _ABOVE_NOSE * (nose - neck)]))

    return [boxed(person) for person in flic.read(root).test]


def _read_buffy(root: Path) -> list[Person]:
    data = buffy.read(root)[0]
    pairs = zip(data.people, data.sticks.reshape(len(data.people), -1, 2), strict=True)
    return [_boxed(replace(person, joints=ends), ends) for person, ends in pairs]


def _as_flic(joints: np.ndarray) -> np.ndarray:
    """FLIC's joints, with the observer's sides."""
    return np.array([flic.to_observer_centric(pose) for pose in joints[:, [*map(BODY.index, flic.JOINTS)]]])


def _score_lsp(joints: np.ndarray, truth: np.ndarray) -> float:
    return LIMBS.strict_pcp(joints, truth)["mean"]


def _score_flic(joints: np.ndarray, truth: np.ndarray) -> float:
    return metrics.FLIC.strict_pcp(_as_flic(joints), truth)["mean"]


def _score_buffy(joints: np.ndarray, truth: np.ndarray) -> float:
    return score_sticks(to_sticks(_as_flic(joints)), truth.reshape(len(truth), -1, 2, 2))["pcp"]["mean"]


LSP = "LSP"
EXAMS = {
    LSP: Exam(lsp.SOURCE, read_lsp, _score_lsp),
    "FLIC": Exam(flic.SOURCE, _read_flic, _score_flic),
    "Buffy": Exam(buffy.SOURCE, _read_buffy, _score_buffy),
}


def observer_centric_pcp(joints: np.ndarray, people: Sequence[Person]) -> dict[str, float]:
    """LSP's usual table, with both the estimates and the labels turned to the observer's sides."""
    found = lsp.to_observer_centric(joints[:, : len(lsp.JOINTS)])
    return metrics.LSP.strict_pcp(found, lsp.to_observer_centric(labels_of(people)))


def waist_row(person: Person) -> int | None:
    """The row of an LSP photo just above the hips, if the knees and ankles are all below them."""
    heights = person.joints[:, 1]
    hips = heights[_HIPS].min()
    torso = hips - heights[_SHOULDERS].max()
    is_upright = torso > 0.15 * np.ptp(person.joints, axis=0).max() and heights[LEGS].min() > hips
    return round(hips - 0.1 * torso) if is_upright else None
