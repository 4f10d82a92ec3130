"""The shipped `people` and `body`, as a user first meets them: with no options, on real photos."""

import csv
import json

import cv2
import numpy as np
import pytest

from helpers import SHARED, command, figure_photo, needs_caffe, needs_shared, portrait
from posebox import Detector, PoseEstimator
from posebox.datasets import footage, lsp
from posebox.formats.images import list_images, read_image, write_image
from posebox.formats.joints import BODY
from posebox.formats.video import Video
from posebox.people.boxes import overlaps, to_corners
from posebox.people.tracklets import crop_of
from posebox.pose.body.evaluation import LEGS, waist_row
from posebox.pose.body.metrics import LIMBS
from posebox.pose.predictions import write_poses


@pytest.fixture(scope="module")
def estimator():
    return PoseEstimator()


@pytest.fixture(scope="module")
def athletes():
    return lsp.read(SHARED / "data/lsp", person_centric=True).test[:24]


@pytest.fixture(scope="module")
def street():
    """The first frame of PETS, and the boxes of its three people from left to right."""
    (video,) = [each for each in footage.read(SHARED / "data/footage") if "PETS" in each.video.name]
    ((_, pixels),) = Video(video.video).frames_at([0])
    boxes = video.boxes[(video.frames == 0) & video.counts]
    return pixels, boxes[boxes[:, 0].argsort()]


@needs_shared
def test_left_is_the_persons_own(estimator, athletes):
    found = estimator([person.image for person in athletes])[..., :2]
    truth = np.array([person.joints for person in athletes])
    assert LIMBS.strict_pcp(found, truth)["mean"] > 65
    assert LIMBS.strict_pcp(found[:, estimator.skeleton.mirrored_joints], truth)["mean"] < 30


@needs_shared
def test_no_legs_are_invented_below_the_frame(estimator, athletes):
    halves = [read_image(person.image)[: waist_row(person)] for person in athletes if waist_row(person)]
    confidences = estimator(halves)[..., 2]
    assert confidences.any(1).mean() > 0.7
    assert (confidences[:, LEGS] == 0).mean() > 0.9


@pytest.mark.parametrize("zoom", [0.25, 1, 6.25])  # the last makes 12 megapixels
def test_a_portrait_is_one_person_with_a_face_and_no_legs(estimator, zoom):
    (person,) = estimator.people(cv2.resize(read_image(portrait()), None, fx=zoom, fy=zoom))
    joints = dict(zip(BODY, person.keypoints, strict=True))
    assert (person.keypoints[LEGS, 2] == 0).all()
    assert np.linalg.norm(joints["nose"][:2] / zoom - (265, 220)) < 30
    assert joints["left_eye"][0] > joints["right_eye"][0]  # she faces the camera


@needs_shared
def test_estimate_finds_a_streets_people_at_any_size_and_nobody_in_an_empty_scene(street, tmp_path):
    pixels, boxes = street
    empty = read_image(list_images(SHARED / "data/inria")[0])
    large = cv2.resize(empty, (2400, 1800))
    large[700 : 700 + len(pixels), 900 : 900 + pixels.shape[1]] = pixels
    for name, image in {"street": pixels, "large": large, "empty": empty}.items():
        write_image(tmp_path / f"in/{name}.jpg", image)
    assert "nobody in 1 photo(s)" in command("estimate", tmp_path / "in", "--out", tmp_path / "out")
    entries = json.loads((tmp_path / "out/poses.json").read_text())
    assert {tuple(entry["joint_names"]) for entry in entries} == {BODY}
    for name, shift in (("street.jpg", (0, 0)), ("large.jpg", (900, 700))):
        found = to_corners(np.array([entry["box"] for entry in entries if entry["file_name"] == name]))
        assert len(found) == len(boxes)
        assert overlaps(found - np.tile(shift, 2), boxes).diagonal().min() > 0.4


@needs_shared
def test_search_finds_each_person_of_a_frame_under_the_number_that_estimate_draws(
    estimator, street, tmp_path
):
    pixels, boxes = street
    write_image(tmp_path / "street.png", pixels)
    for number, box in enumerate(boxes, 1):
        write_image(tmp_path / f"crops/{number}.png", crop_of(pixels, box))
    queries = [f"{tmp_path}/street.png#{number}" for number in (1, 2, 3)]
    command("search", *queries, "--gallery", tmp_path / "crops", "--out", tmp_path / "out", "--top", "1")
    rows = csv.DictReader((tmp_path / "out/ranks.csv").read_text(encoding="utf-8-sig").splitlines())
    assert [row["gallery"] for row in rows] == ["1.png", "2.png", "3.png"]
    drawn = to_corners(np.array([person.box for person in estimator.people(pixels)]))
    assert overlaps(drawn, boxes).argmax(1).tolist() == [0, 1, 2]


def test_a_whole_photo_is_never_squashed_into_one_person(tmp_path):
    write_image(tmp_path / "wall.png", np.full((480, 640, 3), 130, np.uint8))
    write_image(tmp_path / "crop.png", figure_photo(0, 110, (64, 128))[0])
    options = ("--gallery", tmp_path / "wall.png", "--out", tmp_path / "out")
    assert "nobody was found in it" in command("search", tmp_path / "crop.png", *options, ok=False)


@needs_caffe
def test_stock_caffe_runs_both():
    photo = read_image(portrait())
    in_caffe, in_onnx = (
        PoseEstimator(engine=engine, precision="float32")(photo, [[0, 20, 512, 580]])
        for engine in ("caffe", "onnx")
    )
    np.testing.assert_allclose(in_caffe, in_onnx, atol=0.01)
    in_caffe, in_onnx = (
        Detector(engine=engine, precision="float32", threshold=0.1)(photo)[0] for engine in ("caffe", "onnx")
    )
    assert len(in_onnx)
    np.testing.assert_allclose(in_caffe, in_onnx, atol=0.01)


@needs_shared
@pytest.mark.parametrize("labels", [[], ["--person-centric"]])
def test_score_pose_turns_bodys_sides_to_the_labels(tmp_path, labels):
    people = lsp.read(SHARED / "data/lsp", person_centric=True).test
    poses = [(np.pad(person.joints, [(0, 5), (0, 1)], constant_values=1), 1) for person in people]
    write_poses(tmp_path / "poses.json", people, BODY, poses)
    said = command(
        "score-pose", "lsp", tmp_path / "poses.json", "--data", SHARED / "data/lsp", "--json", *labels
    )
    assert json.loads(said)["pcp"]["mean"] == 100
