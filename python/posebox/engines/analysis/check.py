"""Finding what is wrong with a net before any time is spent on it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from posebox.engines.analysis.kinds import read_layer
from posebox.engines.analysis.layer import Layer, UnsupportedError
from posebox.engines.analysis.plan import Node, Plan, check_wiring
from posebox.engines.analysis.solver import SolverSpec
from posebox.engines.data_layers import open_reader
from posebox.errors import PoseboxError, some_of
from posebox.formats import netspec
from posebox.formats.prototxt import Message
from posebox.formats.schema import UnknownNameError, typed
from posebox.formats.schema_table import LATER_FIELDS
from posebox.formats.weights import Shape


class _UnknownShapeError(PoseboxError):
    """The data is not there, and nothing else gives its shape."""


def _has_data(layer: Layer) -> bool:
    """Whether a layer reads files, and they are there."""
    return not layer.bottoms and layer.type != "Input" and Path(layer.param.source).exists()


@dataclass
class Checker:
    """Checks each state of one net, as it runs once its dead layers are dropped.

    Faults raise. Doubts gather in `warnings`, and the names of each state's dead layers in `dropped`.
    """

    net: Message
    stages: Sequence[str] = ()
    engine: str = "caffe"  # under another engine, what only Caffe implements is a fault
    fork: bool = False  # whether the user has a Caffe of their own, which may know names that we do not
    classes: int | None = None  # the number of labels; without it they are read from the data, if it is there
    inputs: Mapping[str, Shape] = field(default_factory=dict)  # one sample's shape, in place of the net's own
    loaded: Collection[str] = ()  # the layers that weights will fill
    keep: Collection[str] = ()  # the blobs that are wanted although no loss may read them
    warnings: dict[str, None] = field(default_factory=dict)  # an ordered set
    dropped: dict[str, list[str]] = field(default_factory=dict)

    def _warn(self, source: Message, text: str) -> None:
        self.warnings[f"{source.place()} {text}"] = None

    def _select(self, phase: str, *stages: str) -> Message:
        return netspec.select(self.net, phase, (*self.stages, *stages))

    def _data_shapes(self, layer: Layer) -> Sequence[Shape]:
        """From `inputs`, or else the data, or else the deployed input of that name; then any crop."""
        first = layer.tops[0]
        if _has_data(layer):
            shapes = open_reader(layer).shapes
            samples = {top: shape[1:] for top, shape in zip(layer.tops, shapes, strict=True)}
        else:
            deployed = netspec.input_shapes(self._select("TEST", netspec.DEPLOY))
            samples = {name: shape[1:] for name, shape in deployed.items()}
        samples.update(self.inputs)
        crop = layer.spec.transform_param.crop_size
        if crop:
            channels = samples.get(first) or (3,)
            samples[first] = (channels[0], crop, crop)
        if first not in samples:
            cause = f"{layer.param.source} is not there, so give the shape: --input {first}=C,H,W"
            layer.source.fail(cause, error=_UnknownShapeError)
        return [(layer.param.batch_size, *samples.get(top, ())) for top in layer.tops]

    def _input_shapes(self, net: Message) -> dict[str, Shape]:
        """`inputs` as the shapes of Input layers' tops. One that has no batch size gets the layer's."""
        if not self.inputs:
            return {}
        shapes = {}
        for name, stated in netspec.input_shapes(net).items():
            if name in self.inputs:
                given = tuple(self.inputs[name])
                shapes[name] = given if len(given) == len(stated) else (*stated[:1], *given)
        return shapes

    def _check_width(self, plan: Plan, node: Node) -> None:
        """A classifier must have a score for each label."""
        layer = node.layer
        width = node.bottoms[0][layer.param.axis]
        scorer, reader = (next(n.layer for n in plan.nodes if top in n.layer.tops) for top in layer.bottoms)
        classes = self.classes
        if classes is None and _has_data(reader):
            labels = open_reader(reader).labels(layer.bottoms[1])
            if layer.spec.loss_param.HasField("ignore_label"):
                labels.discard(layer.spec.loss_param.ignore_label)
            classes = max(width, max(labels, default=0) + 1)  # a class may well have no sample
        if classes not in (None, width):
            scorer.source.fail(f"it scores {width} classes, and the labels need num_output: {classes}")

    def _warn_of_jpegs(self, layer: Layer) -> None:
        difference = (
            "differ by tens of levels between the caffe engine and the others, whose decoder is newer"
        )
        remedy = "PNG files, or an LMDB of raw pixels, are read alike"
        if _has_data(layer):
            if open_reader(layer).has_jpegs():
                self._warn(layer.source, f"it reads JPEGs, and some of their pixels {difference}. {remedy}")
        elif layer.type == "ImageData":
            self._warn(layer.source, f"if it reads JPEGs, some of their pixels {difference}. {remedy}")

    def _warn_of_later_fields(self, source: Message, fields: Message, kind: str) -> None:
        for name in LATER_FIELDS[kind]:
            if name in fields and self.engine == "caffe" and not self.fork:
                remedy = "set CAFFE_PYTHON to a later build"
                if name == "round_mode":
                    remedy += ", or use another engine"
                self._warn(source, f"BVLC added {name} after 1.0, so the packaged Caffe refuses it; {remedy}")

    def _review(self, plan: Plan, node: Node, phase: str) -> None:
        layer = node.layer
        match layer.type:
            case "BatchNorm" if phase == "TEST" and layer.uses_batch_statistics:
                text = "it uses batch statistics at test time, so a result depends on its batch"
                self._warn(layer.source, text)
            case "SoftmaxWithLoss":
                self._check_width(plan, node)
            case "Data" | "ImageData":
                self._warn_of_jpegs(layer)
            case "Pooling":
                self._warn_of_later_fields(
                    layer.source, layer.source.child("pooling_param"), "PoolingParameter"
                )

    def _warn_of_zero_weights(self, plan: Plan) -> None:
        for node in plan.nodes:
            layer = node.layer
            multiplies = layer.type in ("Convolution", "Deconvolution", "InnerProduct", "Scale")
            if multiplies and len(node.bottoms) == 1 and layer.name not in self.loaded:
                filler = node.params[0].filler
                if filler.type == "constant" and not filler.value:
                    self._warn(layer.source, "its weights start all zero, unless a caffemodel fills them")

    def _warn_of_empty_statistics(self, plan: Plan) -> None:
        """A BatchNorm that only uses stored statistics never gathers any, and they start at zero."""
        norms = [node for node in plan.nodes if node.layer.type == "BatchNorm"]
        filled = {n.params[0] for n in norms if n.layer.uses_batch_statistics or n.layer.name in self.loaded}
        empty = [node.layer for node in norms if node.params[0] not in filled]
        if empty:
            text = (
                "it uses global statistics that training never fills, so they stay zero unless a caffemodel"
            )
            others = f" (as do {some_of(layer.name for layer in empty[1:])})" if empty[1:] else ""
            self._warn(empty[0].source, f"{text} fills them{others}")

    def _tolerate(self, error: PoseboxError, consequence: str = "") -> None:
        """Warn of something that we cannot analyse, if the engine may run it all the same. If not, raise."""
        if isinstance(error, UnknownNameError) and (self.engine != "caffe" or not self.fork):
            needs = []
            if self.engine != "caffe":
                needs.append("the caffe engine")
            if not self.fork:
                needs.append("CAFFE_PYTHON")
            advice = f"(If another Caffe has it, that needs {' and '.join(needs)}.)"
            raise PoseboxError(f"{error.fact} {advice}") from None
        if isinstance(error, UnsupportedError) and self.engine != "caffe":
            raise error
        fact = error.fact if isinstance(error, UnknownNameError | UnsupportedError) else str(error)
        sentence = fact if fact.endswith((".", "?")) else f"{fact}."
        self.warnings[sentence + consequence] = None

    def check_solver(self, solver: Message) -> None:
        """Check a solver's own fields."""
        self._warn_of_later_fields(solver, solver, "SolverParameter")
        try:
            SolverSpec.of(solver)
        except (UnsupportedError, UnknownNameError) as error:
            self._tolerate(error)

    def _prune(self, net: Message) -> tuple[Message, list[str]]:
        """Without losses or `keep` to go by, a net loses only the layers that are dead in training."""
        if netspec.has_loss(net) or self.keep:
            return netspec.prune(net, self.keep)
        training = netspec.select(self.net, "TRAIN", [each for each in self.stages if each != netspec.DEPLOY])
        dead = netspec.prune(training)[1] if netspec.has_loss(training) else []
        alive = [layer for layer in net.all("layer") if layer.get("name") not in dead]
        return netspec.prune(net, [str(top) for layer in alive for top in layer.all("top")])

    def _plan(self, net: Message, phase: str) -> Plan:
        """What comes after a layer whose shapes we cannot know is left out."""
        plan = Plan(self._data_shapes, self._input_shapes(net))
        for source in net.all("layer"):
            try:
                layer = read_layer(source, phase)
                if all(name in plan.shapes for name in layer.bottoms):
                    self._review(plan, plan.add(layer), phase)
                    continue
            except (UnsupportedError, UnknownNameError, _UnknownShapeError) as error:
                self._tolerate(error, " Shapes after it are not checked.")
            for top in source.all("top"):
                plan.shapes.pop(top, None)
        return plan

    def check(self, phase: str, *stages: str) -> Plan:
        """The plan of one state."""
        selected = self._select(phase, *stages)
        try:
            typed(selected.copy(without=["layer"]), "NetParameter")
        except UnknownNameError as error:
            self._tolerate(error)
        net, dropped = self._prune(selected)
        check_wiring(net)
        if dropped:
            self.dropped[stages[-1] if stages else phase] = dropped
            self._plan(selected, phase)  # a fault in a dead layer is a fault in the file all the same
        plan = self._plan(net, phase)
        if phase == "TRAIN" and netspec.has_loss(net):  # a deployed net gets its weights from a caffemodel
            self._warn_of_zero_weights(plan)
            self._warn_of_empty_statistics(plan)
        return plan

    def check_all(self) -> dict[str, Plan]:
        """The plans of training, testing and the deploy stage, for those that the net has inputs for."""
        plans = {}
        for phase in ("TRAIN", "TEST"):
            if any("bottom" not in layer for layer in self._select(phase).all("layer")):
                plans[phase] = self.check(phase)
        if netspec.DEPLOY in netspec.stage_names(self.net) - set(self.stages):
            plans[netspec.DEPLOY] = self.check("TEST", netspec.DEPLOY)
        if not plans:
            check_wiring(self._select("TRAIN"))
            self.check("TRAIN")
            self.net.fail("it has no Input or Data layer")
        return plans
