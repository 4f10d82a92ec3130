"""Each reader, on edits of a good file, reads it or raises PoseboxError. FUZZ=20000 gives a long, fresh run."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.io import savemat

from helpers import ROOT
from posebox import PoseboxError
from posebox.datasets import lsp, own, own_crops
from posebox.datasets.records import Person
from posebox.engines.analysis.check import Checker
from posebox.formats.boxes import read_boxes
from posebox.formats.images import read_image
from posebox.formats.recipe import Recipe
from posebox.formats.upgrade import read_net
from posebox.formats.weights import read_weights, write_weights
from posebox.pipeline.experiment import PoseExperiment, read_experiment
from posebox.pose.predictions import read_predictions
from posebox.reid.feature_files import label_pair, read_any_features, read_labels
from posebox.reid.joint_files import read_joints
from posebox.report.results import read_results
from posebox.resources import EXPERIMENTS

POSE = [{"file_name": "a.jpg", "box": [0, 0, 5, 5], "joint_names": lsp.JOINTS, "keypoints": [*range(1, 43)]}]
COCO = {
    "images": [{"id": 1, "file_name": "a.jpg"}],
    "categories": [{"id": 1, "name": "person", "keypoints": ["nose", "neck"]}],
    "annotations": [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 5, 5], "keypoints": [1, 2, 2, 3, 4, 2]}],
}
JOINT_COLUMNS = ",".join(f"{name}_{axis}" for name in lsp.JOINTS for axis in "xy")
NET, SOLVER = (ROOT / f"prototxt/demo/{name}.prototxt" for name in ("reid", "reid_solver"))
ALPHAPOSE = [
    {"image_id": "a.jpg", "category_id": 1, "box": [1, 2, 3, 4], "score": 2, "keypoints": [*range(78)]}
]
FEATURES = {"features": np.eye(2), "labels": [1, 2], "cams": [1, 2], "names": ["a", "b"]}
PYTHONS_WORDS = re.compile(
    r"indices must|object (is|has)|NoneType|could not convert|cannot reshape|invalid literal|unhashable|Errno"
    r"|Expecting |codec|not supported between|out of range|unpack"
)


def boxes(path):
    return read_boxes(path, {"a.jpg": Path("a.jpg"), "1.jpg": Path("1.jpg")})


def joints(path):
    return read_joints(path, [Path("a.jpg")])


def features(path):
    return label_pair(read_any_features(path, "query"), read_any_features(path, "gallery"))


def photo(path):
    Image.linear_gradient("L").resize((16, 16)).convert("RGB").save(path)


# A good file's text, or what writes one; and its reader.
READERS = {
    "net.prototxt": (NET.read_text(), lambda path: Checker(read_net(path), engine="torch").check_all()),
    "solver.prototxt": (
        SOLVER.read_text().replace("reid.prototxt", "net.prototxt"),
        lambda path: Recipe.read(path).lasting(7).fingerprint(),
    ),
    "experiment.toml": (
        'base = "fast"\nsolver = "s"\nstages = ["a"]\n[types]\ncount = 3\n[skeleton]\nlimbs = [{start = "a", end = "b"}]',
        lambda path: read_experiment(PoseExperiment, path, EXPERIMENTS / "lsp"),
    ),
    "boxes.csv": ("file_name,x,y,width,height,class,score\na.jpg,1,2,3,4,person,0.9\n", boxes),
    "boxes.json": (json.dumps(COCO), boxes),
    "alphapose.json": (json.dumps(ALPHAPOSE), boxes),
    "a.txt": ("0 0.5 0.5 0.2 0.4 0.9\n1 0.5 0.5 0.2 0.4 0.9\n", boxes),
    "data.yaml": ("path: x\nnames:\n  0: person\n  1: car\n", lambda path: boxes(path.with_name("1.txt"))),
    "classes.txt": ("person\ncar\n", lambda path: boxes(path.parent)),
    "det.txt": ("1,-1,1,2,3,4,0.9,-1,-1,-1\n", boxes),
    "gt.txt": ("1,1,1,2,3,4,1,1,0.5\n1,2,1,2,3,4,1,3,0.5\n", boxes),
    "a_keypoints.json": (json.dumps({"people": [{"pose_keypoints_2d": [*range(1, 55)]}]}), joints),
    "halpe.json": (json.dumps(ALPHAPOSE), joints),
    "features.npy": (lambda path: np.save(path, np.eye(2)), features),
    "features.npz": (lambda path: np.savez(path, **FEATURES), features),
    "features.mat": (lambda path: savemat(path, FEATURES), features),
    **{f"photo.{suffix}": (photo, read_image) for suffix in ("jpg", "png", "tiff", "heic", "avif")},
    "labels.csv": ("name,person,camera\na.jpg,1,2\nb.jpg,-1,2\n", read_labels),
    "crops.csv": ("path,person,camera\na.jpg,1,2\n", lambda path: own_crops.read(path, 0.3)),
    "people.json": (json.dumps(COCO), lambda path: own.read(path, path.parent, ["nose", "neck"])),
    "poses.json": (
        json.dumps(POSE),
        lambda path: read_predictions(path, [Person(Path("a.jpg"), None, (0, 0, 5, 5))], lsp.JOINTS),
    ),
    "joints.json": (json.dumps(POSE), joints),
    "coco-joints.json": (json.dumps(COCO), joints),
    "joints.csv": (
        f"file_name,{JOINT_COLUMNS}\na.jpg{',1' * 28}\n",
        joints,
    ),
    "result.json": ((ROOT / "tests/samples/1/result.json").read_text(), lambda path: read_results([path])),
    "weights.caffemodel": (
        lambda path: write_weights(path, {"conv": [np.ones((2, 1, 2)), np.zeros(2)]}),
        read_weights,
    ),
}
ODD = [
    *'{}[]":,;\n\0-',
    "",
    "0",
    "-1",
    "1e999",
    "9" * 40,
    "0.5",
    "null",
    "NaN",
    "true",
    "[]",
    "{}",
    '""',
    "x",
    "~x/",
    "é",
]
EDITS = st.lists(
    st.tuples(st.integers(0, 2**16), st.sampled_from(ODD), st.booleans()), min_size=1, max_size=3
)


def edited(content, edits):
    """Replace a word, a number or a sign, or put something before one."""
    pieces = re.findall(rb'"[^"]*"|[\w.]+|\s+|.', content, re.DOTALL)
    places = [index for index, piece in enumerate(pieces) if piece.strip()]
    for place, text, keep in edits:
        index = places[place % len(places)]
        pieces[index] = text.encode() + pieces[index] * keep
    return b"".join(pieces)


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("name", READERS)
def test_no_edit_gives_a_traceback(tmp_path, name):
    (text, read), path = READERS[name], tmp_path / name
    (tmp_path / "a.jpg").touch()
    (tmp_path / "net.prototxt").write_text('name: "net"')
    (tmp_path / "1.txt").write_text("0 0.5 0.5 0.2 0.4")
    if callable(text):
        text(path)
    content = path.read_bytes() if callable(text) else text.encode()
    long_run = int(os.environ.get("FUZZ", 0))

    @settings(
        max_examples=long_run or 60,
        derandomize=not long_run,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(EDITS)
    def survives(edits):
        path.write_bytes(edited(content, edits))
        try:
            read(path)
        except PoseboxError as error:
            assert not PYTHONS_WORDS.search(str(error))

    survives()
