"""The types of pairwise relation: k-means on each directed edge's relative positions (section 4)."""

import warnings

import numpy as np
from scipy.cluster.vq import kmeans2, vq

from posebox.errors import PoseboxError
from posebox.pose.settings import Types
from posebox.progress import track


def cluster(points: np.ndarray, settings: Types, rng: np.random.Generator) -> np.ndarray:
    """The centres with the least summed squared distance, over several starts."""
    points = points[np.isfinite(points).all(1)]
    if len(np.unique(points, axis=0)) < settings.count:
        raise PoseboxError(f"there are too few different poses for {settings.count} types; use more images")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")  # such a start loses to the others
        starts = [
            kmeans2(points, settings.count, 25, minit="++", seed=rng)[0] for _ in range(settings.restarts)
        ]
    return min(starts, key=lambda centres: np.square(vq(points, centres)[1]).sum())


def learn_types(offsets: np.ndarray, settings: Types, rng: np.random.Generator) -> np.ndarray:
    """From N x edges x 2 relative positions to edges x T x 2 centres, the paper's r."""
    by_edge = np.ascontiguousarray(offsets.swapaxes(0, 1))
    return np.stack([cluster(points, settings, rng) for points in track(by_edge, "k-means")])


def assign_types(offsets: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The nearest centre to each of N x edges x 2 relative positions; -1 for a missing one."""
    nearest = [np.square(block[:, :, None] - centres).sum(-1).argmin(-1) for block in _blocks(offsets)]
    return np.where(np.isfinite(offsets).all(-1), np.concatenate(nearest), -1)


def _blocks(array: np.ndarray) -> list[np.ndarray]:
    return np.array_split(array, len(array) // 1024 + 1)
