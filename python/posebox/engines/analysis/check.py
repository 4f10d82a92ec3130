"""Finding what is wrong with a net before any time is spent on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from posebox.engines.analysis.kinds import read_layer
from posebox.engines.analysis.layer import Layer, UnsupportedError
from posebox.engines.analysis.plan import Node, Plan, check_wiring
from posebox.engines.analysis.solver import SolverSpec
from posebox.engines.data_layers import open_reader
from posebox.errors import PoseboxError
from posebox.formats import netspec
from posebox.formats.prototxt import Message
from posebox.formats.schema import UnknownNameError, typed
from posebox.formats.weights import Shape


@dataclass
class Checker:
    """Checks each state of one net. Faults raise; doubts gather in `warnings`."""

    net: Message
    stages: Sequence[str] = ()
    engine: str = "caffe"  # under "torch", what that engine lacks is a fault
    fork: bool = False  # whether the user's own Caffe may know names that we do not
    classes: int | None = None  # the number of labels; without it they are read from the data, if it is there
    inputs: Mapping[str, Shape] = field(
        default_factory=dict
    )  # one sample's shape, for data that is not there
    loaded: Sequence[str] = ()  # layers that weights will fill
    warnings: dict[str, None] = field(default_factory=dict)  # an ordered set

    def _warn(self, layer: Layer, text: str) -> None:
        self.warnings[f"{layer.source.place()} {text}"] = None

    def _data_shapes(self, layer: Layer) -> Sequence[Shape]:
        """From the data; if it is not there, from the deployed input of the same name, or the crop."""
        if Path(layer.param.source).exists():
            return open_reader(layer).shapes
        deployed = netspec.input_shapes(netspec.select(self.net, "TEST", (*self.stages, netspec.DEPLOY)))
        samples = {name: shape[1:] for name, shape in deployed.items()} | dict(self.inputs)
        if crop := layer.spec.transform_param.crop_size:
            samples[layer.tops[0]] = (samples.get(layer.tops[0], (3,))[0], crop, crop)
        if layer.tops[0] not in samples:
            cause = f"{layer.param.source} is not there, so give the shape: --input {layer.tops[0]}=C,H,W"
            layer.source.fail(cause, error=_UnknownShapeError)
        return [(layer.param.batch_size, *samples.get(top, ())) for top in layer.tops]

    def _check_width(self, plan: Plan, node: Node) -> None:
        layer, scores = node.layer, node.bottoms[0]
        width, classes = scores[layer.param.axis], self.classes
        makers = [next(n.layer for n in plan.nodes if bottom in n.layer.tops) for bottom in layer.bottoms]
        reader = makers[1]
        if (
            classes is None
            and not reader.bottoms
            and reader.type != "Input"
            and Path(reader.param.source).exists()
        ):
            labels = open_reader(reader).labels(layer.bottoms[1])
            ignoring = layer.spec.loss_param.HasField("ignore_label")
            highest = max(labels - {layer.spec.loss_param.ignore_label} if ignoring else labels, default=0)
            classes = max(width, highest + 1)  # a class may well have no sample
        if classes not in (None, width):
            makers[0].source.fail(f"it scores {width} classes, and the labels need num_output: {classes}")

    def _review(self, plan: Plan, node: Node, phase: str) -> None:
        layer = node.layer
        if layer.type == "BatchNorm" and phase == "TEST" and layer.uses_batch_statistics:
            self._warn(layer, "it uses batch statistics at test time, so a result depends on its batch")
        if layer.type == "SoftmaxWithLoss":
            self._check_width(plan, node)

    def _find_zeros(self, plan: Plan) -> None:
        if not any(any(node.loss_weights) for node in plan.nodes):
            return  # a deployed net gets its weights from a caffemodel
        for node in plan.nodes:
            if node.layer.type in ("Convolution", "Deconvolution", "InnerProduct", "Scale") and node.params:
                filler = node.params[0].filler
                gain = node.layer.type != "Scale" or len(node.bottoms) == 1
                if (
                    gain
                    and filler.type == "constant"
                    and not filler.value
                    and node.layer.name not in self.loaded
                ):
                    self._warn(node.layer, "its weights start all zero, unless a caffemodel fills them")

    def _tolerates(self, error: Exception) -> bool:
        if isinstance(error, _UnknownShapeError):
            return True
        return self.engine == "caffe" and (self.fork or isinstance(error, UnsupportedError))

    def check_solver(self, solver: Message) -> None:
        """Check a solver's own fields."""
        try:
            SolverSpec.of(solver)
        except PoseboxError as error:
            if not self._tolerates(error):
                raise

    def check(self, phase: str, *stages: str) -> Plan:
        """The plan of one state. What comes after a layer whose shapes we cannot know is left out."""
        net, plan = netspec.select(self.net, phase, (*self.stages, *stages)), Plan(self._data_shapes)
        if not self.fork:
            typed(net.copy(without=["layer"]), "NetParameter")
        check_wiring(net)
        for source in net.all("layer"):
            try:
                layer = read_layer(source, phase)
                if all(name in plan.shapes for name in layer.bottoms):
                    self._review(plan, plan.add(layer), phase)
                    continue
            except (UnsupportedError, UnknownNameError, _UnknownShapeError) as error:
                if not self._tolerates(error):
                    raise
                self.warnings[f"{error}. Shapes after it are not checked."] = None
            for top in source.all("top"):
                plan.shapes.pop(top, None)
        if phase == "TRAIN":
            self._find_zeros(plan)
        return plan

    def check_all(self) -> dict[str, Plan]:
        """The plans of training, testing and the deploy stage, for those that the net has inputs for."""
        plans = {}
        for phase in ("TRAIN", "TEST"):
            if any(
                "bottom" not in each for each in netspec.select(self.net, phase, self.stages).all("layer")
            ):
                plans[phase] = self.check(phase)
        if netspec.DEPLOY in netspec.stage_names(self.net) - set(self.stages):
            plans[netspec.DEPLOY] = self.check("TEST", netspec.DEPLOY)
        if not plans:
            self.check("TRAIN")
            self.net.fail("it has no Input or Data layer")
        return plans


class _UnknownShapeError(PoseboxError):
    """The data is not there, and nothing else gives its shape."""
