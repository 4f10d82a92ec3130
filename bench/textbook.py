"""The decoder as it is usually written: one distance transform for each pair of types, compiled."""

import numpy as np
from numba import njit

from posebox.pose.decoder import Decoder
from posebox.pose.graph import Configuration
from posebox.pose.score_maps import ScoreMaps


@njit(cache=True, nogil=True, error_model="numpy")
def _transform(
    scores: np.ndarray, a: float, b: float, best: np.ndarray, hull: np.ndarray, edges: np.ndarray
) -> None:
    """best[p] = max over q of scores[q] - a (q - p)^2 - b (q - p), as Felzenszwalb and Huttenlocher do."""
    top, hull[0], edges[0], edges[1] = 0, 0, -np.inf, np.inf
    for q in range(1, len(scores)):
        while True:
            v = hull[top]
            crossing = (scores[v] - scores[q] + a * (q * q - v * v) + b * (q - v)) / (2 * a * (q - v))
            if crossing > edges[top]:
                break
            top -= 1
        top += 1
        hull[top], edges[top], edges[top + 1] = q, crossing, np.inf
    top = 0
    for p in range(len(scores)):
        while edges[top + 1] < p:
            top += 1
        step = hull[top] - p
        best[p] = scores[hull[top]] - (a * step + b) * step


@njit(cache=True, nogil=True)
def _message(child: np.ndarray, parent: np.ndarray, down: np.ndarray, up: np.ndarray) -> np.ndarray:
    """`down` and `up` are each type's quadratic in the step, for each axis: T x 2 x 3."""
    types, height, width = child.shape
    message, across = np.full((height, width), -np.inf, np.float32), np.empty((width, height), np.float32)
    column, hull = np.empty(height, np.float32), np.empty(height + width, np.int64)
    edges = np.empty(height + width + 1)
    for s in range(types):
        for t in range(types):
            cost = down[s] + up[t]
            for y in range(height):
                _transform(child[t, y], cost[0, 0], cost[0, 1], across[:, y], hull, edges)
            for x in range(width):
                _transform(across[x], cost[1, 0], cost[1, 1], column, hull, edges)
                for y in range(height):
                    message[y, x] = max(message[y, x], column[y] + parent[s, y, x] - cost[0, 2] - cost[1, 2])
    return message


class TextbookDecoder(Decoder):
    """It keeps no arg-max maps, which favours it, and backtracks as ours does."""

    def decode_above(self, maps: ScoreMaps, floor: float) -> tuple[float, Configuration] | None:
        centres, (a, b) = self.graph.centres, np.moveaxis(self.terms.deformation, -1, 0)
        direction = np.tile([1, -1], len(centres) // 2)[:, None, None]
        costs = np.stack([a, direction * (b - 2 * a * centres), (a * centres - b) * centres], -1)
        subtree, relations = self.problem(maps).unary, self.terms.idpr[:, None, None, None] * maps.idpr
        for child, parent in reversed(list(enumerate(self.graph.skeleton.parents))[1:]):
            down, up = 2 * child - 2, 2 * child - 1
            subtree[parent] += _message(
                subtree[child] + relations[up], relations[down], costs[down], costs[up]
            )
        score = float(subtree[0].max())
        return (score, self.backtrack(maps, subtree, int(subtree[0].argmax()))) if score > floor else None
