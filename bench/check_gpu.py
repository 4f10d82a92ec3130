"""Check the torch engine on a GPU against itself on the CPU, and time each net there."""

import sys
from argparse import ArgumentParser
from dataclasses import replace
from functools import partial

import numpy as np
from workloads import WORKLOADS, Workload, race

from posebox.command import reporting
from posebox.engines.devices import gpu_name
from posebox.engines.pytorch.network import TorchNetwork
from posebox.errors import PoseboxError
from posebox.formats import netspec
from posebox.formats.weights import Weights
from posebox.progress import log
from posebox.report.tables import markdown

OUTPUT_TOLERANCE = 1e-3
STEP_TOLERANCE = 0.05  # a deep net's gradients are chaotic in float32; see docs/engines.md


def error(found: list[np.ndarray], expected: list[np.ndarray]) -> float:
    """The length of the difference, as a share of the expected length."""
    a, b = (np.concatenate([each.ravel() for each in arrays]) for arrays in (found, expected))
    return float(np.linalg.norm(a - b) / np.linalg.norm(b))


def step(workload: Workload, device: str) -> tuple[list[np.ndarray], Weights]:
    """How one step moves the learnt weights, and where it leaves them all."""
    with workload.solver("torch", device, rate=0.01) as solver:
        before = solver.get_weights()
        solver.step(1, workload.batches())
        after = solver.get_weights()
    learnt = [name for name, arrays in after.items() if len(arrays) < 3]  # not BatchNorm's sums
    return [a - b for name in learnt for a, b in zip(after[name], before[name], strict=True)], after


def compare(name: str, device: str) -> tuple[float, float]:
    """The errors of the outputs and of one SGD step. Dropout is off, since devices draw other masks."""
    workload = replace(WORKLOADS[name])
    workload.recipe.solver.set("type", "SGD")  # Adam's first step is only the gradient's sign
    for layer in netspec.layers_of(workload.recipe.net, "Dropout"):
        layer.child("dropout_param").set("dropout_ratio", 0)
    for layer in netspec.layers_of(workload.recipe.net, "BatchNorm"):
        layer.set("batch_norm_param")  # a frozen one has no statistics here
    (expected, weights), (found, _), outputs = step(workload, "CPU"), step(workload, device), []
    for gpu in (device == "GPU", False):
        net = TorchNetwork(workload.recipe.deploy(), "cuda" if gpu else "cpu")
        net.set_weights({layer: weights[layer] for layer in net.param_shapes})
        outputs.append(net.forward(workload.inputs(4), net.outputs))
    return error(*outputs), error(found, expected)


def speed(name: str, device: str, mixed: bool, steps: int) -> float:
    """Training samples a second, with the reading of the LMDBs."""
    workload = WORKLOADS[name]
    with workload.solver("torch", device, mixed) as solver:
        return (
            steps
            * workload.recipe.batch
            / race({name: partial(solver.step, steps, workload.batches())}, 3)[name]
        )


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--nets", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--steps", type=int, default=10, help="in each timed burst")
    parser.add_argument(
        "--device", choices=["GPU", "CPU"], default="GPU", help="CPU only rehearses the check"
    )
    options = parser.parse_args()
    if options.device == "GPU" and not gpu_name():
        raise PoseboxError(
            f"{sys.executable}: its PyTorch finds no GPU. Set PYTHON to one with a CUDA build."
        )
    lines = [[gpu_name() or "CPU", "output error", "step error", "float32, /s", "mixed, /s", "agrees"]]
    for name in options.nets:
        log.info("%s", WORKLOADS[name].title)
        outputs, moves = compare(name, options.device)
        rates = [f"{speed(name, options.device, mixed, options.steps):.0f}" for mixed in (False, True)]
        agrees = outputs < OUTPUT_TOLERANCE and moves < STEP_TOLERANCE
        lines.append(
            [WORKLOADS[name].title, f"{outputs:.1e}", f"{moves:.1e}", *rates, "yes" if agrees else "NO"]
        )
    print(markdown(lines))
    sys.exit(0 if all(line[-1] != "NO" for line in lines) else "error: the GPU disagrees with the CPU")


if __name__ == "__main__":
    main()
