"""Re-ranking by k-reciprocal encoding (Zhong et al., CVPR 2017), in sparse matrices."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from posebox.reid.metrics import distance_rows

K1, K2, LAMBDA = 20, 6, 0.3


def _neighbours(features: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's K1 + 1 nearest, itself among them, and its greatest squared distance."""
    count = min(K1 + 1, len(features))
    nearest, farthest = np.empty((len(features), count), int), lengths.copy()
    for index, row in enumerate(distance_rows(features, features)):
        farthest[index] += row.max()
        row[index] = -np.inf  # first, even if it has twins
        near = np.argpartition(row, count - 1)[:count]
        nearest[index] = near[np.argsort(row[near], kind="stable")]
    return nearest, np.maximum(farthest, 1e-12)


def _graph(nearest: np.ndarray) -> sparse.csr_array:
    rows, count = nearest.shape
    ones, starts = np.ones(nearest.size, np.float32), count * np.arange(rows + 1)
    return sparse.csr_array((ones, nearest.flatten(), starts), (rows, rows))


def _reciprocal_sets(nearest: np.ndarray) -> sparse.csr_array:
    """Eq. 3 and 4 of that paper: mutual neighbours, and those of theirs that mostly are too."""
    full, half = (graph * graph.T for graph in (_graph(nearest), _graph(nearest[:, : K1 // 2 + 1])))
    shared = ((full @ half) * full).tocsr()
    shared.data = (3 * shared.data > 2 * half.sum(1)[shared.indices]).astype(np.float32)
    return ((full + shared @ half) > 0).tocsr()


def reranked_rows(query: np.ndarray, gallery: np.ndarray) -> Iterator[np.ndarray]:
    """Each query's new distances to the gallery."""
    features = np.vstack([query, gallery])
    lengths = np.einsum("ij,ij->i", features, features)
    nearest, farthest = _neighbours(features, lengths)
    codes = _reciprocal_sets(nearest).astype(np.float32)
    for index, feature in enumerate(features):
        span = slice(*codes.indptr[index : index + 2])
        weights = np.exp(-np.square(features[codes.indices[span]] - feature).sum(1) / farthest[index])
        codes.data[span] = weights / weights.sum()
    codes = _graph(nearest[:, :K2]) @ codes / nearest[:, :K2].shape[1]
    by_member = codes[len(query) :].tocsc()
    for index, row in enumerate(distance_rows(query, gallery)):
        span = slice(*codes.indptr[index : index + 2])
        others = by_member[:, codes.indices[span]]
        least = np.minimum(others.data, np.repeat(codes.data[span], np.diff(others.indptr)))
        common = np.bincount(others.indices, least, len(gallery))
        yield (1 - LAMBDA) * (1 - common / (2 - common)) + LAMBDA * (row + lengths[index]) / farthest[index]
