"""Each reader, on edits of a good file, reads it or raises PoseboxError. FUZZ=20000 gives a long, fresh run."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from helpers import ROOT
from posebox import PoseboxError
from posebox.datasets import lsp, own, own_crops
from posebox.datasets.records import Person
from posebox.engines.analysis.check import Checker
from posebox.formats.boxes import read_boxes
from posebox.formats.recipe import Recipe
from posebox.formats.upgrade import read_net
from posebox.formats.weights import read_weights, write_weights
from posebox.pipeline.experiment import PoseExperiment, read_experiment
from posebox.pipeline.request import PACKAGED
from posebox.pose.predictions import read_predictions
from posebox.reid.features import read_labels
from posebox.reid.joint_files import read_joints
from posebox.report.results import read_results

POSE = [{"file_name": "a.jpg", "box": [0, 0, 5, 5], "joint_names": lsp.JOINTS, "keypoints": [*range(1, 43)]}]
COCO = {
    "images": [{"id": 1, "file_name": "a.jpg"}],
    "categories": [{"id": 1, "name": "person", "keypoints": ["nose", "neck"]}],
    "annotations": [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 5, 5], "keypoints": [1, 2, 2, 3, 4, 2]}],
}
JOINT_COLUMNS = ",".join(f"{name}_{axis}" for name in lsp.JOINTS for axis in "xy")
NET, SOLVER = (ROOT / f"prototxt/demo/{name}.prototxt" for name in ("reid", "reid_solver"))
READERS = {
    "net.prototxt": (NET.read_text(), lambda path: Checker(read_net(path), engine="torch").check_all()),
    "solver.prototxt": (
        SOLVER.read_text().replace("reid.prototxt", "net.prototxt"),
        lambda path: Recipe.read(path, (), 7).fingerprint(),
    ),
    "experiment.toml": (
        'base = "fast"\nsolver = "s"\nstages = ["a"]\n[types]\ncount = 3\n[skeleton]\nlimbs = [{start = "a", end = "b"}]',
        lambda path: read_experiment(PoseExperiment, path, PACKAGED / "lsp"),
    ),
    "boxes.csv": ("file_name,x,y,width,height\na.jpg,1,2,3,4\n", lambda path: read_boxes(path, ["a.jpg"])),
    "boxes.json": (json.dumps(COCO), lambda path: read_boxes(path, ["a.jpg"])),
    "labels.csv": ("name,person,camera\na.jpg,1,2\nb.jpg,-1,2\n", read_labels),
    "crops.csv": ("path,person,camera\na.jpg,1,2\n", lambda path: own_crops.read(path, 0.3)),
    "people.json": (json.dumps(COCO), lambda path: own.read(path, path.parent, ["nose", "neck"])),
    "poses.json": (
        json.dumps(POSE),
        lambda path: read_predictions(path, [Person(Path("a.jpg"), None, (0, 0, 5, 5))], lsp.JOINTS),
    ),
    "joints.json": (json.dumps(POSE), lambda path: read_joints(path, [Path("a.jpg")])),
    "coco-joints.json": (json.dumps(COCO), lambda path: read_joints(path, [Path("a.jpg")])),
    "joints.csv": (
        f"file_name,{JOINT_COLUMNS}\na.jpg{',1' * 28}\n",
        lambda path: read_joints(path, [Path("a.jpg")]),
    ),
    "result.json": ((ROOT / "tests/samples/1/result.json").read_text(), lambda path: read_results([path])),
    "weights.caffemodel": (None, read_weights),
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


@pytest.mark.parametrize("name", READERS)
def test_no_edit_gives_a_traceback(tmp_path, name):
    (text, read), path = READERS[name], tmp_path / name
    (tmp_path / "a.jpg").touch()
    (tmp_path / "net.prototxt").write_text('name: "net"')
    if text is None:
        write_weights(path, {"conv": [np.ones((2, 1, 2)), np.zeros(2)]})
    content, long_run = path.read_bytes() if text is None else text.encode(), int(os.environ.get("FUZZ", 0))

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
        with suppress(PoseboxError):
            read(path)

    survives()
