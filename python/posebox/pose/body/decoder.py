"""Exact inference on a tree whose every part is either at a cell or absent.

A pose's score is Eq. 3 over the parts that are there and the edges between them, plus a term for each part
that is not. An absent part pulls on nothing. Parts below it may still be there, at a price.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from posebox.pose.skeleton import Skeleton

ABSENT = -1  # in place of a cell


class Terms(NamedTuple):
    """What the net says of one person, on a square grid whose cells are numbered row by row."""

    unary: np.ndarray  # parts x cells: Eq. 5, as log-probabilities
    absence: np.ndarray  # parts: the log-probability that each is not there
    types: np.ndarray  # T x edges x cells: logits, whose softmax is Eq. 6


@dataclass(frozen=True)
class BodyGraph:
    """No term of an edge is ever above 0, which lets the decoder rule most cells out."""

    skeleton: Skeleton
    side: int  # of the grid
    centres: np.ndarray  # edges x T x (x, y): each type's mean relative position, in cells
    springs: np.ndarray  # likewise, the weights of the squared deformations
    idpr: float  # the weight of Eq. 6
    absence: float  # added to the term of each absent part
    gap: float  # the price of having all of an absent part's children; each costs an equal share

    @cached_property
    def children(self) -> list[list[int]]:
        parents = self.skeleton.parents
        return [
            [child for child, parent in enumerate(parents) if parent == part] for part in range(len(parents))
        ]

    @cached_property
    def _places(self) -> np.ndarray:
        """For each cell, a number such that the difference of two is an index into `_deformations`."""
        rows, columns = np.divmod(np.arange(self.side**2), self.side)
        return rows * (2 * self.side - 1) + columns

    @cached_property
    def _deformations(self) -> np.ndarray:
        """edges x T x steps: Eq. 2's term for every step from a cell to another. The middle step is 0."""
        steps = np.arange(1 - self.side, self.side)
        along = (-self.springs[..., None] * np.square(steps - self.centres[..., None])).astype(np.float32)
        return (along[:, :, 1, :, None] + along[:, :, 0, None, :]).reshape(*self.centres.shape[:2], -1)

    def _pull(self, terms: Terms, edge: int, origins: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """origins x targets: a directed edge's terms, under its best type."""
        logits = terms.types[:, edge, origins].astype(np.float32)
        logits -= logits.max(0)
        logits -= np.log(np.exp(logits).sum(0))
        table = self._deformations[edge]
        steps = self._places[targets] - self._places[origins, None] + table.shape[1] // 2
        scores = table.take(steps, axis=1)
        scores += self.idpr * logits[:, :, None]
        return scores.max(0)

    def decode(self, terms: Terms) -> tuple[float, np.ndarray]:
        """The highest score, and each part's cell in a pose that has it."""
        parents = self.skeleton.parents
        if_absent = (terms.absence + self.absence).tolist()  # these grow into the scores of whole subtrees
        # Making a part absent drops its edges and costs at most the gap. So it beats any cell under this.
        floors = [
            score - (self.gap if below else 0) for score, below in zip(if_absent, self.children, strict=True)
        ]
        cells = [np.flatnonzero(unary > floor) for unary, floor in zip(terms.unary, floors, strict=True)]
        if_there = [unary[own] for unary, own in zip(terms.unary, cells, strict=True)]
        # A part's states are its cells and then absence. For each of its parent's, this has its best one.
        choices: dict[int, np.ndarray] = {}

        for child in range(len(parents) - 1, 0, -1):
            parent = parents[child]
            useful = np.flatnonzero(if_there[child] > if_absent[child])
            own = cells[child][useful]
            scores = np.empty((len(cells[parent]) + 1, len(own) + 1), np.float32)
            scores[:, :-1] = if_there[child][useful]
            scores[:, -1] = if_absent[child]
            scores[-1, :-1] -= self.gap / len(self.children[parent])
            if len(own) and len(cells[parent]):
                scores[:-1, :-1] += self._pull(terms, 2 * child - 2, cells[parent], own)
                scores[:-1, :-1] += self._pull(terms, 2 * child - 1, own, cells[parent]).T
            choices[child] = np.append(useful, len(cells[child]))[scores.argmax(1)]
            best = scores.max(1)
            if_there[parent] += best[:-1]
            if_absent[parent] += float(best[-1])

        at_root = np.append(if_there[0], if_absent[0])
        states = [int(at_root.argmax())]
        for child in range(1, len(parents)):
            states.append(choices[child][states[parents[child]]])
        found = [own[state] if state < len(own) else ABSENT for own, state in zip(cells, states, strict=True)]
        return float(at_root.max()), np.array(found)
