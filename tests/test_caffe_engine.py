"""Installing Caffe, and the worker process that holds it."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from helpers import needs_caffe
from posebox import Net, PoseboxError
from posebox.engines import caffe_install, interface
from posebox.formats.prototxt import parse

INPUT = 'layer { name: "x" type: "Input" top: "x" input_param { shape { dim: 2 dim: 3 } } }\n'


def caffe_net(layer):
    return Net(
        parse(f'{INPUT}\nlayer {{ name: "mine" bottom: "x" top: "y" {layer} }}', "net.prototxt"),
        engine="caffe",
    )


@needs_caffe
def test_a_layer_that_only_caffe_knows_runs_on_a_large_array():
    x = np.random.default_rng(0).normal(size=(3000, 1000)).astype(np.float32)
    with caffe_net('type: "AbsVal"') as net:
        first = net.forward(x=x)["y"]
        net.forward(x=x[:2] + 1)
    np.testing.assert_array_equal(first, np.abs(x))


@needs_caffe
@pytest.mark.parametrize(
    "layer, cause",
    [
        ('type: "Sofmax"', "Unknown layer type: Sofmax$"),
        ('type: "ReLU" relu_param { slope: 1 }', 'no field named "slope"'),
        ('type: "Reshape" reshape_param { shape { dim: 5 } }', "output count must match input count"),
    ],
)
def test_an_abort_becomes_one_line_that_points_at_the_layer(layer, cause):
    with pytest.raises(
        PoseboxError, match=f"^net.prototxt:3: layer 'mine': Caffe stopped: .*{cause}"
    ) as error:
        caffe_net(layer)
    assert "\n" not in str(error.value)


@needs_caffe
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_busy_worker_dies_with_its_parent(tmp_path, smooth_net):
    script = f"""
from pathlib import Path
from helpers import open_solver
with open_solver("caffe", Path({str(tmp_path)!r}), {smooth_net!r}, 'lr_policy: "fixed" display: 500') as solver:
    print(solver._process.pid, flush=True)
    solver.step(10**9)
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=Path(__file__).parent, stdout=subprocess.PIPE
    ) as parent:
        command = Path(f"/proc/{int(parent.stdout.readline())}/cmdline")
        while "Iteration 0" not in (tmp_path / "log").read_text():
            time.sleep(0.02)
        parent.kill()
    for _ in range(1000):
        if not command.exists() or not command.read_bytes():  # gone, or a zombie
            return
        time.sleep(0.02)
    pytest.fail("the worker outlived its parent")


def test_an_interrupted_install_is_redone(tmp_path, monkeypatch):
    prefix, found = tmp_path / "caffe", []

    async def download(prefix):
        found.append(prefix.exists())
        (prefix / "bin").mkdir(parents=True)
        (prefix / "bin/python").write_text(f"#!/bin/sh\nexit {int(len(found) == 2)}")
        (prefix / "bin/python").chmod(0o755)
        if len(found) == 1:
            raise ConnectionError("the line dropped")

    monkeypatch.setattr(caffe_install, "_download", download)
    monkeypatch.setattr(caffe_install, "_DISK_BYTES", 0)
    for message in ("could not install Caffe.*the line dropped", "Caffe does not import"):
        with pytest.raises(PoseboxError, match=message):
            caffe_install.install_caffe(prefix)
    caffe_install.install_caffe(prefix)
    caffe_install.install_caffe(prefix)
    assert found == [False, False, False]


@pytest.mark.parametrize(
    "python, message", [("absent", "must name a Python"), (sys.executable, "No module named 'caffe'")]
)
def test_a_users_python_without_caffe_is_named(monkeypatch, python, message):
    monkeypatch.setenv("CAFFE_PYTHON", python)
    with pytest.raises(PoseboxError, match=f"^{python}: .*{message}"):
        caffe_net('type: "ReLU"')


@pytest.mark.parametrize(
    "packaged, gpu, own, engine",
    [
        (True, "", "", "caffe"),
        (False, "", "", "torch"),
        (True, "a GPU", "", "torch"),
        (False, "a GPU", "python", "caffe"),
    ],
)
def test_the_default_engine(monkeypatch, packaged, gpu, own, engine):
    monkeypatch.setattr(interface, "is_packaged", lambda: packaged)
    monkeypatch.setattr(interface, "gpu_name", lambda device: gpu)
    monkeypatch.setenv("CAFFE_PYTHON", own)
    assert interface.default_engine() == engine
