"""What a fusion net trains on, and the held-out people on whom a recipe is chosen."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from helpers import ROOT, command, figure_photo, needs_caffe, open_solver, relative_error
from posebox import Embedder, PoseboxError
from posebox.datasets import demo, lsp
from posebox.datasets.records import Crop, ReidSet
from posebox.formats import netspec
from posebox.formats.images import write_image
from posebox.formats.prototxt import dump, parse
from posebox.formats.results import read_result
from posebox.reid.fusion_inputs import InputMaker
from posebox.reid.joints import constant_poses
from posebox.reid.sampler import FusionSampler
from posebox.reid.settings import Jitter, PoseBox
from posebox.reid.teacher import main_directions
from posebox.reid.variation import paste_over, splice


def random_set(seed):
    rng = np.random.default_rng(seed)
    labels = zip(rng.integers(1, 30, 150).tolist(), rng.integers(1, 4, 150).tolist(), strict=True)
    train = [Crop(Path(f"{n}.jpg"), *pair) for n, pair in enumerate(labels)]
    test = [Crop(Path(f"test{camera}.jpg"), 99, camera) for camera in (1, 2, 3)]
    return ReidSet(train, test, test)


@pytest.mark.parametrize("seed", range(5))
def test_validation_scores_only_training_people_who_do_not_train(seed):
    whole = random_set(seed)
    data = whole.for_validation(0.4).without_camera(2)
    held_out = {crop.identity for crop in data.gallery}
    assert len(held_out) == round(0.4 * len({crop.identity for crop in whole.train}))
    assert data.gallery == [crop for crop in whole.train if crop.identity in held_out]
    assert data.train == [crop for crop in whole.train if crop.identity not in held_out and crop.camera != 2]
    assert set(Counter((crop.identity, crop.camera) for crop in data.query).values()) == {1}
    for query in data.query:
        assert any(crop.identity == query.identity and crop.camera != query.camera for crop in data.gallery)


def test_a_split_that_cannot_be_scored_is_refused():
    for share in (0.001, 0.99):
        with pytest.raises(PoseboxError, match=r"split\.validation"):
            random_set(0).for_validation(share)
    with pytest.raises(PoseboxError, match=r"is 7, and the queries' cameras are \[1, 2, 3\]"):
        random_set(0).without_camera(7)


@pytest.mark.parametrize("views", [1, 3, 4])
def test_people_take_turns_and_show_different_crops(views):
    sizes = [1, 2, 4, 9, 30]
    labels = np.random.default_rng(0).permutation(np.repeat(range(5), sizes))
    sampler = FusionSampler([], None, labels, InputMaker((8, 16), PoseBox(), 0), Jitter(views=views), [])
    turns = np.reshape([sampler.crop_of(number) for number in range(200 * 5 * views)], (200, 5, views))
    people = labels[turns]
    assert (people == people[..., :1]).all()
    assert (np.sort(people[..., 0]) == range(5)).all()
    assert all(len(set(turn)) == min(views, sizes[labels[turn[0]]]) for turn in turns.reshape(-1, views))
    assert len(np.unique(turns)) == len(labels)


def test_a_second_image_stream_sees_the_crop_moved_in_its_own_way(tmp_path):
    image = figure_photo(0, 110, (64, 128))[0]
    write_image(tmp_path / "a.png", image)
    maker = InputMaker((64, 128), PoseBox(type=0), 0)
    keypoints = constant_poses([image])
    np.testing.assert_array_equal(maker(image, keypoints[0])[0], np.dstack([image, image]))

    inputs = ["pixels"]
    sampler = FusionSampler([tmp_path / "a.png"], keypoints, np.array([0]), maker, Jitter(erasing=0), inputs)
    first, second = np.split(sampler(0)["pixels"], 2)
    assert 0.3 < np.corrcoef(first.ravel(), second.ravel())[0, 1] < 0.999


def test_the_constant_pose_stands_upright_in_any_crop():
    small, large = constant_poses([np.zeros((128, 64, 3)), np.zeros((384, 128, 3))])
    np.testing.assert_allclose((small[:, :2] + 0.5) * (2, 3), large[:, :2] + 0.5)
    downwards = ["head_top", "neck", "left_shoulder", "left_elbow", "left_hip", "left_knee", "left_ankle"]
    assert (np.diff(small[[*map(lsp.JOINTS.index, downwards)], 1]) > 0).all()


def test_a_run_on_held_out_people_says_so_and_needs_no_pose_model(tmp_path):
    demo.write_reid_set(tmp_path / "demo-reid", 24, np.random.default_rng(0))
    settings = "split.validation=0.5 split.unseen_camera=2 poses.constant=true"
    places = ["--data", tmp_path, "--output", tmp_path / "out"]
    options = ["--exp", "tiny", "--engine", "torch", "--iters", "2", "--set", settings]
    assert "pie, unseen camera" in command("evaluate-model", "demo-reid", *places, *options)

    home = tmp_path / "out/demo-reid/tiny"
    result = read_result(home / "eval/result.json")
    assert "held out and scored; camera 2 does not train" in result.training.caveat
    assert not (home / "model/pose").exists()
    assert np.linalg.norm(Embedder(home)(figure_photo()[0])) == pytest.approx(1, abs=1e-4)


def triplet_loss(rows, labels):
    units = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    losses = []
    for unit, label in zip(units, labels, strict=True):
        lead = min(units[labels == label] @ unit) - max(units[labels != label] @ unit)
        losses.append(np.log1p(np.exp(-10 * (lead - 0.3))))
    return np.mean(losses)


@pytest.mark.parametrize("engine", [pytest.param("caffe", marks=needs_caffe), "torch"])
def test_the_triplet_loss_and_its_gradient_are_those_of_brute_force(tmp_path, engine):
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(9, 5)), np.array([0, 0, 0, 1, 1, 2, 700, 701, 701])
    loss_layers = (ROOT / "prototxt/reid/strong.prototxt").read_text().partition("# ---- The triplet")[2]
    net = parse(
        """layer { name: "in" type: "Input" top: "zeros" top: "label"
                   input_param { shape { dim: 9 dim: 5 } shape { dim: 9 } } }
           layer { name: "pie" type: "Bias" bottom: "zeros" top: "pie" bias_param { axis: 0 num_axes: -1 } }
        #"""
        + loss_layers
    )
    batch = {"zeros": np.zeros((9, 5), "f4"), "label": labels.astype("f4")}
    text = dump(netspec.select(net, "TRAIN"))
    with open_solver(engine, tmp_path, text, 'base_lr: 1 lr_policy: "fixed"') as solver:
        solver.set_weights({"pie": [rows.astype("f4")]})
        found = solver.step(1, iter([batch]))["triplet_loss"]
        gradient = rows - solver.get_weights()["pie"][0]
    assert found == pytest.approx(triplet_loss(rows, labels), rel=1e-4)
    nudges = 1e-6 * np.eye(rows.size).reshape(-1, *rows.shape)
    slopes = [
        (triplet_loss(rows + each, labels) - triplet_loss(rows - each, labels)) / 2e-6 for each in nudges
    ]
    assert relative_error(gradient.ravel(), np.array(slopes)) < 1e-3


