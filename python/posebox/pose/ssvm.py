"""Eq. 8 on liblinear."""

import ctypes

import numpy as np
from liblinear.liblinearutil import parameter, problem, train
from scipy import sparse

from posebox.pose.settings import Ssvm

BIAS_SCALE = 10  # the constant feature is this large, so that the regulariser barely holds the bias back


def _solve(features: sparse.csr_matrix, labels: np.ndarray, settings: Ssvm) -> np.ndarray:
    """The unconstrained minimum: hinge loss, by dual coordinate descent."""
    options = f"-q -s 3 -e 0.001 -c {settings.c} -w1 {settings.positive_weight}"
    ctypes.CDLL(None).srand(1)  # liblinear shuffles with C's rand(), so earlier fits would change this one
    model = train(problem(labels, features), parameter(options))
    weights, _ = model.get_decfun(model.get_labels().index(1))
    return np.pad(weights, (0, features.shape[1] - len(weights)))  # it drops columns of zeros at the end


def fit(features: sparse.csr_matrix, labels: np.ndarray, floors: np.ndarray, settings: Ssvm) -> np.ndarray:
    """The weights for rows Phi, whose last column is the constant 1, and labels of +1 and -1.

    liblinear has no bounds. Columns whose weight is below its floor are dropped, the rest are fitted again
    until none is left, and the dropped weights are set to their floors.
    """
    scale = np.ones(features.shape[1])
    scale[-1] = BIAS_SCALE
    scaled = features.multiply(scale).tocsc()
    free = np.ones(features.shape[1], bool)
    while True:
        weights = floors.copy()
        weights[free] = _solve(scaled[:, free].tocsr(), labels, settings)
        violators = weights < floors
        if not violators.any():
            break
        free &= ~violators
    weights *= scale
    weights[-1] -= np.mean(features[:, ~free] @ weights[~free])  # the floors' share of a usual score
    return weights
