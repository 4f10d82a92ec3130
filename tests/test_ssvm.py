"""Eq. 8 on liblinear, against scipy's solver with real bounds."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize

from posebox.pose import ssvm
from posebox.pose.settings import Ssvm

SETTINGS = Ssvm(c=0.1)
FLOORS = np.where(np.arange(9) < 6, 0.001, -np.inf)


def problem(seed):
    """Some of the columns that must count for a pose in truth count against it."""
    rng = np.random.default_rng(seed)
    labels = np.where(np.arange(60) < 25, 1, -1)
    features = rng.normal(size=(60, 8)) + labels[:, None] * [0.6, 0.4, 0.3, -0.5, -0.3, 0, 0.4, -0.4]
    return np.column_stack([features, np.ones(60)]), labels


def objective(weights, slacks, labels):
    costs = SETTINGS.c * np.where(labels > 0, SETTINGS.positive_weight, 1)
    return (np.square(weights[:-1]).sum() + (weights[-1] / ssvm.BIAS_SCALE) ** 2) / 2 + costs @ slacks


@pytest.mark.parametrize("seed", range(5))
def test_the_objective_is_near_the_bounded_optimum(seed):
    features, labels = problem(seed)
    margins = np.column_stack([features * labels[:, None], np.eye(60)])
    exact = minimize(
        lambda x: objective(x[:9], x[9:], labels),
        np.ones(69),
        method="SLSQP",
        bounds=[(floor, None) for floor in FLOORS] + [(0, None)] * 60,
        constraints={"type": "ineq", "fun": lambda x: margins @ x - 1, "jac": lambda x: margins},
        options={"maxiter": 500, "ftol": 1e-9},
    )
    weights = ssvm.fit(sparse.csr_matrix(features), labels, FLOORS, SETTINGS)
    found = objective(weights, np.maximum(1 - labels * (features @ weights), 0), labels)
    assert exact.success
    assert weights[:6].min() == weights[3] == 0.001
    assert weights[7] < 0
    assert exact.fun - 1e-6 <= found <= 1.02 * exact.fun
