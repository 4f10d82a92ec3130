"""Checking a file that a user names, which is a net or a solver, with the weights that go with it."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from posebox.engines.analysis.check import Checker
from posebox.engines.analysis.plan import Plan
from posebox.engines.analysis.solver import test_nets, train_net
from posebox.errors import PoseboxError, reading, some_of, suggest
from posebox.formats import netspec
from posebox.formats.prototxt import Message, read_prototxt
from posebox.formats.upgrade import is_solver, upgrade
from posebox.formats.weights import Weights, fit_weights, read_weights


@dataclass
class Findings:
    """The plan and the dropped layers of each state that was checked, and the warnings."""

    plans: dict[str, Plan]
    dropped: dict[str, list[str]]
    warnings: list[str]


def _locate(solver: Path, name: str) -> Path:
    """The net that a solver names. Ours name it from the solver's folder, and Caffe's from a folder above."""
    places = [solver.parent / name, Path(name), *(folder / name for folder in solver.absolute().parents)]
    places.append(solver.with_name(Path(name).name or solver.name))
    with reading(solver, "a solver"):
        for place in places:
            if place.is_file():
                return place
    raise PoseboxError(f"{solver}: this solver's net, {name}, is neither beside it nor in a folder above it")


def _nets_of(path: Path, solver: Message) -> dict[str, tuple[Message, str]]:
    """Each net that a solver runs, and its phase, under a name for that state."""
    locate = partial(_locate, path)
    nets = {"TRAIN": (train_net(solver, locate), "TRAIN")}
    for index, net in enumerate(test_nets(solver, locate)):
        nets[f"TEST #{index}" if index else "TEST"] = (net, "TEST")
    return nets


def _check_names(checker: Checker, nets: list[Message]) -> None:
    """Refuse a stage, input or kept blob that no net has, since it would silently do nothing."""
    together = nets[0].copy(without=["layer"])
    together.set("layer", *(layer for net in nets for layer in net.all("layer")))
    netspec.check_stages(together, checker.stages)
    layers = together.all("layer")
    blobs = [str(top) for layer in layers for top in layer.all("top")]
    inputs = [str(top) for layer in layers if "bottom" not in layer for top in layer.all("top")]
    for name in checker.inputs:
        if name not in inputs:
            together.fail(f"it has no input '{name}'; its inputs are: {some_of(inputs, 8) or 'none'}")
    for name in checker.keep:
        if name not in blobs:
            together.fail(f"it has no blob '{name}'.{suggest(name, blobs)}")


def _review_weights(plan: Plan, weights: Weights, path: Path) -> list[str]:
    """Check that weights fit a plan, and warn of the stored statistics in them that were never gathered."""
    fitted = fit_weights(weights, plan.param_shapes, path)
    warnings = []
    missing = [name for name in plan.learnable if name not in fitted]
    if missing:
        warnings.append(f"{path}: it has no weights for {some_of(missing)}")
    empty = []
    for name, arrays in fitted.items():
        layer = plan.learnable[name].layer
        if layer.type == "BatchNorm" and not layer.uses_batch_statistics and not arrays[2].any():
            empty.append(name)  # its third blob counts the batches that it has seen
    if empty:
        warnings.append(f"{path}: the global statistics of {some_of(empty)} were never filled, and are zero")
    return warnings


def check_file(path: Path, options: Checker, weights_path: Path | None = None) -> Findings:
    """Check a net, or a solver and the nets that it runs. `options` has all but the net."""
    file = read_prototxt(path)
    states = _nets_of(path, file) if is_solver(file) else {}
    nets = [net for net, _ in states.values()] or [upgrade(file)]
    _check_names(options, nets)
    weights = read_weights(weights_path, nets[0]) if weights_path else {}
    checker = replace(options, net=nets[0], loaded=list(weights), warnings={}, dropped={})
    if states:
        checker.check_solver(file)
        plans = {}
        for name, (net, phase) in states.items():
            plans[name] = replace(checker, net=net).check(phase)  # the copy shares the findings
    else:
        plans = checker.check_all()
    warnings = list(checker.warnings)
    if weights_path:
        for plan in plans.values():
            warnings += _review_weights(plan, weights, weights_path)
    return Findings(plans, checker.dropped, list(dict.fromkeys(warnings)))
