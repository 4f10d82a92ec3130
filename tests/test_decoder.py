"""The tree decoder against brute force, with Eq. 3 written out again from the paper."""

from itertools import product

import numpy as np
import pytest

from helpers import ROOT
from posebox.pose import decoder as decoder_module
from posebox.pose import max_plus, plain_max_plus
from posebox.pose.ablations import unary_only, without_idprs
from posebox.pose.decoder import Decoder
from posebox.pose.graph import Graph
from posebox.pose.score_maps import ScoreMaps
from posebox.pose.skeleton import FULL_BODY, Skeleton


@pytest.fixture(autouse=True)
def compiled_passes(monkeypatch):
    """One test holds numpy's passes to the compiled ones, and the rest hold those to brute force."""
    monkeypatch.setattr(decoder_module, "PASSES", decoder_module.Passes(0))


def random_problem(rng, skeleton, types, grid, priors=False):
    edges = len(skeleton.edges)
    graph = Graph.starting(skeleton, rng.normal(0, 1.5, (edges, types, 2)))
    if priors:
        graph = without_idprs(graph, rng.normal(size=(9, edges, 2)))
    weights = rng.normal(0, 0.5, len(graph.weights))
    graph.weights[:] = np.where(graph.must_be_positive(), np.abs(weights) + 0.01, weights)
    shapes = (len(skeleton.parts), *grid), (edges, types, *grid)
    return graph, ScoreMaps(*(-rng.exponential(2, shape).astype(np.float32) for shape in shapes))


def brute_force(graph, maps):
    """The best score for each root cell. Given the cells, each directed edge's type is a free choice."""
    w, (rows, columns) = graph.split(graph.weights), maps.unary.shape[1:]
    best = np.full((rows, columns), -np.inf)
    for cells in product(product(range(rows), range(columns)), repeat=len(maps.unary)):
        score = w.bias[0] + sum(w.unary[i] * maps.unary[i][cell] for i, cell in enumerate(cells))
        for edge, (i, j) in enumerate(graph.skeleton.edges):
            dx, dy = (np.subtract(cells[j], cells[i])[::-1] - graph.centres[edge]).T
            cost = (w.deformation[edge].reshape(-1, 4) * np.column_stack([dx**2, dx, dy**2, dy])).sum(1)
            relation = w.priors[edge] if graph.has_priors else w.idpr[edge] * maps.idpr[edge][:, *cells[i]]
            score += (relation - cost).max()
        best[cells[0]] = max(best[cells[0]], score)
    return best


@pytest.mark.parametrize("seed", range(20))
def test_the_best_score_is_that_of_brute_force(seed):
    rng = np.random.default_rng(seed)
    parts = int(rng.integers(2, 5))
    parents = (-1, *(int(rng.integers(child)) for child in range(1, parts)))
    skeleton = Skeleton((), (("", "", 0),) * parts, parents)
    grid = rng.permutation([rng.integers(1, 3), rng.integers(1, {2: 12, 3: 6, 4: 4}[parts])])
    graph, maps = random_problem(rng, skeleton, int(rng.integers(1, 8)), grid, priors=seed % 4 == 0)
    decoder, expected, maps = Decoder(graph), brute_force(graph, maps), graph.select_terms(maps)
    np.testing.assert_allclose(decoder.subtree_scores(maps)[0], expected, rtol=1e-5, atol=1e-4)
    assert graph.weights @ graph.features(maps, decoder.decode(maps)[1]) == pytest.approx(
        expected.max(), abs=1e-4
    )


@pytest.mark.parametrize("types, grid", [(11, (13, 21)), (1, (9, 4)), (13, (1, 1))])
def test_the_score_is_the_product_of_w_and_phi(types, grid):
    graph, maps = random_problem(np.random.default_rng(types), FULL_BODY, types, grid)
    decoder = Decoder(graph)
    subtree = decoder.subtree_scores(maps)
    for root in {0, subtree[0].argmax(), subtree[0].size - 1}:
        phi = graph.features(maps, decoder.backtrack(maps, subtree, root))
        assert graph.weights @ phi == pytest.approx(subtree[0].flat[root], rel=1e-5)


def test_unary_only_puts_each_part_in_its_own_best_cell():
    rng = np.random.default_rng(0)
    full, maps = random_problem(rng, FULL_BODY, 3, (5, 7))
    graph = unary_only(full, rng.normal(size=(20, 50, 2)))
    x, y = Decoder(graph).decode(graph.select_terms(maps))[1].cells.T
    np.testing.assert_array_equal(7 * y + x, maps.unary.reshape(26, -1).argmax(1))


@pytest.mark.parametrize("seed", range(12))
def test_the_bounds_lose_nothing_that_the_textbook_finds(monkeypatch, seed):
    """From flat maps, where the bounds cut little, to peaked ones, where they cut nearly all."""
    monkeypatch.syspath_prepend(ROOT / "bench")
    from textbook import TextbookDecoder

    rng = np.random.default_rng(seed)
    types, size = rng.integers(1, 6), rng.integers(1, 30, 2)
    graph = Graph.starting(FULL_BODY, rng.normal(0, 2, (50, types, 2)), stiffness=10 ** rng.uniform(-2, 0.5))
    graph.weights[:] += rng.normal(0, 0.002, len(graph.weights)) * ~graph.must_be_positive()
    maps = ScoreMaps(
        *(-rng.gamma(1 + seed, size=(*axes, *size)).astype("f4") for axes in ((26,), (50, types)))
    )
    decoder, expected = Decoder(graph), TextbookDecoder(graph).decode(maps)[0]
    score, pose = decoder.decode(maps)
    assert [score, graph.features(maps, pose) @ graph.weights] == pytest.approx([expected] * 2, rel=1e-5)
    assert decoder.decode_above(maps, score + 1e-3) is None
    assert decoder.decode_above(maps, score - 1e-3)[0] == score


@pytest.mark.parametrize("seed", range(8))
def test_numpys_passes_give_the_same_bits(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    graph, maps = random_problem(
        rng, FULL_BODY, int(rng.integers(1, 5)), rng.integers(1, 12, 2), seed % 4 == 0
    )
    decoder, maps, results = Decoder(graph), graph.select_terms(maps), []
    for allowance, module in ((0, max_plus), (np.inf, plain_max_plus)):
        monkeypatch.setattr(decoder_module, "PASSES", decoder_module.Passes(allowance))
        assert decoder_module.PASSES.for_work(1) is module
        score, pose = decoder.decode(maps)
        results.append([score, *pose, decoder.subtree_scores(maps), *decoder.sketch(maps.unary)])
    np.testing.assert_equal(*results)
