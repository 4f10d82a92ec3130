"""Check the torch engine on a GPU against itself on the CPU, and time each net and its sampler there."""

import sys
from argparse import ArgumentParser
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from samplers import real_feed
from workloads import WORKLOADS, Workload, race

from posebox.command import count, reporting
from posebox.engines.devices import CPU, choose_device, gpu_name
from posebox.engines.feeding import Arrays, Feed
from posebox.engines.machine import hardware, has_bfloat16
from posebox.engines.net import Net
from posebox.engines.pytorch.replay import WARM_UP
from posebox.formats import netspec
from posebox.formats.prototxt import Message
from posebox.formats.weights import Weights
from posebox.progress import log
from posebox.report.tables import markdown

# Each error is a share of the CPU's float32 result. Rounding differs between devices, and bfloat16 keeps
# only three digits; docs/engines.md says how much of each tolerance that takes.
TOLERANCES = {"outputs": 1e-3, "SGD": 0.05, "Adam": 0.05, "replay": 0.05, "mixed": 0.6}
SGD: dict[str, Any] = {"type": "SGD", "base_lr": 0.01, "weight_decay": 0}
# With the usual delta, Adam's first step is only the gradient's sign, which rounding flips where it is small.
ADAM: dict[str, Any] = {"type": "Adam", "base_lr": 0.01, "weight_decay": 0, "delta": 1e-4}
GENTLE: dict[str, Any] = SGD | {"base_lr": 1e-4, "momentum": 0}  # so that several steps do not drift apart


def error(found: list[np.ndarray], expected: list[np.ndarray]) -> float:
    """The length of the difference, as a share of the expected length."""
    a, b = (np.concatenate([each.ravel() for each in arrays]) for arrays in (found, expected))
    return float(np.linalg.norm(a - b) / np.linalg.norm(b))


def worst_layer_error(found: Weights, expected: Weights) -> float:
    """The largest error of any layer that moves. In a whole net's error, a small layer would not show."""
    moving = [name for name, arrays in expected.items() if any(array.any() for array in arrays)]
    return float(np.max([error(found[name], expected[name]) for name in moving]))


def _batches(workload: Workload, feed: Feed | None, device: str) -> Iterator[Arrays] | None:
    return feed.batches(workload.recipe.solver, 0, device != CPU) if feed else None


def _comparable(workload: Workload, dropout: bool = False) -> Workload:
    """A copy of a net in which two correct devices give nearly the same step."""
    workload = replace(workload)  # its recipe is read afresh
    net = workload.recipe.net
    if not dropout:  # devices draw different masks
        for layer in netspec.layers_of(net, "Dropout"):
            layer.child("dropout_param").set("dropout_ratio", 0)
    for layer in netspec.layers_of(net, "BatchNorm"):  # a frozen one would have no statistics
        layer.set("batch_norm_param")
    # At full strength, random residual branches amplify rounding until it is as large as the gradient.
    branches = {layer.all("bottom")[-1] for layer in netspec.layers_of(net, "Eltwise")}
    for layer in netspec.layers_of(net, "Scale"):
        if layer.get("top") in branches:
            layer.child("scale_param").set("filler", Message.of(value=0.05))
    return workload


def _moves(before: Weights, after: Weights) -> Weights:
    learnt = [name for name, arrays in after.items() if len(arrays) < 3]  # not BatchNorm's sums
    return {name: [*map(np.subtract, after[name], before[name])] for name in learnt}


def _step(
    workload: Workload, feed: Feed | None, device: str, fields: dict[str, Any], mixed: bool = False
) -> tuple[Weights, Weights]:
    """How one step moves the learnt weights, and where it leaves them all."""
    with workload.solver("torch", device, mixed, **fields) as solver:
        before = solver.get_weights()
        solver.step(1, _batches(workload, feed, device))
        after = solver.get_weights()
    return _moves(before, after), after


def _later_steps(workload: Workload, feed: Feed | None, device: str, replayed: bool) -> Weights:
    """How the steps after the warm-up move the weights. Setting any weights starts the warm-up again."""
    with workload.solver("torch", device, **GENTLE) as solver:
        batches = _batches(workload, feed, device)
        solver.step(WARM_UP, batches)
        before = solver.get_weights()
        if not replayed:
            solver.set_weights({})
        solver.step(WARM_UP, batches)
        return _moves(before, solver.get_weights())


