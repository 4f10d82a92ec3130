"""A whole net's wiring, shapes and shared parameters, as Caffe would set it up."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf, prod
from typing import Any

from posebox.engines.analysis.kinds import KINDS, UNNAMED, read_layer
from posebox.engines.analysis.layer import Layer, Sizes, refuse, show
from posebox.errors import suggest
from posebox.formats.prototxt import Message
from posebox.formats.schema import enum_name, typed
from posebox.formats.weights import Shape
from posebox.limits import MAX_BLOB_VALUES, MAX_NET_BYTES

FILLERS = ("constant", "uniform", "gaussian", "xavier", "msra", "positive_unitball", "bilinear")
DataShapes = Callable[[Layer], Sequence[Shape]]


@dataclass(eq=False)
class Param:
    """One learnable blob, which several layers may share."""

    shape: Shape
    filler: Any
    stated: dict[str, float] = field(default_factory=dict)

    @property
    def lr_mult(self) -> float:
        return self.stated.get("lr_mult", 1.0)

    @property
    def decay_mult(self) -> float:
        return self.stated.get("decay_mult", 1.0)


@dataclass(frozen=True, eq=False)
class Node:
    """A layer in its place."""

    layer: Layer
    bottoms: Sequence[Shape]
    sizes: Sizes
    params: Sequence[Param]
    loss_weights: Sequence[float]
    ceiling: float = inf  # of a ReLU that `join_clamps` has made


def input_shapes(layer: Layer) -> list[Shape]:
    """The shapes that an Input layer states."""
    shapes = [tuple(shape.dim) for shape in layer.param.shape]
    layer.require(len(shapes) in (1, len(layer.tops)), "it needs one shape, or one for each top")
    layer.require(all(dim > 0 for shape in shapes for dim in shape), "every dim must be above 0")
    return shapes * (len(layer.tops) // len(shapes))


def check_wiring(net: Message) -> None:
    """Every bottom must come from an earlier layer, and only an in-place layer may write a name again."""
    made: set[str] = set()
    for layer in net.all("layer"):
        bottoms, tops = (list(map(str, layer.all(name))) for name in ("bottom", "top"))
        for bottom in bottoms:
            if bottom not in made:
                layer.fail(f"no earlier layer makes its bottom '{bottom}'.{suggest(bottom, made)}")
        for index, top in enumerate(tops):
            if top in made and bottoms[index : index + 1] != [top]:
                layer.fail(f"its top '{top}' is already made by an earlier layer")
            made.add(top)


class Plan:
    """Grows a layer at a time. `data_shapes` answers for the layers that read files."""

    def __init__(self, data_shapes: DataShapes, inputs: Mapping[str, Shape] | None = None) -> None:
        self._data_shapes = data_shapes
        self._inputs = inputs or {}
        self._named: dict[str, Param] = {}
        self._unread: set[str] = set()
        self._implicit_losses: set[str] = set()
        self._bytes = 0
        self.nodes: list[Node] = []
        self.shapes: dict[str, Shape] = {}

    @classmethod
    def of(cls, net: Message, phase: str, data_shapes: DataShapes) -> "Plan":
        """The plan of a net whose stage rules are already applied."""
        if typed(net.copy(without=["layer"]), "NetParameter").debug_info:
            refuse(net, "debug_info")
        check_wiring(net)
        plan = cls(data_shapes)
        for source in net.all("layer"):
            plan.add(read_layer(source, phase))
        return plan

    def reshaped(self, inputs: Mapping[str, Shape]) -> "Plan":
        """The same net with other inputs, which must not change any parameter's shape."""
        plan = Plan(self._data_shapes, inputs)
        for node in self.nodes:
            wanted = [shape for shape, _ in plan.add(node.layer).sizes.params]
            given = ", ".join(f"{name} of {show(shape)}" for name, shape in inputs.items())
            node.layer.require(
                wanted == [shape for shape, _ in node.sizes.params], f"its weights do not fit {given}"
            )
        return plan

    def _param(self, layer: Layer, index: int, shape: Shape, filler: Any) -> Param:
        if filler.type not in FILLERS:
            layer.source.fail(f"there is no filler '{filler.type}'.{suggest(filler.type, FILLERS)}")
        square = len(shape) == 4 and shape[2] == shape[3]
        layer.require(filler.type != "bilinear" or square, "the bilinear filler needs a square kernel")
        spec = layer.spec.param[index] if index < len(layer.spec.param) else None
        param = Param(shape, filler)
        if spec and spec.name:
            param = self._named.setdefault(spec.name, param)
            permissive = enum_name(spec, "share_mode") == "PERMISSIVE"
            fits = prod(shape) == prod(param.shape) if permissive else shape == param.shape
            layer.require(fits, f"'{spec.name}' is shared as {show(param.shape)}, and is {show(shape)} here")
        for name in ("lr_mult", "decay_mult"):
            if layer.type == "BatchNorm":
                param.stated[name] = 0.0
            elif spec and spec.HasField(name):
                value = getattr(spec, name)
                layer.require(
                    param.stated.setdefault(name, value) == value, f"'{spec.name}' has another {name} earlier"
                )
        return param

    def add(self, layer: Layer) -> Node:
        """Append a layer whose bottoms are known."""
        bottoms = [self.shapes[name] for name in layer.bottoms]
        rule = KINDS[layer.type].rule
        spec = layer.spec
        for name in self._implicit_losses.intersection(layer.bottoms):  # Caffe would drop its gradient
            refuse(layer.source, f"reading the loss '{name}' unless its layer states a loss_weight")
        if layer.type == "Input":
            stated = zip(layer.tops, input_shapes(layer), strict=True)
            sizes = Sizes([self._inputs.get(top, shape) for top, shape in stated])
        else:
            sizes = rule(layer, *bottoms) if rule else Sizes(self._data_shapes(layer))
        counts = [prod(shape) for shape in (*sizes.tops, *(shape for shape, _ in sizes.params))]
        self._bytes += 4 * sum(counts[len(set(layer.tops) & set(layer.bottoms)) :])  # in place takes no more
        layer.require(
            max(counts, default=0) <= MAX_BLOB_VALUES, f"a blob may hold at most {MAX_BLOB_VALUES:,} values"
        )
        layer.require(
            self._bytes <= MAX_NET_BYTES, f"by here the net needs more than {MAX_NET_BYTES // 10**9} GB"
        )
        blobs = len(sizes.params)
        layer.require(len(spec.param) <= blobs, f"it has {len(spec.param)} param entries for {blobs} blob(s)")
        layer.require(len(spec.loss_weight) in (0, len(layer.tops)), "it needs one loss_weight for each top")
        layer.require(
            len(spec.propagate_down) in (0, len(bottoms)), "it needs one propagate_down for each bottom"
        )
        weights = list(spec.loss_weight) or [0.0] * len(layer.tops)
        if layer.type.endswith("Loss") and not spec.loss_weight:
            weights[0] = 1.0
            self._implicit_losses.add(layer.tops[0])
        params = [self._param(layer, index, *each) for index, each in enumerate(sizes.params)]
        self.shapes |= zip(layer.tops, sizes.tops, strict=True)
        self._unread = self._unread.difference(layer.bottoms).union(layer.tops)
        self.nodes.append(Node(layer, bottoms, sizes, params, weights))
        return self.nodes[-1]

    def needed(self, keep: Sequence[str]) -> list[Node]:
        """The layers with bottoms that lead to a kept blob or a loss, or that gather statistics."""
        live = set(keep)
        nodes = []
        for node in reversed(self.nodes):
            layer = node.layer
            gathers = layer.type == "BatchNorm" and layer.uses_batch_statistics
            if layer.bottoms and (live.intersection(layer.tops) or any(node.loss_weights) or gathers):
                live = live.difference(layer.tops).union(layer.reads)
                nodes.append(node)
        return nodes[::-1]

    @property
    def inputs(self) -> list[str]:
        """The tops of the Input layers."""
        return [top for node in self.nodes if node.layer.type == "Input" for top in node.layer.tops]

    @property
    def learnable(self) -> dict[str, Node]:
        """The layers that have parameters, by name."""
        return {node.layer.name: node for node in self.nodes if node.params}

    @property
    def param_shapes(self) -> dict[str, list[Shape]]:
        """The shapes of each layer's parameters, as that layer sees them."""
        return {name: [shape for shape, _ in node.sizes.params] for name, node in self.learnable.items()}

    @property
    def outputs(self) -> list[str]:
        """The blobs that nothing reads, in Caffe's order."""
        return sorted(name for name in self._unread if not name.startswith(UNNAMED))

    @property
    def params(self) -> list[Param]:
        """Each learnable blob once, in the order of a solver's history."""
        return list(dict.fromkeys(param for node in self.nodes for param in node.params))
