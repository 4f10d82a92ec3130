"""The S-SVM's two objectives on liblinear: Eq. 8, and a margin of its own for each row."""

import ctypes
import sys
from concurrent.futures import Future
from threading import Thread

import numpy as np
from liblinear.liblinearutil import parameter, problem, train
from scipy import sparse

BIAS_SCALE = 10  # the constant feature is this large, so that the regulariser barely holds the bias back


def _train(features: sparse.csr_matrix, targets: np.ndarray, options: str) -> np.ndarray:
    """Run liblinear. Gives the weights of a regression, or those that score the class +1."""
    # liblinear shuffles with C's rand(), so without this an earlier fit would change this one.
    ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).srand(1)
    model = train(problem(targets, features), parameter(f"-q {options}"))
    weights, _ = model.get_decfun(0 if model.is_regression_model() else model.get_labels().index(1))
    return np.pad(weights, (0, features.shape[1] - len(weights)))  # it drops columns of zeros at the end


def _solve(features: sparse.csr_matrix, targets: np.ndarray, options: str) -> np.ndarray:
    """`_train` in a thread that the process need not wait for.

    In the main thread, Ctrl-C would wait until liblinear next called Python to print, and be lost there.
    """
    result: Future[np.ndarray] = Future()

    def work() -> None:
        try:
            result.set_result(_train(features, targets, options))
        except Exception as error:
            result.set_exception(error)

    Thread(target=work, daemon=True).start()
    return result.result()


def fit_classes(
    features: sparse.csr_matrix, labels: np.ndarray, floors: np.ndarray, c: float, positive_weight: float
) -> np.ndarray:
    """Eq. 8's weights for rows Phi, whose last column is the constant 1, and labels of +1 and -1.

    liblinear has no bounds. Columns whose weight is below its floor are dropped, the rest are fitted again
    until none is left, and the dropped weights are set to their floors.
    """
    options = f"-s 3 -e 0.001 -c {c} -w1 {positive_weight}"  # the hinge loss, by dual coordinate descent
    scale = np.ones(features.shape[1])
    scale[-1] = BIAS_SCALE
    scaled = features.multiply(scale).tocsc()
    free = np.ones(features.shape[1], bool)
    while True:
        weights = floors.copy()
        weights[free] = _solve(scaled[:, free].tocsr(), labels, options)
        violators = weights < floors
        if not violators.any():
            break
        free &= ~violators
    weights *= scale
    weights[-1] -= np.mean(features[:, ~free] @ weights[~free])  # the floors' share of a usual score
    return weights


def fit_margins(rows: np.ndarray, margins: np.ndarray, c: float) -> np.ndarray:
    """The z that minimises z.z / 2 + c * sum(max(0, margin - row.z)).

    liblinear's classifiers have one margin for all rows. Its regression has a target for each, and charges
    for a prediction that is more than p below or above it. A target p above the margin gives the hinge that
    is wanted, and p is so large that no prediction reaches the other.
    """
    longest = np.sqrt(2 * c * np.maximum(margins, 0).sum())  # a longer z costs more than z = 0 does
    p = 1 + longest * np.linalg.norm(rows, axis=1).max() + np.abs(margins).max()
    return _solve(sparse.csr_matrix(rows), margins + p, f"-s 13 -e 0.001 -c {c} -p {p}")
