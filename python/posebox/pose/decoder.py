"""Exact inference on the tree: Eq. 7 from the leaves up, then backtracking from the root."""

from functools import lru_cache
from types import ModuleType
from typing import NamedTuple, Self

import numpy as np

from posebox.errors import PoseboxError
from posebox.pose import plain_max_plus
from posebox.pose.graph import Configuration, Graph
from posebox.pose.problem import Problem
from posebox.pose.score_maps import ScoreMaps

NOT_FINITE = "the net's scores are not finite; its weights may be damaged"
_LANE_BLOCK = 32  # the lanes are padded to a multiple of this, so that the vector loops leave no remainder
_FIRST_CELLS = 4  # of each part, in the search for a first good pose
_ROUNDING = 1e-4  # how far float32 may leave a bound below the score that it bounds, for each unit of score


class Passes:
    """Chooses between the two forms of the decoder's passes, which give the same results.

    Loading the compiled ones takes half a second, and compiling them after installing takes ten. So
    a process uses numpy's until they have cost about as much as that loading.
    """

    OVERHEAD = 2e6  # the additions that take as long as Python's own part of one pass

    def __init__(self, allowance: float = 4e8) -> None:
        self.allowance = allowance  # how many more additions numpy may do

    def for_work(self, additions: float) -> ModuleType:
        """The module to make a pass with."""
        self.allowance -= additions + self.OVERHEAD
        if self.allowance > 0:
            return plain_max_plus
        from posebox.pose import max_plus

        return max_plus


PASSES = Passes()


class Lines(NamedTuple):
    """The rows and the columns that each part is held to, as parts x rows and parts x columns of flags."""

    rows: np.ndarray
    columns: np.ndarray

    @classmethod
    def through(cls, cells: np.ndarray) -> Self:
        """Those in which a part has a marked cell."""
        return cls(np.asarray(cells.any(2)), np.asarray(cells.any(1)))


class Decoder:
    """Finds the configurations with the highest score F of Eq. 3."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.terms = graph.split(graph.weights.astype(np.float32))
        self.gains = lru_cache(16)(self._gains)
        self._parents = np.array(graph.skeleton.parents)
        no_priors = np.zeros(graph.centres.shape[:2], np.float32)
        self._priors = self.terms.priors if graph.has_priors else no_priors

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

    def _gains_for(self, axis: int, cells: int) -> tuple[np.ndarray, np.ndarray]:
        """The same for at least that many cells, so that images of many sizes share a few tables."""
        return self.gains(axis, 1 << (cells - 1).bit_length())

    def problem(self, maps: ScoreMaps) -> Problem:
        """Eq. 3 on some maps. The root's terms have the bias."""
        unary, idpr = (np.ascontiguousarray(each, np.float32) for each in maps)
        unary = self.terms.unary[:, None, None] * unary
        unary[0] += self.terms.bias
        _, height, width = unary.shape
        gain_x = self._gains_for(0, width)[0]
        gain_y = self._gains_for(1, height)[0]
        return Problem(self._parents, unary, idpr, self.terms.idpr, self._priors, gain_x, gain_y)

    def _subtree_scores(self, problem: Problem, lines: Lines) -> np.ndarray:
        rows, columns = (marked.sum(1) for marked in lines)
        above = self._parents[1:]
        additions = (rows[1:] * columns[above]) @ (columns[1:] + rows[above]) * problem.gain_x.shape[2]
        return PASSES.for_work(additions).subtree_scores(problem, *lines)

    def _backtrack(self, problem: Problem, lines: Lines, subtree: np.ndarray, root: int) -> Configuration:
        additions = lines.rows.sum(1) @ lines.columns.sum(1) * problem.gain_x.shape[2]
        return Configuration(*PASSES.for_work(additions).backtrack(problem, *lines, subtree, int(root)))

    def _bounds(self, problem: Problem, floor: float) -> np.ndarray:
        _, height, width = problem.unary.shape
        top_x = self._gains_for(0, width)[1]
        top_y = self._gains_for(1, height)[1]
        additions = 2 * problem.unary.size * (height + width) + problem.idpr.size
        return PASSES.for_work(additions).upper_bounds(problem, top_x, top_y, floor)

    def subtree_scores(self, maps: ScoreMaps) -> np.ndarray:
        """S of Eq. 7 at every cell, parts x rows x columns. The root's is the best F at each cell."""
        return self._subtree_scores(self.problem(maps), Lines.through(np.ones(maps.unary.shape, bool)))

    def backtrack(self, maps: ScoreMaps, subtree: np.ndarray, root: int) -> Configuration:
        """The best configuration whose root is at a cell, given by its index in row order."""
        return self._backtrack(self.problem(maps), Lines.through(np.ones(subtree.shape, bool)), subtree, root)

    def sketch(self, unary: np.ndarray) -> tuple[float, np.ndarray]:
        """A rough score and each part's cell, with no IDPR terms and each edge of its best type."""
        bounds = self._bounds(self.problem(ScoreMaps(unary, np.empty((0, 0, 0, 0)))), -np.inf)
        rows, columns = np.divmod(bounds.reshape(len(bounds), -1).argmax(1), bounds.shape[2])
        return float(bounds[0].max()), np.column_stack([columns, rows])

    def _solve(self, problem: Problem, lines: Lines) -> tuple[float, int, np.ndarray]:
        """The best score within some rows and columns, the root's cell for it, and the subtrees' scores."""
        subtree = self._subtree_scores(problem, lines)
        roots = np.where(lines.rows[0, :, None] & lines.columns[0], subtree[0], -np.inf)
        return float(roots.max()), int(roots.argmax()), subtree

    def decode_above(self, maps: ScoreMaps, floor: float) -> tuple[float, Configuration] | None:
        """The highest score and a configuration that has it, if that score is above `floor`.

        A few promising cells give a good pose. Only cells whose bound reaches its score can hold a better.
        """
        problem = self.problem(maps)
        bounds = self._bounds(problem, _below(floor))
        if not bounds[0].max() > _below(floor):
            return None
        by_part = bounds.reshape(len(bounds), -1)
        place = max(0, by_part.shape[1] - _FIRST_CELLS)
        promising = np.partition(by_part, place)[:, place, None, None]
        good_score, _, _ = self._solve(problem, Lines.through(bounds >= promising))
        lines = Lines.through(bounds >= np.minimum(promising, _below(max(floor, good_score))))
        score, root, subtree = self._solve(problem, lines)
        return (score, self._backtrack(problem, lines, subtree, root)) if score > floor else None

    def decode(self, maps: ScoreMaps) -> tuple[float, Configuration]:
        """The highest score, and a configuration that has it."""
        best = self.decode_above(maps, -np.inf)
        if best is None:
            raise PoseboxError(NOT_FINITE)
        return best


def _below(score: float) -> float:
    return score - _ROUNDING * (1 + abs(score))
