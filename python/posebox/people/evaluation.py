"""How a detector is scored. These take arrays and records, and run no model."""

import contextlib
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from posebox.people.boxes import areas, to_sized

LEAST_SCORE = 0.02  # of the boxes that an average precision is taken over


class Truth(NamedTuple):
    """One picture's boxes, as rows of left, top, right and bottom. A Scene has these too."""

    boxes: np.ndarray
    doubtful: np.ndarray  # a detection in one of these counts neither for nor against


def _as_coco(pictures: int, rows: list[dict[str, Any]]) -> Any:
    from pycocotools.coco import COCO

    coco = COCO()
    annotations = [row | {"id": number, "category_id": 1} for number, row in enumerate(rows, 1)]
    images = [{"id": image} for image in range(pictures)]
    coco.dataset = {"images": images, "annotations": annotations, "categories": [{"id": 1}]}
    coco.createIndex()
    return coco


def _rows(image: int, boxes: np.ndarray, **fields: Any) -> list[dict[str, Any]]:
    sized = zip(to_sized(boxes).tolist(), areas(boxes).tolist(), strict=True)
    return [
        {"image_id": image, "bbox": row[:4], "area": area, "score": row[-1], **fields} for row, area in sized
    ]


def average_precisions(found: Sequence[np.ndarray], truths: Sequence[Truth]) -> dict[str, float]:
    """COCO's AP50 and AP, in percent. Each picture's detections are rows of corners and a score."""
    from pycocotools.cocoeval import COCOeval

    labels = []
    for image, truth in enumerate(truths):
        labels += _rows(image, truth.boxes, iscrowd=0) + _rows(image, truth.doubtful, iscrowd=1)
    detections = [row for image, boxes in enumerate(found) for row in _rows(image, boxes)]
    with contextlib.redirect_stdout(io.StringIO()):  # pycocotools prints as it goes
        scorer = COCOeval(_as_coco(len(truths), labels), _as_coco(len(truths), detections), "bbox")
        scorer.params.areaRng = scorer.params.areaRng[:1]
        scorer.params.maxDets = [100]
        scorer.evaluate()
        scorer.accumulate()
    precisions = scorer.eval["precision"].clip(0)
    return {"AP50": 100 * float(precisions[0].mean()), "AP": 100 * float(precisions.mean())}


def share_with_people(found: Sequence[np.ndarray], threshold: float) -> float:
    """The percentage of pictures that have a detection which scores enough."""
    return 100 * float(np.mean([(boxes[:, 4] >= threshold).any() for boxes in found]))
