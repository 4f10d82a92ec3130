"""The parts of `body` that need no trained net: its decoder, its crops, its labels and its scores."""

import json
from dataclasses import replace
from itertools import product

import cv2
import numpy as np
import pytest
from pycocotools.cocoeval import COCOeval
from scipy.special import log_softmax

from helpers import ROOT, plan_steps
from posebox import PoseboxError
from posebox.datasets import demo, everyday, lsp, mixing
from posebox.datasets.records import Mixture, Subject
from posebox.formats.colours import GREY, IMAGENET
from posebox.formats.images import warp, write_image
from posebox.formats.joints import BODY, COCO
from posebox.pose.body import metrics
from posebox.pose.body.decoder import ABSENT, BodyGraph, Terms
from posebox.pose.body.maps import BodyMaps
from posebox.pose.body.sampler import Cropper, SubjectSampler
from posebox.pose.body.settings import Variation
from posebox.pose.body.tree import TREE
from posebox.pose.decoder import PASSES, Decoder
from posebox.pose.graph import Graph
from posebox.pose.score_maps import ScoreMaps
from posebox.pose.settings import Limb
from posebox.pose.skeleton import Skeleton


def random_problem(rng, parts, side, types=3):
    limbs = [Limb(str(rng.integers(child)), str(child)) for child in range(1, parts)]
    skeleton = Skeleton.grow(limbs, [])
    shape = (len(skeleton.edges), types, 2)
    graph = BodyGraph(
        skeleton,
        side,
        rng.normal(0, 1, shape),
        rng.uniform(0, 0.5, shape),
        *rng.uniform((0, -3, 0), (1, 0, 3)),
    )
    unary = rng.normal(-3, 2, (parts, side * side)).astype("f4")
    logits = rng.normal(0, 2, (types, len(skeleton.edges), side * side)).astype("f4")
    return graph, Terms(unary, rng.normal(-2, 2, parts), logits)


def score_by_definition(graph, terms, cells):
    there = [cell != ABSENT for cell in cells]
    score = sum(
        terms.unary[i, c] if there[i] else terms.absence[i] + graph.absence for i, c in enumerate(cells)
    )
    for edge, (i, j) in enumerate(graph.skeleton.edges):
        if there[i] and there[j]:
            step = np.subtract(divmod(cells[j], graph.side), divmod(cells[i], graph.side))[::-1]
            stretch = (graph.springs[edge] * (step - graph.centres[edge]) ** 2).sum(1)
            score += (graph.idpr * log_softmax(terms.types[:, edge, cells[i]]) - stretch).max()
        elif there[j] and i < j:
            score -= graph.gap / graph.skeleton.parents.count(i)
    return score


@pytest.fixture(params=[np.inf, 0], ids=["numpy", "compiled"])
def passes(request, monkeypatch):
    monkeypatch.setattr(PASSES, "allowance", request.param)


@pytest.mark.parametrize("seed", range(12))
def test_the_decoder_equals_brute_force(passes, seed):
    graph, terms = random_problem(np.random.default_rng(seed), parts=4, side=2)
    best = max(score_by_definition(graph, terms, cells) for cells in product(range(-1, 4), repeat=4))
    score, cells = graph.decode(terms)
    assert score == pytest.approx(best, abs=1e-4)
    assert score_by_definition(graph, terms, cells) == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_where_nothing_may_be_absent_it_is_the_papers_decoder(passes, seed):
    graph, terms = random_problem(np.random.default_rng(seed), parts=9, side=7)
    papers = Graph.starting(graph.skeleton, graph.centres)
    weights = papers.split(papers.weights)
    weights.unary[:] = 1
    weights.idpr[:] = graph.idpr
    weights.deformation[..., 0] = graph.springs
    idpr = log_softmax(terms.types, axis=0).swapaxes(0, 1).reshape(-1, 3, 7, 7)
    expected, pose = Decoder(papers).decode(ScoreMaps(terms.unary.reshape(-1, 7, 7), idpr))
    score, cells = replace(graph, absence=-1000).decode(terms)
    assert score == pytest.approx(expected, abs=1e-3)
    np.testing.assert_array_equal(cells, pose.cells @ (1, 7))


