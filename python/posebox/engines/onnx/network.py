"""A deployed net on ONNX Runtime, and its forward pass."""

import threading
from collections.abc import Sequence
from typing import NoReturn

import numpy as np
from onnxruntime import InferenceSession

from posebox.engines.analysis.layer import Layer, UnsupportedError
from posebox.engines.analysis.plan import Node, Param, Plan
from posebox.engines.fillers import fill
from posebox.engines.onnx.encoding import encode
from posebox.engines.onnx.graph import Graph
from posebox.engines.onnx.int8 import quantise
from posebox.engines.onnx.sessions import explaining_failure, open_session
from posebox.engines.onnx.translation import translate
from posebox.formats.calibration import Ranges
from posebox.formats.prototxt import Message
from posebox.formats.weights import Shape, Weights

Shapes = tuple[tuple[str, Shape], ...]
_MAX_SESSIONS = 4  # each holds a copy of the weights


def _no_data(layer: Layer) -> NoReturn:
    cause = "the onnx engine reads no data, and needs an Input layer"
    layer.source.fail(cause, error=UnsupportedError)


class OnnxNetwork:
    """A net whose stage rules are already applied. With `ranges` it computes in int8.

    Several threads may call `forward` at once.
    """

    def __init__(self, net: Message, device: str | None = None, ranges: Ranges | None = None) -> None:
        self._file = net.file
        self._device = device
        self._ranges = ranges
        self.plan = Plan.of(net, "TEST", _no_data)
        self.inputs = self.plan.inputs
        self.outputs = self.plan.outputs
        self.blob_shapes = self.plan.shapes
        self.param_shapes = self.plan.param_shapes
        self._by_layer = {node.layer: node for node in self.plan.nodes}  # a reshaped plan has other nodes
        self._arrays: dict[Param, np.ndarray] = {}
        self._lock = threading.Lock()
        self._checked: set[Shapes] = set()
        self._sessions: dict[tuple, InferenceSession] = {}

    def _array(self, param: Param) -> np.ndarray:
        if param not in self._arrays:
            self._arrays[param] = fill(param, np.random.default_rng([0, 0, self.plan.params.index(param)]))
        return self._arrays[param]

    def _weights_of(self, node: Node) -> list[np.ndarray]:
        if not node.params:
            return []
        own = self._by_layer[node.layer]
        pairs = zip(own.params, own.sizes.params, strict=True)
        return [self._array(param).reshape(shape) for param, (shape, _) in pairs]

    def get_weights(self) -> Weights:
        return {name: [*map(np.copy, self._weights_of(node))] for name, node in self.plan.learnable.items()}

    def set_weights(self, weights: Weights) -> None:
        learnable = self.plan.learnable
        for name, arrays in weights.items():
            for param, array in zip(learnable[name].params, arrays, strict=True):
                self._arrays[param] = np.array(array, np.float32)
        self._sessions.clear()

    def graph(self, outputs: dict[str, str], plan: Plan | None = None) -> Graph:
        """The float32 graph that gives some blobs, each under the name that `outputs` maps it to."""
        return translate(plan or self.plan, self._weights_of, outputs)

    def _finish(self, graph: Graph) -> Graph:
        """The graph as it is to run."""
        return quantise(graph, self._ranges) if self._ranges else graph

    def _model(self, plan: Plan, blobs: list[str]) -> bytes:
        """What ONNX Runtime is given."""
        return encode(self._finish(self.graph({blob: result_name(blob) for blob in blobs}, plan)))

    def _session(self, shapes: Shapes, blobs: Sequence[str]) -> InferenceSession:
        """One serves every size of input. The plan checks each size, so that errors name their layer."""
        key = (frozenset(blobs), *((name, len(shape)) for name, shape in shapes))
        if key in self._sessions and shapes in self._checked:
            return self._sessions[key]
        plan = self.plan.reshaped(dict(shapes))
        with self._lock:
            if key not in self._sessions:
                if len(self._sessions) >= _MAX_SESSIONS:
                    self._sessions.clear()
                # An int8 pass is too short to share out well. Its callers give each core other images.
                threads = 1 if self._ranges else None
                self._sessions[key] = open_session(
                    self._model(plan, sorted(set(blobs))), self._device, threads
                )
            self._checked.add(shapes)
            return self._sessions[key]

    def _run(self, inputs: dict[str, np.ndarray], blobs: Sequence[str]) -> dict[str, np.ndarray]:
        """All the outputs of the graph that gives some blobs."""
        session = self._session(tuple((name, inputs[name].shape) for name in self.inputs), blobs)
        with explaining_failure(self._file):
            arrays = session.run(None, {value.name: inputs[value.name] for value in session.get_inputs()})
        return {value.name: array for value, array in zip(session.get_outputs(), arrays, strict=True)}

    def forward(self, inputs: dict[str, np.ndarray], blobs: Sequence[str]) -> list[np.ndarray]:
        results = self._run(inputs, blobs) if blobs else {}
        return [results[result_name(blob)] for blob in blobs]

    def close(self) -> None:
        self._sessions.clear()
        self._arrays.clear()


def result_name(blob: str) -> str:
    """An output's name in the graph, which cannot be the blob's own if that is also an input."""
    return f"{blob}:result"
