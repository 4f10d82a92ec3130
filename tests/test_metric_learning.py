"""KISSME, XQDA, Mirror, LOMO and re-ranking, against published curves and plain, slow versions."""

import json

import numpy as np
import pytest
from scipy.io import loadmat
from scipy.spatial.distance import cdist

from helpers import SHARED, needs_shared
from posebox.reid import lomo, mirror, protocols, reranking
from posebox.reid.metric_learning import cross_camera_pairs, kissme, kissme_matrix, xqda
from posebox.reid.metrics import Labelled, score_ranks


def two_views(people=120, width=30, seed=0):
    """Each person twice. Five directions hold who they are, and the rest hold louder noise."""
    rng = np.random.default_rng(seed)
    who = np.pad(rng.normal(size=(people, 5)), [(0, 0), (0, width - 5)])
    noise = rng.normal(size=(2 * people, width)) * np.r_[[0.1] * 5, [1.5] * (width - 5)]
    return (np.vstack([who, who]) + noise) @ np.linalg.qr(rng.normal(size=(width, width)))[0]


@needs_shared
def test_kissme_gives_the_published_curve_at_every_rank():
    folder = SHARED / "reference/reid"
    first, second = np.split(loadmat(folder / "viper_features_MDF.mat")["ux2"][:44].T, 2)
    curves = []
    for run in loadmat(folder / "viper_runs100.mat", simplify_cells=True)["runs"]:
        train, test, others = (run[name].astype(int) - 1 for name in ("idxtrain", "idxtest", "idxtrain_neg"))
        matrix = kissme_matrix(first[train] - second[train], first[train] - second[train[others]])
        a, b = first[test], second[test]
        distances = ((b @ matrix) * b).sum(1) - 2 * a @ matrix @ b.T
        ranks = (distances < distances.diagonal()[:, None]).sum(1)
        curves.append(np.bincount(ranks, minlength=316).cumsum() / 316)
    published = json.loads((folder / "published_median_cmc.json").read_text())["MDF_KISS"]
    np.testing.assert_allclose(np.median(curves, 0), published, atol=1e-9)


def test_pairs_cross_cameras_and_every_true_one_is_there():
    rng = np.random.default_rng(0)
    identities, cameras = rng.integers(9, size=80), rng.integers(3, size=80)
    same, different = cross_camera_pairs(identities, cameras, rng)
    wanted = {
        (i, j)
        for j in range(80)
        for i in range(j)
        if identities[i] == identities[j] and cameras[i] != cameras[j]
    }
    assert set(zip(*same.tolist(), strict=True)) == wanted
    assert different.shape == same.shape
    assert (np.diff(identities[different], axis=0) * np.diff(cameras[different], axis=0)).all()


@pytest.mark.parametrize("method", ["kissme", "xqda", "mirror"])
def test_a_learnt_metric_finds_what_euclid_cannot(method):
    people, rng = 600, np.random.default_rng(0)
    features, in_second = two_views(people), np.arange(2 * people) >= people

    def learn(train):
        rows, identities = np.r_[train, train + people], np.tile(train, 2)
        if method == "kissme":
            return features @ kissme(features[rows], *cross_camera_pairs(identities, in_second[rows], rng))
        if method == "xqda":
            return features @ xqda(features[train], features[train + people])
        return mirror.mirror_mfa(features @ features.T, in_second, rows, identities)

    plain, learnt = (score_ranks(protocols.viper_ranks(each, people)) for each in (lambda _: features, learn))
    assert plain["rank1"] < 10 < 60 < learnt["rank1"]


@pytest.mark.parametrize("width", [12, 70])  # narrower than the 40 samples, and wider
def test_xqda_equals_its_definition_over_all_pairs(width):
    first, second = np.split(two_views(20, width), 2)
    differences, same = first[:, None] - second, np.eye(20, dtype=bool)
    within, between = (each.T @ each / len(each) for each in (differences[same], differences[~same]))
    within += 0.001 * np.eye(width)
    axes, ratios, _ = np.linalg.svd(np.linalg.inv(within) @ between)
    axes = axes[:, ratios > 1]
    metric = axes @ (np.linalg.inv(axes.T @ within @ axes) - np.linalg.inv(axes.T @ between @ axes)) @ axes.T
    values, vectors = np.linalg.eigh(metric)
    found = xqda(first, second)
    np.testing.assert_allclose(
        found @ found.T, vectors * values.clip(0) @ vectors.T, atol=1e-5 * values.max()
    )