def test_an_absent_joint_has_no_confidence_and_drags_nothing():
    rng = np.random.default_rng(0)
    places = rng.uniform(0.3, 0.7, (19, 2))
    gaps = (np.arange(40) + 0.5) / 40 - places[..., None]
    logits = -(gaps[:, 0, None, :] ** 2 + gaps[:, 1, :, None] ** 2) / (2 * 0.022**2)
    ankle = TREE.joint_parts[0]
    logits[ankle] = -5
    logits[ankle, 39, 39] = -3  # a faint peak, far from the knee
    absent = np.where(np.arange(19) == ankle, 8, -8)
    maps = BodyMaps.of(logits.astype("f4"), absent.astype("f4"), np.zeros((36, 20, 20), "f4"))
    centres = TREE.offsets(places)[:, None] * 20
    found = maps.keypoints(BodyGraph(TREE, 20, centres, np.full((36, 1, 2), 0.3), 0.1, -3.5, 2))
    assert found[0, 2] == 0
    assert found[1:, 2].min() > 0.95
    np.testing.assert_allclose(found[1:, :2], places[TREE.joint_parts][1:], atol=0.002)


@pytest.mark.parametrize("seed", range(8))
def test_a_warp_puts_points_where_its_mapping_says(seed):
    rng = np.random.default_rng(seed)
    image = np.zeros((500, 700, 3), np.uint8)
    point = rng.integers(100, 400, 2)
    cv2.circle(image, point.tolist(), 40, (255, 255, 255), -1)
    matrix = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), rng.uniform(0.08, 0.6))[:, :2]
    target = rng.uniform(30, 50, 2)
    view = warp(image, np.c_[matrix, target - matrix @ (point + 0.5)], (90, 80), (0, 0, 0))[..., 0]
    moments = cv2.moments(view)
    np.testing.assert_allclose(
        np.divide((moments["m10"], moments["m01"]), moments["m00"]) + 0.5, target, atol=0.15
    )


def test_targets_lie_on_their_joints_and_a_joint_that_is_cut_off_is_absent(tmp_path):
    """Each side's joints are discs of one colour, so the pixels say where they went."""
    joints = np.full((19, 2), np.nan)
    joints[:14] = demo.random_pose(np.random.default_rng(0), 0.3) * 300 + (200, 220)
    image = np.zeros((420, 400, 3), np.uint8)
    for name, joint in zip(BODY[:12], joints, strict=False):
        cv2.circle(
            image, joint.round().astype(int).tolist(), 9, (0, 0, 255) if "right" in name else (255, 0, 0), -1
        )
    write_image(tmp_path / "a.png", image)
    subject = Subject(tmp_path / "a.png", mixing.box_round(joints), joints, np.zeros(19, bool))
    plain = Variation(cut=0.5, crowded=0, coarse=0, occluders=0, lighting=0)
    sampler = SubjectSampler(
        Cropper(Mixture({"a": [subject]}, {"a": 1}), 160, plain), np.zeros((36, 2, 2)), 40, 20, 0
    )
    absences = 0
    flips = set()
    for number in range(40):
        sample = sampler(number)
        crop = sample["image"].transpose(1, 2, 0) / IMAGENET.scale + IMAGENET.mean
        targets = sample["part_targets"][TREE.joint_parts]
        np.testing.assert_allclose(targets.sum(1), [1] * 14 + [0] * 5, atol=1e-4)
        absences += targets[:, -1].sum()
        reds = set()
        for name, target in zip(BODY[:12], targets, strict=False):
            cells = target[:-1].reshape(40, 40)
            x, y = (int((cells.sum(axis) * (np.arange(40) * 4 + 2)).sum()) for axis in (0, 1))
            is_at_edge = (
                np.isclose(crop[max(y - 3, 0) : y + 4, max(x - 3, 0) : x + 4], GREY, atol=1).all(2).any()
            )
            if (
                not target[-1]
                and not is_at_edge
                and min(x, y) > 4
                and max(x, y) < 156
                and crop[y, x].max() > 200
            ):
                reds.add((crop[y, x, 2] > 200) == ("right" in name))
        # Every joint is on its own side's colour, or after a flip every one is on the other's.
        assert len(reds) == 1
        flips |= reds
    assert flips == {True, False}
    assert absences > 40


