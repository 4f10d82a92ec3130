"""Running a solver to its end: snapshots, pausing, resuming, its speed, and a loss that blows up."""

import signal
import subprocess
import sys
import time

import pytest

from helpers import ENGINES, open_solver, worst_error
from posebox import PoseboxError
from posebox.engines import timing, training
from posebox.engines.machine import hardware
from posebox.engines.training import Paused, Span, read_spans, train
from posebox.formats import netspec
from posebox.formats.prototxt import parse
from posebox.formats.weights import read_weights

SETTINGS = 'base_lr: 0.01 lr_policy: "fixed" momentum: 0.9 max_iter: 22 snapshot: 5 random_seed: 0'


def solver_file(engine, folder, net, settings=SETTINGS):
    with open_solver(engine, folder, net.replace("batch_size: 6", "batch_size: 37"), settings):
        return folder / "solver.prototxt"


@pytest.mark.parametrize("engine", ENGINES)
def test_a_stopped_run_resumes_from_its_last_whole_snapshot(tmp_path, smooth_net, engine):
    def stop():
        if (tmp_path / "b/s_iter_10.caffemodel").exists():
            raise KeyboardInterrupt

    unbroken, _ = train(solver_file(engine, tmp_path / "a", smooth_net), engine)
    path = solver_file(engine, tmp_path / "b", smooth_net)
    with pytest.raises(KeyboardInterrupt):
        train(path, engine, on_snapshot=stop)
    (tmp_path / "b/s_iter_15.solverstate").write_bytes(b"cut short")
    snapshots = []
    resumed, _ = train(path, engine, on_snapshot=lambda: snapshots.append(1))
    assert len(snapshots) == 3  # at 15, 20 and 22
    assert worst_error(read_weights(resumed), read_weights(unbroken))[0] < 1e-5
    kept = sorted(path.name for path in (tmp_path / "b").glob("s_iter_*"))
    assert kept == [f"s_iter_{i}.{kind}" for i in (20, 22) for kind in ("caffemodel", "solverstate")]


@pytest.mark.parametrize("engine", ENGINES)
def test_a_loss_that_is_not_finite_stops_training(tmp_path, smooth_net, engine):
    path = solver_file(engine, tmp_path, smooth_net, SETTINGS.replace("0.01", "1e30"))
    with pytest.raises(PoseboxError, match="the loss is not finite"):
        train(path, engine)
    assert not (tmp_path / "snapshots.json").exists()


@pytest.mark.parametrize("engine", ENGINES)
def test_a_run_that_pauses_at_every_deadline_equals_an_unbroken_one(tmp_path, smooth_net, engine):
    settings = SETTINGS.replace("max_iter: 22 snapshot: 5", "max_iter: 4 snapshot: 2")
    unbroken, _ = train(solver_file(engine, tmp_path / "a", smooth_net, settings), engine)
    path = solver_file(engine, tmp_path / "b", smooth_net, settings)
    for iteration in (1, 2, 3):
        with pytest.raises(Paused, match=f"at iteration {iteration} of 4"):
            train(path, engine, deadline=time.monotonic())
    resumed, seconds = train(path, engine, deadline=time.monotonic())  # the last step ends the run
    assert worst_error(read_weights(resumed), read_weights(unbroken))[0] < 1e-5
    assert read_spans(path) == [Span(4, seconds, "float32", hardware(engine, "cpu"))]


def test_the_record_says_which_steps_ran_in_which_way(tmp_path, monkeypatch, smooth_net):
    path = solver_file("torch", tmp_path, smooth_net)
    with pytest.raises(Paused):
        train(path, "torch", deadline=0)
    (tmp_path / "snapshots.json").write_text('{"version": 1, "iterations": [1], "seconds": 7.5}')  # of 0.1
    with pytest.raises(Paused):
        train(path, "torch", mixed=True, deadline=0)
    monkeypatch.setattr(training, "hardware", lambda *_: "another machine")
    _, seconds = train(path, "torch")
    spans = read_spans(path)
    assert [(span.steps, span.precision, span.hardware) for span in spans] == [
        (1, "not recorded", "not recorded"),
        (1, "mixed", hardware("torch", "cpu")),
        (20, "float32", "another machine"),
    ]
    assert spans[0].seconds == 7.5 < seconds
    (tmp_path / "s_iter_22.solverstate").unlink()
    assert [span.steps for span in read_spans(path)] == [1, 1, 18]


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a Unix signal")
@pytest.mark.parametrize("engine", ENGINES)
def test_ctrl_c_ends_a_run(tmp_path, smooth_net, engine):
    path = solver_file(engine, tmp_path, smooth_net, SETTINGS.replace("max_iter: 22", "max_iter: 100000000"))
    script = f"""
import pathlib, signal
from posebox.engines import timing, training
from posebox.engines.machine import hardware
from posebox.engines.training import Paused, Span, read_spans, train
from posebox.formats import netspec
from posebox.formats.prototxt import parse
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits it as ignored
train(pathlib.Path({str(path)!r}), {engine!r}, on_snapshot=lambda: print(flush=True))"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as run:
        try:
            run.stdout.readline()
            run.send_signal(signal.SIGINT)
            assert run.wait(300) == -signal.SIGINT
        finally:
            run.kill()
    assert read_spans(path)[0].steps >= 5


@pytest.mark.parametrize("engine", ENGINES)
def test_a_solver_is_timed_without_its_data_and_scaled_to_its_batch(monkeypatch, smooth_net, engine):
    """The clock is made up: a step takes 3 s and 1 s a row, and a forward pass 0.25 s a row."""

    def seconds(work):
        work()
        if work.func.__name__ == "forward":
            return 0.25 * len(work.args[0]["data"])
        return 3 + len(next(work.args[1])["data"])

    monkeypatch.setattr(timing, "_seconds", seconds)
    monkeypatch.setattr(timing, "_MULTIPLY_ADDS", 50_000)  # enough for 8 rows
    text = smooth_net.replace("batch_size: 6", "batch_size: 100").replace('source: "', 'source: "absent')
    net = netspec.select(parse(text), "TRAIN")
    speed = timing.time_solver(parse(f"{SETTINGS} iter_size: 2"), net, {"data": (3, 8, 8)}, engine)
    assert speed == pytest.approx((3 + 2 * 100, 0.25))
