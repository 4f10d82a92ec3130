"""Poses as COCO's keypoint results, with the list of images that pycocotools needs to load them."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from posebox.formats.boxes import coco_number
from posebox.formats.files import write_json_list, write_text

_PAIRED = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
JOINTS = ("nose", *(f"{side}_{name}" for name in _PAIRED for side in ("left", "right")))
FACE = JOINTS[:5]


def _keypoints(entry: dict[str, Any]) -> list[float]:
    """A joint that the model lacks has no confidence, and lies in the middle of the head or of the body."""
    known = dict(zip(entry["joint_names"], np.reshape(entry["keypoints"], (-1, 3)), strict=True))
    head = [known[name] for name in ("head_top", "neck", "nose") if name in known] or [*known.values()]
    absent = {True: np.mean(head, 0) * (1, 1, 0), False: np.mean([*known.values()], 0) * (1, 1, 0)}
    return np.ravel([known.get(name, absent[name in FACE]) for name in JOINTS]).tolist()


def write_coco(folder: Path, names: Sequence[str], entries: Iterable[dict[str, Any]]) -> None:
    """An image's id is the number in its name, as in COCO itself; if those do not differ, its place."""
    numbers = [*map(coco_number, names)]
    distinct = None not in numbers and len(set(numbers)) == len(numbers)
    ids = dict(zip(names, numbers if distinct else range(1, len(names) + 1), strict=True))
    results = (
        {
            "image_id": ids[each["file_name"]],
            "category_id": 1,
            "keypoints": _keypoints(each),
            "score": each["score"],
        }
        for each in entries
    )
    write_json_list(folder / "coco_results.json", results)
    images = [{"id": number, "file_name": name} for name, number in ids.items()]
    categories = [{"id": 1, "name": "person", "keypoints": JOINTS}]
    index = {"info": {}, "images": images, "annotations": [], "categories": categories}
    write_text(folder / "coco_images.json", json.dumps(index) + "\n")
