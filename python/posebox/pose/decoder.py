"""Exact inference on the tree: Eq. 7 from the leaves up, then backtracking from the root."""

from functools import lru_cache

import numpy as np

from posebox.pose.graph import Configuration, Graph
from posebox.pose.max_plus import best_child, pass_message
from posebox.pose.score_maps import ScoreMaps

_Edge = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
_LANE_BLOCK = 32  # the lanes are padded to a multiple of this, so that the vector loops leave no remainder


class Decoder:
    """Finds the configurations with the highest score F of Eq. 3."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.terms = graph.split(graph.weights.astype(np.float32))
        self.gains = lru_cache(16)(self._gains)

    def _gains(self, axis: int, cells: int) -> np.ndarray:
        """Both deformation terms of Eq. 2 along one axis: (parts - 1) x (2 cells - 1) steps x lanes."""
        steps = np.arange(1 - cells, cells)[:, None]
        centres = self.graph.centres[:, None, :, axis]
        weights = self.terms.deformation[:, None, :, axis]
        costs = []
        for rows, direction in ((slice(0, None, 2), 1), (slice(1, None, 2), -1)):
            delta = direction * steps - centres[rows]
            costs.append(((weights[rows, ..., 0] * delta + weights[rows, ..., 1]) * delta).astype(np.float32))
        gains = -(costs[0][..., :, None] + costs[1][..., None, :]).reshape(*costs[0].shape[:2], -1)
        return np.pad(gains, [(0, 0), (0, 0), (0, -gains.shape[2] % _LANE_BLOCK)])

    def _relation(self, maps: ScoreMaps, edge: int) -> np.ndarray:
        scores = self.terms.idpr[edge] * maps.idpr[edge]
        return scores + self.terms.priors[edge, :, None, None] if self.graph.has_priors else scores

    def _edge(self, maps: ScoreMaps, subtree: np.ndarray, child: int) -> _Edge:
        down, up = 2 * child - 2, 2 * child - 1
        rows, columns = subtree.shape[1:]
        return (
            subtree[child] + self._relation(maps, up),
            self._relation(maps, down),
            self.gains(0, columns)[child - 1],
            self.gains(1, rows)[child - 1],
        )

    def subtree_scores(self, maps: ScoreMaps) -> np.ndarray:
        """S of Eq. 7, parts x rows x columns. The root's has the bias, and so is the best F at each cell."""
        subtree = self.terms.unary[:, None, None] * maps.unary
        for child, parent in reversed(list(enumerate(self.graph.skeleton.parents))[1:]):
            subtree[parent] += pass_message(*self._edge(maps, subtree, child))
        subtree[0] += self.terms.bias
        return subtree

    def backtrack(self, maps: ScoreMaps, subtree: np.ndarray, root: int) -> Configuration:
        """The best configuration whose root is at a cell, given by its index in row order."""
        cells, types = [divmod(int(root), subtree.shape[2])[::-1]], []
        for child, parent in list(enumerate(self.graph.skeleton.parents))[1:]:
            x, y, down, up = best_child(*self._edge(maps, subtree, child), *cells[parent])
            cells.append((x, y))
            types += [down, up]
        return Configuration(np.array(cells), np.array(types))

    def decode(self, maps: ScoreMaps) -> tuple[float, Configuration]:
        """The highest score, and a configuration that has it."""
        subtree = self.subtree_scores(maps)
        return float(subtree[0].max()), self.backtrack(maps, subtree, int(subtree[0].argmax()))