def test_the_chi_square_kernel_equals_its_sum():
    features = np.random.default_rng(0).normal(size=(37, 50))
    bins = np.hstack([features, -features]).clip(0) / np.abs(features).sum(1, keepdims=True)
    expected = cdist(bins, bins, lambda x, y: (2 * x * y / (x + y + 1e-30)).sum())
    np.testing.assert_allclose(mirror.chi_square_kernel(features), expected, atol=1e-6)


def test_mirror_equals_the_augmented_and_whitened_form():
    features, in_second = np.abs(two_views(40)), np.arange(80) >= 40
    kernel, train, identities = (
        mirror.chi_square_kernel(features),
        np.r_[0:30, 40:70],
        np.tile(np.arange(30), 2),
    )
    own, rows = kernel[np.ix_(train, train)], kernel[:, train]
    likeness = mirror.camera_likeness(own, in_second[train])
    p, q = (np.where(in_second == side, 2 - likeness, likeness)[:, None] for side in (False, True))
    values, vectors = np.linalg.eigh(np.kron([[1, -mirror.BETA], [-mirror.BETA, 1]], own))
    samples = np.hstack([p * rows, q * rows]) @ vectors / np.sqrt(values)
    expected = samples @ mirror.marginal_fisher(samples[train], 2 - 2 * own, identities)
    found = mirror.mirror_mfa(kernel, in_second, train, identities)
    distances = [cdist(each[30:40], each[70:]).ravel() for each in (found, expected)]
    assert np.corrcoef(*distances)[0, 1] > 0.99


def test_lomo_counts_windows_and_ignores_the_light():
    rng = np.random.default_rng(0)
    codes = rng.integers(7, size=(32, 24))
    expected = [
        np.max([np.bincount(codes[y : y + 10, x : x + 10].ravel(), minlength=7) for x in (0, 5, 10)], 0)
        for y in range(0, 23, 5)
    ]
    np.testing.assert_array_equal(lomo.maximal_occurrence(codes, 7), expected)
    one, other = np.kron(rng.integers(60, 250, (2, 8, 3, 3)), np.ones((1, 16, 16, 1))).astype("u1")
    found = np.array([*map(lomo.lomo, (one, one // 2, other))])
    assert found.shape == (3, 26960)
    np.testing.assert_allclose(np.square(found).sum(1), 3, rtol=1e-4)
    assert 3 * np.linalg.norm(found[0] - found[1]) < np.linalg.norm(found[0] - found[2])


@pytest.mark.parametrize("count", [12, 150])
def test_reranking_equals_the_dense_equations(count):
    rng = np.random.default_rng(count)
    features = (
        rng.normal(size=(15, 8))[rng.integers(15, size=count)] + rng.normal(0, 0.6, (count, 8))
    ).astype("f4")
    distances = cdist(features, features, "sqeuclidean")
    distances /= distances.max(1, keepdims=True)
    order, codes = np.argsort(distances), np.zeros((count, count))

    def mutual(i, k):
        return {j for j in order[i, : k + 1] if i in order[j, : k + 1]}

    for i in range(count):
        near = mutual(i, 20)
        members = [*near.union(*(s for j in near if len((s := mutual(j, 10)) & near) > 2 / 3 * len(s)))]
        codes[i, members] = np.exp(-distances[i, members]) / np.exp(-distances[i, members]).sum()
    codes = codes[order[:, :6]].mean(1)
    jaccard = cdist(codes[:5], codes[5:], lambda a, b: 1 - np.minimum(a, b).sum() / np.maximum(a, b).sum())
    found = [*reranking.reranked_rows(features[:5], features[5:])]
    np.testing.assert_allclose(found, 0.7 * jaccard + 0.3 * distances[:5, 5:], atol=1e-5)


def test_single_shot_draws_one_image_of_each_person():
    """The query's own two images lie at 1 and 3, and the one stranger's at 2: rank 1 in half of the draws."""
    query = Labelled(np.zeros((1, 1)), np.array([7]), np.array([1]))
    gallery = Labelled(np.array([[1.0], [3], [2]]), np.array([7, 7, 4]), np.full(3, 2))
    ranks = np.concatenate(protocols.single_shot_ranks(query, gallery))
    assert (len(ranks), set(ranks)) == (100, {1, 2})
    assert 35 < (ranks == 1).sum() < 65


def test_multi_query_pools_only_its_person_and_camera():
    query = Labelled(np.array([[1.0, 0, 0], [0, 1, 0]]), np.array([1, 2]), np.array([1, 1]))
    boxes = Labelled(np.array([[0.0, 1, 0], [0, 0, 1], [1, 0, 0]]), np.array([1, 1, 1]), np.array([1, 1, 2]))
    np.testing.assert_allclose(
        protocols.pool_queries(query, boxes).features, [[0, 0.5**0.5, 0.5**0.5], [0, 1, 0]]
    )
