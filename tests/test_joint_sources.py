"""Joints from a CPM and from other tools' files."""

import json

import numpy as np
import pytest

from helpers import ENGINES, write_cpm
from posebox import PoseboxError
from posebox.datasets import lsp
from posebox.datasets.figures import random_pose
from posebox.reid.cpm import Cpm, read_out
from posebox.reid.joint_files import read_joints

POSE = np.c_[
    (random_pose(np.random.default_rng(0), 0.1) * 100 + (32, 64)).round(2),
    np.linspace(0.3, 0.95, 14).round(2),
]
BY_NAME = dict(zip(lsp.JOINTS, POSE.tolist(), strict=True))
CPM_ORDER = "head_top neck right_shoulder right_elbow right_wrist left_shoulder left_elbow left_wrist right_hip right_knee right_ankle left_hip left_knee left_ankle"
COCO_ORDER = "nose - - - - left_shoulder right_shoulder left_elbow right_elbow left_wrist right_wrist left_hip right_hip left_knee right_knee left_ankle right_ankle"
BODY_25 = (
    "nose - right_shoulder right_elbow right_wrist left_shoulder left_elbow left_wrist - right_hip right_knee right_ankle left_hip left_knee left_ankle"
    + " -" * 10
)


def flat(order, joints=BY_NAME):
    known = joints | {"nose": np.mean([joints["neck"], joints["head_top"]], 0).tolist()}
    return [value for name in order.split() for value in known.get(name, (0, 0, 0))]


def test_the_read_out_finds_known_peaks():
    points, grid = POSE[:, :2] * 2.5 + 20, np.arange(46) * 8 + 3.5
    maps = {
        name: peak * np.exp(-((grid - x) ** 2 + (grid[:, None] - y) ** 2) / (2 * 14**2))
        for name, (x, y), peak in zip(lsp.JOINTS, points, POSE[:, 2], strict=True)
    }
    found = read_out(np.array([maps[name] for name in CPM_ORDER.split()], "f4"), 368)
    np.testing.assert_allclose(found[:, :2], points, atol=2)
    np.testing.assert_allclose(found[:, 2], POSE[:, 2], atol=0.03)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_cpm_that_looks_for_blue_finds_it_in_the_crops_own_pixels(tmp_path, engine):
    crop = np.zeros((128, 64, 3), "u1")
    crop[86:95, 16:25, 0] = 255
    found = Cpm(*write_cpm(tmp_path), engine)([crop])
    np.testing.assert_allclose(found[0, :, :2], np.tile([20, 90], (14, 1)), atol=3)


def write(kind, path):
    """One tool's file for a.jpg, with a second and less certain person where the tool allows it."""
    faint = {name: [x + 9, y, 0.1] for name, (x, y, _) in BY_NAME.items()}
    if kind == "csv":
        header = ["File Name", *(f"{name}_{part}" for name in BY_NAME for part in ("x", "y", "confidence"))]
        row = ["crops\\a.jpg", *(str(value).replace(".", ",") for value in POSE.ravel())]
        (path := path / "joints.csv").write_text(f"{';'.join(header)}\r\n{';'.join(row)}\r\n", "utf-8-sig")
        return path
    if kind in ("body25", "mpi"):
        order = BODY_25 if kind == "body25" else CPM_ORDER + " -"
        people = [{"pose_keypoints_2d": flat(order, each)} for each in (faint, BY_NAME)]
        (path / "a_keypoints.json").write_text(json.dumps({"people": people}))
        return path
    entries = [{"image_id": "a.jpg", "keypoints": flat(COCO_ORDER, each)} for each in (BY_NAME, faint)]
    content = {
        "results": entries,
        "annotations": {"images": [{"id": "a.jpg", "file_name": "a.jpg"}], "annotations": entries},
        "ours": [{"file_name": "a.jpg", "joint_names": lsp.JOINTS, "keypoints": POSE.ravel().tolist()}],
    }[kind]
    (path := path / "joints.json").write_text(json.dumps(content))
    return path


@pytest.mark.parametrize("kind", ["csv", "body25", "mpi", "results", "annotations", "ours"])
def test_each_tools_file_gives_the_pose(tmp_path, kind):
    path = write(kind, tmp_path)
    (found,) = read_joints(path, [tmp_path / "crops/a.jpg"])
    np.testing.assert_allclose(found[:12], POSE[:12])
    np.testing.assert_allclose(found[12:, :2], POSE[12:, :2], atol=0 if kind in ("csv", "mpi", "ours") else 4)
    with pytest.raises(PoseboxError, match=r"no joints for b\.jpg"):
        read_joints(path, [tmp_path / "b.jpg"])


def test_a_person_who_faces_away_becomes_observer_centric(tmp_path):
    away = POSE[[5, 4, 3, 2, 1, 0, 11, 10, 9, 8, 7, 6, 12, 13]]
    (tmp_path / "j.json").write_text(json.dumps([{"file_name": "a.jpg", "keypoints": away.ravel().tolist()}]))
    np.testing.assert_allclose(read_joints(tmp_path / "j.json", [tmp_path / "a.jpg"])[0], POSE)


def test_one_name_in_two_folders_keeps_two_poses(tmp_path):
    entries = [
        {"file_name": f"{i}/a.jpg", "keypoints": np.add(POSE, [i, 0, 0]).ravel().tolist()} for i in (1, 2)
    ]
    (tmp_path / "j.json").write_text(json.dumps(entries))
    found = read_joints(tmp_path / "j.json", [tmp_path / "2/a.jpg", tmp_path / "1/a.jpg"])
    np.testing.assert_allclose(found[:, 0, 0] - POSE[0, 0], [2, 1])
    with pytest.raises(PoseboxError, match=r"no joints for .*a\.jpg"):
        read_joints(tmp_path / "j.json", [tmp_path / "3/a.jpg"])
