"""A user's own labelled people, in COCO's keypoint JSON or a CSV."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath

import numpy as np

from posebox.datasets.records import Focus, Person
from posebox.datasets.source import Source
from posebox.errors import PoseboxError, reading, suggest
from posebox.formats.files import read_text
from posebox.formats.table import read_rows

SOURCE = Source(title="Your own set", variable="", page="", layout="", marker="", names=())
MARGIN = 0.25  # a person is searched for this far beyond their box, as a share of its long side
_Label = tuple[str, np.ndarray, np.ndarray]  # file name, joints, and x, y, width, height


def _read_coco(path: Path, joints: Sequence[str]) -> Iterator[_Label]:
    coco = json.loads(read_text(path, "COCO's keypoint JSON"))
    files = {image["id"]: image["file_name"] for image in coco["images"]}
    names = {each["id"]: each["keypoints"] for each in coco["categories"] if each.get("keypoints")}
    columns = {key: [*map(each.index, joints)] for key, each in names.items() if set(joints) <= set(each)}
    if not columns:
        known = [name for each in names.values() for name in each]
        absent = next((joint for joint in joints if joint not in known), joints[0])
        raise PoseboxError(f"{path}: no category has the keypoint '{absent}'.{suggest(absent, known)}")
    for person in coco["annotations"]:
        if person["category_id"] in columns and not person.get("iscrowd"):
            keypoints = np.array(person["keypoints"], float).reshape(len(names[person["category_id"]]), 3)
            points, seen = np.hsplit(keypoints[columns[person["category_id"]]], [2])
            box = np.array(person.get("bbox") or [np.nan] * 4, float)
            yield files[person["image_id"]], np.where(seen > 0, points, np.nan), box


def _read_csv(path: Path, joints: Sequence[str]) -> Iterator[_Label]:
    columns = [f"{joint}_{axis}" for joint in joints for axis in "xy"]
    for row in read_rows(path, ["file_name", *columns]):
        points, box = (
            np.array([*map(row.number, each)]) for each in (columns, ("x", "y", "width", "height"))
        )
        yield row.text("file_name"), points.reshape(-1, 2), box


def _person(image: Path, joints: np.ndarray, stated: np.ndarray) -> Person:
    low, high = stated[:2], stated[:2] + stated[2:]
    if not (high > low).all():  # no box is given
        low, high = np.nanmin(joints, 0), np.nanmax(joints, 0)
    length = max(1.0, *(high - low))
    return Person(
        image, joints, (*low, *high), Focus((*low - MARGIN * length, *high + MARGIN * length), length)
    )


def read(path: Path, images: Path, joints: Sequence[str]) -> list[Person]:
    """The people who have at least two of the joints. File names are relative to `images`."""
    people, is_coco = [], path.suffix.lower() == ".json"
    with reading(path, "COCO's keypoint JSON" if is_coco else "a CSV", KeyError, TypeError, AttributeError):
        for name, points, box in (_read_coco if is_coco else _read_csv)(path, joints):
            known = np.isfinite(points).all(1, keepdims=True)
            if known.sum() >= 2:
                image = images / PureWindowsPath(name).as_posix()  # either slash
                people.append(_person(image, np.where(known, points, np.nan), box))
    if not people:
        raise PoseboxError(f"{path}: nobody in it has two labelled joints")
    if absent := next((person.image for person in people if not person.image.is_file()), None):
        raise PoseboxError(f"{path}: it names {absent}, which is not there; check data.images")
    return people
