"""The torch engine's solver against Caffe's: update rules, rates, logs and snapshots."""

import csv
import sys

import numpy as np
import pytest

from helpers import needs_caffe, open_solver, random_weights, run, worst_error
from posebox.errors import PoseboxError
from posebox.formats.training_log import read_log
from posebox.formats.weights import read_weights
from posebox.report.curves import report_training

BASE = "base_lr: 0.02 max_iter: 20 weight_decay: 0.01 random_seed: 3"
STEP = f'{BASE} momentum: 0.9 lr_policy: "step" stepsize: 8 gamma: 0.3'
RECIPES = {
    "step": STEP,
    "fixed, no momentum": f'{BASE} lr_policy: "fixed"',
    "multistep": f'{BASE} momentum: 0.9 lr_policy: "multistep" gamma: 0.5 stepvalue: [4, 4, 13]',
    "exp": f'{BASE} momentum: 0.5 lr_policy: "exp" gamma: 0.9',
    "inv": f'{BASE} momentum: 0.9 lr_policy: "inv" gamma: 0.2 power: 0.75',
    "poly": f'{BASE} momentum: 0.9 lr_policy: "poly" power: 2',
    "sigmoid": f'{BASE} momentum: 0.9 lr_policy: "sigmoid" gamma: -0.5 stepsize: 10',
    "a rate that falls to 0": f'{BASE} momentum: 0.9 lr_policy: "step" stepsize: 8 gamma: 0',
    "Nesterov": f'{STEP} type: "Nesterov"',
    "Adam": f'{STEP} type: "Adam" momentum2: 0.99 delta: 0.001',
    "Adam by its enum": f"{STEP} solver_type: ADAM iter_size: 2 clip_gradients: 1",
    "iter_size": f"{STEP} iter_size: 3",
    "clipped": f"{STEP} iter_size: 2 clip_gradients: 0.5",
    "L1": f'{STEP} regularization_type: "L1" iter_size: 2',
}


def train(engine, folder, net, settings, steps=20, state=None, fill=True):
    with open_solver(engine, folder, net, settings) as solver:
        if state:
            solver.restore(state)
        elif fill:
            solver.set_weights(random_weights(solver.param_shapes))
        solver.step(steps)
        return solver.get_weights()


@needs_caffe
@pytest.mark.parametrize("recipe", RECIPES)
def test_twenty_steps_match_caffe(tmp_path, smooth_net, recipe):
    caffe, torch = (train(e, tmp_path / e, smooth_net, RECIPES[recipe]) for e in ("caffe", "torch"))
    assert worst_error(torch, caffe)[0] < 1e-4


@needs_caffe
def test_logs_hold_the_same_figures(tmp_path, smooth_net):
    settings = f"{STEP} display: 4 average_loss: 3 iter_size: 2 test_interval: 5 test_iter: [3, 2]"
    logs = {}
    for engine in ("caffe", "torch"):
        train(engine, tmp_path / engine, smooth_net, settings)
        logs[engine] = read_log(tmp_path / engine / "log")
    assert set(logs["caffe"][0]) >= {"loss", "lr", "train_pull", "test_accuracy", "test1_loss"}
    assert logs["torch"] == {i: pytest.approx(row, rel=1e-4) for i, row in logs["caffe"].items()}

    report_training(tmp_path / "torch/log")
    rows = list(csv.DictReader((tmp_path / "torch/metrics.csv").open()))
    assert [int(row["iteration"]) for row in rows] == [0, 4, 5, 8, 10, 12, 15, 16]
    assert (tmp_path / "torch/loss.png").read_bytes().startswith(b"\x89PNG")


@needs_caffe
@pytest.mark.parametrize("first, second", [("caffe", "torch"), ("torch", "caffe"), ("caffe", "caffe")])
@pytest.mark.parametrize("recipe, kind", [("multistep", "BINARYPROTO"), ("Adam", "HDF5")])
def test_a_snapshot_carries_on_under_either_engine(tmp_path, smooth_net, first, second, recipe, kind):
    net = smooth_net.replace("batch_size: 6", "batch_size: 37")  # so that Caffe can find its place exactly
    settings, suffix = f"{RECIPES[recipe]} snapshot: 10 snapshot_format: {kind}", ".h5" * (kind == "HDF5")
    unbroken = train(first, tmp_path / "a", net, settings)
    state = tmp_path / f"a/s_iter_10.solverstate{suffix}"
    assert worst_error(train(second, tmp_path / "b", net, settings, 10, state), unbroken)[0] < 1e-4


@needs_caffe
def test_caffe_resumes_at_its_place_in_the_data(tmp_path, smooth_net):
    settings = f"{STEP} snapshot: 3"
    unbroken = train("caffe", tmp_path / "a", smooth_net, settings, 5)
    resumed = train("caffe", tmp_path / "b", smooth_net, settings, 2, tmp_path / "a/s_iter_3.solverstate")
    # Winding the data on must not touch BatchNorm's sums either.
    assert worst_error(resumed, unbroken)[0] < 1e-6


@pytest.mark.parametrize("recipe", ["multistep", "Adam by its enum"])
def test_a_resumed_torch_run_equals_an_unbroken_one(tmp_path, noisy_net, recipe):
    settings = f"{RECIPES[recipe]} snapshot: 7 test_interval: 5 test_iter: 2"
    unbroken = train("torch", tmp_path / "a", noisy_net, settings)
    resumed = train("torch", tmp_path / "b", noisy_net, settings, 13, tmp_path / "a/s_iter_7.solverstate")
    assert worst_error(resumed, unbroken)[0] == 0
    assert read_log(tmp_path / "b/log")[15] == read_log(tmp_path / "a/log")[15]


