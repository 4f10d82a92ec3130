"""The one reader of annotations in JSON: COCO's, AlphaPose's, OpenPose's, and our own poses.json."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec import Struct

from posebox.errors import PoseboxError, some_of
from posebox.formats.files import read_json
from posebox.settings import load_settings

Id = int | str
_GivenId = int | float | str


@dataclass(frozen=True)
class Annotation:
    """What a file says of one person or thing."""

    image: Id  # the image's name, or its number if the file gives no name
    place: str  # where it is written, for messages
    box: tuple[float, ...] = ()  # x, y, width and height; empty if it has none that can be read
    is_relative: bool = False  # whether the box is in shares of the image's width and height, as YOLO's are
    score: float | None = None
    category: Id | None = None
    keypoints: Sequence[Any] = ()  # as the file has them; `joints.read_keypoints` makes an array of them
    joint_names: Sequence[str] = ()
    image_id: Id | None = None  # as the file has it
    frame: int | None = None  # from 0, if the image is a video


@dataclass
class Annotations:
    """A file's rows, without those for crowds, and what it says of their images and categories."""

    rows: list[Annotation] = field(default_factory=list)
    images: dict[Id, Id | None] = field(default_factory=dict)  # the id of each image that it lists, by name
    categories: dict[Id, str] = field(default_factory=dict)  # their names, by id


class _Image(Struct):
    id: _GivenId
    file_name: str


class _Category(Struct):
    id: _GivenId
    name: _GivenId | None = None
    keypoints: list[str] | None = None


class _Row(Struct):
    image_id: _GivenId | None = None
    file_name: str | None = None
    category_id: _GivenId | None = None
    category_name: str | None = None
    iscrowd: Any = None
    bbox: Any = None
    box: Any = None  # AlphaPose's name for it, and ours
    bbox_mode: Any = None  # Detectron2's 0 means that a box is two corners
    score: float | str | None = None
    confidence: Any = None
    keypoints: list[Any] | None = None
    keypoint_scores: list[float] | None = None  # MMPose keeps them apart
    joint_names: list[str] | None = None
    box_score: float | None = None  # ours
    frame: Any = None


class _Coco(Struct):
    annotations: list[_Row]
    images: list[_Image] = []
    categories: list[_Category] = []


class _OpenPosePerson(Struct):
    """Each version has its own name for the joints."""

    pose_keypoints_2d: list[float] = []
    pose_keypoints: list[float] = []
    body_parts: list[float] = []
    joints: list[float] = []


class _OpenPose(Struct):
    people: list[_OpenPosePerson] = []
    bodies: list[_OpenPosePerson] = []


def plain_id(given: _GivenId) -> Id:
    """An id in one spelling: 139, 139.0 and "000139" are the same."""
    if isinstance(given, int):
        return given
    whole = re.fullmatch(r"(-?\d{1,18})(\.0+)?", str(given).strip())
    return int(whole[1]) if whole else str(given)


def _box(row: _Row) -> tuple[float, ...]:
    given = row.bbox or row.box
    try:
        x, y, width, height = map(float, given if isinstance(given, list) else ())
    except (TypeError, ValueError, OverflowError):
        return ()
    if row.bbox_mode == 0:
        return x, y, width - x, height - y
    return x, y, width, height


def _keypoints(row: _Row) -> list[Any]:
    points = row.keypoints or []
    scores = row.keypoint_scores or []
    if len(scores) == len(points) and all(isinstance(point, list) for point in points):
        return [[*point[:2], score] for point, score in zip(points, scores, strict=True)]
    return points


def _score(row: _Row, place: str) -> float | None:
    if row.joint_names:  # our poses.json, whose score is a pose's, and no probability
        return row.box_score or None
    if row.score is None:
        return row.confidence if isinstance(row.confidence, int | float) else None
    try:
        return float(row.score)
    except ValueError:
        raise PoseboxError(f"{place}: its score must be a number, not '{row.score}'") from None


