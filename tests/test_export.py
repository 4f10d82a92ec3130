"""`posebox export`: its files in ONNX Runtime, OpenCV and stock Caffe."""

import json

import cv2
import numpy as np
import onnx
import pytest

from helpers import ROOT, command, figure_photo, needs_caffe, relative_error, run
from posebox import Net, PoseEstimator
from posebox.engines.caffe_install import caffe_command
from posebox.engines.onnx.sessions import onnxruntime  # imported so, it sends no reports of its use
from posebox.formats.model import NET, weights_file
from posebox.resources import MODELS

SAMPLE = ROOT / "tests/samples/1/reid"  # its pose model has a patch net
FREE = {"batch": 2, "height": 48, "width": 32}
STOCK_CAFFE = """
import sys, caffe, numpy
net, inputs = caffe.Net(sys.argv[1] + ".prototxt", caffe.TEST, weights=sys.argv[1] + ".caffemodel"), numpy.load(sys.argv[2])
for name in inputs:
    net.blobs[name].reshape(*inputs[name].shape)
numpy.savez(sys.argv[3], **net.forward(**inputs))
"""


def model_net(model, name, engine):
    folder = model if name == "net" else model / "pose"
    return Net(folder / NET, weights_file(folder), engine)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """The ONNX files of each model."""
    folders = {model: tmp_path_factory.mktemp("exported") for model in (MODELS / "market", SAMPLE)}
    for model, out in folders.items():
        command("export", model, "--format", "onnx", "--out", out)
    return folders


@pytest.mark.parametrize("model", [MODELS / "market", SAMPLE], ids=["market", "sample"])
@pytest.mark.parametrize("name", ["net", "pose"])
def test_onnx_files_give_the_torch_engines_outputs_in_both_runtimes(exported, model, name):
    path = exported[model] / f"{name}.onnx"
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    rng = np.random.default_rng(0)
    inputs = {
        each.name: rng.random([FREE.get(n, n) for n in each.shape], np.float32)
        for each in session.get_inputs()
    }
    outputs = [each.name for each in session.get_outputs()]
    expected = model_net(model, name, "torch").forward(outputs, **inputs)
    opencv = cv2.dnn.readNetFromONNX(str(path))
    for blob, array in inputs.items():
        opencv.setInput(array, blob)
    for found in (session.run(outputs, inputs), opencv.forward(outputs)):
        for blob, array in zip(outputs, found, strict=True):
            assert len(array) == 2 and relative_error(array, expected[blob]) < 1e-4
    note = (exported[model] / "README.txt").read_text()
    assert all(f"`{blob}`: batch x " in note for blob in (*inputs, *outputs))


def test_following_the_note_finds_the_joints(exported):
    """With only what it says, and the highest cell of each map."""
    note = (exported[MODELS / "market"] / "README.txt").read_text()
    assert "64 wide and 128 high" in note and "6 pixels above" in note and "x = 4(c - 1) - 0.5" in note
    assert "1 neck" in note and "Subtract (103.53, 116.28, 123.675), and then multiply by 0.017" in note
    crop = figure_photo(0, 110, (64, 128))[0]
    padded = cv2.copyMakeBorder(crop, 6, 10, 6, 10, cv2.BORDER_CONSTANT, value=(104, 116, 124))
    image = cv2.dnn.blobFromImage(padded, 0.017, mean=(103.53, 116.28, 123.675))
    (parts,) = onnxruntime.InferenceSession(exported[MODELS / "market"] / "pose.onnx").run(
        ["parts"], {"image": image}
    )
    row, column = np.unravel_index(parts[0, 1].argmax(), parts.shape[2:])
    neck = PoseEstimator("pedestrian", precision="float32")(crop)[0, 12, :2]
    assert [4 * (column - 1) - 0.5, 4 * (row - 1) - 0.5] == pytest.approx(neck, abs=2.01)


@needs_caffe
def test_stock_caffe_runs_the_binary_caffemodels(tmp_path):
    command("export", "market", "--format", "caffemodel", "--out", tmp_path)
    rng = np.random.default_rng(0)
    for name in ("net", "pose"):
        net = model_net(MODELS / "market", name, "onnx")
        inputs = {blob: rng.random((2, *net.blob_shapes[blob][1:]), np.float32) for blob in net.inputs}
        np.savez(tmp_path / "in.npz", **inputs)
        run(caffe_command()[0], "-c", STOCK_CAFFE, tmp_path / name, tmp_path / "in.npz", tmp_path / "out.npz")
        with np.load(tmp_path / "out.npz") as found:
            assert all(
                relative_error(found[blob], array) < 1e-4 for blob, array in net.forward(**inputs).items()
            )
        assert (
            json.loads((tmp_path / f"{name}.json").read_text())["task"]
            == {"net": "reid", "pose": "pose"}[name]
        )


def test_it_replaces_its_own_files_and_no_others(tmp_path):
    command("export", SAMPLE, "--format", "caffemodel", "--out", tmp_path)
    command("export", SAMPLE / "pose", "--format", "onnx", "--out", tmp_path)
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == ["README.txt", "net.json", "net.onnx"]
    (tmp_path / "README.txt").write_text("mine")
    assert "README.txt" in command("export", SAMPLE, "--out", tmp_path, ok=False)
    assert (tmp_path / "README.txt").read_text() == "mine"
