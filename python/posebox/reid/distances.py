"""Euclidean distances between features, without holding them all."""

from collections.abc import Iterator

import numpy as np

_BLOCK_DISTANCES = 1 << 23
_LEAST_ROWS = 128  # with fewer rows, the product would wait on memory


def distance_rows(query: np.ndarray, gallery: np.ndarray) -> Iterator[np.ndarray]:
    """Each query's squared distances to the gallery, less its own squared length, a block at a time."""
    lengths = np.einsum("ij,ij->i", gallery, gallery)
    rows = max(_LEAST_ROWS, _BLOCK_DISTANCES // len(gallery))
    for start in range(0, len(query), rows):
        block = (-2 * query[start : start + rows]) @ gallery.T
        block += lengths
        yield from block
