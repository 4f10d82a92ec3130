"""How the benchmarks other than Market-1501 draw their galleries, and Market's multi-query."""

from collections.abc import Callable, Iterable

import numpy as np

from posebox.reid.distances import distance_rows
from posebox.reid.embedder import to_descriptor
from posebox.reid.metrics import Labelled, rank_queries

VIPER_SPLITS, CUHK03_DRAWS = 10, 100
Learner = Callable[[np.ndarray], np.ndarray]  # from the training people's indices to every image's features


def viper_ranks(learn: Learner, people: int, seed: int = 0) -> list[np.ndarray]:
    """Half the people train, and the rest's images from camera A look for theirs from camera B.

    The images are camera A's and then B's, each in the people's order.
    """
    ranks = []
    for rng in np.random.default_rng(seed).spawn(VIPER_SPLITS):
        train, test = np.split(rng.permutation(people), [people // 2])
        views = np.split(learn(train), 2)
        query, gallery = (Labelled(views[c][test], test + 1, np.full(len(test), c)) for c in (0, 1))
        ranks += rank_queries(query, gallery)
    return ranks


def single_shot_ranks(
    query: Labelled, gallery: Labelled, rows: Iterable[np.ndarray] | None = None
) -> list[np.ndarray]:
    """CUHK03's: each query's rank in many galleries, each of one random image of every person."""
    rng, people = np.random.default_rng(0), np.unique(gallery.identities)
    drawn = np.array(
        [rng.choice(np.flatnonzero(gallery.identities == each), CUHK03_DRAWS) for each in people]
    )
    ranks: list[np.ndarray] = []
    for row, own in zip(
        rows or distance_rows(query.features, gallery.features),
        np.searchsorted(people, query.identities),
        strict=True,
    ):
        ranks += [*(np.argsort(row[drawn], 0, kind="stable") == own).argmax(0)[:, None] + 1]
    return ranks


def pool_queries(query: Labelled, boxes: Labelled) -> Labelled:
    """Multi-query: in each query's place, the mean of all the boxes of its person and camera."""
    pooled = query.features.copy()
    for row, (identity, camera) in enumerate(zip(query.identities, query.cameras, strict=True)):
        if (same := (boxes.identities == identity) & (boxes.cameras == camera)).any():
            pooled[row] = boxes.features[same].mean(0)
    return Labelled(to_descriptor(pooled, relu=False), query.identities, query.cameras)
