"""Files that earlier releases wrote must open, and give what they gave then. Add samples; never remake one."""

import json
import shutil

import numpy as np
import pytest

from helpers import ROOT, command
from posebox import Embedder, PoseEstimator
from posebox.engines.training import Snapshots
from posebox.formats.files import read_record
from posebox.formats.prototxt import Message
from posebox.reid.features import read_features

VERSIONS = pytest.mark.parametrize("folder", sorted((ROOT / "tests/samples").iterdir()), ids=lambda p: p.name)


@VERSIONS
def test_models_give_the_poses_and_features_that_were_stored(folder):
    (stored,) = json.loads((folder / "poses.json").read_text())
    found = PoseEstimator(folder / "reid/pose")(folder / "crop.png")
    np.testing.assert_allclose(found.ravel(), stored["keypoints"], atol=1e-3)
    features = read_features(folder / "features.h5")[1]
    np.testing.assert_allclose(
        Embedder(folder / "reid")(folder / "crop.png"), features, atol=5e-3
    )  # OpenCV's warps round differently by version


@VERSIONS
def test_a_gallery_can_be_searched_and_extended(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    shutil.copy(copy / "crop.png", copy / "twin.png")
    command("embed", copy / "twin.png", "--out", copy / "features.h5", "--model", copy / "reid")
    command(
        "search",
        copy / "crop.png",
        "--gallery",
        copy / "features.h5",
        "--out",
        tmp_path,
        "--model",
        copy / "reid",
    )
    assert (tmp_path / "ranks.csv").read_text().count(",0.00") == 2


@VERSIONS
def test_results_and_records_open(folder, tmp_path):
    assert "(pie)" in command("compare", folder / "result.json", "--out", tmp_path / "page.html")
    assert read_record(folder / "stage.json", "a stage's record")["facts"]["engine"] == "torch"
    shutil.copy(folder / "snapshots.json", tmp_path)
    last = json.loads((folder / "snapshots.json").read_text())["iterations"][-1]
    (tmp_path / f"s_iter_{last}.solverstate").touch()
    assert Snapshots(Message.of(snapshot_prefix=str(tmp_path / "s")), print).iterations == [last]