def _image(row: _Row, files: dict[Id, str], path: Path, place: str) -> Id:
    """The name or number of a row's image. A file that names no image is named after its own."""
    if row.file_name:
        return row.file_name
    if row.image_id is None:
        if files:
            raise PoseboxError(f"{place} has no image_id")
        return path.stem
    if files:
        return files.get(plain_id(row.image_id), f"<image_id {row.image_id}>")
    return row.image_id if isinstance(row.image_id, str) else plain_id(row.image_id)


def _from_coco(coco: _Coco, path: Path) -> Annotations:
    files: dict[Id, str] = {}
    for image in coco.images:
        if files.setdefault(plain_id(image.id), image.file_name) != image.file_name:
            raise PoseboxError(f"{path}: two images have the id {image.id}")
    ids = {image.file_name: image.id for image in coco.images}
    joints = {plain_id(each.id): each.keypoints for each in coco.categories if each.keypoints}
    found = Annotations(
        images={name: _whole(given) for name, given in ids.items()},
        categories={plain_id(each.id): str(each.name) for each in coco.categories if each.name},
    )
    for number, row in enumerate(coco.annotations, 1):
        if row.iscrowd and str(row.iscrowd).lower() not in ("0", "false"):
            continue
        place = f"{path}: entry {number}"
        name = _image(row, files, path, place)
        category = row.category_name if row.category_id is None else plain_id(row.category_id)
        if category is not None and row.category_name:
            found.categories.setdefault(category, row.category_name)
        names = joints.get(next(iter(joints), "") if category is None else category, ())
        annotation = Annotation(
            name,
            place,
            _box(row),
            score=_score(row, place),
            category=category,
            keypoints=_keypoints(row),
            frame=row.frame if isinstance(row.frame, int) else None,
            joint_names=row.joint_names or names,
            image_id=found.images.get(name, None if row.image_id is None else _whole(row.image_id)),
        )
        found.rows.append(annotation)
    return found


def _whole(given: _GivenId) -> Id:
    """An id as the file has it, but for the .0 that pandas may have added."""
    return plain_id(given) if isinstance(given, float) else given


def _is_openpose(content: object) -> bool:
    return isinstance(content, dict) and ("people" in content or "bodies" in content)


def _from_openpose(frames: dict[str, Any], path: Path) -> Annotations:
    """OpenPose writes a file for each image, even if it found nobody."""
    found = Annotations(images=dict.fromkeys(frames))
    for name, content in frames.items():
        frame = load_settings(_OpenPose, content, path, "key")
        for number, person in enumerate(frame.people + frame.bodies, 1):
            keypoints = (
                person.pose_keypoints_2d or person.pose_keypoints or person.body_parts or person.joints
            )
            found.rows.append(Annotation(name, f"{path}: person {number}", keypoints=keypoints))
    return found


def read_annotations(path: Path) -> Annotations:
    """A JSON file of boxes, joints or both, whichever tool wrote it."""
    content = read_json(path, "JSON")
    if isinstance(content, list):
        rows = load_settings(list[_Row], content, path, "key")
        if rows and not any(row.bbox or row.box or row.keypoints for row in rows):
            raise PoseboxError(
                f"{path}: it is a list, with no images, annotations or categories, and its entries have "
                f"no bbox or keypoints. The first has the keys {some_of(content[0], 8) or '(none)'}"
            )
        return _from_coco(_Coco(rows), path)
    if not isinstance(content, dict):
        raise PoseboxError(f"{path}: it holds one value, and no annotations")
    if "annotations" in content:
        return _from_coco(load_settings(_Coco, content, path, "key"), path)
    if _is_openpose(content):
        return _from_openpose({re.sub("_(keypoints|pose)$", "", path.stem): content}, path)
    if content and all(map(_is_openpose, content.values())):  # AlphaPose's imitation of it
        return _from_openpose(content, path)
    raise PoseboxError(
        f"{path}: it has neither COCO's annotations nor OpenPose's people. "
        f"Its keys are {some_of(content, 8) or '(none)'}"
    )
