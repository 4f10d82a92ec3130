"""k-means on points of the plane, compiled so that threads can run many starts at once.

It gives the centres of scipy's `kmeans2` with `minit="++"`, which holds Python's lock and so uses one core.
"""

import numpy as np

from posebox.compiling import compiled

ITERATIONS = 25
_BLOCK = 512  # points that are compared with every centre while they are in the processor's cache


@compiled()
def _take_nearer(
    xs: np.ndarray, ys: np.ndarray, centres: np.ndarray, index: int, squares: np.ndarray, labels: np.ndarray
) -> None:
    """Give a centre the points that are nearer to it than their squared distances so far."""
    x, y = centres[index, 0], centres[index, 1]
    for i in range(len(xs)):
        square = (xs[i] - x) ** 2 + (ys[i] - y) ** 2
        labels[i] = index if square < squares[i] else labels[i]
        squares[i] = square if square < squares[i] else squares[i]


@compiled()
def _move_centres(xs: np.ndarray, ys: np.ndarray, centres: np.ndarray, moved: np.ndarray) -> float:
    """Put the mean of each centre's points in `moved`. Gives their summed squared distance before that."""
    sums = np.zeros((len(centres), 3))  # x, y and the number of points
    squares = np.zeros(_BLOCK)
    labels = np.zeros(_BLOCK, np.int64)
    total = 0.0
    for start in range(0, len(xs), _BLOCK):
        x, y = xs[start : start + _BLOCK], ys[start : start + _BLOCK]
        squares[:] = np.inf
        for index in range(len(centres)):
            _take_nearer(x, y, centres, index, squares, labels)
        for i in range(len(x)):
            label = np.uint64(labels[i])  # an unsigned index needs no check for wrapping
            sums[label, 0] += x[i]
            sums[label, 1] += y[i]
            sums[label, 2] += 1
            total += squares[i]
    for index in range(len(centres)):
        for axis in range(2):
            members = sums[index, 2]
            moved[index, axis] = sums[index, axis] / members if members else centres[index, axis]
    return total


def _first_centres(xs: np.ndarray, ys: np.ndarray, first: int, draws: np.ndarray) -> np.ndarray:
    """k-means++: each further centre is a point, drawn in proportion to its squared distance to the rest."""
    centres = np.empty((1 + len(draws), 2))
    centres[0] = xs[first], ys[first]
    squares = np.full(len(xs), np.inf)
    labels = np.zeros(len(xs), np.int64)
    for index, draw in enumerate(draws):
        _take_nearer(xs, ys, centres, index, squares, labels)
        running = np.cumsum(squares)
        chosen = np.searchsorted(running, draw * running[-1])
        centres[index + 1] = xs[chosen], ys[chosen]
    return centres


def draw_start(points: int, clusters: int, rng: np.random.Generator) -> tuple[int, np.ndarray]:
    """All that is random in one start: its first centre's point, and a number from 0 to 1 for each other."""
    return int(rng.integers(points)), rng.random(clusters - 1)


def cluster(points: np.ndarray, starts: list[tuple[int, np.ndarray]]) -> np.ndarray:
    """The centres of N x 2 points that have the least summed squared distance, over several starts."""
    xs, ys = np.ascontiguousarray(points.T, float)
    results = []
    for first, draws in starts:
        centres = _first_centres(xs, ys, first, draws)
        moved = centres.copy()
        for _ in range(ITERATIONS + 1):  # the last pass only measures the distances
            centres = moved.copy()
            total = _move_centres(xs, ys, centres, moved)
        results.append((total, centres))
    return min(results, key=lambda result: result[0])[1]
