"""The S-SVM's examples: labelled poses, and for Eq. 8 the false poses that the model likes best."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from math import ceil
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.ndimage import maximum_filter

from posebox.formats.images import Size
from posebox.parallel import thread_map
from posebox.pose import ssvm
from posebox.pose.decoder import Decoder
from posebox.pose.graph import Configuration, Graph
from posebox.pose.patches import CLEARANCE
from posebox.pose.photos import Photo, cut_window, window_maps
from posebox.pose.relations import assign_types
from posebox.pose.score_maps import BARRED, ScoreMaps, Scorer
from posebox.pose.settings import Ssvm
from posebox.pose.views import Views

POSES_PER_IMAGE = 8
LATENT_OVERLAP = 0.6  # a latent part's box overlaps its label's by more than this (intersection over union)
LATENT_TYPE_RATIO = 3  # a latent type is at most this many times as far from the label as the nearest type
SCENE_SIDE = 5  # negatives are mined on windows of this many person sizes


@dataclass
class Examples:
    """Score maps of validation views and of scenes without people, at the scale that the net knows."""

    scorer: Scorer
    photos: Sequence[Photo]
    views: Views
    person_size: float
    frame: Size | None = None  # the size of every photo, if the model is one for tight crops
    images: Sequence[Path] = ()  # the file of each of `photos`; several people may share one

    def person(self, view: int) -> tuple[ScoreMaps, np.ndarray]:
        """The maps of a window round one view's person, and the parts' true positions in cells."""
        photo = self.photos[self.views.photo[view]]
        matrix = self.views.matrix[view]
        parts = photo.locate(self.views.parts[view]) @ matrix.T
        low, high = np.nanmin(parts, 0), np.nanmax(parts, 0)
        side = int((high - low).max() + self.person_size)
        size = self.frame or (side, side)
        half = np.subtract(size, 1) / 2
        middle = matrix @ half if self.frame else (low + high) / 2
        window = cut_window(photo.pixels, window_maps(np.linalg.solve(matrix, middle), matrix, size), size)
        return self.scorer(window), self.scorer.to_cells(parts - middle + half)

    def misplaced(self, view: int) -> ScoreMaps:
        """The maps of a view, with every part barred from where it really is."""
        maps, cells = self.person(view)
        maps.unary[np.hypot(*self.gaps(maps, cells)) < CLEARANCE] = BARRED
        return maps

    def gaps(self, maps: ScoreMaps, cells: np.ndarray) -> np.ndarray:
        """How far each cell is from each part, in person sizes: (x, y) x parts x rows x columns."""
        grid = np.indices(maps.unary.shape[1:])[::-1, None]
        return np.abs(grid - cells.T[..., None, None]) * self.scorer.stride / self.person_size

    def annotated(self, graph: Graph, view: int) -> np.ndarray:
        """Phi of a view's labels: each part in its nearest cell, each edge of its nearest type."""
        maps, cells = self.person(view)
        if np.isnan(cells).any():  # the model fills in the missing joints
            return self.latent(graph, view)
        types = assign_types(graph.skeleton.offsets(cells)[None], graph.centres)[0]
        return graph.features(graph.select_terms(maps), Configuration(np.rint(cells).astype(int), types))

    def latent(self, graph: Graph, view: int) -> np.ndarray:
        """Phi of the best pose that is close to a view's labels, as in the authors' release."""
        maps, cells = self.person(view)
        shared = np.maximum(1 - self.gaps(maps, cells), 0).prod(0)  # the area that two parts' boxes share
        distances = np.linalg.norm(graph.skeleton.offsets(cells)[:, None] - graph.centres, axis=-1)
        far = distances > LATENT_TYPE_RATIO * distances.min(1, keepdims=True)
        maps = graph.select_terms(maps)
        allowed = ScoreMaps(  # a comparison with a missing joint is false, and so bars nothing
            np.where(shared / (2 - shared) <= LATENT_OVERLAP, BARRED, maps.unary),
            np.where(far[..., None, None], BARRED, maps.idpr),
        )
        return graph.features(maps, Decoder(graph).decode(allowed)[1])

    def scene(self, image: np.ndarray, rng: np.random.Generator) -> ScoreMaps:
        """The maps of a random window of an image."""
        side = int(SCENE_SIDE * self.person_size)
        top, left = rng.integers(np.maximum(np.array(image.shape[:2]) - side, 0) + 1)
        return self.scorer(image[top : top + side, left : left + side])


def mine(decoder: Decoder, maps: ScoreMaps) -> list[np.ndarray]:
    """Phi of the best few poses whose roots are apart."""
    maps = decoder.graph.select_terms(maps)
    subtree = decoder.subtree_scores(maps)
    peaks = np.flatnonzero(subtree[0] == maximum_filter(subtree[0], 3))
    roots = peaks[np.argsort(-subtree[0].ravel()[peaks], kind="stable")[:POSES_PER_IMAGE]]
    return [decoder.graph.features(maps, decoder.backtrack(maps, subtree, root)) for root in roots]


def learn_to_classify(
    start: Graph, positives: Iterable[np.ndarray], negatives: Iterable[ScoreMaps], count: int, settings: Ssvm
) -> tuple[dict[float, Graph], int]:
    """Eq. 8's graph for each C that the settings try, and the number of negatives mined.

    `count` images are mined in rounds, with a fit at `settings.c` after each. Every C then gets them all.
    """
    rows = [sparse.csr_matrix(phi) for phi in positives]
    known = len(rows)
    floors = start.floors(settings.floor)

    def fit(c: float) -> Graph:
        labels = np.where(np.arange(len(rows)) < known, 1, -1)
        weights = ssvm.fit_classes(sparse.vstack(rows, "csr"), labels, floors, c, settings.positive_weight)
        return replace(start, weights=weights)

    decoder = Decoder(start)
    remaining = iter(negatives)
    in_round = ceil(count / settings.rounds)
    for mined in range(0, count, in_round):
        if mined:
            decoder = Decoder(fit(settings.c))
        for phis in thread_map(partial(mine, decoder), islice(remaining, in_round)):
            rows += map(sparse.csr_matrix, phis)
    values = (float(f"{settings.c * factor:g}") for factor in settings.c_factors)  # rounded, for the record
    return {c: fit(c) for c in values}, len(rows) - known
