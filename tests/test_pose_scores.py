"""Strict PCP, PDJ and `posebox score-pose`."""

import json

import numpy as np
import pytest
from scipy.io import savemat

from helpers import SHARED, needs_shared, posebox
from posebox import PoseboxError
from posebox.datasets import lsp
from posebox.datasets.figures import random_pose
from posebox.pose.metrics import score_poses
from posebox.pose.predictions import read_predictions, write_poses
from posebox.report.published import LSP_PCP

TRUTH = random_pose(np.random.default_rng(0), 0.3)[None] * 100


@needs_shared
def test_the_authors_predictions_get_the_papers_figures():
    predictions = SHARED / "reference/pose/chen_yuille_lsp_oc.mat"
    scores = json.loads(
        posebox("score-pose", "lsp", predictions, "--data", SHARED / "data/lsp", "--json").stdout
    )
    assert scores["pcp"] == pytest.approx(LSP_PCP, abs=0.0501)
    assert scores["pcp"]["mean"] == pytest.approx(74.95)


@pytest.mark.parametrize("share, lower_arms", [(0.49, 100), (0.51, 50), (np.nan, 50)])
def test_an_end_may_be_half_a_stick_away(share, lower_arms):
    estimate = TRUTH.copy()
    estimate[0, 6, 0] += share * np.linalg.norm(TRUTH[0, 6] - TRUTH[0, 7])
    pcp = score_poses(estimate, TRUTH)["pcp"]
    assert pcp == pytest.approx(
        dict.fromkeys(pcp, 100) | {"lower_arms": lower_arms, "mean": 80 + lower_arms / 5}
    )


@pytest.mark.parametrize("share, elbows", [(0.19, 100), (0.21, 50)])
def test_pdj_is_measured_against_the_torsos_diagonal(share, elbows):
    estimate = TRUTH.copy()
    estimate[0, 7, 1] += share * np.linalg.norm(TRUTH[0, 9] - TRUTH[0, 2])
    assert score_poses(estimate, TRUTH)["pdj"]["elbows"] == elbows


def test_predictions_are_matched_by_file_and_joint_name(tmp_path):
    keypoints = np.random.default_rng(0).random((2, 14, 3))
    write_poses(
        tmp_path / "p.json", ["x/b.jpg", "a.jpg"], lsp.JOINTS[::-1], [(each, 0.0) for each in keypoints]
    )
    found = read_predictions(tmp_path / "p.json", ["a.jpg", "b.jpg"], lsp.JOINTS)
    np.testing.assert_array_equal(found, keypoints[::-1, ::-1, :2])
    with pytest.raises(PoseboxError, match=r"p.json: no pose for 1 of 2 test images, such as c.jpg"):
        read_predictions(tmp_path / "p.json", ["a.jpg", "c.jpg"], lsp.JOINTS)


def test_a_matrix_of_the_wrong_count_is_refused(tmp_path):
    savemat(tmp_path / "p.mat", {"pred": np.zeros((2, 14, 3))})
    with pytest.raises(PoseboxError, match=r"p.mat: pred must be 2 x 14 x 2"):
        read_predictions(tmp_path / "p.mat", ["a", "b"], lsp.JOINTS)
