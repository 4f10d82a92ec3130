"""A solver and its net, and the one step that resolves them into the files that really run."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from posebox.formats import netspec
from posebox.formats.files import digest
from posebox.formats.prototxt import Message, dump, read_prototxt, write_prototxt
from posebox.formats.upgrade import read_net

# Solver fields that change what is logged or kept, and not the weights that come out.
_REPORTING = ("net", "display", "average_loss", "snapshot", "snapshot_prefix")


def scale_schedule(solver: Message, iterations: int) -> None:
    """Change max_iter, so that the rate is the same at the same fraction of the run."""
    ratio = iterations / solver.get("max_iter")
    solver.set("max_iter", iterations)
    if "stepsize" in solver:
        solver.set("stepsize", max(1, round(solver.get("stepsize") * ratio)))
    solver.set("stepvalue", *(max(1, round(step * ratio)) for step in solver.all("stepvalue")))
    if solver.get("lr_policy") in ("inv", "sigmoid"):
        solver.set("gamma", solver.get("gamma", 0) / ratio)
    elif solver.get("lr_policy") == "exp":
        solver.set("gamma", solver.get("gamma", 0) ** (1 / ratio))
    for name in ("display", "test_interval", "test_iter"):
        solver.set(name, *(min(value, iterations) for value in solver.all(name)))


@dataclass(frozen=True)
class Recipe:
    """A parsed solver and net, with the stages that an experiment turns on."""

    solver: Message
    net: Message
    stages: tuple[str, ...]
    full_iterations: int

    @classmethod
    def read(
        cls, path: Path, stages: tuple[str, ...] = (), iterations: int | None = None, multiple: float = 1
    ) -> "Recipe":
        """Read a solver and the net that it names, relative to itself."""
        solver = read_prototxt(path)
        full = solver.get("max_iter")
        if not isinstance(solver.get("net"), str) or not isinstance(full, int) or full < 1:
            solver.fail("a solver needs a net and a positive max_iter")
        if "train_state" in solver or "test_state" in solver:
            solver.fail("list stages in the experiment file, from which train_state and test_state are set")
        for name in ("stepsize", "stepvalue", "gamma", "display", "test_interval", "test_iter", "iter_size"):
            if not all(type(value) in (int, float) and abs(value) < 2**31 for value in solver.all(name)):
                solver.fail(f"{name} must be a number")
        net = read_net(path.parent / solver.get("net"))
        netspec.check_stages(net, stages)
        if iterations or multiple != 1:
            scale_schedule(solver, max(1, round((iterations or full) * multiple)))
        return cls(solver, net, stages, full)

    @cached_property
    def train(self) -> Message:
        """The layers that run in training."""
        return netspec.select(self.net, "TRAIN", self.stages)

    @cached_property
    def test(self) -> Message:
        """The layers that run on validation data."""
        return netspec.select(self.net, "TEST", self.stages)

    @property
    def iterations(self) -> int:
        """The solver's steps."""
        return self.solver.get("max_iter")

    @property
    def data_layer(self) -> Message:
        """The first Data layer of training, which reads the pixels."""
        layers = netspec.layers_of(self.train, "Data")
        return layers[0] if layers else self.net.fail("no Data layer runs in the TRAIN phase")

    @property
    def batch(self) -> int:
        """The samples in one solver step."""
        fed = [shape[0] for shape in netspec.input_shapes(self.train).values() if shape]
        rows = fed[0] if fed else self.data_layer.child("data_param").get("batch_size", 1)
        return rows * self.solver.get("iter_size", 1)

    @property
    def test_samples(self) -> int:
        """The samples in one pass of validation."""
        layers = netspec.layers_of(self.test, "Data")
        batch = layers[0].child("data_param").get("batch_size", 1) if layers else 0
        return batch * self.solver.get("test_iter", 0)

    def fingerprint(self) -> str:
        """Changes only with what training computes: not with comments, layout or unused stages."""
        solver = self.solver.copy(without=_REPORTING)
        nets = [self.train, self.test] if "test_iter" in solver else [self.train]
        return digest([dump(message, canonical=True) for message in (solver, *nets)])

    def with_classes(self, classes: int) -> "Recipe":
        """The same, with each classifier as wide as the labels."""
        net = self.net.copy()
        for layer in netspec.classifiers(net):
            layer.child("inner_product_param").set("num_output", classes)
        return replace(self, net=net)

    def deploy(self) -> Message:
        """The layers that run on new images."""
        net = netspec.select(self.net, "TEST", (*self.stages, netspec.DEPLOY))
        if not netspec.input_shapes(net):
            net.fail(f"no Input layer runs in the stage '{netspec.DEPLOY}'")
        return net

    def resolve(self, folder: Path, databases: Path, seed: int) -> Path:
        """Write the net and solver that run, for either engine or `caffe train`. Gives the solver."""
        folder = folder.resolve()
        net, solver = self.net.copy(), self.solver.copy(without=["snapshot_after_train"])
        for layer in netspec.layers_of(net, "Data"):
            param = layer.child("data_param")
            param.set("source", str(databases.resolve() / param.get("source", "")))
        solver.set("net", str(folder / "net.prototxt"))
        solver.set("snapshot_prefix", str(folder / "snapshot"))
        solver.set("random_seed", solver.get("random_seed", seed))
        state = Message.of(stage=list(self.stages))
        solver.set("train_state", state)
        solver.set("test_state", *[state] * len(solver.all("test_iter")))
        write_prototxt(folder / "net.prototxt", net)
        write_prototxt(folder / "solver.prototxt", solver)
        return folder / "solver.prototxt"
