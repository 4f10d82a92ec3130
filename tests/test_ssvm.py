"""The S-SVM: liblinear against scipy's solver, and whole fits on planted score maps."""

import signal
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize

from posebox.pose import ablations, fitting, ranking, ssvm
from posebox.pose.graph import Graph
from posebox.pose.mining import Examples
from posebox.pose.score_maps import ScoreMaps
from posebox.pose.settings import Augmentation, Limb, Ssvm
from posebox.pose.skeleton import Skeleton
from posebox.pose.views import Views, make_views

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
    weights = ssvm.fit_classes(
        sparse.csr_matrix(features), labels, FLOORS, SETTINGS.c, SETTINGS.positive_weight
    )
    found = objective(weights, np.maximum(1 - labels * (features @ weights), 0), labels)
    assert exact.success
    assert weights[:6].min() == weights[3] == 0.001
    assert weights[7] < 0
    assert exact.fun - 1e-6 <= found <= 1.02 * exact.fun


@pytest.mark.parametrize("seed", range(3))
def test_margins_of_either_sign_reach_the_optimum(seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(0.3, 1, (40, 5))
    margins = rng.normal(0.5, 2, 40)
    constraints = np.column_stack([rows, np.eye(40)])
    exact = minimize(
        lambda x: x[:5] @ x[:5] / 2 + 0.3 * x[5:].sum(),
        np.ones(45),
        method="SLSQP",
        bounds=[(None, None)] * 5 + [(0, None)] * 40,
        constraints={
            "type": "ineq",
            "fun": lambda x: constraints @ x - margins,
            "jac": lambda x: constraints,
        },
        options={"maxiter": 500, "ftol": 1e-9},
    )
    found = ssvm.fit_margins(rows, margins, 0.3)
    assert exact.success
    np.testing.assert_allclose(found, exact.x[:5], atol=0.03)
    np.testing.assert_array_equal(found, ssvm.fit_margins(rows, margins, 0.3))


ENDLESS_FIT = """
import numpy as np
from scipy import sparse
from posebox.pose import ssvm

def train(*arguments):
    print("fitting", flush=True)
    while True:
        once(*arguments)

once, ssvm.train = ssvm.train, train
rng = np.random.default_rng(0)
ssvm.fit_classes(sparse.csr_matrix(rng.normal(size=(2000, 50))), rng.choice([-1, 1], 2000), np.zeros(50), 100, 1)
"""


def test_ctrl_c_ends_a_fit():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", ENDLESS_FIT], **pipes) as process:
        try:
            assert process.stdout.readline() == "fitting\n"
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.2)  # it is now within liblinear
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=120)[1].strip().endswith("KeyboardInterrupt")
        finally:
            process.kill()
    assert process.returncode == -signal.SIGINT


ARM = Skeleton.grow([Limb("shoulder", "elbow"), Limb("elbow", "wrist")], [])
STEPS = np.array([(3.0, 0), (0, 3), (-3, 0), (0, -3)])
START = Graph.starting(ARM, np.array([STEPS, -STEPS] * 2), idpr=0.3)


@dataclass
class Planted(Examples):
    """Arms whose types are sure, and whose wrist has a likelier decoy on the wrong side of the elbow."""

    decoy: float = 1.5
    seen: list[int] = field(default_factory=list)

    def person(self, view):
        self.seen.append(view)
        rng = np.random.default_rng(view)
        upper, lower = rng.integers(4, size=2)
        cells = 7 + np.array([-STEPS[upper], (0, 0), STEPS[lower]])
        unary = rng.normal(-9, 0.3, (3, 15, 15))
        for part, (x, y) in enumerate(cells.astype(int)):
            unary[part, y, x] = -3
        x, y = (7 - STEPS[lower]).astype(int)
        unary[2, y, x] = -3 + self.decoy * rng.uniform(0.5, 1.5)
        idpr = np.full((4, 4, 15, 15), -2.0)
        idpr[range(4), [upper, upper, lower, lower]] = 0
        return ScoreMaps(unary, idpr), cells


def planted(photos=10, decoy=1.5):
    """Each photo has two people, and each person three views."""
    people = np.repeat(np.arange(2 * photos), 3)
    views = Views(people, np.tile(np.eye(2), (len(people), 1, 1)), np.empty(0))
    images = [Path(f"{person % photos}.jpg") for person in range(2 * photos)]
    return Planted(SimpleNamespace(stride=1), [], views, 5, images=images, decoy=decoy)


