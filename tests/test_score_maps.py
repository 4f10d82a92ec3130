"""The sliding net against the patch net that it comes from, and Eq. 5 and 6 against their definitions."""

import tracemalloc

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import softmax

from helpers import ENGINES, ROOT, random_weights, relative_error
from posebox import Net
from posebox.engines.analysis.check import Checker
from posebox.formats.netspec import Transform, layers_of
from posebox.formats.recipe import Recipe
from posebox.pose import shared_head, spectral
from posebox.pose.patch_scorer import PartScorer, marginalise
from posebox.pose.skeleton import FULL_BODY

TRANSFORM = Transform((128,), 1 / 64)


def patch_net(name, types=2):
    """A shipped net with random weights. The papers' 4096-wide layers are narrowed, as a user's edit might."""
    recipe = Recipe.read(ROOT / f"prototxt/pose/{name}_solver.prototxt")
    deploy = recipe.with_classes(FULL_BODY.class_starts(types)[-1]).deploy
    for layer in layers_of(deploy, "InnerProduct")[:-1]:
        param = layer.child("inner_product_param")
        param.set("num_output", min(param.get("num_output"), 256))
    nodes = Checker(deploy).check("TEST").nodes
    return deploy, random_weights({n.layer.name: [p.shape for p in n.params] for n in nodes if n.params})


def scorer(name, engine, types=2, windowed=False):
    return PartScorer(*patch_net(name, types), TRANSFORM, FULL_BODY, types, engine, windowed)


def noise(height, width):
    return np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)


def test_marginals_are_sums_over_the_classes():
    rng, types = np.random.default_rng(0), 3
    starts = FULL_BODY.class_starts(types)
    logits = rng.normal(0, 3, (starts[-1], 2, 3)).astype(np.float32)
    p, maps = softmax(logits.astype(float), 0), marginalise(logits, FULL_BODY, types)
    edge_types = rng.integers(types, size=(2000, len(FULL_BODY.edges)))  # enough to meet every class
    classes = FULL_BODY.classes(edge_types, types)
    assert np.unique(classes).tolist() == list(range(1, starts[-1]))
    for edge, (part, _) in enumerate(FULL_BODY.edges):
        whole = p[np.unique(classes[:, part])].sum(0)
        np.testing.assert_allclose(maps.unary[part], np.log(whole), atol=1e-4)
        for kind in range(types):
            own = p[np.unique(classes[edge_types[:, edge] == kind, part])].sum(0)
            np.testing.assert_allclose(maps.idpr[edge, kind], np.log(own / whole), atol=1e-4)


def test_marginals_stay_finite_for_a_very_sure_net():
    logits = np.zeros((FULL_BODY.class_starts(2)[-1], 1, 1), np.float32)
    logits[5] = 1e4
    assert all(np.isfinite(each).all() for each in marginalise(logits, FULL_BODY, 2))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name, windowed", [("small", False), ("paper36", True)])
def test_sliding_equals_patch_by_patch(engine, name, windowed):
    sliding, image = scorer(name, engine, windowed=windowed), noise(18, 23)
    side = sliding.patch.side
    padded = np.pad(image, [(side // 2,) * 2] * 2 + [(0, 0)], "edge")
    patches = np.array([padded[y : y + side, x : x + side] for y in range(0, 19, 4) for x in range(0, 24, 4)])
    with Net(*patch_net(name), engine) as net:
        p = net.forward(data=TRANSFORM(patches))["prob"]
    for found, expected in zip(
        sliding(image), marginalise(np.log(p.T).reshape(-1, 5, 6), FULL_BODY, 2), strict=True
    ):
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ["paper36", "paper54"])
def test_a_padded_net_on_one_patch_and_in_tiles(engine, name):
    sliding = scorer(name, engine)
    patch, image = (
        noise(sliding.patch.side, sliding.patch.side),
        noise(17 * sliding.stride, 14 * sliding.stride + 1),
    )
    with Net(*patch_net(name), engine) as net:
        expected = net.forward(data=TRANSFORM(patch[None]))["prob"][0]
    (logits,) = sliding.logits([patch], [np.s_[0:1, 0:1]])
    assert relative_error(softmax(logits[:, 0, 0]), expected) < 1e-4
    whole, sliding.tile = sliding(image), 6
    for tiled, expected in zip(sliding(image), whole, strict=True):
        np.testing.assert_allclose(tiled, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["small", "paper36"])
@pytest.mark.parametrize("engine", ["onnx", "torch"])
def test_levels_that_share_the_last_layers_equal_one_pass_each(monkeypatch, engine, name):
    plain = scorer(name, "torch")
    monkeypatch.setattr(shared_head, "MIN_WEIGHTS", 0)
    monkeypatch.setattr(spectral, "BLOCKS_AT_ONCE", 3)
    shared = scorer(name, engine)
    shared.tile = 12
    images = [noise(70, 45), noise(30, 37), noise(20, 25), noise(3, 9)]  # two tiles, then a group of three
    assert shared.head and not plain.head
    for image, maps in zip(images, shared.levels(images), strict=True):
        for found, expected in zip(maps, plain(image), strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_spectral_convolution_equals_the_sum_over_each_window():
    rng = np.random.default_rng(0)
    kernels, bias, image = (
        rng.standard_normal(shape, np.float32) for shape in ((4, 3, 9, 6), 4, (3, 27, 20))
    )
    found = np.empty((19, 15, 4), np.float32)
    spectral.SpectralConvolution(kernels, bias, "onnx")([image], [found])
    windows = sliding_window_view(image, (9, 6), axis=(1, 2))
    np.testing.assert_allclose(found, np.einsum("cyxij,ocij->yxo", windows, kernels) + bias, atol=1e-4)


def test_the_classes_of_a_whole_image_never_exist_at_once():
    sliding, image = scorer("small", "torch", types=11), noise(240, 240)
    sliding.tile = 16
    tracemalloc.start()
    cells = sliding(image).unary[0].size
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 6227 * cells / 3
