"""Running a solver to its end: snapshots, resuming, and a loss that blows up."""

import pytest

from helpers import ENGINES, open_solver, worst_error
from posebox import PoseboxError
from posebox.engines.training import train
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
