"""Files of estimated poses: our poses.json, and the benchmarks' .mat."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from posebox.datasets import flic, lsp
from posebox.datasets.records import Person, overlap
from posebox.errors import PoseboxError
from posebox.formats.annotations import Annotation, read_annotations
from posebox.formats.files import write_json_list
from posebox.formats.images import short_names
from posebox.formats.joints import BODY, plain_name, read_keypoints
from posebox.formats.matching import match_images
from posebox.formats.matlab import read_matrix


def pose_entry(
    name: str,
    box: Sequence[float] | None,
    joints: Sequence[str],
    pose: tuple[np.ndarray, float],
    threshold: float,
) -> dict[str, Any]:
    """One person of poses.json. The box is x, y, width and height."""
    keypoints, score = pose
    return {
        "file_name": name,
        "box": box,
        "joint_names": list(joints),
        "keypoints": keypoints.ravel().tolist(),
        "score": float(score),
        "found": bool(score >= threshold),
    }


def _sized_box(person: Person) -> list[float] | None:
    if not person.box:
        return None
    left, top, right, bottom = map(float, person.box)
    return [left, top, right - left, bottom - top]


def write_poses(
    path: Path,
    people: Sequence[Person],
    joints: Sequence[str],
    poses: Iterable[tuple[np.ndarray, float]],
    threshold: float = -np.inf,
) -> None:
    """Write a set's poses.json. A file is named with its folder only if that is needed."""
    names = short_names([person.image for person in people])
    entries = zip(names, map(_sized_box, people), poses, strict=True)
    write_json_list(path, (pose_entry(name, box, joints, pose, threshold) for name, box, pose in entries))


def _in_box(person: Person, rows: list[Annotation]) -> list[Annotation]:
    """Of the poses in a person's image, the one whose box overlaps theirs most, if there are boxes."""
    if not person.box or not any(row.box for row in rows):
        return rows
    boxes = (row.box or (0, 0, 0, 0) for row in rows)
    overlaps = [overlap((x, y, x + width, y + height), person.box) for x, y, width, height in boxes]
    return [rows[np.argmax(overlaps)]] if max(overlaps) > 0.5 else []


def _points(row: Annotation, joints: Sequence[str], path: Path, person_centric: bool) -> np.ndarray:
    """A pose's x and y for each of these joints. The sides of `body` are turned to the labels'."""
    places = {plain_name(name): place for place, name in enumerate(row.joint_names)}
    if not places:
        raise PoseboxError(f"{path}: the pose for {row.image} has no joint_names")
    if missing := [joint for joint in joints if plain_name(joint) not in places]:
        raise PoseboxError(f"{path}: the pose for {row.image} has no {', '.join(missing)}")
    points = read_keypoints(row)[[places[plain_name(joint)] for joint in joints], :2]
    if person_centric or tuple(row.joint_names) != BODY:
        return points
    return (
        flic.to_observer_centric(points)
        if joints == flic.JOINTS
        else lsp.to_observer_centric(points[None])[0]
    )


def _read_json(
    path: Path, people: Sequence[Person], joints: Sequence[str], person_centric: bool
) -> np.ndarray:
    rows = read_annotations(path).rows
    images = list(dict.fromkeys(person.image for person in people))
    matches = match_images((row.image for row in rows), images, path, any_folder=True)
    by_image = defaultdict(list)
    for row in rows:
        for index in matches.get(row.image, ()):
            by_image[images[index]].append(row)
    found = [_in_box(person, by_image[person.image]) for person in people]
    if missing := [person.image.name for person, poses in zip(people, found, strict=True) if not poses]:
        raise PoseboxError(f"{path}: no pose for {len(missing)} of {len(people)} people, as in {missing[0]}")
    if several := [poses[0].image for poses in found if len(poses) > 1]:
        raise PoseboxError(
            f"{path}: more than one pose for {several[0]}. `posebox estimate --model lsp` gives one"
        )
    return np.array([_points(row, joints, path, person_centric) for (row,) in found])


def read_predictions(
    path: Path, people: Sequence[Person], joints: Sequence[str], person_centric: bool = False
) -> np.ndarray:
    """These people's joints, N x joints x 2, 0-based."""
    if path.suffix.lower() != ".mat":
        return _read_json(path, people, joints, person_centric)
    matrix = read_matrix(path, "pred", "pred_coords")
    used = len(joints)
    if joints == flic.JOINTS and matrix.ndim == 3 and matrix.shape[1] in (6, 11):
        used = 6  # FLIC's files start with the arms, which are all that is scored
        matrix = matrix[:, :used]
    if matrix.shape != (2, used, len(people)):
        raise PoseboxError(f"{path}: pred must be 2 x {used} x {len(people)}; it is {matrix.shape}")
    return np.pad(matrix.T - 1, [(0, 0), (0, len(joints) - used), (0, 0)], constant_values=np.nan)
