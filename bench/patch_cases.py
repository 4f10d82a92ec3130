"""Scoring an image with the paper's patch net, beside Caffe."""

from collections.abc import Iterator
from functools import partial
from math import prod
from pathlib import Path

import numpy as np
import samples
from measure import Race, Row, Work
from workloads import WORKLOADS

from posebox.engines.net import Net
from posebox.formats.images import read_image, rescale, resize
from posebox.formats.netspec import Transform
from posebox.formats.weights import Weights
from posebox.pose.patch_scorer import PartScorer
from posebox.pose.score_maps import ScoreMaps
from posebox.pose.search import pyramid
from posebox.pose.settings import Search
from posebox.pose.skeleton import FULL_BODY

STAGE = "36 x 36 net to score maps"


def _score_pyramid(scorer: PartScorer, image: np.ndarray) -> list[ScoreMaps]:
    scales = pyramid(Search(), min(image.shape[:2]), scorer.side)
    return list(scorer.levels(rescale(image, scale)[0] for scale in scales))


def _are_equal(found: list[ScoreMaps], expected: list[ScoreMaps]) -> bool:
    levels = zip(found, expected, strict=True)
    return all(np.allclose(a, b, rtol=0, atol=1e-3) for level in levels for a, b in zip(*level, strict=True))


def _multiply(weights: Weights, cells: int) -> None:
    """The two matrix products of fc7 and fc8, which no way of sliding the net makes smaller."""
    hidden = np.ones((cells, len(weights["fc7"][0])), np.float32)
    for name in ("fc7", "fc8"):
        np.matmul(hidden, weights[name][0].T)


def patch_net(scratch: Path) -> Iterator[Row]:
    """The paper's net with its fillers' weights, in float32, at ten levels an octave."""
    recipe = WORKLOADS["paper36"].recipe
    with Net(recipe.deploy, engine="onnx") as net:
        weights = net.params
    open_scorer = partial(PartScorer, recipe.deploy, weights, Transform.of(recipe.data_layer), FULL_BODY, 11)
    ours = open_scorer("onnx")
    caffe = open_scorer("caffe")
    photo = read_image(samples.images("photos", 1, scratch)[0])
    small = resize(photo, 48, 64)
    large = resize(photo, 150, 200)
    equal = _are_equal(_score_pyramid(ours, small), _score_pyramid(caffe, small))  # this also warms them up

    for image, rounds in ((small, 3), (large, 1)):
        scales = pyramid(Search(), min(image.shape[:2]), ours.side)
        cells = sum(prod(ours.grid(rescale(image, scale)[0])) for scale in scales)
        peers: dict[str, Work] = {
            "Caffe, one pass a level": partial(_score_pyramid, caffe, image),
            "the limit: fc7 and fc8 alone, in numpy": partial(_multiply, weights, cells),
        }
        if image is small:
            peers["Caffe, window by window"] = partial(_score_pyramid, open_scorer("caffe", True), image)
        size = f"{image.shape[1]} x {image.shape[0]}, whole pyramid"
        first, *others = Race(STAGE, size, partial(_score_pyramid, ours, image), peers, rounds, False).rows()
        yield first.needs_ratio(2).needs("equal to 1e-3", equal)
        yield from others