@pytest.mark.parametrize("seed", range(5))
def test_pasting_keeps_the_person_and_changes_the_corners(seed):
    image = np.full((128, 64, 3), (10, 200, 30), np.uint8)
    (keypoints,) = constant_poses([image])
    pasted = paste_over((image, keypoints), np.full((50, 90, 3), 128, np.uint8), np.random.default_rng(seed))
    x, y = keypoints[:, :2].round().astype(int).T
    assert np.abs(pasted[y, x].astype(int) - image[y, x]).max() <= 2
    assert np.abs(pasted[0, 0].astype(int) - image[0, 0]).max() > 50


def test_a_spliced_person_has_one_crops_top_and_the_others_legs_at_their_joints():
    upper, lower = np.full((128, 64, 3), 50, np.uint8), np.full((256, 128, 3), 100, np.uint8)
    upper_pose, lower_pose = constant_poses([upper, lower])
    lower_pose[:, :2] += (12, -20)
    knee = lsp.JOINTS.index("left_knee")
    x, y = lower_pose[knee, :2].astype(int)
    lower[y - 4 : y + 5, x - 4 : x + 5] = 250

    image, keypoints = splice((upper, upper_pose), (lower, lower_pose))
    x, y = keypoints[knee, :2].round().astype(int)
    assert (image[y, x, 0], image[40, 32, 0], image[120, 5, 0]) == (250, 50, 100)
    np.testing.assert_allclose(keypoints[6:], upper_pose[6:])


