"""Fitting the graph of `body` to its trained net: the types' spreads, and four weights."""

from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
from msgspec import structs

from posebox.datasets.records import Mixture, Subject
from posebox.parallel import thread_map
from posebox.pose.body.finder import BATCH, BodyFinder
from posebox.pose.body.maps import BodyMaps
from posebox.pose.body.metrics import similarities
from posebox.pose.body.record import Balance
from posebox.pose.body.sampler import Cropper
from posebox.pose.body.settings import Variation
from posebox.pose.body.tree import TREE
from posebox.pose.relations import assign_types
from posebox.progress import track

VIEWS = 800  # of held-out people
# Those views are of what users' photos have: cut people, neighbours and poor boxes.
_AS_IN_USE = Variation(turned=0, tumbled=0, coarse=0.1, occluders=0.2, lighting=0)
_TRIED = {
    "absence": (-2, -2.75, -3.5, -4.25, -5),
    "stiffness": (0.05, 0.1, 0.2, 0.3, 0.5),
    "idpr": (0.1, 0.2, 0.3, 0.6),
    "gap": (0.5, 1, 2),
}


def type_spreads(offsets: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """edges x T x 2: the standard deviation of the relative positions of each type."""
    members = assign_types(offsets, centres)[..., None] == np.arange(centres.shape[1])
    squares = np.square(np.nan_to_num(offsets)[:, :, None] - centres) * members[..., None]
    return np.sqrt(squares.sum(0) / np.maximum(members.sum(0), 1)[..., None])


class _Example(NamedTuple):
    """Places are shares of the crop."""

    maps: BodyMaps
    joints: np.ndarray
    absent: np.ndarray
    box: np.ndarray


def _examples(finder: BodyFinder, held_out: Mixture[Subject], count: int, seed: int) -> list[_Example]:
    cropper = Cropper(held_out, finder.side, _AS_IN_USE)

    def run(numbers: tuple[int, ...]) -> list[_Example]:
        crops, views = zip(*(cropper(np.random.default_rng([seed, 2, n])) for n in numbers), strict=True)
        examples = []
        for maps, view in zip(finder.maps(crops), views, strict=True):
            terms = maps.terms._replace(types=maps.terms.types.astype(np.float16))  # to halve the memory
            joints = view.parts[TREE.joint_parts]
            absent = view.absent[TREE.joint_parts]
            examples.append(_Example(maps._replace(terms=terms), joints, absent, 0.8 * view.framing.shown))
        return examples

    return [example for batch in thread_map(run, batched(range(count), BATCH)) for example in batch]


def _merit(finder: BodyFinder, balance: Balance, examples: Sequence[_Example]) -> float:
    """The mean over joints of their OKS if they are found, or of 1 if they are rightly absent."""
    graph = structs.replace(finder.record, balance=balance).graph(finder.graph.side)
    found = np.array([example.maps.keypoints(graph) for example in examples])
    joints, absent, boxes = (np.array(column) for column in list(zip(*examples, strict=True))[1:])
    is_found = found[..., 2] > 0
    terms = similarities(found[..., :2] * finder.side, joints, boxes) * is_found
    return float(np.nanmean(np.where(absent, ~is_found, terms)))


def fit_balance(finder: BodyFinder, held_out: Mixture[Subject], seed: int) -> Balance:
    """Try some values of one weight after another, and keep each that does better on held-out people."""
    examples = _examples(finder, held_out, min(VIEWS, 2 * len(held_out)), seed)
    best = Balance()
    merits = {best: _merit(finder, best, examples)}
    for name in track([*_TRIED, "absence"], "graph"):
        for balance in [structs.replace(best, **{name: value}) for value in _TRIED[name]]:
            if balance not in merits:
                merits[balance] = _merit(finder, balance, examples)
        best = max(merits, key=merits.__getitem__)
    return best
