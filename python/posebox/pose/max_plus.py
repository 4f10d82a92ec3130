"""The compiled loops of the tree decoder.

The T x T pairs of types of an edge lie along the last axis of the arrays here, as lanes: lane T * s + t has
type s at the parent and type t at the child. The processor then takes many pairs in each instruction.
"""

import numpy as np
from numba import njit

_compiled = njit(cache=True, nogil=True, fastmath={"nnan", "nsz"})
IMPOSSIBLE = np.float32(-1e30)


@_compiled
def _sweep(scores: np.ndarray, gains: np.ndarray, best: np.ndarray) -> None:
    """best[p] = max over q of scores[q] + gains[q - p + n - 1], in every lane."""
    n, lanes = scores.shape
    last = n - 1
    for p in range(n):
        shift = np.uint64(last - p)  # unsigned indices need no check for wrapping round
        for k in range(lanes):
            best[p, k] = IMPOSSIBLE
        for q in range(0, n, 4):  # four at a time, for fewer stores; repeating the last one is harmless
            a, b = np.uint64(q), np.uint64(min(q + 1, last))
            c, d = np.uint64(min(q + 2, last)), np.uint64(min(q + 3, last))
            for k in range(lanes):
                first = max(scores[a, k] + gains[a + shift, k], scores[b, k] + gains[b + shift, k])
                second = max(scores[c, k] + gains[c + shift, k], scores[d, k] + gains[d + shift, k])
                best[p, k] = max(best[p, k], max(first, second))


@_compiled
def pass_message(child: np.ndarray, parent: np.ndarray, gain_x: np.ndarray, gain_y: np.ndarray) -> np.ndarray:
    """The maximum in Eq. 7 at every cell of the parent, as a sweep along rows and then one down columns.

    `child` and `parent` are T x rows x columns: all that depends on one end's cell and type alone.
    The gains are the deformation terms for each step from parent to child, most negative step first.
    """
    types, rows, columns = child.shape
    lanes = gain_x.shape[1]
    row, swept = np.zeros((columns, lanes), np.float32), np.empty((columns, lanes), np.float32)
    by_column = np.empty((columns, rows, lanes), np.float32)
    for y in range(rows):
        for x in range(columns):
            for t in range(types):
                value = child[t, y, x]
                for s in range(types):
                    row[x, s * types + t] = value
        _sweep(row, gain_x, swept)
        for x in range(columns):
            for k in range(lanes):
                by_column[x, y, k] = swept[x, k]
    column, message = np.empty((rows, lanes), np.float32), np.empty((rows, columns), np.float32)
    for x in range(columns):
        _sweep(by_column[x], gain_y, column)
        for y in range(rows):
            best = IMPOSSIBLE
            for s in range(types):
                of_type = IMPOSSIBLE
                for t in range(types):
                    of_type = max(of_type, column[y, s * types + t])
                best = max(best, of_type + parent[s, y, x])
            message[y, x] = best
    return message


@_compiled
def best_child(
    child: np.ndarray, parent: np.ndarray, gain_x: np.ndarray, gain_y: np.ndarray, x: int, y: int
) -> tuple[int, int, int, int]:
    """The child's cell and the two types that give the message at one cell: x, y, s, t."""
    types, rows, columns = child.shape
    across = np.ascontiguousarray(gain_x[columns - 1 - x : 2 * columns - 1 - x].T)
    ceilings = np.array([gains.max() for gains in across])
    best, found = -np.inf, (0, 0, 0, 0)
    for t in range(types):
        for v in range(rows):
            row = child[t, v]
            peak = row.max()
            for s in range(types):
                k = s * types + t
                base = parent[s, y, x] + gain_y[v - y + rows - 1, k]
                if peak + base + ceilings[k] > best:  # else nothing in this row can win
                    for u in range(columns):
                        if row[u] + base + across[k, u] > best:
                            best, found = row[u] + base + across[k, u], (u, v, s, t)
    return found
