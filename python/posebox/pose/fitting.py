"""Learning a graph's weights on the held-out photos."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from posebox.parallel import thread_map
from posebox.pose.graph import Graph
from posebox.pose.mining import Examples, learn_weights
from posebox.pose.photos import read_scene
from posebox.pose.score_maps import ScoreMaps
from posebox.pose.settings import Ssvm
from posebox.progress import track


def _negatives(
    examples: Examples, scenes: Sequence[Path], settings: Ssvm, count: int, seed: int
) -> Iterator[ScoreMaps]:
    def draw(rng: np.random.Generator) -> ScoreMaps:
        if scenes and rng.random() >= settings.negatives_from_photos:
            return examples.scene(read_scene(scenes[int(rng.integers(len(scenes)))]), rng)
        return examples.misplaced(int(rng.integers(len(examples.views))))

    return thread_map(draw, np.random.default_rng([seed, *b"negatives"]).spawn(count))


def fit_graph(
    start: Graph, examples: Examples, scenes: Sequence[Path], settings: Ssvm, seed: int, limit: int | None
) -> tuple[Graph, dict[str, Any]]:
    """Learn a graph's weights by Eq. 8. Also gives the facts that a model's record keeps about the fit."""
    order = np.random.default_rng([seed, *b"positives"]).permutation(len(examples.views))
    views = order[: settings.positives][:limit]
    count = min(settings.negative_images, limit or settings.negative_images)
    phis = thread_map(partial(examples.latent if settings.latent else examples.annotated, start), views)
    positives = list(track(phis, "positives", len(views)))
    negatives = track(_negatives(examples, scenes, settings, count, seed), "mining", count)
    graph, mined = learn_weights(start, positives, negatives, count, settings)
    return graph, {"positives": len(views), "negatives": mined}
