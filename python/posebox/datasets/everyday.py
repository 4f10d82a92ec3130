"""Everyday photos: Stanford 40 Actions (Yao et al., ICCV 2011), with the model-made labels that come with us.

The photos are split by the number in their names, so that `people` and `body` hold out the same ones.
"""

import gzip
import json
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from posebox.datasets.records import Scene, Splits, Subject
from posebox.datasets.source import Source
from posebox.formats.joints import BODY, COCO
from posebox.resources import EXPERIMENTS

SOURCE = Source(
    title="Stanford 40 Actions",
    variable="STANFORD40",
    page="http://vision.stanford.edu/Datasets/40actions.html",
    layout="JPEGImages/applauding_001.jpg and 9,531 more",
    marker="JPEGImages",
    names=("Stanford40", "stanford40", "Stanford40.zip"),
)
SURE = 0.85  # a box that its labeller scored lower is neither a person nor background
_FROM_COCO = [BODY.index(joint) for joint in COCO]


def _read_labels(name: str) -> dict[str, list[dict[str, Any]]]:
    """The annotations in one of our files, by their image's name."""
    content = json.loads(gzip.decompress((EXPERIMENTS / "labels" / f"{name}.json.gz").read_bytes()))
    by_id = defaultdict(list)
    for row in content["annotations"]:
        by_id[row["image_id"]].append(row)
    return {image["file_name"]: by_id[image["id"]] for image in content["images"]}


def _corners(rows: list[dict[str, Any]]) -> np.ndarray:
    boxes = np.reshape([row["bbox"] for row in rows], (-1, 4)).astype(float)
    boxes[:, 2:] += boxes[:, :2]
    return boxes


def read_scenes(labels: str, find_image: Callable[[str], Path]) -> list[Scene]:
    """Every photo in a file of boxes."""
    scenes = []
    for name, rows in _read_labels(labels).items():
        sure = np.array([row["score"] >= SURE for row in rows], bool)
        boxes = _corners(rows)
        scenes.append(Scene(find_image(name), boxes[sure], boxes[~sure]))
    return scenes


def _split(items: list) -> Splits:
    """Of each action's photos, numbers 20, 40 and so on test, and 10, 30 and so on validate."""
    numbers = [int(item.image.stem.rpartition("_")[2]) for item in items]
    return Splits.by_number(items, numbers, period=20)


def read_boxes(root: Path) -> Splits[Scene]:
    """Everyone in each photo."""
    return _split(read_scenes("stanford40_boxes", (root / SOURCE.marker).joinpath))


def read_joints(root: Path) -> Splits[Subject]:
    """The one person of each photo whom the set gives a box."""
    people = []
    for name, (row,) in _read_labels("stanford40_joints").items():
        points = np.reshape(row["keypoints"], (-1, 3))
        joints = np.full((len(BODY), 2), np.nan)
        joints[_FROM_COCO] = np.where(points[:, 2:] > 0, points[:, :2], np.nan)
        absent = np.isin(range(len(BODY)), [_FROM_COCO[joint] for joint in row["outside"]])
        people.append(
            Subject(root / SOURCE.marker / name, tuple(_corners([row])[0].tolist()), joints, absent)
        )
    return _split(people)
