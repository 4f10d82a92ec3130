"""The tree decoders' passes in plain numpy, for a process that decodes only a few images.

They are several times slower than the compiled loops of `max_plus`, but need no time to compile or to load.
They add their terms in the same order, so both give the same bits, but for an exponential's rounding.
"""

import numpy as np

from posebox.pose.problem import End, Problem


def _sweep(scores: np.ndarray, sources: np.ndarray, gains: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """From sources x lines x lanes to lines x targets x lanes: each target's best source, with its step."""
    steps = gains[sources[:, None] - targets + len(gains) // 2, : scores.shape[2]]
    best = scores[0][:, None] + steps[0]
    for source in range(1, len(sources)):
        np.maximum(best, scores[source][:, None] + steps[source], out=best)
    return best


def _relations(problem: Problem, edge: int, ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
    """An edge's weighted IDPR terms and priors in some rows and columns: rows x columns x T."""
    idpr = problem.idpr[edge].transpose(1, 2, 0)[ys[:, None], xs]
    return problem.weights[edge] * idpr + problem.priors[edge]


def subtree_scores(problem: Problem, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Eq. 7, with each part held to its marked rows and columns."""
    subtree = problem.unary.copy()
    types = problem.idpr.shape[1]
    for child in range(len(subtree) - 1, 0, -1):
        parent = problem.parents[child]
        ys, xs = np.flatnonzero(rows[child]), np.flatnonzero(columns[child])
        to_ys, to_xs = np.flatnonzero(rows[parent]), np.flatnonzero(columns[parent])
        at_child = subtree[child, ys[:, None], xs, None] + _relations(problem, 2 * child - 1, ys, xs)
        along_rows = _sweep(np.tile(at_child, types).swapaxes(0, 1), xs, problem.gain_x[child - 1], to_xs)
        swept = _sweep(along_rows, ys, problem.gain_y[child - 1], to_ys).swapaxes(0, 1)
        of_type = swept.reshape(len(to_ys), len(to_xs), types, types).max(3)
        at_parent = of_type + _relations(problem, 2 * child - 2, to_ys, to_xs)
        subtree[parent, to_ys[:, None], to_xs] += at_parent.max(2)
    return subtree


def backtrack(
    problem: Problem, rows: np.ndarray, columns: np.ndarray, subtree: np.ndarray, root: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each part's cell and each edge's type, below the root's cell."""
    parts, _, width = subtree.shape
    types = problem.idpr.shape[1]
    cells = np.zeros((parts, 2), np.int64)
    chosen = np.zeros(len(problem.idpr), np.int64)
    no_x, no_y = problem.gain_x.shape[1] // 2, problem.gain_y.shape[1] // 2  # where the step of 0 is
    cells[0, 1], cells[0, 0] = divmod(root, width)
    for child in range(1, parts):
        down, up = 2 * child - 2, 2 * child - 1
        x, y = cells[problem.parents[child]]
        ys, xs = np.flatnonzero(rows[child]), np.flatnonzero(columns[child])
        at_child = subtree[child, ys[:, None], xs, None] + _relations(problem, up, ys, xs)
        at_parent = problem.weights[down] * problem.idpr[down, :, y, x] + problem.priors[down]
        along = problem.gain_y[child - 1, ys - y + no_y, : types * types].reshape(-1, 1, types, types)
        across = problem.gain_x[child - 1, xs - x + no_x, : types * types].reshape(-1, types, types)
        scores = at_child[..., None] + at_parent + along.mT + across.mT  # the child's type, then the parent's
        row, column, chosen[up], chosen[down] = np.unravel_index(scores.argmax(), scores.shape)
        cells[child] = xs[column], ys[row]
    return cells, chosen


def _spread(scores: np.ndarray, gains_y: np.ndarray, gains_x: np.ndarray) -> np.ndarray:
    """A sweep down the columns and then along the rows, with no types."""
    for gains in (gains_y, gains_x):
        lines = np.arange(len(scores))
        steps = gains[lines[:, None] - lines + len(gains) // 2]
        scores = (scores[:, :, None] + steps[:, None, :]).max(0)  # this also transposes them
    return scores


def upper_bounds(problem: Problem, top_x: np.ndarray, top_y: np.ndarray, floor: float) -> np.ndarray:
    """For each part and cell, a score that no pose with that part there exceeds."""
    parents = problem.parents
    bounds = problem.unary.copy()
    messages = np.empty_like(bounds)
    for edge, terms in enumerate(problem.idpr):
        child = edge // 2 + 1
        weighted = problem.weights[edge] * terms + problem.priors[edge, :, None, None]
        bounds[child if edge % 2 else parents[child]] += weighted.max(0)
    for child in range(len(parents) - 1, 0, -1):
        messages[child] = _spread(bounds[child], top_y[child - 1], top_x[child - 1])
        bounds[parents[child]] += messages[child]
    if bounds[0].max() > floor:
        for child in range(1, len(parents)):
            from_above = bounds[parents[child]] - messages[child]
            bounds[child] += _spread(from_above, top_y[child - 1, ::-1], top_x[child - 1, ::-1])
    return bounds


def _pull(origin: End, target: End, weight: float) -> np.ndarray:
    """origin's cells x target's: a directed edge's terms, under its best type."""
    logits = origin.logits - origin.logits.max(0)
    logits -= np.log(np.exp(logits).sum(0))
    steps = target.places - origin.places[:, None] + origin.deformations.shape[1] // 2
    return (origin.deformations.take(steps, axis=1) + weight * logits[:, :, None]).max(0)


def best_children(
    parent: End, child: End, weight: float, scores: np.ndarray, floor: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each of a parent's cells, the best of its child's with the edge's terms; or `floor` and -1.

    The child's cells must be in falling order of their `scores`.
    """
    totals = np.full((len(parent.places), len(scores) + 1), floor, np.float32)
    totals[:, 1:] = scores + _pull(parent, child, weight) + _pull(child, parent, weight).T
    return totals.max(1), totals.argmax(1) - 1
