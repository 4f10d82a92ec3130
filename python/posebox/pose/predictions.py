"""Files of estimated poses: our poses.json, and the benchmarks' .mat."""

import json
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import numpy as np

from posebox.errors import PoseboxError, reading
from posebox.formats.files import read_text, write_text
from posebox.formats.matlab import read_matrix


def write_poses(
    path: Path, names: Sequence[str], joints: Sequence[str], poses: Sequence[tuple[np.ndarray, float]]
) -> None:
    """Write poses.json, one image a line."""
    entries = [
        {
            "file_name": name,
            "box": None,
            "joint_names": list(joints),
            "keypoints": keypoints.ravel().tolist(),
            "score": score,
        }
        for name, (keypoints, score) in zip(names, poses, strict=True)
    ]
    write_text(path, "[\n" + ",\n".join(map(json.dumps, entries)) + "\n]\n")


def _read_json(path: Path, names: Sequence[str], joints: Sequence[str]) -> np.ndarray:
    found: dict[str, np.ndarray] = {}
    with reading(path, "poses.json", KeyError, TypeError, RecursionError):
        for entry in json.loads(read_text(path, "poses.json")):
            name, given = PureWindowsPath(entry["file_name"]).name, entry["joint_names"]  # either slash
            if name in found:
                raise PoseboxError(f"{path}: more than one pose for {name}")
            if missing := [joint for joint in joints if joint not in given]:
                raise PoseboxError(f"{path}: the pose for {name} has no {', '.join(missing)}")
            keypoints = np.array(entry["keypoints"], float).reshape(len(given), 3)
            found[name] = keypoints[[given.index(joint) for joint in joints], :2]
    if missing := [name for name in names if name not in found]:
        raise PoseboxError(
            f"{path}: no pose for {len(missing)} of {len(names)} test images, such as {missing[0]}"
        )
    return np.array([found[name] for name in names])


def read_predictions(path: Path, names: Sequence[str], joints: Sequence[str]) -> np.ndarray:
    """The named images' joints, N x joints x 2, 0-based."""
    if path.suffix.lower() != ".mat":
        return _read_json(path, names, joints)
    matrix = read_matrix(path, "pred")
    if matrix.shape != (2, len(joints), len(names)):
        raise PoseboxError(f"{path}: pred must be 2 x {len(joints)} x {len(names)}; it is {matrix.shape}")
    return matrix.T - 1
