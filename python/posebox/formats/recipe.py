"""A solver and its net, and the one step that resolves them into the files that really run."""

from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path, PurePath

from posebox.formats import netspec
from posebox.formats.files import digest
from posebox.formats.prototxt import Message, Word, dump, read_prototxt, write_prototxt
from posebox.formats.upgrade import read_net

# Solver fields that change what is logged or kept, and not the weights that come out.
_REPORTING = ("net", "display", "average_loss", "snapshot", "snapshot_prefix")
_FILE_FIELDS = ("source", "mean_file", "root_folder")
_CURVE_POINTS = 10  # the fewest losses that a run logs


def _scale_schedule(solver: Message, iterations: int) -> None:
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
    for name in ("test_interval", "test_iter"):
        solver.set(name, *(min(value, iterations) for value in solver.all(name)))


@dataclass(frozen=True)
class Recipe:
    """A parsed solver and net, with the stages that an experiment turns on."""

    solver: Message
    net: Message
    stages: tuple[str, ...]
    full_iterations: int
    outputs: tuple[str, ...] = ()  # the blobs that a model reads; without them, every layer runs

    @classmethod
    def read(cls, path: Path, stages: tuple[str, ...] = ()) -> "Recipe":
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
        return cls(solver, net, stages, full)

    def lasting(self, iterations: int) -> "Recipe":
        """The same with another number of steps, over which the rate follows the same curve."""
        if iterations == self.iterations:
            return self
        solver = self.solver.copy()
        _scale_schedule(solver, iterations)
        return replace(self, solver=solver)

    def _select(self, phase: str, *stages: str) -> tuple[Message, list[str]]:
        net = netspec.select(self.net, phase, (*self.stages, *stages))
        return netspec.prune(net, self.outputs) if self.outputs else (net, [])

    @cached_property
    def train(self) -> Message:
        """The layers that run in training."""
        return self._select("TRAIN")[0]

    @cached_property
    def test(self) -> Message:
        """The layers that run on validation data."""
        return self._select("TEST")[0]

    @cached_property
    def deploy(self) -> Message:
        """The layers that run on new images."""
        net = self._select("TEST", netspec.DEPLOY)[0]
        if not netspec.input_shapes(net):
            net.fail(f"no Input layer runs in the stage '{netspec.DEPLOY}'")
        return net

    @property
    def dropped(self) -> list[str]:
        """The layers that training leaves out, since they reach no loss, Accuracy layer or output."""
        return self._select("TRAIN")[1]

    @property
    def nets(self) -> list[Message]:
        """Those that the solver runs."""
        return [self.train, self.test] if "test_iter" in self.solver else [self.train]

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

    @property
    def schedule_text(self) -> str:
        """The solver's fields that decide the weights, but for the seed, which the experiment has."""
        return dump(self.solver.copy(without=(*_REPORTING, "random_seed")), canonical=True, end=" ").strip()

    def fingerprint(self) -> str:
        """Changes only with what training computes: not with comments, layout or unused stages."""
        return digest([self.schedule_text, *(dump(net, canonical=True) for net in self.nets)])

    def with_classes(self, classes: int) -> "Recipe":
        """The same, with each classifier as wide as the labels."""
        net = self.net.copy()
        for layer in netspec.classifiers(net):
            layer.child("inner_product_param").set("num_output", classes)
        return replace(self, net=net)

    def resolve(self, folder: Path, databases: Path, seed: int, most_snapshots: int | None = None) -> Path:
        """Write the net and solver that run, for either engine or `caffe train`. Gives the solver."""
        folder = folder.resolve()
        net = _merge_phases(self.nets[0], self.nets[-1])
        for layer in netspec.layers_of(net, "Data"):
            param = layer.child("data_param")
            param.set("source", str(databases.resolve() / param.get("source", "")))
        solver = self.solver.copy(without=["snapshot_after_train"])
        solver.set("net", str(folder / "net.prototxt"))
        solver.set("snapshot_prefix", str(folder / "snapshot"))
        solver.set("random_seed", seed)
        longest_gap = max(1, self.iterations // _CURVE_POINTS)
        if not 0 < solver.get("display", 0) <= longest_gap:  # so that a short run has a loss curve too
            solver.set("display", longest_gap)
            solver.set("average_loss", min(longest_gap, solver.get("average_loss", 1)))
        if most_snapshots and solver.get("snapshot"):
            solver.set("snapshot", max(solver.get("snapshot"), self.iterations // most_snapshots))
        write_prototxt(folder / "net.prototxt", net)
        write_prototxt(folder / "solver.prototxt", solver)
        return folder / "solver.prototxt"


def _merge_phases(train: Message, test: Message) -> Message:
    """One net, in which a layer that only one of the phases has is given a rule that says so."""
    merged = train.copy()
    ours = merged.all("layer")
    theirs = test.copy().all("layer")
    layers = []
    matcher = SequenceMatcher(None, [*map(dump, ours)], [*map(dump, theirs)], autojunk=False)
    for tag, start, end, other_start, other_end in matcher.get_opcodes():
        if tag == "equal":
            layers += ours[start:end]
            continue
        for phase, own in (("TRAIN", ours[start:end]), ("TEST", theirs[other_start:other_end])):
            for layer in own:
                layer.set("include", Message.of(phase=Word(phase)))
                layers.append(layer)
    merged.set("layer", *layers)
    return merged


def describe_layers(*nets: Message) -> dict[str, str]:
    """Each layer's text by its name, with no folders in it. Of namesakes, the first net's is taken."""
    described: dict[str, str] = {}
    for layer in (layer for net in nets for layer in net.copy().all("layer")):
        for param in (entry.value for entry in layer.fields if isinstance(entry.value, Message)):
            for name in _FILE_FIELDS:
                param.set(name, *(PurePath(str(text)).name for text in param.all(name)))
        described.setdefault(
            str(layer.get("name")), dump(layer.copy(without=["name"]), canonical=True, end=" ").strip()
        )
    return described