def test_the_seed_decides_the_run(tmp_path, noisy_net):
    a, b, c = (
        train("torch", tmp_path / str(i), noisy_net, STEP.replace("seed: 3", f"seed: {seed}"), fill=False)
        for i, seed in enumerate([3, 3, 4])
    )
    assert worst_error(a, b)[0] == 0
    assert worst_error(a, c)[0] > 0.1


TWO_PROCESSES = """
import sys
from pathlib import Path

import torch.distributed as dist
from posebox.engines.launch import rank
from posebox.engines.pytorch import open_solver
from posebox.engines.training import Paused, train

path = Path(sys.argv[1])
try:
    train(path, "torch", deadline=0 if rank() == 0 else None)  # only the first one's clock has run out
    sys.exit("it did not pause")
except Paused as paused:
    assert paused.iteration == 1 and path.with_name("snapshots.json").exists()
train(path, "torch")

solver = open_solver(path, path.with_name("other.log"))
exchanges = []
for steps in (3, 1, 2):  # iterations 4 and 5 have no log line and no test
    before = dist.group.WORLD._get_sequence_number_for_group()
    solver.step(steps)
    exchanges.append(dist.group.WORLD._get_sequence_number_for_group() - before)
path.with_name("exchanges").write_text(str(exchanges[2] - exchanges[1]))
"""


def test_two_processes_match_one_pause_together_and_exchange_little(tmp_path, noisy_net):
    settings = f"{STEP} iter_size: 2 clip_gradients: 2 display: 6 test_interval: 10 test_iter: 2"
    with open_solver("torch", tmp_path, noisy_net, settings) as solver:
        solver.step(20)
        solver.finish()
        alone = solver.get_weights()
    (tmp_path / "s_iter_20.caffemodel").unlink()
    (tmp_path / "train.py").write_text(TWO_PROCESSES)
    run(sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1",
        "--nproc-per-node=2", tmp_path / "train.py", tmp_path / "solver.prototxt")  # fmt: skip
    assert "2 x cpu" in (tmp_path / "train.log").read_text()
    assert worst_error(read_weights(tmp_path / "s_iter_20.caffemodel"), alone)[0] < 1e-4
    expected = {i: pytest.approx(row, rel=1e-4) for i, row in read_log(tmp_path / "log").items()}
    assert read_log(tmp_path / "train.log") == expected
    # In each of a step's two passes, BatchNorm exchanges once each way. All nine gradients go in one bucket.
    assert (tmp_path / "exchanges").read_text() == str(2 * 2 + 1)


def test_mixed_precision_stays_close_to_float32(tmp_path, smooth_net):
    exact = train("torch", tmp_path / "a", smooth_net, STEP)
    with open_solver("torch", tmp_path / "b", smooth_net, STEP, mixed=True) as solver:
        solver.set_weights(random_weights(solver.param_shapes))
        solver.step(20)
        assert 1e-5 < worst_error(solver.get_weights(), exact)[0] < 0.05


def test_a_state_that_does_not_fit_is_refused(tmp_path, smooth_net):
    train("torch", tmp_path / "a", smooth_net, f"{STEP} snapshot: 1", 1)
    for name, settings, cause in (
        ("s_iter_1.solverstate", RECIPES["Adam"], "not that of this net and type of solver"),
        ("s_iter_1.caffemodel", STEP, "cannot be read as a solver state"),
    ):
        with pytest.raises(PoseboxError, match=f"{name}.*{cause}"):
            train("torch", tmp_path / "b", smooth_net, settings, 1, tmp_path / "a" / name)


def test_dropout_keeps_the_mean(tmp_path):
    net = """
    layer { name: "x" type: "Input" top: "x" input_param { shape { dim: 1 dim: 20000 } } }
    layer { name: "b" type: "Bias" bottom: "x" top: "x" }
    layer { name: "d" type: "Dropout" bottom: "x" top: "y" dropout_param { dropout_ratio: 0.75 } loss_weight: 1 }
    """
    mask = -train("torch", tmp_path, net, 'base_lr: 1 lr_policy: "fixed" random_seed: 0', 1, fill=False)["b"][
        0
    ]
    assert set(np.unique(mask)) == {0, 4}
    assert mask.mean() == pytest.approx(1, abs=0.04)


@needs_caffe
def test_a_net_with_inputs_and_frozen_layers_matches_caffe(tmp_path):
    """The torch engine folds the first three layers into one, and must not fold the next three."""
    frozen = "param { lr_mult: 0 }"
    net = 'layer { name: "in" type: "Input" top: "x0" top: "y" input_param { shape { dim: [2, 3, 4, 4] } } }'
    for i, scale in enumerate([frozen * 2, ""]):
        own = f'bottom: "x{i + 1}" top: "x{i + 1}"'
        net += f"""
        layer {{ name: "c{i}" type: "Convolution" bottom: "x{i}" top: "x{i + 1}" {frozen * 2} convolution_param {{ num_output: 3 kernel_size: 1 }} }}
        layer {{ name: "b{i}" type: "BatchNorm" {own} batch_norm_param {{ use_global_stats: true }} }}
        layer {{ name: "s{i}" type: "Scale" {own} {scale} scale_param {{ bias_term: true }} }}"""
    net += 'layer { name: "loss" type: "EuclideanLoss" bottom: "x2" bottom: "y" top: "loss" }'
    batches = [
        dict(zip(("x0", "y"), pair, strict=True))
        for pair in np.random.default_rng(0).random((20, 2, 2, 3, 4, 4))
    ]
    weights = []
    for engine in ("caffe", "torch"):
        with open_solver(engine, tmp_path / engine, net, STEP) as solver:
            solver.set_weights(random_weights(solver.param_shapes))
            solver.step(20, iter(batches))
            weights.append(solver.get_weights())
    assert worst_error(*weights)[0] < 1e-4
