"""Poses as COCO's keypoint results, with the list of images that pycocotools needs to load them."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from posebox.formats.annotations import Id
from posebox.formats.files import write_text
from posebox.formats.joints import COCO, FACE
from posebox.formats.matching import coco_number


def _keypoints(entry: dict[str, Any]) -> list[float]:
    """A joint that the model lacks has no confidence, and lies in the middle of the head or of the body."""
    known = dict(zip(entry["joint_names"], np.reshape(entry["keypoints"], (-1, 3)), strict=True))
    body = list(known.values())
    head = [known[name] for name in ("head_top", "neck", "nose") if name in known] or body
    in_head = np.mean(head, 0) * (1, 1, 0)
    in_body = np.mean(body, 0) * (1, 1, 0)
    return np.ravel([known.get(name, in_head if name in FACE else in_body) for name in COCO]).tolist()


def number_images(names: Sequence[str]) -> dict[str, Id]:
    """Ids for images that have none: the number in each name, as in COCO; if those repeat, their places."""
    numbers = [number for number in map(coco_number, names) if number is not None]
    are_distinct = len(set(numbers)) == len(names)
    return dict(zip(names, numbers if are_distinct else range(1, len(names) + 1), strict=True))


def coco_result(entry: dict[str, Any], image_id: Id, category_id: Id) -> dict[str, Any]:
    """An entry of poses.json as one of COCO's results."""
    keypoints = _keypoints(entry)
    score = entry["score"]
    if "nose" in entry["joint_names"] and entry["sides"] == "person":  # both scores then run from 0 to 1
        score *= entry.get("box_score") or 1
    return {"image_id": image_id, "category_id": category_id, "keypoints": keypoints, "score": score}


def write_coco_images(path: Path, image_ids: Mapping[str, Id], category_ids: Sequence[Id]) -> None:
    """A file of COCO's annotations that has only the images and the categories."""
    images = [{"id": image_id, "file_name": name} for name, image_id in image_ids.items()]
    categories = [{"id": category_id, "name": "person", "keypoints": COCO} for category_id in category_ids]
    index = {"info": {}, "images": images, "annotations": [], "categories": categories}
    write_text(path, json.dumps(index) + "\n")
