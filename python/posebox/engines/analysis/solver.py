"""A solver prototxt as Caffe reads it: its settings, its update rule and its nets."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from posebox.engines.analysis.layer import refuse
from posebox.errors import suggest
from posebox.formats import netspec
from posebox.formats.prototxt import Message
from posebox.formats.schema import enum_name, typed
from posebox.formats.upgrade import read_net, upgrade

RULES = ("SGD", "Nesterov", "Adam")
CAFFE_RULES = (*RULES, "AdaGrad", "RMSProp", "AdaDelta")
POLICIES = ("fixed", "step", "exp", "inv", "multistep", "poly", "sigmoid")
_INLINE = ("net_param", "train_net_param", "test_net_param")
Locate = Callable[[str], Path]  # from the name that a solver gives a net, to its file


@dataclass(frozen=True)
class SolverSpec:
    """`spec` is the SolverParameter, with its defaults."""

    source: Message
    spec: Any
    rule: str

    @classmethod
    def of(cls, source: Message) -> "SolverSpec":
        """Check a solver's own fields."""
        spec = typed(source.copy(without=_INLINE), "SolverParameter")
        rule = spec.type
        if spec.HasField("solver_type"):
            if spec.HasField("type"):
                source.fail("give type or solver_type, not both")
            rule = next(each for each in CAFFE_RULES if each.upper() == enum_name(spec, "solver_type"))
        for name, value, known in (
            ("type", rule, CAFFE_RULES),
            ("lr_policy", spec.lr_policy, POLICIES),
            ("regularization_type", spec.regularization_type, ("L1", "L2")),
        ):
            if value not in known:
                line = next((entry.line for entry in source.fields if entry.name == name), 0)
                source.fail(f"{name} must be one of {', '.join(known)}.{suggest(value, known)}", line)
        needed = {"iter_size": True, "average_loss": True, "stepsize": spec.lr_policy == "step"}
        for name, is_needed in (needed | {"test_interval": spec.test_iter}).items():
            if is_needed and getattr(spec, name) < 1:
                source.fail(f"{name} must be above 0")
        if rule not in RULES:
            refuse(source, f"the {rule} solver")
        if spec.weights:
            refuse(source, "a solver's weights field")
        for name in ("snapshot_diff", "debug_info", "test_compute_loss"):
            if getattr(spec, name):
                refuse(source, name)
        return cls(source, spec, rule)


def _nets(solver: Message, field: str, locate: Locate) -> list[Message]:
    """The nets that a field names, after those written inline."""
    inline = solver.all(f"{field}_param")
    names = solver.all(field)
    if not all(isinstance(net, Message) for net in inline) or not all(type(name) is str for name in names):
        solver.fail(f"{field} must be a file's name in quotes, and {field}_param needs braces")
    return [upgrade(net) for net in inline] + [read_net(locate(name)) for name in names]


def train_net(solver: Message, locate: Locate = Path) -> Message:
    """The net that a solver trains, with the solver's train_state. Its rules are yet to be applied."""
    nets = _nets(solver, "net", locate) + _nets(solver, "train_net", locate)
    if len(nets) != 1:
        solver.fail("a solver needs exactly one net or train_net")
    return netspec.with_state(nets[0], solver.child("train_state"))


def test_nets(solver: Message, locate: Locate = Path) -> list[Message]:
    """One net for each test_iter, with its test_state. Their rules are yet to be applied."""
    wanted = len(solver.all("test_iter"))
    nets = _nets(solver, "test_net", locate)
    if len(nets) < wanted:
        nets += _nets(solver, "net", locate) * (wanted - len(nets))
    states = solver.all("test_state") or [Message()] * wanted
    if not len(nets) == len(states) == wanted or not all(isinstance(each, Message) for each in states):
        solver.fail("each test net needs one test_iter, and one test_state if any has one")
    return [netspec.with_state(net, state) for net, state in zip(nets, states, strict=True)]
