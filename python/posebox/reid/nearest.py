"""Searching a features file of any size, a block at a time."""

from pathlib import Path

import numpy as np

from posebox.reid.distances import distance_rows
from posebox.reid.features import open_features, read_block

BLOCK_VALUES = 1 << 24  # of the gallery's features, held at once


def _merge(rows: np.ndarray, squares: np.ndarray, start: int, found: np.ndarray) -> None:
    """Take a block's distances into one query's best so far, in place."""
    count = min(len(rows), len(found))
    bar = squares[-1] if np.isfinite(squares[-1]) else np.partition(found, count - 1)[count - 1]
    near = np.flatnonzero(found <= bar)
    if len(near):
        merged = np.concatenate([squares, found[near]])
        order = np.argsort(merged, kind="stable")[: len(rows)]
        rows[:] = np.concatenate([rows, start + near])[order]
        squares[:] = merged[order]


def nearest(queries: np.ndarray, gallery: Path, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each query's `count` nearest rows of a gallery, their distances, and the mean of all its rows.

    Ties keep the gallery's order.
    """
    with open_features(gallery) as file:
        total, width = file["features"].shape
    step = max(1, BLOCK_VALUES // width)
    rows = np.zeros((len(queries), min(count, total)), int)
    squares = np.full(rows.shape, np.inf, np.float32)
    mean = np.zeros(width)
    for start in range(0, total, step):
        block = read_block(gallery, slice(start, start + step))
        mean += block.sum(0) / total
        for index, found in enumerate(distance_rows(queries, block)):
            _merge(rows[index], squares[index], start, found)
    squares += np.einsum("ij,ij->i", queries, queries)[:, None]
    return rows, np.sqrt(np.maximum(squares, 0)), mean
