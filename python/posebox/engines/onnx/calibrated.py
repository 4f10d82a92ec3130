"""A calibrated model's net, which starts from a cached graph without reading its weights."""

from collections.abc import Callable

import numpy as np

from posebox.engines.analysis.plan import Node, Plan
from posebox.engines.devices import CPU
from posebox.engines.onnx.cache import cached
from posebox.engines.onnx.network import OnnxNetwork
from posebox.formats.calibration import Ranges
from posebox.formats.prototxt import Message
from posebox.formats.weights import Weights


class CalibratedNetwork(OnnxNetwork):
    """`fingerprint` is that of the net's file and its weights' file, and `read` reads the second."""

    def __init__(self, net: Message, ranges: Ranges, fingerprint: str, read: Callable[[], Weights]) -> None:
        super().__init__(net, CPU, ranges)
        self._fingerprint = fingerprint
        self._read = read
        self._has_weights = False

    def _weights_of(self, node: Node) -> list[np.ndarray]:
        if not self._has_weights:
            self.set_weights(self._read())
            self._has_weights = True
        return super()._weights_of(node)

    def _model(self, plan: Plan, blobs: list[str]) -> bytes:
        axes = [len(plan.shapes[name]) for name in self.inputs]
        make = super()._model
        return cached([self._fingerprint, self._ranges, blobs, axes], lambda: make(plan, blobs))
