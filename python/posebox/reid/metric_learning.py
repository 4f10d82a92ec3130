"""KISSME and XQDA. Each gives a matrix that features are multiplied by before Euclidean ranking."""

import numpy as np
from scipy.linalg import eigh

KISSME_WIDTH = 200  # as in the authors' group's baseline for Market-1501
MAX_PAIRS = 200_000
XQDA_RIDGE = 0.001


def principal_axes(features: np.ndarray, count: int) -> np.ndarray:
    """width x at most `count` directions of greatest variance; none of them has none."""
    centred = features - features.mean(0)
    width = centred.shape[1]
    variances, axes = eigh(centred.T @ centred, subset_by_index=(max(0, width - count), width - 1))
    return axes[:, variances > 1e-6 * variances[-1]][:, ::-1]


def kissme_matrix(similar: np.ndarray, dissimilar: np.ndarray) -> np.ndarray:
    """M of Koestinger et al. (CVPR 2012), from the differences of the two kinds of pair."""
    first, second = (
        np.linalg.pinv(each.T @ each / len(each), hermitian=True) for each in (similar, dissimilar)
    )
    return first - second


def square_root(matrix: np.ndarray) -> np.ndarray:
    """L, with L L' the nearest positive semi-definite matrix."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(np.maximum(values, 0))


def cross_camera_pairs(
    identities: np.ndarray, cameras: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """2 x N indices of pairs from two cameras: those of one person, and about as many of two people."""
    people = (np.flatnonzero(identities == each) for each in np.unique(identities))
    same = np.hstack([rows[np.array(np.triu_indices(len(rows), 1))] for rows in people])
    same = rng.permutation(same[:, cameras[same[0]] != cameras[same[1]]], axis=1)[:, :MAX_PAIRS]
    drawn = rng.integers(len(identities), size=(2, 8 * same.shape[1]))
    apart = (identities[drawn[0]] != identities[drawn[1]]) & (cameras[drawn[0]] != cameras[drawn[1]])
    return same, drawn[:, apart][:, : same.shape[1]]


def kissme(features: np.ndarray, same: np.ndarray, different: np.ndarray) -> np.ndarray:
    """PCA, then KISSME. With few pairs it keeps fewer axes, so that their covariance has an inverse."""
    axes = principal_axes(features, max(1, min(KISSME_WIDTH, same.shape[1] // 8)))
    reduced = (features @ axes).astype(float)
    differences = (reduced[pairs[0]] - reduced[pairs[1]] for pairs in (same, different))
    return (axes @ square_root(kissme_matrix(*differences))).astype(np.float32)


def xqda(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Liao et al. (CVPR 2015), for two cameras whose rows are the same people in the same order."""
    count, rows = len(first), np.vstack([first, second]).astype(float)
    # No difference lies outside the rows' span, so wide features are first given coordinates within it.
    energies, mixes = np.linalg.eigh(rows @ rows.T)
    kept = energies > 1e-10 * energies[-1]
    a, b = np.split(mixes[:, kept] * np.sqrt(energies[kept]), 2)
    within = (a - b).T @ (a - b)
    cross = np.outer(a.sum(0), b.sum(0))
    between = (count * (a.T @ a + b.T @ b) - cross - cross.T - within) / (count * (count - 1))
    within = within / count + XQDA_RIDGE * np.eye(len(within))
    axes, ratios, _ = np.linalg.svd(np.linalg.solve(within, between))  # an SVD, as in the authors' release
    axes = axes[:, : max(1, (ratios > 1).sum())]
    metric = np.linalg.inv(axes.T @ within @ axes) - np.linalg.inv(axes.T @ between @ axes)
    return rows.T @ (mixes[:, kept] / np.sqrt(energies[kept]) @ axes @ square_root(metric))
