"""A float32 graph rewritten so that its convolutions, and what lies between them, work on 8-bit integers.

A blob becomes unsigned bytes, on a grid that spans the range that calibration measured. Weights become signed
bytes, with one scale for each output channel.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from posebox.engines.onnx.graph import MICROSOFT, Graph, Op, Operand, floats
from posebox.formats.calibration import Ranges

# A CPU without VNNI adds two products of a blob's byte and a weight in 16 bits, and clips the sum at 32,767.
# With weights of up to 127 that can happen. With this limit it cannot: 2 x 255 x 64 is 32,640.
WEIGHT_LIMIT = 64
_RELUS = ("Relu", "Clip")  # a Clip is a ReLU with a ceiling, which its measured range never passes
_MOVES = ("MaxPool", "DepthToSpace")  # these only pick or move values, so they take bytes as they are


class Bytes(NamedTuple):
    """A value on a grid. The real number is (byte - zero) * step."""

    name: str
    step: np.ndarray
    zero: np.ndarray


def _grid(name: str, low: float, high: float) -> Bytes:
    """The grid spans zero too, since convolutions pad with it."""
    low, high = min(low, 0), max(high, 0)
    step = (high - low) / 255 or 1
    return Bytes(f"{name}/bytes", floats(step), np.asarray(round(-low / step), np.uint8))


def measured_values(graph: Graph) -> list[str]:
    """The values whose ranges `quantise` may need."""
    images: dict[str, None] = {}  # a set that keeps its order
    for op in graph.ops:
        operands = [name for name in op.inputs if isinstance(name, str)]
        if op.type == "Conv":
            images |= dict.fromkeys([*operands, *op.outputs])
        elif op.type in ("Add", *_RELUS, *_MOVES) and all(name in images for name in operands):
            images |= dict.fromkeys(op.outputs)
    return list(images)


def _before_convolutions(graph: Graph) -> set[str]:
    """The values that some later convolution depends on."""
    names: set[str] = set()
    for op in reversed(graph.ops):
        if op.type == "Conv" or names.intersection(op.outputs):
            names.update(name for name in op.inputs if isinstance(name, str))
    return names


def round_kernels(kernels: np.ndarray) -> np.ndarray:
    """To signed bytes. Each weight's rounding error is passed on to the next one in its window.

    Neighbouring pixels are alike, so errors that sum to nearly nothing over a window nearly cancel.
    """
    height, width = kernels.shape[2:]
    path = np.arange(height * width).reshape(height, width)
    path[1::2] = path[1::2, ::-1]  # back and forth, so that each step is to a neighbour
    by_place = kernels.reshape(-1, height * width).T
    rounded = np.empty(by_place.shape, np.int8)
    error = np.float32(0)
    for place in path.ravel():
        wanted = by_place[place] + error
        rounded[place] = np.clip(np.rint(wanted), -WEIGHT_LIMIT, WEIGHT_LIMIT)
        error = wanted - rounded[place]
    return rounded.T.reshape(kernels.shape)


class _Rewriter:
    """A value is held as floats, as bytes or as both, and is converted when an operator needs the other."""

    def __init__(self, graph: Graph, ranges: Ranges) -> None:
        self._ranges = ranges
        self._readers = graph.sole_readers()
        self._inner = _before_convolutions(graph)
        self._floats = set(graph.inputs)
        self._bytes: dict[str, Bytes] = {}
        self.ops: list[Op] = []

    def _as_bytes(self, name: str) -> Bytes:
        if name not in self._bytes:
            grid = _grid(name, *self._ranges[name])
            self.ops.append(Op("QuantizeLinear", [name, grid.step, grid.zero], [grid.name]))
            self._bytes[name] = grid
        return self._bytes[name]

    def _top(self, op: Op) -> Bytes:
        """Where an operator writes. A grid that starts at zero does the work of a ReLU that follows."""
        name = op.outputs[0]
        if name in self._readers and self._readers[name].type in _RELUS:
            name = self._readers[name].outputs[0]
            self._bytes[name] = _grid(name, 0, self._ranges[name][1])
        else:
            self._bytes[name] = _grid(name, *self._ranges[name])
        return self._bytes[name]

    def _convolve(self, op: Op) -> None:
        x = self._as_bytes(str(op.inputs[0]))
        kernels, bias = map(np.asarray, op.inputs[1:])
        steps = np.abs(kernels).max((1, 2, 3)) / WEIGHT_LIMIT
        # A channel with almost no weights gets a coarser step, so that its bias still fits in 32 bits.
        steps = floats(np.maximum(steps, np.maximum(np.abs(bias) / x.step / 2**30, 1e-20)))
        weights = round_kernels(kernels / steps[:, None, None, None])
        offsets = np.rint(bias / (steps * x.step)).astype(np.int32)
        top = self._top(op)
        inputs: list[Operand] = [*x, weights, steps, np.zeros((), np.int8), top.step, top.zero, offsets]
        self.ops.append(Op("QLinearConv", inputs, [top.name], op.attributes))

    def _add(self, op: Op) -> None:
        first, second = (self._bytes[str(name)] for name in op.inputs)
        top = self._top(op)
        self.ops.append(Op("QLinearAdd", [*first, *second, top.step, top.zero], [top.name], domain=MICROSOFT))

    def _move(self, op: Op) -> None:
        x = self._bytes[str(op.inputs[0])]
        top = x._replace(name=f"{op.outputs[0]}/bytes")
        self._bytes[op.outputs[0]] = top
        self.ops.append(replace(op, inputs=[x.name], outputs=[top.name]))

    def _keep(self, op: Op) -> None:
        for name in op.inputs:
            if isinstance(name, str) and name not in self._floats:
                self.ops.append(Op("DequantizeLinear", [*self._bytes[name]], [name]))
                self._floats.add(name)
        self._floats.update(op.outputs)
        self.ops.append(op)

    def take(self, op: Op) -> None:
        """Add an operator, on bytes if it can be. The last convolutions stay in float32, to be finer."""
        if op.outputs[0] in self._bytes:  # a ReLU that `_top` has done
            return
        has_bytes = all(isinstance(name, str) and name in self._bytes for name in op.inputs)
        is_inner = op.outputs[0] in self._ranges and op.outputs[0] in self._inner
        if op.type == "Conv" and is_inner and op.inputs[0] in self._ranges:
            self._convolve(op)
        elif op.type == "Add" and is_inner and has_bytes:
            self._add(op)
        elif op.type in _MOVES and has_bytes:
            self._move(op)
        else:
            self._keep(op)


def quantise(graph: Graph, ranges: Ranges) -> Graph:
    """The graph in int8. Its inputs and outputs stay float32, and so does whatever has no range."""
    rewriter = _Rewriter(graph, ranges)
    for op in graph.ops:
        rewriter.take(op)
    return replace(graph, ops=rewriter.ops)
