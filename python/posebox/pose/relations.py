"""The types of pairwise relation: k-means on each directed edge's relative positions (section 4)."""

import numpy as np

from posebox.errors import PoseboxError
from posebox.parallel import thread_map
from posebox.pose import kmeans
from posebox.pose.settings import Types
from posebox.progress import track


def learn_types(offsets: np.ndarray, settings: Types, rng: np.random.Generator) -> np.ndarray:
    """From N x edges x 2 relative positions to edges x T x 2 centres, the paper's r."""
    known = np.isfinite(offsets).all(-1)
    points = [offsets[known[:, edge], edge] for edge in range(offsets.shape[1])]
    if any(len(np.unique(x + 1j * y)) < settings.count for x, y in map(np.transpose, points)):
        raise PoseboxError(f"there are too few different poses for {settings.count} types; use more images")
    # Every start is drawn first, so that the number of threads cannot change the result.
    starts = [
        [kmeans.draw_start(len(each), settings.count, rng) for _ in range(settings.restarts)]
        for each in points
    ]
    edges = range(len(points))
    centres = thread_map(lambda edge: kmeans.cluster(points[edge], starts[edge]), edges)
    return np.stack(list(track(centres, "k-means", len(edges))))


def assign_types(offsets: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The nearest centre to each of N x edges x 2 relative positions; -1 for a missing one."""
    nearest = [np.square(block[:, :, None] - centres).sum(-1).argmin(-1) for block in _blocks(offsets)]
    return np.where(np.isfinite(offsets).all(-1), np.concatenate(nearest), -1)


def _blocks(array: np.ndarray) -> list[np.ndarray]:
    return np.array_split(array, len(array) // 1024 + 1)
