"""The evaluators on their own, the fusion net's sampler, and the chains of FLIC, Buffy and the pedestrians."""

import numpy as np
import pytest
from scipy.io import savemat
from test_own_data import DENSE_NET

from helpers import ROOT, SHARED, command, needs_shared
from posebox.datasets import demo, lsp, market
from posebox.datasets.figures import random_pose
from posebox.datasets.records import Crop, PoseSet, ReidSet
from posebox.formats.images import read_image, write_image
from posebox.formats.results import read_result
from posebox.pose import evaluation
from posebox.reid import sampler
from posebox.reid.evaluation import Trial, evaluate_cuhk03, evaluate_market
from posebox.reid.fusion_inputs import InputMaker, mirror_confidence
from posebox.reid.settings import Jitter, PoseBox


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    demo.write_reid_set(root / "market", 12, np.random.default_rng(0))
    demo.write_pose_set(root / "lsp", 40, np.random.default_rng(0))
    return root


def test_a_wrong_wrist_costs_one_stick_of_ten(data):
    people = lsp.read(data / "lsp").test
    keypoints = np.dstack([evaluation.labels_of(people), np.ones((len(people), 14))])
    keypoints[:2, lsp.JOINTS.index("left_wrist"), :2] += 100
    protocol = evaluation.PROTOCOLS["lsp"]
    scores, errors = protocol.evaluate(protocol.sticks, PoseSet([], people), keypoints[None])
    assert (scores["pcp"]["mean"], scores["pcp"]["lower_arms"], scores["pcp"]["head"]) == (99, 95, 100)
    assert np.flatnonzero(errors).tolist() == [0, 1]


def test_the_reid_evaluators_rank_by_their_own_rules():
    """On a line, person 1's query is at 0. Nearest are its own camera's crop, person 2's two, and its match."""
    gallery = [Crop(None, *labels) for labels in ((1, 1), (2, 2), (2, 2), (1, 2))]
    features = {"pie": {"query": np.zeros((1, 1), "f4"), "gallery": np.array([[1], [2], [3], [4]], "f4")}}
    whole = ReidSet([], [Crop(None, 1, 1)], gallery)
    assert [each.tolist() for each in evaluate_market([Trial(whole, features)]).ranks["pie"]] == [[3]]

    features["pie"]["gallery"] = features["pie"]["gallery"][1:]
    single = ReidSet([], whole.query, gallery[1:], variant="detected", single_shot=True)
    ranks, protocol = evaluate_cuhk03([Trial(single, features)] * 2)
    assert (np.unique(ranks["pie"]).tolist(), len(ranks["pie"])) == ([2], 200)
    assert protocol == "detected, single shot, 2 of 20 splits"


def test_the_fusion_sampler_keeps_each_crop_with_its_label_and_mirrors_all_together(data):
    images, rng = [crop.image for crop in market.read(data / "market").train[:10]], np.random.default_rng(0)
    keypoints = np.array(
        [np.c_[random_pose(rng, 0.1) * 100 + (32, 64), rng.uniform(0.5, 1, 14)] for _ in images]
    )
    maker, inputs = InputMaker((32, 64), PoseBox(), 0), ["pixels", "confidence", "label"]
    still = Jitter(shift=0, zoom=0, joints=0, lighting=0, erasing=0)
    plain = sampler.FusionSampler(images, keypoints, np.arange(10), maker, still, inputs)
    rows, mirrored = [*map(plain, range(30))], 0
    for epoch in np.reshape([row["label"] for row in rows], (3, 10)):
        assert sorted(epoch) == list(range(10))
    for row in rows:
        pixels, confidence = maker(read_image(images[int(row["label"])]), keypoints[int(row["label"])])
        if not np.array_equal(row["confidence"].ravel(), confidence):
            pixels, confidence, mirrored = pixels[:, ::-1], mirror_confidence(confidence), mirrored + 1
        np.testing.assert_array_equal(row["confidence"].ravel(), confidence)
        np.testing.assert_allclose(row["pixels"], sampler.transform_for(maker)(pixels[None])[0], atol=1e-6)
    assert 5 < mirrored < 25

    jittered = sampler.FusionSampler(images, keypoints, np.arange(10), maker, Jitter(), inputs)
    np.testing.assert_equal(jittered(7), jittered(7))
    assert np.abs(jittered(7)["pixels"] - plain(7)["pixels"]).mean() > 0.01