def _outputs(workload: Workload, weights: Weights, device: str) -> list[np.ndarray]:
    with Net(workload.deploy, weights, "torch", device=device) as net:
        return list(net.forward(None, **workload.inputs(4)).values())


def compare(workload: Workload, feed: Feed | None, device: str, mixed: bool) -> dict[str, float]:
    """The error of each thing in TOLERANCES; that of mixed precision only if `mixed`."""
    later_steps = partial(_later_steps, _comparable(workload, dropout=True), feed, device)
    workload = _comparable(workload)
    step = partial(_step, workload, feed)
    moves, weights = step(CPU, SGD)
    errors = {
        "outputs": error(_outputs(workload, weights, device), _outputs(workload, weights, CPU)),
        "SGD": worst_layer_error(step(device, SGD)[0], moves),
        "Adam": worst_layer_error(step(device, ADAM)[0], step(CPU, ADAM)[0]),
        "replay": worst_layer_error(later_steps(replayed=True), later_steps(replayed=False)),
    }
    if mixed:
        errors["mixed"] = worst_layer_error(step(device, SGD, mixed=True)[0], moves)
    return errors


def disagreements(errors: dict[str, float]) -> list[str]:
    """Those that are beyond their tolerance, or not a number."""
    return [name for name, value in errors.items() if not value < TOLERANCES[name]]


def training_rate(workload: Workload, feed: Feed | None, device: str, mixed: bool, steps: int) -> float:
    """Samples a second, with the reading of the LMDBs or the making of the samples."""
    with workload.solver("torch", device, mixed) as solver:
        seconds = race({"": partial(solver.step, steps, _batches(workload, feed, device))}, 3)[""]
    return steps * workload.recipe.batch / seconds


def sampling_rate(workload: Workload, feed: Feed | None, device: str, steps: int) -> float:
    """Samples a second with no net attached, which training cannot exceed."""
    with workload.solver("torch", device) as solver:
        batches = _batches(workload, feed, device) or iter(vars(solver)["net"].next_batch, None)
        seconds = race({"": lambda: deque(islice(batches, 10 * steps), maxlen=0)}, 3)[""]
    return 10 * steps * workload.recipe.batch / seconds


def check(workload: Workload, device: str, steps: int) -> tuple[list[str], list[str]]:
    """One net's line of the table, and what disagrees in it."""
    mixed = has_bfloat16(device)
    with TemporaryDirectory() as folder:
        feed = real_feed(workload.recipe, Path(folder))
        errors = compare(workload, feed, device, mixed)
        rates = [
            sampling_rate(workload, feed, device, steps),
            training_rate(workload, feed, device, False, steps),
        ]
        if mixed:
            rates.append(training_rate(workload, feed, device, True, steps))
    wrong = disagreements(errors)
    verdict = f"NO: {', '.join(wrong)}" if wrong else "yes"
    figures = [*(f"{value:.1e}" for value in errors.values()), *(f"{rate:.0f}" for rate in rates)]
    return [workload.title, *figures, verdict], wrong


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--nets", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--steps", type=count, default=10, help="in each timed burst")
    parser.add_argument("--device", default="cuda", help="the GPU; cpu only rehearses the check")
    options = parser.parse_args()
    device = choose_device(options.device)
    heading = [gpu_name(device) or "CPU", *(f"{name} error" for name in TOLERANCES)]
    heading += ["sampler, /s", "float32, /s", "mixed, /s", "agrees"]
    if not has_bfloat16(device):
        log.info("This device has no bfloat16, so training does not use mixed precision on it.")
        heading = [each for each in heading if not each.startswith("mixed")]
    lines = [heading]
    failed = False
    for name in options.nets:
        log.info("%s", WORKLOADS[name].title)
        line, wrong = check(WORKLOADS[name], device, options.steps)
        log.info("%s", " | ".join(line[1:]))
        lines.append(line)
        failed = failed or bool(wrong)
    print(f"{markdown(lines)}\n\nOn {hardware('torch', device)}.")
    sys.exit("error: the GPU disagrees with the CPU" if failed else 0)


if __name__ == "__main__":
    main()
