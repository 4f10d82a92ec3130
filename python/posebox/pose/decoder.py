"""Exact inference on the tree: Eq. 7 from the leaves up, then backtracking from the root."""

from functools import lru_cache

import numpy as np

from posebox.errors import PoseboxError
from posebox.pose import max_plus
from posebox.pose.graph import Configuration, Graph
from posebox.pose.score_maps import ScoreMaps

_LANE_BLOCK = 32  # the lanes are padded to a multiple of this, so that the vector loops leave no remainder
_FIRST_CELLS = 4  # of each part, in the search for a good pose to beat
_ROUNDING = 1e-4  # how far float32 may leave a bound below the score that it bounds, for each unit of score


class Decoder:
    """Finds the configurations with the highest score F of Eq. 3."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.terms = graph.split(graph.weights.astype(np.float32))
        self.gains = lru_cache(64)(self._gains)
        self._priors = (
            self.terms.priors if graph.has_priors else np.zeros(graph.centres.shape[:2], np.float32)
        )

    def _gains(self, axis: int, cells: int) -> tuple[np.ndarray, np.ndarray]:
        """Eq. 2's deformations on an axis, (parts - 1) x (2 cells - 1) x lanes; and the best lane's."""
        steps = np.arange(1 - cells, cells)[:, None]
        centres = self.graph.centres[:, None, :, axis]
        weights = self.terms.deformation[:, None, :, axis]
        costs = []
        for rows, direction in ((slice(0, None, 2), 1), (slice(1, None, 2), -1)):
            delta = direction * steps - centres[rows]
            costs.append(((weights[rows, ..., 0] * delta + weights[rows, ..., 1]) * delta).astype(np.float32))
        gains = -(costs[0][..., :, None] + costs[1][..., None, :]).reshape(*costs[0].shape[:2], -1)
        return np.pad(gains, [(0, 0), (0, 0), (0, -gains.shape[2] % _LANE_BLOCK)]), gains.max(2)

    def problem(self, maps: ScoreMaps) -> max_plus.Problem:
        """Eq. 3 on some maps. The root's terms have the bias."""
        unary, idpr = (np.ascontiguousarray(each, np.float32) for each in maps)
        unary = self.terms.unary[:, None, None] * unary
        unary[0] += self.terms.bias
        gains = (self.gains(axis, unary.shape[2 - axis])[0] for axis in (0, 1))
        return max_plus.Problem(
            np.array(self.graph.skeleton.parents), unary, idpr, self.terms.idpr, self._priors, *gains
        )

    def subtree_scores(self, maps: ScoreMaps) -> np.ndarray:
        """S of Eq. 7 at every cell, parts x rows x columns. The root's is the best F at each cell."""
        return max_plus.subtree_scores(self.problem(maps), *_lines(np.ones(maps.unary.shape, bool)))

    def backtrack(self, maps: ScoreMaps, subtree: np.ndarray, root: int) -> Configuration:
        """The best configuration whose root is at a cell, given by its index in row order."""
        lines = _lines(np.ones(subtree.shape, bool))
        return Configuration(*max_plus.backtrack(self.problem(maps), *lines, subtree, int(root)))

    def _bounds(self, problem: max_plus.Problem, floor: float) -> np.ndarray:
        _, height, width = problem.unary.shape
        return max_plus.upper_bounds(problem, self.gains(0, width)[1], self.gains(1, height)[1], floor)

    def sketch(self, unary: np.ndarray) -> tuple[float, np.ndarray]:
        """A rough score and each part's cell, with no IDPR terms and each edge of its best type."""
        bounds = self._bounds(self.problem(ScoreMaps(unary, np.empty((0, 0, 0, 0)))), -np.inf)
        rows, columns = np.divmod(bounds.reshape(len(bounds), -1).argmax(1), bounds.shape[2])
        return float(bounds[0].max()), np.column_stack([columns, rows])

    def beat(self, maps: ScoreMaps, floor: float) -> tuple[float, Configuration] | None:
        """The highest score and a configuration that has it, if that is above `floor`.

        A few promising cells give a good pose. Only cells whose bound reaches its score can hold a better.
        """
        problem, (_, height, width) = self.problem(maps), maps.unary.shape
        bounds = self._bounds(problem, _below(floor))
        if bounds[0].max() <= _below(floor):
            return None

        def solve(cells: np.ndarray) -> tuple[float, int, np.ndarray]:
            rows, columns = _lines(cells)
            subtree = max_plus.subtree_scores(problem, rows, columns)
            roots = np.where(np.outer(rows[0], columns[0]), subtree[0], -np.inf)
            return float(roots.max()), int(roots.argmax()), subtree

        place = max(0, height * width - _FIRST_CELLS)
        first = bounds >= np.partition(bounds.reshape(len(bounds), -1), place)[:, place, None, None]
        cells = first | (bounds >= _below(max(floor, solve(first)[0])))
        score, root, subtree = solve(cells)
        if score <= floor:
            return None
        return score, Configuration(*max_plus.backtrack(problem, *_lines(cells), subtree, root))

    def decode(self, maps: ScoreMaps) -> tuple[float, Configuration]:
        """The highest score, and a configuration that has it."""
        if (best := self.beat(maps, -np.inf)) is None:
            raise PoseboxError("the net's scores are not finite; its weights may be damaged")
        return best


def _below(score: float) -> float:
    return score - _ROUNDING * (1 + abs(score))


def _lines(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows, and the columns, in which each part has a marked cell."""
    return np.asarray(cells.any(2)), np.asarray(cells.any(1))
