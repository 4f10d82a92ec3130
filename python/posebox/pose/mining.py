"""The S-SVM's examples: annotated poses, and the wrong poses that the model likes best."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.ndimage import maximum_filter

from posebox.formats.images import Size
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
LATENT_OVERLAP, LATENT_TYPE_RATIO = 0.6, 3
SCENE_SIDE = 5  # negatives are mined on windows of this many person sizes


@dataclass
class Examples:
    """Score maps of validation views and of scenes without people, at the scale that the net knows."""

    scorer: Scorer
    photos: Sequence[Photo]
    views: Views
    person_size: float
    frame: Size | None = None  # the size of every photo, if the model is one for tight crops

    def person(self, view: int) -> tuple[ScoreMaps, np.ndarray]:
        """The maps of a window round one view's person, and the parts' true positions in cells."""
        photo, matrix = self.photos[self.views.photo[view]], self.views.matrix[view]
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
        maps.unary[np.hypot(*self._gaps(maps, cells)) < CLEARANCE] = BARRED
        return maps

    def _gaps(self, maps: ScoreMaps, cells: np.ndarray) -> np.ndarray:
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
        shared = np.maximum(1 - self._gaps(maps, cells), 0).prod(0)  # the area that two parts' boxes share
        distances = np.linalg.norm(graph.skeleton.offsets(cells)[:, None] - graph.centres, axis=-1)
        far, maps = distances > LATENT_TYPE_RATIO * distances.min(1, keepdims=True), graph.select_terms(maps)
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


def mine(decoder: Decoder, maps: ScoreMaps) -> Iterator[np.ndarray]:
    """Phi of the best few poses whose roots are apart."""
    subtree = decoder.subtree_scores(maps)
    peaks = np.flatnonzero(subtree[0] == maximum_filter(subtree[0], 3))
    for root in peaks[np.argsort(-subtree[0].ravel()[peaks], kind="stable")[:POSES_PER_IMAGE]]:
        yield decoder.graph.features(maps, decoder.backtrack(maps, subtree, root))


def learn_weights(
    graph: Graph, positives: Iterable[np.ndarray], negatives: Iterable[ScoreMaps], count: int, settings: Ssvm
) -> tuple[Graph, int]:
    """Mine `count` images in rounds, with a fit after each. Also gives the number of negatives mined."""
    rows = [sparse.csr_matrix(phi) for phi in positives]
    known, decoder = len(rows), Decoder(graph)
    floors = np.where(graph.must_be_positive(), settings.floor * graph.weights, -np.inf)
    fit_after = {-(-count * (i + 1) // settings.rounds) for i in range(settings.rounds)}
    for seen, maps in enumerate(negatives, start=1):
        rows += map(sparse.csr_matrix, mine(decoder, graph.select_terms(maps)))
        if seen in fit_after:
            labels = np.where(np.arange(len(rows)) < known, 1, -1)
            weights = ssvm.fit(sparse.vstack(rows, "csr"), labels, floors, settings)
            decoder = Decoder(replace(graph, weights=weights))
    return decoder.graph, len(rows) - known
