"""`posebox compress-model`: what it writes, and what it leaves alone."""

import sys

import numpy as np
import pytest

from helpers import command, needs_caffe, relative_error, run
from posebox import Net
from posebox.engines.caffe_install import caffe_command
from posebox.formats.calibration import Check, read_calibration, write_calibration
from posebox.formats.files import write_record
from posebox.formats.weights import read_weights, write_weights

NET = """# A comment that must survive.
layer { name: "x" type: "Input" top: "x" input_param { shape { dim: 1 dim: 200 } } }
layer { name: "fc1" type: "InnerProduct" bottom: "x" top: "h" inner_product_param { num_output: 100 } }
layer { name: "fc_1" type: "InnerProduct" bottom: "h" top: "y" inner_product_param { num_output: 5 } }
"""


def write_model(folder, first="fc1"):
    rng = np.random.default_rng(0)
    shapes = {first: [(100, 200), (100,)], "fc_1": [(5, 100), (5,)]}
    weights = {
        name: [rng.normal(size=shape).astype("f4") for shape in blobs] for name, blobs in shapes.items()
    }
    write_weights(folder / "weights.caffemodel", weights)
    (folder / "net.prototxt").write_text(NET.replace('"fc1"', f'"{first}"'))
    write_record(folder / "model.json", {"task": "pose"})
    return folder


@needs_caffe
def test_stock_caffe_loads_every_layer_although_names_had_slashes(tmp_path):
    model = write_model(tmp_path / "model", "fc/1")
    assert "fc/1 is now fc_1_" in command("compress-model", model, "--out", tmp_path / "out")
    script = f"""
import caffe
net = caffe.Net("{tmp_path}/out/net.prototxt", caffe.TEST, weights="{tmp_path}/out/weights.caffemodel.h5")
net.blobs["x"].data[...] = 1
print(*net.forward()["y"][0])"""
    found = np.array(run(*caffe_command(), "-c", script).stdout.split(), float)
    whole = Net(model / "net.prototxt", model / "weights.caffemodel", "torch")
    assert relative_error(found, whole.forward(x=np.ones((1, 200)))["y"][0]) < 0.1


@pytest.mark.parametrize("options, most", [([], 0.03), (["--fine"], 0.003)])
def test_weights_are_rounded_by_the_stated_share_of_their_spread(tmp_path, options, most):
    model = write_model(tmp_path / "model")
    command("compress-model", model, "--out", tmp_path / "out", *options)
    whole = read_weights(model / "weights.caffemodel")["fc1"][0]
    rounded = read_weights(tmp_path / "out/weights.caffemodel.h5")["fc1"][0]
    assert most / 10 < (rounded - whole).std() / whole.std() < most


@pytest.mark.parametrize("name", ["net.prototxt", "weights.caffemodel.h5", "pose/net.prototxt"])
def test_a_users_file_is_never_replaced(tmp_path, name):
    model = write_model(tmp_path / "model")
    write_model(model / "pose")
    theirs = tmp_path / "out" / name
    theirs.parent.mkdir(parents=True)
    theirs.write_text("edited by hand")
    assert f"{theirs}: posebox did not write it" in command(
        "compress-model", model, "--out", tmp_path / "out", ok=False
    )
    assert [path for path in (tmp_path / "out").rglob("*") if path.is_file()] == [theirs]
    assert theirs.read_text() == "edited by hand"


def test_int8_ranges_go_along_only_while_they_hold_and_scores_never(tmp_path):
    model = write_model(tmp_path / "model")
    check = Check("photos", 9, {"PCP": 80.0}, {"PCP": 80.0})
    for folder in (model, write_model(model / "pose")):
        write_calibration(folder, {"h": (-40.0, 40.0)}, check)
    command("compress-model", model, "--out", tmp_path / "a")
    assert (tmp_path / "a/net.prototxt").read_text() == NET
    assert read_calibration(tmp_path / "a").ranges == {"h": (-40, 40)}
    assert read_calibration(tmp_path / "a").check is None
    assert read_calibration(tmp_path / "a/pose").check == check  # its weights are as they were

    (model / "net.prototxt").write_text(NET + 'layer { name: "r" type: "ReLU" bottom: "y" top: "y" }')
    command("compress-model", model, "--out", tmp_path / "b")
    assert read_calibration(tmp_path / "b") is None


@pytest.mark.skipif(sys.platform == "win32", reason="it limits the size of files")
def test_a_full_disk_gives_one_message_and_leaves_nothing(tmp_path):
    model = write_model(tmp_path / "model")
    script = f"""
import resource, sys
from posebox.tools import compress_model
resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))
sys.argv = ["posebox", "{model}", "--out", "{tmp_path}/out"]
compress_model.main()"""
    done = run(sys.executable, "-B", "-c", script, ok=False)
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1
    assert "weights.caffemodel.h5: cannot be written" in done.stderr
    assert not list((tmp_path / "out").rglob("*"))
