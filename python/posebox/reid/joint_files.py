"""Joints that another tool found for some crops, as the 14 that a PoseBox is made from."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from posebox.datasets import lsp
from posebox.errors import PoseboxError, some_of
from posebox.formats import joints
from posebox.formats.annotations import Annotation, Annotations, read_annotations
from posebox.formats.categories import is_person
from posebox.formats.folders import list_files
from posebox.formats.images import read_image
from posebox.formats.matching import match_images, unmatched_note
from posebox.formats.table import read_rows

HEAD = 1.6  # without a head_top, it is this many times as far from the shoulders as the face is
NECK = 0.25  # and the neck is this share of that way
# A tool's own folder, which is not one of those that the images lie in.
_TOOLS_FOLDER = re.compile(
    r"(.*[\W_])?(json|keypoint|joint|pose|openpose|result|output|pred)s?", re.IGNORECASE
)
_LEAST_RELATIVE = -0.25  # coordinates below this do not count from the image's corner


def _read_table(path: Path) -> Annotations:
    required = [f"{name}_{axis}" for name in joints.LIMBS for axis in "xy"]
    rows = read_rows(path, ["file_name", *required], rename=joints.joint_column)
    columns = rows[0].cells if rows else {}
    names = [column.removesuffix("_x") for column in columns if column.endswith("_x")]
    found = Annotations()
    for row in rows:
        cells = np.array(
            [[row.number(f"{name}_{part}") for part in ("x", "y", "confidence")] for name in names]
        )
        cells[:, 2] = np.nan_to_num(cells[:, 2], nan=1)
        found.rows.append(
            Annotation(row.text("file_name"), row.place, keypoints=cells.tolist(), joint_names=names)
        )
    return found


def joint_files(path: Path) -> list[Path]:
    """The file, or the JSON files of a folder."""
    return [file for file in list_files(path) if file.suffix.lower() == ".json"] if path.is_dir() else [path]


def _read_all(path: Path) -> Annotations:
    """The people's poses in a file or a folder. A folder's names begin with the folders that they lie in."""
    found = Annotations()
    for file in joint_files(path):
        one = read_annotations(file) if file.suffix.lower() == ".json" else _read_table(file)
        people = {category for category, name in one.categories.items() if is_person(name)}
        folders = file.parent.relative_to(path).parts if path.is_dir() else ()
        below = "".join(f"{folder}/" for folder in folders if not _TOOLS_FOLDER.fullmatch(folder))
        for row in one.rows:
            if row.keypoints and (not people or row.category is None or row.category in people):
                found.rows.append(replace(row, image=f"{below}{row.image}"))
        found.images |= dict.fromkeys(f"{below}{name}" for name in one.images)
    if not found.rows and not found.images:
        raise PoseboxError(f"{path}: there are no joints in it")
    return found


def _to_lsp(keypoints: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """14 joints, NaN where missing. Tools that give a face in place of the head have theirs worked out."""
    is_found = np.isfinite(keypoints[:, 0])
    known = {name: joint for name, joint, found in zip(names, keypoints, is_found, strict=True) if found}
    face = [known[name] for name in joints.FACE if name in known]
    if face and {"left_shoulder", "right_shoulder"} <= known.keys():
        base = (known["left_shoulder"] + known["right_shoulder"]) / 2
        middle = np.mean(face, 0)
        for name, share in (("head_top", HEAD), ("neck", NECK)):
            x, y, _ = base + share * (middle - base)
            known.setdefault(name, np.array([x, y, min(base[2], middle[2])]))
    return np.array([known.get(name, np.full(3, np.nan)) for name in lsp.JOINTS])


def _poses(rows: Sequence[Annotation], path: Path) -> list[np.ndarray]:
    """Each row's 14 joints."""
    given = [joints.read_keypoints(row) for row in rows]
    poses = [joints.only_found(keypoints) for keypoints in given]
    if any(each[:, :2].any() for each in given) and all(np.isnan(pose).all() for pose in poses):
        raise PoseboxError(f"{path}: none of its joints has a confidence or visibility above 0")
    unnamed = defaultdict(list)
    for row, pose in zip(rows, poses, strict=True):
        if not row.joint_names:
            unnamed[len(pose)].append(pose)
    orders = {count: joints.tell_order(each, path) for count, each in unnamed.items()}
    resolve = lru_cache(joints.resolve_names)
    return [
        _to_lsp(pose, resolve(tuple(row.joint_names), str(path)) if row.joint_names else orders[len(pose)])
        for row, pose in zip(rows, poses, strict=True)
    ]


def _in_pixels(pose: np.ndarray, image: Path, path: Path) -> np.ndarray:
    """Coordinates from 0 to 1 are shares of the crop's width and height."""
    if not joints.is_relative(pose):
        return pose
    if np.nanmin(pose[:, :2]) < _LEAST_RELATIVE:
        raise PoseboxError(
            f"{path}: the joints of {image.name} lie between -1 and 1. "
            "They must be pixels, or shares from 0 to 1"
        )
    height, width = read_image(image).shape[:2]
    return pose * (width, height, 1)


def match_joints(path: Path, images: Sequence[Path]) -> tuple[np.ndarray, list[str]]:
    """N x 14 x 3 for the images, and a note of the rows that match none.

    Of several people in a crop, the surest is taken.
    """
    found = _read_all(path)
    matches = match_images([*found.images, *(row.image for row in found.rows)], images, path)
    notes = unmatched_note((row.image for row in found.rows), matches, path)
    covered = {index for indices in matches.values() for index in indices}
    if missing := [image for index, image in enumerate(images) if index not in covered]:
        problem = f"{path}: it has no joints for {some_of(image.name for image in missing)}"
        raise PoseboxError(" ".join([f"{problem}, in {missing[0].parent}.", *notes]))
    people: list[list[np.ndarray]] = [[np.full((len(lsp.JOINTS), 3), np.nan)] for _ in images]
    for row, pose in zip(found.rows, _poses(found.rows, path), strict=True):
        for index in matches.get(row.image, ()):
            people[index].append(pose)
    surest = (max(poses, key=lambda pose: np.nansum(pose[:, 2])) for poses in people)
    pixels = [_in_pixels(pose, image, path) for pose, image in zip(surest, images, strict=True)]
    return lsp.to_observer_centric(np.reshape(pixels, (-1, len(lsp.JOINTS), 3))), notes


def read_joints(path: Path, images: Sequence[Path]) -> np.ndarray:
    """N x 14 x 3 for the images, from a file that may cover others too."""
    return match_joints(path, images)[0]
