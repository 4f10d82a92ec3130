"""The tree decoders' passes, as compiled loops."""

from typing import Any

import numpy as np
from llvmlite.ir import FunctionType
from numba import float32
from numba.extending import intrinsic

from posebox.compiling import compiled
from posebox.pose.problem import End, Problem

_compiled = compiled(fastmath={"nnan", "nsz"})
_instruction: Any = intrinsic  # what it makes takes no `context`, which its own types do not say
IMPOSSIBLE = np.float32(-1e30)


@_instruction
def _larger(context: Any, a: Any, b: Any) -> Any:
    """max(a, b) as one instruction.

    The compiler turns `x[i] = max(x[i], y)` into a masked store, which AMD's processors make very slowly.
    """

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        kind = operands[0].type
        function = builder.module.declare_intrinsic("llvm.maxnum", [kind], FunctionType(kind, [kind, kind]))
        return builder.call(function, operands, fastmath=("nnan", "nsz"))

    return float32(float32, float32), generate


@_compiled
def _sweep(
    scores: np.ndarray, sources: np.ndarray, gains: np.ndarray, targets: np.ndarray, best: np.ndarray
) -> None:
    """best[i] = the maximum over j of scores[j] plus the gain of the step from targets[i] to sources[j]."""
    last = len(sources) - 1
    lanes = gains.shape[1]
    for i, target in enumerate(targets):
        shift = len(gains) // 2 - target
        for k in range(lanes):
            best[i, k] = IMPOSSIBLE
        for j in range(0, last + 1, 4):  # four at a time, for fewer stores; repeating the last is harmless
            a, b = np.uint64(j), np.uint64(min(j + 1, last))  # unsigned indices need no check for wrapping
            c, d = np.uint64(min(j + 2, last)), np.uint64(min(j + 3, last))
            p, q = np.uint64(sources[a] + shift), np.uint64(sources[b] + shift)
            r, s = np.uint64(sources[c] + shift), np.uint64(sources[d] + shift)
            for k in range(lanes):
                first = max(scores[a, k] + gains[p, k], scores[b, k] + gains[q, k])
                second = max(scores[c, k] + gains[r, k], scores[d, k] + gains[s, k])
                best[i, k] = _larger(best[i, k], max(first, second))


