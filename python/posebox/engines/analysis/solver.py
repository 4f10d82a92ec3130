"""A solver prototxt as the torch engine reads it: its settings, its update rule and its nets."""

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
        for name in ("snapshot_diff", "debug_info", "test_compute_loss"):
            if getattr(spec, name):
                refuse(source, name)
        return cls(source, spec, rule)

    def _nets(self, field: str) -> list[Message]:
        """The nets that a field names, after those written inline."""
        inline = [upgrade(net) for net in self.source.all(f"{field}_param")]
        return inline + [read_net(Path(name)) for name in self.source.all(field)]

    def train_net(self) -> Message:
        """The layers that train."""
        nets = self._nets("net") + self._nets("train_net")
        if len(nets) != 1:
            self.source.fail("a solver needs exactly one net or train_net")
        return netspec.select_state(nets[0], "TRAIN", self.source.child("train_state"))

    def test_nets(self) -> list[Message]:
        """One net for each test_iter."""
        wanted, nets = len(self.spec.test_iter), self._nets("test_net")
        nets += self._nets("net") * (wanted - len(nets))
        states = self.source.all("test_state") or [Message()] * wanted
        if not len(nets) == len(states) == wanted:
            self.source.fail("each test net needs one test_iter, and one test_state if any has one")
        return [netspec.select_state(net, "TEST", state) for net, state in zip(nets, states, strict=True)]
