"""What the tests share."""

import io
import logging
import os
import subprocess
import sys
from contextlib import closing, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from posebox.datasets.figures import Outfit, draw_figure, random_pose
from posebox.engines.caffe_install import caffe_command, is_packaged, own_caffe
from posebox.engines.interface import load_engine
from posebox.formats.weights import write_weights
from posebox.pipeline.options import VARIABLES, data_variables
from posebox.pipeline.plan import steps_of
from posebox.pipeline.request import Request
from posebox.pipeline.run import Run
from posebox.progress import log
from posebox.tools import cli

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
needs_caffe = pytest.mark.skipif(
    not (is_packaged() or own_caffe()), reason="no Caffe is packaged for this platform; set CAFFE_PYTHON"
)
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the benchmarks' files are not in ../shared")
ENGINES = [pytest.param("caffe", marks=needs_caffe), "torch"]
_MAKE_VARIABLES = (*VARIABLES, *data_variables(), "SET", "TORCHRUN", "MAKEFLAGS", "MAKELEVEL")


def run(*command, ok=True, **variables):
    """Run a command in the project's folder, free of the variables of the `make test` that started us."""
    env = {name: value for name, value in os.environ.items() if name not in _MAKE_VARIABLES}
    env |= {name: str(value) for name, value in variables.items()}
    done = subprocess.run([*map(str, command)], cwd=ROOT, env=env, capture_output=True, text=True)
    assert (done.returncode == 0) == ok, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def make(*targets, ok=True, **variables):
    return run(
        "make", *targets, f"PYTHON={sys.executable}", *(f"{k}={v}" for k, v in variables.items()), ok=ok
    )


def posebox(*arguments, ok=True):
    return run(sys.executable, "-m", "posebox.tools.cli", *arguments, ok=ok)


def command(*arguments, ok=True):
    """`posebox ...` within this process, which is quicker. Gives what it printed, its errors included."""
    printed, free = io.StringIO(), {k: v for k, v in os.environ.items() if k not in _MAKE_VARIABLES}
    with (
        patch.object(sys, "argv", ["posebox", *map(str, arguments)]),
        patch.dict(os.environ, free, clear=True),
        patch.object(log, "handlers", []),
        redirect_stdout(printed),
        redirect_stderr(printed),
    ):
        try:
            status = cli.main()
        except SystemExit as stop:
            status = stop.code
        log.setLevel(logging.NOTSET)
    assert (not status) == ok, f"{printed.getvalue()}{status}"
    return f"{printed.getvalue()}{status or ''}"


def plan_steps(benchmark, experiment, **request):
    """An experiment's steps by their names. Nothing is run."""
    return steps_of(Run(Request(benchmark, experiment, **request)))


def figure_photo(seed=0, tall=130, size=(120, 160)):
    """A generated person in the middle of a photo, and their joints."""
    rng = np.random.default_rng(seed)
    joints = random_pose(rng, 0.2) * tall + np.divide(size, 2)
    return draw_figure(joints, tall, Outfit.random(rng), size, rng), joints


def portrait():
    """The path of a real photo of one person's head and chest, which comes with matplotlib."""
    from matplotlib import cbook

    return Path(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))


def caffe_binary():
    """The stock `caffe` program, which lies beside the packaged Python."""
    binary = Path(caffe_command()[0]).with_name("caffe")
    return binary if binary.exists() else pytest.skip("there is no caffe program beside CAFFE_PYTHON")


def open_solver(engine, folder, net, settings, mixed=False):
    """A solver for a net and settings given as text, with its files in a new folder."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "net.prototxt").write_text(net)
    (folder / "solver.prototxt").write_text(
        f'net: "{folder}/net.prototxt" snapshot_prefix: "{folder}/s" solver_mode: CPU {settings}'
    )
    return closing(load_engine(engine).open_solver(folder / "solver.prototxt", folder / "log", mixed))


def relative_error(found, expected):
    """The largest difference, as a share of the largest expected value."""
    assert np.shape(found) == np.shape(expected)
    return np.abs(np.subtract(found, expected)).max() / max(np.abs(expected).max(), 1e-20)


def worst_error(found, expected):
    """The largest relative error over two sets of weights, and where it is."""
    assert list(found) == list(expected)
    return max(
        (relative_error(a, b), f"{name}[{index}]")
        for name in expected
        for index, (a, b) in enumerate(zip(found[name], expected[name], strict=True))
    )


def random_weights(shapes, seed=0):
    """Weights that keep a deep net's signal alive, with plausible statistics for BatchNorm."""
    rng, weights = np.random.default_rng(seed), {}
    for name, blobs in shapes.items():
        if len(blobs) == 3:
            arrays = [rng.normal(0, 0.2, blobs[0]), rng.uniform(1.5, 3, blobs[1]), np.full(1, 2)]
        elif len(blobs[0]) > 1:
            gain = np.float32(np.prod(blobs[0][1:]) ** -0.5)
            arrays = [rng.standard_normal(blobs[0], np.float32) * gain]
            arrays += [rng.normal(0, 0.1, shape) for shape in blobs[1:]]
        else:
            arrays = [rng.uniform(0.7, 1.3, blobs[0]), *(rng.normal(0, 0.1, shape) for shape in blobs[1:])]
        weights[name] = [array.astype(np.float32, copy=False) for array in arrays]
    return weights


def write_cpm(folder):
    """A net of a CPM's shape whose every heat map is the blue channel. Gives its two files."""
    (folder / "cpm.prototxt").write_text("""
        input: "data" input_dim: 1 input_dim: 4 input_dim: 368 input_dim: 368
        layer { name: "pool" type: "Pooling" bottom: "data" top: "pool" pooling_param { pool: AVE kernel_size: 8 stride: 8 } }
        layer { name: "maps" type: "Convolution" bottom: "pool" top: "maps" convolution_param { num_output: 15 kernel_size: 1 } }""")
    weights = [np.tile(np.array([1, 0, 0, 0], "f4")[:, None, None], (15, 1, 1, 1)), np.full(15, 0.4, "f4")]
    write_weights(folder / "cpm.caffemodel", {"maps": weights})
    return folder / "cpm.prototxt", folder / "cpm.caffemodel"
