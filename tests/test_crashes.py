"""Whatever stops a run, the same command ends with an unbroken run's result. KILLS=30 gives a long trial."""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from helpers import ROOT, command, needs_caffe, run
from posebox.datasets import demo
from posebox.formats.weights import read_weights


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("crashes")
    demo.write_reid_set(root / "market", 16, np.random.default_rng(0))
    demo.write_pose_set(root / "demo-pose", 20, np.random.default_rng(0))
    solver = (
        (ROOT / "prototxt/demo/reid_solver.prototxt")
        .read_text()
        .replace('net: "', f'net: "{ROOT}/prototxt/demo/')
    )
    (root / "solver.prototxt").write_text("snapshot: 5\n" + solver.replace("snapshot:", "# "))
    (root / "mine.toml").write_text('solver = "solver.prototxt"')
    return root


def arguments(site, output, engine="torch", name="market"):
    experiment = site / "mine.toml" if name == "market" else "tiny"
    return [
        "evaluate-model",
        name,
        f"--exp={experiment}",
        "--iters=40",
        f"--engine={engine}",
        f"--data={site}",
        f"--output={output}",
    ]


def outcome(output):
    (folder,) = (path.parent for path in output.glob("*/*/model"))
    weights = read_weights(folder / "model/weights.caffemodel")
    scores = json.loads((folder / "eval/result.json").read_text())["scores"]
    return np.concatenate([blob.ravel() for blobs in weights.values() for blob in blobs]), scores


def assert_same(output, unbroken):
    (weights, scores), (expected, expected_scores) = outcome(output), outcome(unbroken)
    np.testing.assert_allclose(weights, expected, rtol=1e-3, atol=1e-5)
    assert scores == expected_scores


@pytest.fixture(scope="module")
def unbroken(site):
    command(*arguments(site, site / "unbroken"))
    return site / "unbroken"


def start(options):
    program = [sys.executable, "-m", "posebox.tools.cli", *options]
    return subprocess.Popen(program, cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize("name", ["market", *["demo-pose"] * ("KILLS" in os.environ)])
def test_killed_at_random_points(site, tmp_path, name):
    command(*arguments(site, tmp_path / "unbroken", name=name))
    options, rng = arguments(site, tmp_path / "broken", name=name), np.random.default_rng(0)
    for attempt in range(int(os.environ.get("KILLS", 5))):
        with start(options) as process:
            stages = (line for line in process.stderr if line.startswith("=="))
            for _ in range(rng.integers(1, 3)):  # the stage that was stopped last, or the next
                next(stages, None)
            time.sleep(rng.uniform(0, 1) ** 3 * 4)
            process.send_signal((signal.SIGKILL, signal.SIGINT)[attempt % 2])
            process.stderr.read()
    command(*options)
    assert_same(tmp_path / "broken", tmp_path / "unbroken")


def test_a_write_that_fails_is_named_and_leaves_nothing_half_done(site, unbroken, tmp_path):
    options = arguments(site, tmp_path)
    for blocks in (8, 2000):  # as a full disk would: first in the poses, and then in the LMDB
        program = [
            "sh",
            "-c",
            f'ulimit -f {blocks} && exec "$@"',
            "sh",
            sys.executable,
            "-m",
            "posebox.tools.cli",
        ]
        assert str(tmp_path) in run(*program, *options, ok=False).stderr.splitlines()[-1]
    command(*options)
    assert_same(tmp_path, unbroken)


def test_two_runs_at_once_build_each_stage_once(site, unbroken, tmp_path):
    program = [sys.executable, "-m", "posebox.tools.cli", *arguments(site, tmp_path)]
    with ThreadPoolExecutor() as pool:
        logs = "".join(done.stderr for done in pool.map(lambda _: run(*program), range(2)))
    assert logs.count("== net") == logs.count("== triplets") == 1
    assert_same(tmp_path, unbroken)


@needs_caffe
def test_a_killed_caffe_worker_is_reported_and_training_resumes(site, tmp_path):
    options = arguments(site, tmp_path, "caffe")
    options[0] = "train-net"
    with start([*options, "--iters=150"]) as process:
        while process.poll() is None and not list(tmp_path.glob("*/*/runs/net-*/snapshots.json")):
            time.sleep(0.02)
        for child in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split():
            os.kill(int(child), signal.SIGKILL)
        assert "Caffe stopped: its process ended with status -9" in process.stderr.read()
    assert "Resuming at iteration" in command(*options, "--iters=150")
