"""Measuring, on sample inputs, the ranges that int8 needs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from posebox.engines.devices import CPU
from posebox.engines.interface import ONNX
from posebox.engines.onnx.graph import Graph, Op
from posebox.engines.onnx.int8 import measured_values
from posebox.engines.onnx.network import OnnxNetwork, result_name
from posebox.engines.runtime import Runtime
from posebox.formats.calibration import Ranges
from posebox.formats.prototxt import Message

# A range holds the extremes of this share of the inputs. Holding the very largest would coarsen all the rest.
HELD = 0.9
Extremes = dict[str, list[np.ndarray]]  # for each value, the least and greatest number in each input


class _ObservedNetwork(OnnxNetwork):
    """Its graph also gives the extremes of each value."""

    def __init__(self, net: Message, extremes: Extremes) -> None:
        super().__init__(net, CPU)
        self._extremes = extremes

    def _finish(self, graph: Graph) -> Graph:
        for name in measured_values(graph):
            rows, low, high, both = (f"{name}/{part}" for part in ("rows", "low", "high", "extremes"))
            graph.ops += [
                Op("Flatten", [name], [rows]),
                Op("ReduceMin", [rows], [low], {"axes": [1]}),
                Op("ReduceMax", [rows], [high], {"axes": [1]}),
                Op("Concat", [low, high], [both], {"axis": 1}),
            ]
            graph.outputs[both] = [None, 2]
        return graph

    def forward(self, inputs: dict[str, np.ndarray], blobs: Sequence[str]) -> list[np.ndarray]:
        results = self._run(inputs, blobs)
        for name, array in results.items():
            if name.endswith("/extremes"):
                self._extremes[name.removesuffix("/extremes")].append(array)
        return [results[result_name(blob)] for blob in blobs]


@dataclass(frozen=True)
class Observer(Runtime):
    """A float32 runtime that watches the net which it opens. Run a model on it, then ask for the ranges."""

    engine: str = ONNX
    device: str | None = CPU
    _extremes: Extremes = field(default_factory=lambda: defaultdict(list))

    def open(self, net: Message) -> OnnxNetwork:
        return _ObservedNetwork(net, self._extremes)

    def measured(self) -> Ranges:
        """The range of each value that has stayed finite."""
        ranges = {}
        for name, batches in self._extremes.items():
            lows, highs = np.concatenate(batches).T
            if np.isfinite([lows, highs]).all():
                ends = (np.quantile(lows, 1 - HELD), np.quantile(highs, HELD))
                ranges[name] = (float(f"{ends[0]:.4g}"), float(f"{ends[1]:.4g}"))
        return ranges
