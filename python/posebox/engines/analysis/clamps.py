"""Recognising a ReLU with a ceiling, such as ReLU6, for which Caffe 1.0 has no layer.

A net writes it as four layers: a Power that gives `ceiling - x`, a ReLU, the same Power, and a ReLU.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise

from posebox.engines.analysis.plan import Node

_LAYERS = ["Power", "ReLU", "Power", "ReLU"]


def _is_clamp(nodes: Sequence[Node]) -> bool:
    layers = [node.layer for node in nodes]
    if [layer.type for layer in layers] != _LAYERS:
        return False
    ceiling = layers[0].param.shift
    powers = {(layer.param.power, layer.param.scale, layer.param.shift) for layer in layers[::2]}
    return (
        ceiling > 0
        and powers == {(1, -1, ceiling)}
        and not any(layer.param.negative_slope for layer in layers[1::2])
        and all(after.bottoms == before.tops for before, after in pairwise(layers))
        and all(layers[place].tops == layers[place].bottoms for place in (1, 3))
        and not any(any(node.loss_weights) or node.layer.spec.propagate_down for node in nodes)
    )


def join_clamps(nodes: Sequence[Node], keep: Collection[str]) -> list[Node]:
    """The same layers, with one ReLU that has a `ceiling` in place of each such four.

    That ReLU may overwrite its bottom. So the four are joined only if no other layer reads their other blobs.
    """
    last_reader = {name: place for place, node in enumerate(nodes) for name in node.layer.bottoms}
    joined = []
    place = 0
    while place < len(nodes):
        four = nodes[place : place + len(_LAYERS)]
        first = four[0].layer
        last = four[-1].layer
        inner = {*first.bottoms, *first.tops}.difference(last.tops)
        if _is_clamp(four) and all(
            last_reader[name] < place + len(four) and name not in keep for name in inner
        ):
            layer = replace(last, bottoms=first.bottoms)
            joined.append(replace(four[-1], layer=layer, ceiling=first.param.shift))
            place += len(four)
        else:
            joined.append(four[0])
            place += 1
    return joined
