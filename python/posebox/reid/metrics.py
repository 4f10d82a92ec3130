"""Euclidean ranking, and Market-1501's CMC and mAP."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from posebox.compiling import compiled
from posebox.datasets.records import DISTRACTOR, JUNK
from posebox.reid.distances import distance_rows

RANKS = (1, 5, 10, 20)


@dataclass(frozen=True)
class Labelled:
    """Parallel arrays: N x width features, and N identities and cameras."""

    features: np.ndarray
    identities: np.ndarray
    cameras: np.ndarray


def good_and_junk(identity: int, camera: int, gallery: Labelled) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the true matches, from other cameras, and of what is left out of the ranking."""
    same = (gallery.identities == identity) & (identity != DISTRACTOR)
    junk = (same & (gallery.cameras == camera)) | (gallery.identities == JUNK)
    return same & ~junk, junk


@compiled()
def match_ranks(distances: np.ndarray, good: np.ndarray, junk: np.ndarray) -> np.ndarray:
    """The 1-based ranks of the true matches once junk is removed. Ties keep the gallery's order.

    Only the matches are sorted. Every other crop is counted in the gap between the two that it falls in.
    """
    matches = np.flatnonzero(good)
    matches = matches[np.argsort(distances[matches], kind="mergesort")]
    bars, counts = distances[matches], np.zeros(len(matches) + 1, np.int64)
    for index in range(len(distances) if len(matches) else 0):
        distance = distances[index]
        if distance <= bars[-1] and not junk[index]:
            gap = 0
            for match in range(len(bars)):  # there are few
                gap += (bars[match] < distance) | ((bars[match] == distance) & (matches[match] < index))
            counts[gap] += 1
    return np.cumsum(counts[:-1])


def average_precisions(ranks: np.ndarray) -> tuple[float, float]:
    """Market-1501's own trapezoid AP, and the step AP that torchreid and others report."""
    hits = np.arange(1, len(ranks) + 1)
    at, before = hits / ranks, np.where(ranks > 1, (hits - 1) / np.maximum(ranks - 1, 1), 1)
    return float(np.mean((at + before) / 2)), float(at.mean())


def rank_queries(
    query: Labelled, gallery: Labelled, rows: Iterable[np.ndarray] | None = None
) -> list[np.ndarray]:
    """`match_ranks` for each query, by Euclidean distance or these rows; empty for one with no true match."""
    each = zip(
        rows or distance_rows(query.features, gallery.features), query.identities, query.cameras, strict=True
    )
    return [match_ranks(row, *good_and_junk(identity, camera, gallery)) for row, identity, camera in each]


def cmc_curve(ranks: list[np.ndarray]) -> list[float]:
    """The percentage of queries that have a match within each of the first 20 ranks."""
    first = np.array([each[0] for each in ranks])
    return [round(100 * float(np.mean(first <= rank)), 2) for rank in range(1, 21)]


def score_ranks(ranks: list[np.ndarray]) -> dict[str, float]:
    """CMC and mAP in percent. Every query needs a match."""
    first = np.array([each[0] for each in ranks])
    trapezoid, step = 100 * np.mean([average_precisions(each) for each in ranks], axis=0)
    cmc = {f"rank{rank}": 100 * float(np.mean(first <= rank)) for rank in RANKS}
    return {**cmc, "map": float(trapezoid), "map_step": float(step)}