def test_oks_is_cocos():
    rng = np.random.default_rng(0)
    truth = rng.uniform(0, 100, (1, 19, 2))
    points = truth + rng.normal(0, 6, truth.shape)
    as_coco = [*map(BODY.index, COCO)]
    scorer = COCOeval(iouType="keypoints")
    flat = [np.c_[each[0, as_coco], np.full(17, 2)].ravel() for each in (truth, points)]
    scorer._gts = {(1, 1): [{"keypoints": flat[0], "bbox": [0, 0, 80, 100], "area": 0.53 * 8000}]}
    scorer._dts = {(1, 1): [{"keypoints": flat[1], "score": 1}]}
    ours = metrics.similarities(points, truth, np.array([[0, 0, 80, 100]]))[0, as_coco].mean()
    assert ours == pytest.approx(scorer.computeOks(1, 1)[0, 0])


def test_both_nets_hold_out_the_same_everyday_photos():
    boxes = everyday.read_boxes(ROOT)
    joints = mixing.everyday_subjects(ROOT)
    trained = {each.image for each in boxes.train + joints.train}
    for splits in (boxes, joints):
        assert min(len(splits.validation), len(splits.test)) > 400
        assert not trained & {each.image for each in splits.validation + splits.test}
    first = joints.train[0]
    named = dict(zip(BODY, first.joints, strict=True))
    assert named["head_top"][1] < named["nose"][1] < named["neck"][1] < named["left_shoulder"][1]
    assert named["left_shoulder"][0] > named["right_shoulder"][0]  # she faces the camera
    assert first.absent[BODY.index("left_ankle")]


def test_an_experiment_mixes_sets_that_label_different_joints(tmp_path):
    demo.write_pose_set(tmp_path / "lsp", 20, np.random.default_rng(0))
    images = [{"id": 1, "file_name": "lsp/images/im0001.jpg"}]
    labels = {
        "images": images,
        "annotations": [{"image_id": 1, "category_id": 1, "keypoints": [30, 20, 2, 50, 40, 2]}],
        "categories": [{"id": 1, "keypoints": ["Nose", "LShoulder"]}],
    }
    (tmp_path / "mine.json").write_text(json.dumps(labels))
    mix = "stanford40 = 0\nlspet = 0\nflic = 0\nempty = 0\nown = 27"
    (tmp_path / "e.toml").write_text(
        f'base = "fast"\nweights = ""\n[data]\ntrain = "mine.json"\n[mix]\n{mix}'
    )
    subjects = plan_steps("body", "e", beside=tmp_path, data=tmp_path)["types"].inputs["subjects"]
    assert subjects.shares.tolist() == [0.5, 0.5]
    (own,) = subjects.sets["own"]
    assert [BODY[joint] for joint in np.flatnonzero(np.isfinite(own.joints[:, 0]))] == [
        "left_shoulder",
        "nose",
    ]
    assert np.isfinite(subjects.sets["lsp"][0].joints[: len(lsp.JOINTS)]).all()
    assert [BODY[joint] for joint in np.flatnonzero(own.absent)] == list(BODY[15:])  # no set labels those
    with pytest.raises(PoseboxError, match="Stanford 40 Actions is not in"):
        plan_steps("body", "fast", data=tmp_path)
