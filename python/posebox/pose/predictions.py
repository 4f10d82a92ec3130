"""Files of estimated poses: our poses.json, and the benchmarks' .mat."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from posebox.datasets import flic
from posebox.datasets.records import Person, overlap
from posebox.errors import PoseboxError, reading
from posebox.formats.files import read_text, write_json_list
from posebox.formats.images import short_names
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
    entry = {
        "file_name": name,
        "box": box,
        "joint_names": list(joints),
        "keypoints": keypoints.ravel().tolist(),
    }
    return entry | {"score": float(score), "found": bool(score >= threshold)}


def write_poses(
    path: Path,
    people: Sequence[Person],
    joints: Sequence[str],
    poses: Iterable[tuple[np.ndarray, float]],
    threshold: float = -np.inf,
) -> None:
    """Write a set's poses.json. A file is named with its folder only if that is needed."""
    names = short_names([person.image for person in people])
    boxes = (
        box and [*box[:2], *np.subtract(box[2:], box[:2]).tolist()] for box in (each.box for each in people)
    )
    entries = zip(names, boxes, poses, strict=True)
    write_json_list(path, (pose_entry(name, box, joints, pose, threshold) for name, box, pose in entries))


def _matches(person: Person, entries: list[dict]) -> list[dict]:
    """Of the entries with a person's file name, those of their folder if any are, and then of their box."""
    folder = person.image.parent.name
    entries = [e for e in entries if PureWindowsPath(e["file_name"]).parent.name == folder] or entries
    if not person.box or not any(entry.get("box") for entry in entries):
        return entries
    boxes = (np.array(entry.get("box") or [0] * 4, float) for entry in entries)
    overlaps = [overlap(np.r_[box[:2], box[:2] + box[2:]], person.box) for box in boxes]
    return [entries[np.argmax(overlaps)]] if max(overlaps) > 0.5 else []


def _read_json(path: Path, people: Sequence[Person], joints: Sequence[str]) -> np.ndarray:
    by_name, poses = defaultdict(list), []
    with reading(path, "poses.json", KeyError, TypeError, RecursionError):
        for entry in json.loads(read_text(path, "poses.json")):
            by_name[PureWindowsPath(entry["file_name"]).name].append(entry)  # either slash
        matches = [_matches(person, by_name[person.image.name]) for person in people]
        if missing := [person.image.name for person, each in zip(people, matches, strict=True) if not each]:
            raise PoseboxError(
                f"{path}: no pose for {len(missing)} of {len(people)} people, as in {missing[0]}"
            )
        for entry, *others in matches:
            name, given = entry["file_name"], entry["joint_names"]
            if others:
                raise PoseboxError(f"{path}: more than one pose for {name}")
            if missing := [joint for joint in joints if joint not in given]:
                raise PoseboxError(f"{path}: the pose for {name} has no {', '.join(missing)}")
            poses.append(
                np.array(entry["keypoints"], float).reshape(len(given), 3)[[*map(given.index, joints)], :2]
            )
    return np.array(poses)


def read_predictions(path: Path, people: Sequence[Person], joints: Sequence[str]) -> np.ndarray:
    """These people's joints, N x joints x 2, 0-based."""
    if path.suffix.lower() != ".mat":
        return _read_json(path, people, joints)
    matrix, used = read_matrix(path, "pred", "pred_coords"), len(joints)
    if joints == flic.JOINTS and matrix.ndim == 3 and matrix.shape[1] in (6, 11):
        matrix, used = matrix[:, :6], 6  # FLIC's files start with the arms, which are all that is scored
    if matrix.shape != (2, used, len(people)):
        raise PoseboxError(f"{path}: pred must be 2 x {used} x {len(people)}; it is {matrix.shape}")
    return np.pad(matrix.T - 1, [(0, 0), (0, len(joints) - used), (0, 0)], constant_values=np.nan)
