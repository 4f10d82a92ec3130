"""Joints that another tool found: COCO's keypoint JSON, OpenPose's, a CSV, or our own poses.json."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from posebox.datasets import lsp
from posebox.errors import PoseboxError, reading
from posebox.formats.files import name_parts, read_text
from posebox.formats.table import read_rows
from posebox.pose import coco

Named = dict[str, np.ndarray]  # x, y and confidence, by the joint's name
HEAD = 1.6  # without a head_top, it is this many times as far from the shoulders as the face is
NECK = 0.25  # and the neck is this share of that way


def _limb(*names: str) -> list[str]:
    return [f"{side}_{name}" for side in ("right", "left") for name in names]


_ARMS, _LEGS = _limb("shoulder", "elbow", "wrist"), _limb("hip", "knee", "ankle")
_EYES = ["right_eye", "left_eye", "right_ear", "left_ear"]
LAYOUTS: dict[int, Sequence[str]] = {
    # By the number of joints: LSP's, OpenPose's MPI, COCO's, OpenPose's COCO and BODY_25.
    14: lsp.JOINTS,
    15: ["head_top", "neck", *_ARMS, *_LEGS, "chest"],
    17: coco.JOINTS,
    18: ["nose", "mid_shoulder", *_ARMS, *_LEGS, *_EYES],
    25: ["nose", "mid_shoulder", *_ARMS, "mid_hip", *_LEGS, *_EYES, *["foot"] * 6],
}


def _named(flat: Sequence[float], names: Sequence[str] | None = None) -> Named:
    """The joints that were found. COCO's flags 1 and 2 both count as full confidence."""
    rows = np.array(flat, float).reshape(-1, 3)
    if not names and len(rows) not in LAYOUTS:
        raise ValueError(f"a pose has {len(rows)} unnamed joints; known are {', '.join(map(str, LAYOUTS))}")
    pairs = zip(names or LAYOUTS[len(rows)], np.minimum(rows, [np.inf, np.inf, 1]), strict=True)
    return {name: row for name, row in pairs if row[2] > 0 and np.isfinite(row).all()}


def _from_json(path: Path) -> Iterator[tuple[str, Named]]:
    content: Any = json.loads(read_text(path, "joints"))
    if "people" in content:  # OpenPose writes a file for each image, even if it found nobody
        name = path.stem.removesuffix("_keypoints")
        yield name, {}
        yield from ((name, _named(person["pose_keypoints_2d"])) for person in content["people"])
    elif "annotations" in content:
        files = {image["id"]: image["file_name"] for image in content["images"]}
        names = {each["id"]: each.get("keypoints") for each in content.get("categories", [])}
        yield from ((name, {}) for name in files.values())
        for each in content["annotations"]:
            if each.get("keypoints"):
                yield files[each["image_id"]], _named(each["keypoints"], names.get(each.get("category_id")))
    else:
        for each in content:
            name = str(each.get("file_name") or each["image_id"])
            yield name, _named(each["keypoints"], each.get("joint_names"))


def _from_csv(path: Path) -> Iterator[tuple[str, Named]]:
    names = [*dict.fromkeys((*lsp.JOINTS, *coco.JOINTS))]
    for row in read_rows(path, ["file_name", *(f"{name}_{axis}" for name in _ARMS + _LEGS for axis in "xy")]):
        cells = np.array(
            [[row.number(f"{name}_{part}") for part in ("x", "y", "confidence")] for name in names]
        )
        cells[:, 2] = np.nan_to_num(cells[:, 2], nan=1)
        yield row.text("file_name"), _named(cells.ravel().tolist(), names)


def _to_lsp(joints: Named) -> np.ndarray:
    """14 joints, NaN where missing. Tools that give a face in place of the head have theirs worked out."""
    face = [joints[name] for name in coco.FACE if name in joints]
    if face and {"left_shoulder", "right_shoulder"} <= set(joints):
        base, middle = (joints["left_shoulder"] + joints["right_shoulder"]) / 2, np.mean(face, 0)
        for name, share in (("head_top", HEAD), ("neck", NECK)):
            joints.setdefault(name, np.r_[(base + share * (middle - base))[:2], min(base[2], middle[2])])
    return np.array([joints.get(name, np.full(3, np.nan)) for name in lsp.JOINTS])


def joint_files(path: Path) -> list[Path]:
    """The file, or the JSON files of a folder."""
    return sorted(path.rglob("[!.]*.json")) if path.is_dir() else [path]


def _shared_folders(name: PurePath, image: PurePath) -> int:
    """How many of the folders above an image a name repeats; -1 if it has another in their place."""
    pairs = list(zip(name.parts[-2::-1], image.parts[-2::-1], strict=False))
    same = next((count for count, (a, b) in enumerate(pairs) if a != b), len(pairs))
    return same or -bool(pairs)


def read_joints(path: Path, images: Sequence[Path]) -> np.ndarray:
    """N x 14 x 3 for the images, matched by name. Of several people in a crop, the surest is taken."""
    found: dict[str, list[tuple[PurePath, Named]]] = defaultdict(list)
    for file in joint_files(path):
        below = file.parent.relative_to(path) if path.is_dir() else PurePath()
        with reading(file, "joints", KeyError, TypeError, AttributeError, RecursionError):
            for text, joints in (_from_json if file.suffix.lower() == ".json" else _from_csv)(file):
                name = PurePath(*name_parts(below), *name_parts(text))
                found[name.name].append((name, joints))
    poses = []
    for image in (PurePath(*name_parts(each)) for each in images):
        entries = found.get(image.name) or found.get(image.stem, [])
        if len({name for name, _ in entries}) > 1:  # then a name's folders matter
            entries = [entry for entry in entries if _shared_folders(entry[0], image) >= 0]
        if not entries:
            raise PoseboxError(f"{path}: it has no joints for {image.name}, in {image.parent}")
        best = max(entries, key=lambda e: (_shared_folders(e[0], image), sum(j[2] for j in e[1].values())))
        poses.append(_to_lsp(best[1]))
    return lsp.to_observer_centric(np.array(poses))