def test_ranking_learns_to_trust_the_types_over_a_decoy():
    settings = Ssvm(objective="rank", c=1, rounds=3)
    graph, facts = fitting.fit_graph(START, planted(), [], settings, 0, None)
    assert facts["start_pcp"] < 80
    assert (facts["fit_pcp"], facts["kept"]) == (100, "fit")
    assert (facts["fit_photos"], facts["check_photos"]) == (7, 3)
    assert (graph.weights >= START.floors(settings.floor)).all()
    assert fitting.score_graphs([graph], planted(), np.arange(100, 130)) == [100]
    np.testing.assert_array_equal(
        graph.weights, fitting.fit_graph(START, planted(), [], settings, 0, None)[0].weights
    )


@pytest.mark.parametrize("objective", ["rank", "classify"])
def test_the_fit_sees_no_photo_that_checks_it(monkeypatch, objective):
    examples = planted()
    checked = []
    monkeypatch.setattr(
        fitting, "score_graphs", lambda graphs, _, views: checked.extend(views) or [0] * len(graphs)
    )
    settings = Ssvm(objective=objective, positives=30, negative_images=30, rounds=2, check_views=12)
    fitting.fit_graph(START, examples, [], settings, 0, None)
    fitted_on, checked_on = (
        {examples.images[examples.views.photo[view]] for view in views} for views in (examples.seen, checked)
    )
    assert (len(fitted_on), len(checked_on), len(fitted_on | checked_on)) == (7, 3, 10)
    assert len(examples.seen) + len(checked) == fitting.count_passes(settings)


def test_eq_8_takes_the_c_that_scores_best():
    settings = Ssvm(c=0.1, c_factors=(1e-6, 1), negative_images=30, rounds=2)
    graph, facts = fitting.fit_graph(START, planted(), [], settings, 0, None)
    assert facts["pcp_by_c"]["0.1"] == facts["fit_pcp"] > facts["pcp_by_c"]["1e-07"]
    assert (facts["c"], facts["kept"]) == (0.1, "fit")
    assert fitting.score_graphs([graph], planted(), np.arange(100, 130)) > [90]


def test_the_start_is_kept_unless_the_fit_beats_it(monkeypatch):
    settings = Ssvm(objective="rank", c=1, rounds=1)
    graph, facts = fitting.fit_graph(START, planted(decoy=-4), [], settings, 0, None)
    assert graph is START
    assert (facts["start_pcp"], facts["kept"]) == (100, "start")

    worse = Graph.starting(ARM, START.centres, idpr=0.01)
    monkeypatch.setattr(fitting, "learn_to_rank", lambda *_: worse)
    graph, facts = fitting.fit_graph(START, planted(), [], settings, 0, None)
    assert graph is START
    assert facts["fit_pcp"] < facts["start_pcp"]


def test_upright_views_are_taken_first():
    views = make_views(
        ARM, np.zeros((1, 3, 2)), np.arange(1), Augmentation(angles=18), np.random.default_rng(0)
    )
    order = fitting.upright_first(Examples(None, [], views, 5), np.arange(36))
    assert order[:7].tolist() == [8, 9, 10, 26, 27, 28, 0]  # -20, 0 and 20 degrees, as it is and flipped


def test_one_held_out_photo_keeps_the_start():
    graph, facts = fitting.fit_graph(START, planted(photos=1), [], Ssvm(), 0, None)
    assert graph is START
    assert facts["kept"] == "start"


@pytest.mark.parametrize("ablate", [ablations.without_idprs, ablations.pictorial_structure])
def test_an_ablated_graph_can_be_ranked_with_a_joint_missing(ablate):
    class Wristless(Planted):
        def person(self, view):
            maps, cells = super().person(view)
            cells[2] = np.nan if view % 2 else cells[2]
            return maps, cells

    start = ablate(START, np.array([ARM.offsets(planted().person(view)[1]) for view in range(40)]))
    graph = ranking.learn_to_rank(start, Wristless(**vars(planted())), np.arange(20), Ssvm(c=0.1, rounds=2))
    assert np.isfinite(graph.weights).all()
    assert not np.allclose(graph.weights, start.weights)
    assert graph.has_priors
