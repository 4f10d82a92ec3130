"""The mirror representation (Chen, Zheng and Lai, IJCAI 2015) with kernel marginal Fisher analysis.

The constants are those of the authors' later release, CRAFT. None was tuned here.
"""

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.csgraph import laplacian

from posebox.compiling import compiled

BETA = 0.6  # how strongly the two cameras' projections are tied
NEIGHBOURS_WITHIN, NEIGHBOURS_BETWEEN, WIDTH, RIDGE = 10, 30, 100, 1e-8
SUBSPACE_SAMPLES = 100
_TILE = 16  # rows that stay in the cache together


@compiled(fastmath=True, error_model="numpy")
def _chi_square(rows: np.ndarray) -> np.ndarray:
    kernel = np.empty((len(rows), len(rows)))
    for start in range(0, len(rows), _TILE):
        for j in range(start, len(rows)):
            for i in range(start, min(start + _TILE, j + 1)):
                x, y, total = rows[i], rows[j], np.float32(0)
                for k in range(len(x)):
                    total += x[k] * y[k] / (x[k] + y[k] + np.float32(1e-10))
                kernel[i, j] = kernel[j, i] = 2 * total
    return kernel


def chi_square_kernel(features: np.ndarray) -> np.ndarray:
    """The sum of 2xy / (x + y) over rows that sum to 1. Negative values get bins of their own."""
    bins = np.hstack([features, -features]).clip(0) if (features < 0).any() else features
    return _chi_square((bins / np.maximum(bins.sum(1, keepdims=True), 1e-12)).astype(np.float32))


def _whitening(kernel: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(kernel)
    kept = values > 1e-8 * values[-1]
    return vectors[:, kept] / np.sqrt(values[kept])


def camera_likeness(kernel: np.ndarray, in_second: np.ndarray) -> float:
    """The mean cosine of the principal angles between the two cameras' subspaces."""
    a, b = (np.flatnonzero(in_second == side)[:SUBSPACE_SAMPLES] for side in (False, True))
    kernel = kernel - kernel.mean(0) - kernel.mean(1, keepdims=True) + kernel.mean()
    cosines = _whitening(kernel[np.ix_(a, a)]).T @ kernel[np.ix_(a, b)] @ _whitening(kernel[np.ix_(b, b)])
    return float(np.linalg.svd(cosines, compute_uv=False).mean())


def _nearest_graph(distances: np.ndarray, allowed: np.ndarray, count: int) -> np.ndarray:
    """The Laplacian of the graph that joins each sample to the nearest of those that are allowed."""
    graph = np.zeros_like(allowed)
    np.put_along_axis(graph, np.argsort(np.where(allowed, distances, np.inf), 1)[:, :count], True, 1)
    return laplacian(((graph | graph.T) & allowed).astype(float))


def marginal_fisher(samples: np.ndarray, distances: np.ndarray, identities: np.ndarray) -> np.ndarray:
    """Yan et al. (PAMI 2007): the axes that best part near strangers and keep each person together."""
    same = identities[:, None] == identities
    within = samples.T @ _nearest_graph(distances, same, NEIGHBOURS_WITHIN + 1) @ samples
    between = samples.T @ _nearest_graph(distances, ~same, NEIGHBOURS_BETWEEN) @ samples
    width = len(within)
    within = (1 - RIDGE) * within + RIDGE * np.trace(within) / width * np.eye(width)
    return eigh(between, within, subset_by_index=(max(0, width - WIDTH), width - 1))[1]


def mirror_mfa(
    kernel: np.ndarray, in_second: np.ndarray, train: np.ndarray, identities: np.ndarray
) -> np.ndarray:
    """Every sample's embedding, learnt from the `train` samples, which have these identities."""
    own = kernel[np.ix_(train, train)]
    likeness = camera_likeness(own, in_second[train])
    # A sample is [p k; q k], or [q k; p k] in the second camera, whitened by [[K, -bK], [-bK, K]].
    # That matrix is diagonal in the sum and the difference of the two halves, so those are used.
    white = kernel[:, train] @ _whitening(own)
    side = np.where(in_second, -1, 1)[:, None]
    samples = np.hstack([white / np.sqrt(1 - BETA), side * (1 - likeness) * white / np.sqrt(1 + BETA)])
    distances = own.diagonal()[:, None] + own.diagonal() - 2 * own
    return samples @ marginal_fisher(samples[train], distances, identities)