@pytest.fixture(scope="module")
def flic_site(data):
    """The generated figures in FLIC's file, and an experiment on the demo's net."""
    examples = []
    for index, person in enumerate((lambda both: both.train + both.test)(lsp.read(data / "lsp"))):
        write_image(data / "FLIC/images" / person.image.name, read_image(person.image))
        coords = np.full((2, 29), np.nan)
        coords[:, [0, 1, 2, 3, 4, 5, 6, 9, 16]] = person.joints[[9, 10, 11, 8, 7, 6, 3, 2, 13]].T + 1
        torso = person.joints[[2, 3, 8, 9]] + 1
        box = np.add([*torso.min(0), *torso.max(0)], (-4, 0, 4, 0))
        examples.append((coords, box, person.image.name, index < 32, index >= 32))
    names = ("coords", "torsobox", "filepath", "istrain", "istest")
    savemat(data / "FLIC/examples.mat", {"examples": np.array(examples, [(name, object) for name in names])})
    (data / "mine.toml").write_text(f'base = "{ROOT}/experiments/demo-pose/tiny"\nengine = "torch"')
    return ["--exp", data / "mine.toml", "--data", data, "--output", data / "output", "--iters=250"]


def test_flic_trains_and_scores(data, flic_site):
    printed = command("evaluate-model", "flic", *flic_site)
    result = read_result(data / "output/flic/mine/eval/result.json")
    assert (result.images, result.partial) == (8, "32 and 8 people, where FLIC has 3987 and 1016")
    assert result.scores["pcp"]["upper_arms"] > 60
    assert "its negatives came from the training photos" in printed


@needs_shared
def test_buffy_is_scored_with_flics_model(data, flic_site):
    options = ["--buffy", SHARED / "data/buffy", "--limit=6"]
    assert "/flic/mine/runs/net-" in command("evaluate-model", "buffy", *flic_site, *options, "--iters=2")
    assert "Up to date" in command("train-model", "flic", *flic_site, *options, "--iters=2")
    assert read_result(data / "output/buffy/mine/eval/result.json").training.experiment == "flic/mine"
    command("evaluate-model", "buffy", "--output", data / "output", *options)
    shipped = read_result(data / "output/buffy/given/eval/result.json")
    assert (shipped.shipped, shipped.partial) == (True, "LIMIT=6")
    assert shipped.scores["buffy_pcp"]["mean"] > 85


def test_the_pedestrians_chain_learns_another_models_joints(data, tmp_path):
    from posebox import Embedder

    crops, teacher = market.read(data / "market"), Embedder().find_joints
    (data / "market1501_body_point").mkdir()
    for name, each in (("train", crops.train), ("query", crops.query)):
        joints = teacher([read_image(crop.image) for crop in each])[:, np.argsort(lsp.FROM_CPM), :2] + 1
        savemat(
            data / f"market1501_body_point/market1501_14point_{name}.mat", {"pp": joints.mT.reshape(-1, 28).T}
        )
    net = DENSE_NET.replace("8, 3, 64, 64", "8, 3, 80, 48").replace("8, 1, 16, 16", "8, 1, 20, 12")
    (tmp_path / "net.prototxt").write_text(net)
    solver = 'net: "net.prototxt" type: "Adam" momentum: 0.9 base_lr: 0.01 lr_policy: "poly" power: 1 max_iter: 150'
    (tmp_path / "solver.prototxt").write_text(solver)
    small = (
        "weights= frame.width=32 frame.height=64 crops.person_size=15 ssvm.positives=8 ssvm.negative_images=4"
    )
    options = [
        "--data",
        data,
        "--output",
        tmp_path,
        "--set",
        f"solver={tmp_path / 'solver.prototxt'} {small}",
    ]
    assert "one constant pose" in command("evaluate-model", "pedestrian", "--exp=fast", *options)
    scores = read_result(tmp_path / "pedestrian/fast/eval/result.json").scores
    assert scores["pckh"]["mean"] > 60
    confidence = {name: row["median_confidence"] for name, row in scores["cut_off"].items()}
    assert confidence["joints out of it"] < confidence["joints in the frame"]
