"""The graphs that leave something out of Eq. 3 (Table 4 and section 2.2), before the S-SVM."""

from dataclasses import replace

import numpy as np

from posebox.pose.graph import START, Graph
from posebox.pose.relations import assign_types

ROUNDING = 1 / 6  # the variance that putting two parts in cells adds to their offset


def without_idprs(full: Graph, offsets: np.ndarray) -> Graph:
    """A prior in place of each IDPR term, which starts from how many N x edges x 2 offsets have its type."""
    types = assign_types(offsets, full.centres)
    counts = 1 + (types[..., None] == np.arange(full.centres.shape[1])).sum(0)
    priors = START * np.log(counts / counts.sum(1, keepdims=True))
    return replace(full, weights=np.r_[full.weights[:-1], priors.ravel(), full.weights[-1]], has_priors=True)


def pictorial_structure(full: Graph, offsets: np.ndarray) -> Graph:
    """One type. Its spring starts as much looser than the full graph's as its offsets vary more."""
    own = full.centres[np.arange(len(full.centres)), assign_types(offsets, full.centres)]
    looser = (np.nanvar(offsets, 0) + ROUNDING) / (np.nanvar(offsets - own, 0) + ROUNDING)
    graph = without_idprs(Graph.starting(full.skeleton, np.nanmean(offsets, 0)[:, None]), offsets)
    graph.split(graph.weights).deformation[:, 0, :, 0] = (
        full.split(full.weights).deformation[:, 0, :, 0] / looser
    )
    return graph


def unary_only(full: Graph, offsets: np.ndarray) -> Graph:
    """No springs at all, so that each part goes to its own best cell."""
    graph = pictorial_structure(full, offsets)
    graph.split(graph.weights).deformation[:] = 0
    return graph
