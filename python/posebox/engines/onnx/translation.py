"""From a net's plan and weights to an ONNX graph."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from posebox.engines.analysis.clamps import join_clamps
from posebox.engines.analysis.layer import UnsupportedError
from posebox.engines.analysis.plan import Node, Plan
from posebox.engines.onnx.folding import fold_constants, replace_deconvolutions
from posebox.engines.onnx.graph import Graph, Op
from posebox.engines.onnx.layers import FUNCTIONS, Call

WeightsOf = Callable[[Node], Sequence[np.ndarray]]


def _needed(plan: Plan, blobs: Sequence[str]) -> list[Node]:
    """The layers that lead to some blobs. A Crop's second bottom counts, since it gives the size."""
    live, nodes = set(blobs), []
    for node in reversed(plan.nodes):
        if live.intersection(node.layer.tops):
            live = live.difference(node.layer.tops).union(node.layer.bottoms)
            nodes.append(node)
    return nodes[::-1]


def translate(plan: Plan, weights_of: WeightsOf, outputs: Mapping[str, str]) -> Graph:
    """The graph that gives some blobs, each under the name that `outputs` maps it to.

    Inputs keep their blobs' names, and every length of an input or output is free.
    """
    graph = Graph()
    values: dict[str, str] = {}  # each blob's latest value: an in-place layer gives it a new one
    seen: Counter[str] = Counter()
    for node in join_clamps(_needed(plan, list(outputs)), outputs):
        layer = node.layer
        if layer.type == "Input":
            values |= {top: top for top in layer.tops}
            graph.inputs |= {top: [None] * len(plan.shapes[top]) for top in layer.tops}
            continue
        if layer.type not in FUNCTIONS:
            cause = f"the onnx engine runs deployed nets, and has no {layer.type} layer"
            layer.source.fail(cause, error=UnsupportedError)
        seen[layer.name] += 1
        name = layer.name if seen[layer.name] == 1 else f"{layer.name}#{seen[layer.name]}"
        call = Call(node, weights_of(node), name)
        tops = FUNCTIONS[layer.type](call, *(values[bottom] for bottom in layer.bottoms))
        values |= zip(layer.tops, [tops] if isinstance(tops, str) else tops, strict=True)
        graph.ops += call.ops
    for blob, name in outputs.items():
        graph.ops.append(Op("Identity", [values[blob]], [name]))
        graph.outputs[name] = [None] * len(plan.shapes[blob])
    fold_constants(graph)
    replace_deconvolutions(graph)
    return graph
