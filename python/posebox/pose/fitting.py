"""Learning a graph's weights on some held-out photos, and checking them on the rest."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from posebox.parallel import thread_map
from posebox.pose.decoder import Decoder
from posebox.pose.graph import Graph
from posebox.pose.metrics import distance, share_within
from posebox.pose.mining import Examples, learn_to_classify
from posebox.pose.photos import read_scene
from posebox.pose.ranking import learn_to_rank
from posebox.pose.score_maps import ScoreMaps
from posebox.pose.settings import Ssvm
from posebox.pose.views import hold_out
from posebox.progress import log, track

UPRIGHT = np.radians(30)  # a view that is turned less than this is like the photos that a model will meet


def count_passes(settings: Ssvm) -> int:
    """The most windows, each about the size of a person, that `fit_graph` runs the net on."""
    negatives = settings.negative_images if settings.objective == "classify" else 0
    return settings.positives + negatives + settings.check_views


def photo_numbers(examples: Examples) -> np.ndarray:
    """For each view, a number from 0 that it shares with all the views of its photo."""
    people = examples.views.photo
    names = [str(examples.images[person]) for person in people] if examples.images else people
    return np.unique(names, return_inverse=True)[1]


def split_views(photos: np.ndarray, share: float, rng: np.random.Generator) -> list[np.ndarray]:
    """The views to fit on and the views to check on, each in random order. No photo has views in both."""
    sides = hold_out(photos.max() + 1, share, rng)
    return [rng.permutation(np.flatnonzero(np.isin(photos, side))) for side in sides]


def upright_first(examples: Examples, views: np.ndarray) -> np.ndarray:
    """The same views, with the upright ones before those that are turned further."""
    across, down = examples.views.matrix[views, :, 1].T  # the photo's downward direction in each view
    return views[np.argsort(np.abs(np.arctan2(across, down)) > UPRIGHT, kind="stable")]


def score_graphs(graphs: Sequence[Graph], examples: Examples, views: np.ndarray) -> list[float]:
    """Each graph's strict PCP on some views, over the limbs of its tree. The net runs once for them all."""
    skeleton = graphs[0].skeleton
    ends = np.array(skeleton.joint_parts)[skeleton.limbs]  # limbs x 2 parts
    decoders = [Decoder(graph) for graph in graphs]

    def measure(view: int) -> tuple[np.ndarray, np.ndarray]:
        """The error of each graph's limbs at their worse end, and the true limbs' lengths."""
        maps, cells = examples.person(view)
        found = np.array([each.decode(each.graph.select_terms(maps))[1].cells for each in decoders])
        errors = distance(found, cells)[:, ends].max(-1)
        return errors, distance(cells[ends[:, 0]], cells[ends[:, 1]])

    measured = track(thread_map(measure, views), "checking", len(views))
    errors, lengths = map(np.array, zip(*measured, strict=True))
    return [share_within(errors[:, index], lengths / 2) for index in range(len(graphs))]


def _negatives(
    examples: Examples,
    views: np.ndarray,
    scenes: Sequence[Path],
    settings: Ssvm,
    rngs: list[np.random.Generator],
) -> Iterator[ScoreMaps]:
    """For each generator, the maps of a scene without people, or of a view whose true pose is barred."""

    def draw(rng: np.random.Generator) -> ScoreMaps:
        if scenes and rng.random() >= settings.negatives_from_photos:
            return examples.scene(read_scene(scenes[int(rng.integers(len(scenes)))]), rng)
        return examples.misplaced(int(rng.choice(views)))

    return thread_map(draw, rngs)


def _fit_equation_8(
    start: Graph,
    examples: Examples,
    views: np.ndarray,
    scenes: Sequence[Path],
    settings: Ssvm,
    rngs: list[np.random.Generator],
) -> tuple[dict[float, Graph], dict[str, Any]]:
    """A graph for each C that is tried, and facts about the negatives."""
    positive = partial(examples.latent if settings.latent else examples.annotated, start)
    positives = list(track(thread_map(positive, views), "positives", len(views)))
    negatives = track(_negatives(examples, views, scenes, settings, rngs), "mining", len(rngs))
    graphs, mined = learn_to_classify(start, positives, negatives, len(rngs), settings)
    return graphs, {"negatives": mined, "person_free_images": len(scenes)}


def fit_graph(
    start: Graph, examples: Examples, scenes: Sequence[Path], settings: Ssvm, seed: int, limit: int | None
) -> tuple[Graph, dict[str, Any]]:
    """The fitted graph if it beats `start` on photos that it was not fitted on, and otherwise `start`.

    Also gives the facts that a model's record keeps: both scores, and which graph was kept.
    """
    rng = np.random.default_rng([seed, *b"ssvm"])
    photos = photo_numbers(examples)
    to_fit, to_check = split_views(photos, settings.check_share, rng)
    to_fit = to_fit[: settings.positives][:limit]
    to_check = upright_first(examples, to_check)[: settings.check_views][:limit]
    facts: dict[str, Any] = {"objective": settings.objective, "positives": len(to_fit)}
    if not len(to_fit):
        log.info("Too few photos are held out to fit and check the S-SVM, so the start is kept")
        return start, facts | {"kept": "start"}

    if settings.objective == "rank":
        graphs = {settings.c: learn_to_rank(start, examples, to_fit, settings)}
    else:
        rngs = rng.spawn(settings.negative_images)[:limit]
        graphs, about_negatives = _fit_equation_8(start, examples, to_fit, scenes, settings, rngs)
        facts |= about_negatives

    start_score, *scores = score_graphs([start, *graphs.values()], examples, to_check)
    by_c = dict(zip(graphs, scores, strict=True))
    c = max(by_c, key=by_c.__getitem__)
    is_better = by_c[c] > start_score
    facts |= {
        "fit_photos": len(np.unique(photos[to_fit])),
        "check_photos": len(np.unique(photos[to_check])),
        "check_views": len(to_check),
        "c": c,
        "pcp_by_c": {f"{each:g}": round(score, 2) for each, score in by_c.items()},
        "start_pcp": round(start_score, 2),
        "fit_pcp": round(by_c[c], 2),
        "kept": "fit" if is_better else "start",
    }
    log.info(
        "Strict PCP on %d held-out photos: %.2f at the start, %.2f with the fit. The %s is kept.",
        *(facts["check_photos"], start_score, by_c[c], facts["kept"]),
    )
    return graphs[c] if is_better else start, facts
