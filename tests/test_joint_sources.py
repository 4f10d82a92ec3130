"""Joints from a CPM and from other tools' files."""

import json

import numpy as np
import pytest

from helpers import ENGINES, write_cpm
from posebox import PoseboxError
from posebox.datasets import lsp
from posebox.datasets.figures import random_pose
from posebox.formats.images import write_image
from posebox.reid.cpm import Cpm, read_out
from posebox.reid.joint_files import match_joints, read_joints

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


def joints_from(tmp_path, content, name="j.json", image="a.png"):
    write_image(tmp_path / image, np.zeros((128, 64, 3), "u1"))
    (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return read_joints(tmp_path / name, [tmp_path / image])[0]


COCO_BODY = COCO_ORDER.split(maxsplit=5)[5]
RIGHT_THEN_LEFT = CPM_ORDER.split(maxsplit=2)[2]
LSP_ORDER = " ".join(lsp.JOINTS)
UNNAMED = {
    "LSP": LSP_ORDER,
    "CrowdPose": f"{COCO_BODY} head_top neck",
    "AI Challenger": f"{RIGHT_THEN_LEFT} head_top neck",
    "CPM": CPM_ORDER,
    "MPII": " ".join([*lsp.JOINTS[:6], "- - neck head_top", *lsp.JOINTS[6:12]]),
    "Human3.6M": "- right_hip right_knee right_ankle left_hip left_knee left_ankle - neck nose head_top left_shoulder left_elbow left_wrist right_shoulder right_elbow right_wrist",
    "OpenPose 18": f"nose - {RIGHT_THEN_LEFT} - - - -",
    "BODY_23": f"nose {RIGHT_THEN_LEFT}" + " -" * 10,
    "BODY_25B": f"{COCO_ORDER} neck head_top" + " -" * 6,
    "Halpe": f"{COCO_ORDER} head_top neck" + " -" * 7,
    "WholeBody": COCO_ORDER + " -" * 116,
}


@pytest.mark.parametrize("kind", UNNAMED)
def test_the_order_of_unnamed_joints_is_told(tmp_path, kind):
    found = joints_from(tmp_path, [{"image_id": 139, "keypoints": flat(UNNAMED[kind])}], image="000139.png")
    count = 14 if "head_top" in UNNAMED[kind] else 12
    np.testing.assert_allclose(found[:count], POSE[:count])
    np.testing.assert_allclose(found[:, :2], POSE[:, :2], atol=4)


@pytest.mark.parametrize(
    "name, content",
    [
        ("a_pose.json", {"version": 0.1, "people": [{"body_parts": flat(BODY_25)}]}),
        ("a_keypoints.json", {"version": 1.0, "people": [{"pose_keypoints": flat(BODY_25)}]}),
        ("a.json", {"version": 0.1, "bodies": [{"joints": flat(BODY_25)}]}),
        ("all.json", {"a.png": {"people": [{"pose_keypoints_2d": flat(BODY_25)}]}}),
        ("a.json", {"people": [{"pose_keypoints_2d": (np.reshape(flat(BODY_25), (-1, 3)) / (64, 128, 1)).ravel().tolist()}]}),
        ("nested.json", [{"image_id": "a", "keypoints": np.reshape(flat(COCO_ORDER), (-1, 3)).tolist()}]),
    ],
)  # fmt: skip
def test_each_version_and_scale_gives_pixels(tmp_path, name, content):
    np.testing.assert_allclose(joints_from(tmp_path, content, name)[:12], POSE[:12])


@pytest.mark.parametrize(
    "spell",
    [
        lambda side, part: f"{side[0].upper()}{part.title()}",
        lambda side, part: f"{side}{part.title()}",
        lambda side, part: f"{side} {part}".upper(),
        lambda side, part: f"{part}-{side[0]}",
        lambda side, part: f"{side[0]}{part[:3]}",
    ],
)
def test_names_in_any_usual_spelling(tmp_path, spell):
    names = [*(spell(*name.split("_")) for name in lsp.JOINTS[:12]), "Upper Neck", "Head"]
    entry = {"file_name": "a.png", "joint_names": names, "keypoints": POSE.ravel().tolist()}
    np.testing.assert_allclose(joints_from(tmp_path, [entry]), POSE)
    header = ",".join(f"{name}.{axis}" for name in names for axis in ("X", "Y", "score"))
    table = f"filename,{header}\na.png,{','.join(map(str, POSE.ravel()))}"
    np.testing.assert_allclose(joints_from(tmp_path, table, "j.csv"), POSE)


@pytest.mark.parametrize(
    "entry, message",
    [
        ({"keypoints": POSE[:, [1, 0, 2]].tolist()}, "order of its 14 unnamed joints cannot be told.*LSP or CrowdPose"),
        ({"keypoints": POSE[:13].tolist()}, "no known tool gives that many"),
        ({"keypoints": POSE.tolist(), "joint_names": [f"kp{i}" for i in range(14)]}, "names are not known: kp0"),
        ({"keypoints": POSE.tolist(), "joint_names": ["Fuss", *lsp.JOINTS[1:]]}, "no right_ankle.*Fuss"),
        ({"keypoints": (POSE / (32, 64, 1) - (1, 1, 0)).tolist()}, "between -1 and 1"),
        ({"keypoints": (POSE * (1, 1, 0)).tolist()}, "none of its joints has a confidence"),
        ({"keypoints": [1, 2, 3, 4]}, "they are 4 numbers"),
    ],
)  # fmt: skip
def test_what_cannot_be_told_is_refused(tmp_path, entry, message):
    with pytest.raises(PoseboxError, match=message):
        joints_from(tmp_path, [{"file_name": "a.png"} | entry])


def test_rows_for_no_crop_are_counted(tmp_path):
    entries = [{"file_name": name, "keypoints": POSE.tolist()} for name in ("a.png", "b.png", "b.png")]
    (tmp_path / "j.json").write_text(json.dumps(entries))
    (note,) = match_joints(tmp_path / "j.json", [tmp_path / "a.png"])[1]
    assert note.startswith("2 row(s)") and note.endswith("match no image: b.png.")