@_compiled
def subtree_scores(problem: Problem, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Eq. 7, with each part held to its marked rows and columns: a sweep along rows, then down columns."""
    parents, unary, idpr, weights, priors, gain_x, gain_y = problem
    subtree = unary.copy()
    types = idpr.shape[1]
    lanes = gain_x.shape[2]
    for child in range(len(parents) - 1, 0, -1):
        parent = parents[child]
        down, up = 2 * child - 2, 2 * child - 1
        ys, xs = np.flatnonzero(rows[child]), np.flatnonzero(columns[child])
        to_ys, to_xs = np.flatnonzero(rows[parent]), np.flatnonzero(columns[parent])
        row = np.zeros((len(xs), lanes), np.float32)
        swept = np.empty((len(to_xs), lanes), np.float32)
        by_column = np.empty((len(to_xs), len(ys), lanes), np.float32)
        for j, y in enumerate(ys):
            for i, x in enumerate(xs):
                for t in range(types):
                    value = subtree[child, y, x] + (weights[up] * idpr[up, t, y, x] + priors[up, t])
                    for s in range(types):
                        row[i, s * types + t] = value
            _sweep(row, xs, gain_x[child - 1], to_xs, swept)
            for i in range(len(to_xs)):
                for k in range(lanes):
                    by_column[i, j, k] = swept[i, k]
        column = np.empty((len(to_ys), lanes), np.float32)
        for i, x in enumerate(to_xs):
            _sweep(by_column[i], ys, gain_y[child - 1], to_ys, column)
            for j, y in enumerate(to_ys):
                best = IMPOSSIBLE
                for s in range(types):
                    of_type = IMPOSSIBLE
                    for t in range(types):
                        of_type = max(of_type, column[j, s * types + t])
                    best = max(best, of_type + (weights[down] * idpr[down, s, y, x] + priors[down, s]))
                subtree[parent, y, x] += best
    return subtree


@_compiled
def backtrack(
    problem: Problem, rows: np.ndarray, columns: np.ndarray, subtree: np.ndarray, root: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each part's cell and each edge's type, below the root's cell. It needs no maps of arg-maxima."""
    parents, unary, idpr, weights, priors, gain_x, gain_y = problem
    parts, _, width = unary.shape
    types = idpr.shape[1]
    cells = np.zeros((parts, 2), np.int64)
    chosen = np.zeros(len(idpr), np.int64)
    no_x, no_y = gain_x.shape[1] // 2, gain_y.shape[1] // 2  # where the step of 0 is
    cells[0, 1], cells[0, 0] = divmod(root, width)
    for child in range(1, parts):
        x, y = cells[parents[child]]
        down, up = 2 * child - 2, 2 * child - 1
        at_parent = weights[down] * idpr[down, :, y, x] + priors[down]
        best = -np.inf
        ceiling = at_parent.max()
        xs = np.flatnonzero(columns[child])
        reach = np.array([gain_x[child - 1, u - x + no_x, : types * types].max() for u in xs])
        for v in np.flatnonzero(rows[child]):
            along = gain_y[child - 1, v - y + no_y]
            bound = ceiling + along[: types * types].max()
            for i, u in enumerate(xs):
                across = gain_x[child - 1, u - x + no_x]
                for t in range(types):
                    own = subtree[child, v, u] + (weights[up] * idpr[up, t, v, u] + priors[up, t])
                    if own + bound + reach[i] > best:  # else no type at the parent can make this one win
                        for s in range(types):
                            score = own + at_parent[s] + along[s * types + t] + across[s * types + t]
                            if score > best:
                                best = score
                                chosen[down], chosen[up] = s, t
                                cells[child, 0], cells[child, 1] = u, v
    return cells, chosen


@_compiled
def _spread_down(scores: np.ndarray, gains: np.ndarray, direction: int) -> np.ndarray:
    """A sweep down the columns, with no types: from child to parent (1), or back (-1). It transposes them.

    It takes one length of step at a time, for the whole map as one run of memory, since a single row is too
    short for the processor's vectors.
    """
    height, width = scores.shape
    flat = scores.ravel()
    best = np.full(flat.size, IMPOSSIBLE)
    for step in range(1 - height, height):
        gain = gains[direction * step + len(gains) // 2]
        sources = flat[max(step, 0) * width :]
        targets = best[max(-step, 0) * width :]
        for cell in range(np.uint64((height - abs(step)) * width)):  # unsigned needs no check for wrapping
            targets[cell] = _larger(targets[cell], sources[cell] + gain)
    turned = np.empty((width, height), np.float32)
    for y in range(height):
        for x in range(width):
            turned[x, y] = best[y * width + x]
    return turned


@_compiled
def _add_to(total: np.ndarray, terms: np.ndarray) -> None:
    """total += terms, for which numba's own code is several times slower."""
    flat_total = total.ravel()
    flat_terms = terms.ravel()
    for cell in range(len(flat_total)):
        flat_total[cell] += flat_terms[cell]


@_compiled
def upper_bounds(problem: Problem, top_x: np.ndarray, top_y: np.ndarray, floor: float) -> np.ndarray:
    """For each part and cell, a score that no pose with that part there exceeds.

    These are the max-marginals of a tree whose every term takes its own best type; `top_x` and `top_y` are
    such gains. If the root's show that no pose beats `floor`, the others' are left unfinished.
    """
    parents, unary, idpr, weights, priors, _, _ = problem
    bounds = unary.copy()
    messages = np.zeros_like(unary)
    best = np.empty(unary[0].size, np.float32)
    for edge in range(len(idpr)):
        best.fill(IMPOSSIBLE)
        for t in range(idpr.shape[1]):
            terms = idpr[edge, t].ravel()
            weight = weights[edge]
            prior = priors[edge, t]
            for cell in range(len(best)):
                best[cell] = _larger(best[cell], weight * terms[cell] + prior)
        child = edge // 2 + 1
        _add_to(bounds[child if edge % 2 else parents[child]], best)
    for child in range(len(parents) - 1, 0, -1):
        message = _spread_down(_spread_down(bounds[child], top_y[child - 1], 1), top_x[child - 1], 1)
        _add_to(bounds[parents[child]], message)
        _add_to(messages[child], message)
    for child in range(1, len(parents) if bounds[0].max() > floor else 0):
        from_above = bounds[parents[child]] - messages[child]
        _add_to(
            bounds[child], _spread_down(_spread_down(from_above, top_y[child - 1], -1), top_x[child - 1], -1)
        )
    return bounds


@_compiled
def _weighted_logs(logits: np.ndarray, weight: float) -> np.ndarray:
    """cells x T: Eq. 6's logarithm, times a weight."""
    logs = np.ascontiguousarray(logits.T).copy()
    for row in logs:
        highest = row.max()
        total = np.float32(0)
        for logit in row:
            total += np.exp(logit - highest)
        for t in range(len(row)):
            row[t] = weight * (row[t] - highest - np.log(total))
    return logs


@_compiled
def _best_type(logs: np.ndarray, deformations: np.ndarray, step: int) -> float:
    best = IMPOSSIBLE
    for t in range(len(logs)):
        best = max(best, logs[t] + deformations[t, step + deformations.shape[1] // 2])
    return float(best)


@_compiled
def best_children(
    parent: End, child: End, weight: float, scores: np.ndarray, floor: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each of a parent's cells, the best of its child's with the edge's terms; or `floor` and -1.

    The child's cells must be in falling order of their `scores`. No term is above 0, so it can stop early.
    """
    at_parent = _weighted_logs(parent.logits, weight)
    at_child = _weighted_logs(child.logits, weight)
    best = np.full(len(parent.places), floor, np.float32)
    chosen = np.full(len(parent.places), -1)
    for i in range(len(best)):
        for j in range(len(scores)):
            if scores[j] <= best[i]:
                break
            step = child.places[j] - parent.places[i]
            total = scores[j] + _best_type(at_parent[i], parent.deformations, step)
            if total > best[i]:
                total += _best_type(at_child[j], child.deformations, -step)
                if total > best[i]:
                    best[i] = total
                    chosen[i] = j
    return best, chosen