def test_a_wide_enough_projection_keeps_every_dot_product():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(20, 6)) @ rng.normal(size=(6, 40))
    for count in (6, 64):
        cut = features @ main_directions(features, count)
        assert cut.shape == (20, count)
        np.testing.assert_allclose(cut @ cut.T, features @ features.T, atol=1e-8)


STUDENT = """
layer { name: "batch" type: "Input" top: "pixels" top: "teacher" exclude { stage: "deploy" }
        input_param { shape { dim: 8 dim: 3 dim: 32 dim: 16 } shape { dim: 8 dim: 12 } } }
layer { name: "pixels" type: "Input" top: "pixels" include { stage: "deploy" }
        input_param { shape { dim: 1 dim: 3 dim: 32 dim: 16 } } }
layer { name: "pool" type: "Pooling" bottom: "pixels" top: "pool"
        pooling_param { pool: AVE kernel_size: 4 stride: 4 } }
layer { name: "feature" type: "InnerProduct" bottom: "pool" top: "feature"
        inner_product_param { num_output: 12 weight_filler { type: "xavier" } } }
layer { name: "loss" type: "EuclideanLoss" bottom: "feature" bottom: "teacher" top: "loss"
        exclude { stage: "deploy" } }
"""


def test_a_student_learns_its_teachers_descriptors_and_then_needs_only_the_image(tmp_path):
    demo.write_reid_set(tmp_path / "demo-reid", 12, np.random.default_rng(0))
    (tmp_path / "net.prototxt").write_text(STUDENT)
    (tmp_path / "solver.prototxt").write_text(
        'net: "net.prototxt" type: "Adam" base_lr: 0.02 momentum: 0.9 lr_policy: "poly" power: 1 max_iter: 100'
    )
    teacher = ROOT / "tests/demo_models/reid"
    (tmp_path / "student.toml").write_text(
        f'solver = "solver.prototxt"\nteacher = "{teacher}"\nengine = "torch"\ndescriptors = ["feature"]\n'
        f'relu = false\n[poses]\nmodel = "{teacher}/pose"\nfill = [0.85]\n[jitter]\nspliced = 0.3\nerasing = 0\n'
    )
    arguments = [
        "demo-reid",
        "--exp",
        tmp_path / "student.toml",
        "--data",
        tmp_path,
        "--output",
        tmp_path / "out",
    ]
    assert "need each other" in command("train-model", *arguments, "--set", "teacher=", ok=False)
    command("train-model", *arguments)

    model = tmp_path / "out/demo-reid/student/model"
    assert not (model / "pose").exists()
    assert str(ROOT) not in (model / "model.json").read_text()
    crops = sorted(tmp_path.glob("demo-reid/bounding_box_train/*"))
    ours, theirs = (Embedder(each)(crops) for each in (model, teacher))
    pairs = np.triu_indices(len(crops), 1)
    assert np.corrcoef((ours @ ours.T)[pairs], (theirs @ theirs.T)[pairs])[0, 1] > 0.6

    command("search", crops[0], "--gallery", *crops[:3], "--out", tmp_path / "found", "--model", model)
    assert (tmp_path / "found/index.html").read_text().count("data:image/jpeg") == 4
    command("export", model, "--format", "onnx", "--out", tmp_path / "exported")
    assert "PoseBox" not in (tmp_path / "exported/README.txt").read_text()
