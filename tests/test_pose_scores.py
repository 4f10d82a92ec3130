"""Strict PCP, PDJ and `posebox score-pose`."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from helpers import SHARED, needs_shared, posebox
from posebox import PoseboxError
from posebox.datasets import buffy, flic, lsp
from posebox.datasets.figures import random_pose
from posebox.datasets.records import Person
from posebox.pose.metrics import LSP
from posebox.pose.predictions import read_predictions, write_poses
from posebox.pose.stickmen import _arm_joints
from posebox.report.published import POSE

TRUTH = random_pose(np.random.default_rng(0), 0.3)[None] * 100


def score(name, predictions, *options):
    return json.loads(
        posebox("score-pose", name, predictions, "--data", SHARED / "data" / name, "--json", *options).stdout
    )


@needs_shared
def test_the_authors_lsp_predictions_get_the_papers_figures():
    predictions = SHARED / "reference/pose/chen_yuille_lsp_oc.mat"
    pcp = score("lsp", predictions)["pcp"]
    assert pcp == pytest.approx(POSE["lsp"]["pcp"], abs=0.0501)
    assert pcp["mean"] == pytest.approx(74.95)
    assert score("lsp", predictions, "--person-centric")["pcp"]["mean"] == pytest.approx(62.18)


@needs_shared
@pytest.mark.parametrize(
    "name, figures",
    [("chen_yuille_flic_oc", [97.05, 86.76, 94.93, 91.98]), ("modec_flic", [84.35, 52.12, 75.54, 57.48])],
)
def test_published_flic_predictions(tmp_path, name, figures):
    scores = score("flic", SHARED / f"reference/pose/{name}.mat", "--plot", tmp_path / "pdj.png")
    found = [
        scores["pcp"]["upper_arms"],
        scores["pcp"]["lower_arms"],
        scores["pdj"]["elbows"],
        scores["pdj"]["wrists"],
    ]
    assert found == pytest.approx(figures, abs=0.005)
    assert (tmp_path / "pdj.png").stat().st_size


@needs_shared
def test_buffys_sample_results():
    scores = score("buffy", SHARED / "data/buffy" / buffy.RESULTS)
    loose, strict = scores["buffy_pcp"], scores["pcp"]
    assert (scores["detected"], scores["frames"]) == (263, 276)
    found = [
        loose["six_parts"],
        loose["upper_arms"],
        loose["lower_arms"],
        strict["upper_arms"],
        strict["lower_arms"],
    ]
    assert found == pytest.approx([83.27, 89.16, 61.03, 81.94, 50.00], abs=0.005)


@needs_shared
def test_buffys_own_arms_as_poses_are_nearly_all_right(tmp_path):
    data = buffy.read(SHARED / "data/buffy")[0]
    keypoints, arms = np.zeros((len(data.people), 10, 3)), _arm_joints(data.sticks)
    keypoints[:, :6, :2] = arms[:, :, ::-1].transpose(1, 2, 0, 3).reshape(-1, 6, 2)
    write_poses(
        tmp_path / "p.json", data.people[::-1], flic.JOINTS, [(each, 0.0) for each in keypoints[::-1]]
    )
    assert score("buffy", tmp_path / "p.json")["pcp"]["mean"] > 97  # an arm's two sticks do not quite meet


def test_a_missing_label_is_left_out():
    truth = np.concatenate([TRUTH, TRUTH])
    estimate = truth.copy()
    truth[0, 6], estimate[:, 6] = np.nan, 1e3
    scores = LSP.score(estimate, truth)
    assert (scores["pcp"]["lower_arms"], scores["pdj"]["wrists"]) == pytest.approx((200 / 3, 200 / 3))


@pytest.mark.parametrize("share, lower_arms", [(0.49, 100), (0.51, 50), (np.nan, 50)])
def test_an_end_may_be_half_a_stick_away(share, lower_arms):
    estimate = TRUTH.copy()
    estimate[0, 6, 0] += share * np.linalg.norm(TRUTH[0, 6] - TRUTH[0, 7])
    pcp = LSP.score(estimate, TRUTH)["pcp"]
    assert pcp == pytest.approx(
        dict.fromkeys(pcp, 100) | {"lower_arms": lower_arms, "mean": 80 + lower_arms / 5}
    )


@pytest.mark.parametrize("share, elbows", [(0.19, 100), (0.21, 50)])
def test_pdj_is_measured_against_the_torsos_diagonal(share, elbows):
    estimate = TRUTH.copy()
    estimate[0, 7, 1] += share * np.linalg.norm(TRUTH[0, 9] - TRUTH[0, 2])
    assert LSP.score(estimate, TRUTH)["pdj"]["elbows"] == elbows


def person(name, box=None):
    return Person(Path(name), None, box)


def test_predictions_are_matched_by_file_box_and_joint_name(tmp_path):
    people = [
        person("x/a.jpg"),
        person("y/a.jpg"),
        person("x/b.jpg", (0, 0, 9, 9)),
        person("x/b.jpg", (1, 0, 10, 9)),
    ]
    keypoints = np.random.default_rng(0).random((4, 14, 3))
    write_poses(tmp_path / "p.json", people, lsp.JOINTS[::-1], [(each, 0.0) for each in keypoints])
    found = read_predictions(tmp_path / "p.json", people[::-1], lsp.JOINTS)
    np.testing.assert_array_equal(found, keypoints[::-1, ::-1, :2])
    for absent in (person("c.jpg"), person("b.jpg", (50, 50, 60, 60))):
        with pytest.raises(PoseboxError, match=f"p.json: no pose for 1 of 2 people, as in {absent.image}"):
            read_predictions(tmp_path / "p.json", [people[0], absent], lsp.JOINTS)


def test_a_matrix_of_the_wrong_count_is_refused(tmp_path):
    savemat(tmp_path / "p.mat", {"pred": np.zeros((2, 14, 3))})
    with pytest.raises(PoseboxError, match=r"p.mat: pred must be 2 x 14 x 2"):
        read_predictions(tmp_path / "p.mat", [person("a"), person("b")], lsp.JOINTS)
