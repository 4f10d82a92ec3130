"""Exact inference on a tree whose every part is either at a cell or absent.

A pose's score is Eq. 3 over the parts that are there and the edges between them, plus a term for each part
that is not. An absent part pulls on nothing. Parts below it may still be there, at a price.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from posebox.pose.decoder import PASSES
from posebox.pose.problem import End
from posebox.pose.skeleton import Skeleton

ABSENT = -1  # in place of a cell
_EFFORT = 8  # the additions that numpy takes as long over as over one type of one pair of cells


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

    def _end(self, terms: Terms, edge: int, cells: np.ndarray) -> End:
        logits = terms.types[:, edge].take(cells, axis=1).astype(np.float32, copy=False)
        return End(self._places[cells], logits, self._deformations[edge])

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
        # A part's states are its cells, by their places in `cells`, and then absence, which is -1.
        choices: dict[int, np.ndarray] = {}  # for each of its parent's states, a part's best one
        pairs = sum(len(cells[child]) * len(cells[parent]) for child, parent in enumerate(parents) if child)
        passes = PASSES.for_work(_EFFORT * pairs * len(terms.types))

        for child in range(len(parents) - 1, 0, -1):
            parent = parents[child]
            scores = if_there[child]
            floor = if_absent[child]
            useful = np.argsort(-scores)[: np.count_nonzero(scores > floor)]
            down = self._end(terms, 2 * child - 2, cells[parent])
            up = self._end(terms, 2 * child - 1, cells[child][useful])
            best, chosen = passes.best_children(down, up, float(self.idpr), scores[useful], floor)
            if_there[parent] += best
            alone = float(scores.max(initial=-np.inf)) - self.gap / len(self.children[parent])
            if_absent[parent] += max(alone, floor)
            choices[child] = np.append(useful, ABSENT)[np.append(chosen, 0 if alone > floor else ABSENT)]

        at_root = np.append(if_there[0], if_absent[0])
        states = [ABSENT if at_root.argmax() == len(cells[0]) else int(at_root.argmax())]
        for child in range(1, len(parents)):
            states.append(choices[child][states[parents[child]]])
        found = [ABSENT if state == ABSENT else own[state] for own, state in zip(cells, states, strict=True)]
        return float(at_root.max()), np.array(found)
