"""Time the torch and onnx engines beside real Caffe, and beside the same nets written by hand in PyTorch."""

import os
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import date
from functools import partial
from unittest.mock import patch

import by_hand
import numpy as np
from workloads import WORKLOADS, Work, Workload, race

from posebox.command import count, reporting, user_path
from posebox.engines.devices import CPU
from posebox.engines.machine import hardware
from posebox.engines.net import Net
from posebox.errors import PoseboxError
from posebox.formats.files import write_record
from posebox.formats.weights import Weights
from posebox.progress import log
from posebox.report.engine_tables import UNRESTRICTED, bench_table

TARGETS = {"resnet50": 2.2, "resnet18": 3.0, "paper36": 1.0}  # times Caffe's speed
ROUNDS = {"resnet50": 3, "resnet18": 13, "paper36": 3}  # a short step is noisier, and cheap to repeat
BY_HAND = 0.95  # times the hand-written net's
# Some machines set these to hold OpenBLAS to older kernels, because old builds of it go wrong on them.
BLAS_LIMITS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
# The heap grows for a few steps, and whoever runs first pays for its new pages. A real run does so only once.
WARM_STEPS = 2


@contextmanager
def unrestricted_blas() -> Iterator[None]:
    """A Caffe that starts within this block lets OpenBLAS choose its kernels."""
    free = {name: value for name, value in os.environ.items() if name not in BLAS_LIMITS}
    with patch.dict(os.environ, free, clear=True):
        yield


def trained_weights(workload: Workload) -> Weights:
    """The weights after one step, which gives BatchNorm its statistics."""
    with workload.solver("torch") as solver:
        solver.step(1)
        return solver.get_weights()


def can_lift_limits(workload: Workload, weights: Weights) -> bool:
    """Whether Caffe's BLAS is restricted here, and computes rightly when it is not."""
    if not any(name in os.environ for name in BLAS_LIMITS):
        return False
    inputs = workload.inputs(4)
    with Net(workload.deploy, weights, "torch", device=CPU) as net:
        expected = net.forward(None, **inputs)
    try:
        with unrestricted_blas(), Net(workload.deploy, weights, "caffe", device=CPU) as net:
            found = net.forward(None, **inputs)
    except PoseboxError as error:
        log.info("Caffe is not timed with its BLAS unrestricted, since it then fails: %s", error)
        return False
    agrees = all(np.abs(found[n] - each).max() <= 1e-3 * np.abs(each).max() for n, each in expected.items())
    if not agrees:
        log.info("Caffe is not timed with its BLAS unrestricted, since its results are then wrong.")
    return agrees


def time_training(name: str, lift_limits: bool, rounds: int) -> dict[str, float]:
    workload = WORKLOADS[name]
    with ExitStack() as stack:
        solvers = {engine: stack.enter_context(workload.solver(engine)) for engine in ("caffe", "torch")}
        if lift_limits:
            with unrestricted_blas():
                solvers[UNRESTRICTED] = stack.enter_context(workload.solver("caffe"))
        steps: dict[str, Work] = {who: partial(solver.step, 1) for who, solver in solvers.items()}
        if name in by_hand.TRUNKS:
            steps["by_hand"] = by_hand.training(name, workload.inputs(workload.recipe.batch))
        race({who: steps[who] for who in ("torch", "by_hand") if who in steps}, WARM_STEPS, warm=False)
        return race(steps, rounds)


def time_extraction(name: str, weights: Weights, lift_limits: bool, rounds: int) -> dict[str, float]:
    workload = WORKLOADS[name]
    inputs = workload.inputs(workload.recipe.batch)
    open_net = partial(Net, workload.deploy, weights, device=CPU)
    with ExitStack() as stack:
        nets = {engine: stack.enter_context(open_net(engine)) for engine in ("caffe", "torch", "onnx")}
        if lift_limits:
            with unrestricted_blas():
                nets[UNRESTRICTED] = stack.enter_context(open_net("caffe"))
        passes: dict[str, Work] = {who: partial(net.forward, None, **inputs) for who, net in nets.items()}
        if name in by_hand.TRUNKS:
            passes["by_hand"] = by_hand.extraction(name, inputs)
        return race(passes, rounds)


def _row(name: str, task: str, seconds: dict[str, float]) -> dict:
    batch = WORKLOADS[name].recipe.batch
    rates = {who: batch / each for who, each in seconds.items()}
    return {
        "net": WORKLOADS[name].title,
        "task": task,
        "batch": batch,
        "target": TARGETS[name],
        "samples_per_second": rates,
        "met": rates["torch"] >= max(TARGETS[name] * rates["caffe"], BY_HAND * rates.get("by_hand", 0)),
    }


def measure(name: str, rounds: int) -> dict:
    log.info("%s", WORKLOADS[name].title)
    weights = trained_weights(WORKLOADS[name])
    lift_limits = can_lift_limits(WORKLOADS[name], weights)
    rows = [
        _row(name, "training", time_training(name, lift_limits, rounds)),
        _row(name, "extraction", time_extraction(name, weights, lift_limits, rounds)),
    ]
    return {
        "date": date.today().isoformat(),
        "hardware": hardware("caffe", CPU),
        "rounds": rounds,
        "rows": rows,
    }


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=user_path, required=True, help="the folder for the result files")
    parser.add_argument("--nets", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--rounds", type=count, help="timed turns of each contender (default: 3 to 13)")
    options = parser.parse_args()
    results = []
    for name in options.nets:
        results.append(measure(name, options.rounds or ROUNDS[name]))
        write_record(options.out / f"bench-{name}.json", results[-1])
    print(f"{bench_table(results)}\n\nResults: {options.out}/bench-*.json")
    if not all(row["met"] for result in results for row in result["rows"]):
        sys.exit("error: a target was missed")


if __name__ == "__main__":
    main()
