"""The pose stages beside their peers."""

import shutil
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import samples
from measure import POSEBOX, Race, Row, time_command
from textbook import TextbookDecoder
from workloads import WORKLOADS

from posebox.formats.images import read_image, rescale, resize
from posebox.formats.netspec import Transform
from posebox.parallel import thread_map
from posebox.pose.estimator import PoseEstimator
from posebox.pose.patch_scorer import PartScorer
from posebox.pose.score_maps import ScoreMaps
from posebox.pose.search import pyramid
from posebox.pose.settings import Search
from posebox.pose.skeleton import FULL_BODY


def decoder(scratch: Path) -> Iterator[Row]:
    """On the shipped model's score maps, with 25 edges of 121 pairs of types."""
    model = PoseEstimator()
    ours, textbook = model.decoder, TextbookDecoder(model.decoder.graph)
    photos = [*map(read_image, samples.images("photos", 6, scratch))]
    for side, count in (
        (196, 6),
        (632, 1),
    ):  # a person, on a canvas of 50 cells a side, and of ten times that area
        canvases = [
            np.pad(p[:side, :side], [(0, max(0, side - n)) for n in p.shape[:2]] + [(0, 0)], "edge")
            for p in photos[:count]
        ]
        maps = [*map(model.scorer, canvases)]
        found, expected = ([each.decode(m)[0] for m in maps] for each in (ours, textbook))
        size = f"{count} x {side // 4 + 1} x {side // 4 + 1} cells"
        peer = {
            "one transform a pair, on one core": partial(lambda each: [*map(textbook.decode, each)], maps)
        }
        for stage, spread in (("Decoder, one core", map), ("Decoder, two threads", thread_map))[
            : 1 + (count > 1)
        ]:
            (row,) = Race(
                stage,
                size,
                partial(lambda how, each: [*how(ours.decode, each)], spread, maps),
                peer,
                warm=False,
            ).rows()
            yield row.needs_ratio(4).needs("same score", np.allclose(found, expected, atol=1e-5))


def patch_net(scratch: Path) -> Iterator[Row]:
    """The paper's net with its fillers' weights, ten levels an octave."""
    workload = WORKLOADS["paper36"]
    with workload.solver("torch") as solver:
        weights = solver.get_weights()
    scorer = partial(
        PartScorer, workload.recipe.deploy(), weights, Transform.of(workload.recipe.data_layer), FULL_BODY, 11
    )
    ours, caffe, photo = scorer("torch"), scorer("caffe"), read_image(samples.images("photos", 1, scratch)[0])

    def levels(each: PartScorer, image: np.ndarray) -> list[ScoreMaps]:
        return [
            each(rescale(image, scale)[0]) for scale in pyramid(Search(), min(image.shape[:2]), each.side)
        ]

    small, large = resize(photo, 48, 64), resize(photo, 150, 200)
    pairs = zip(levels(ours, small), levels(caffe, small), strict=True)
    equal = all(np.allclose(a, b, rtol=0, atol=1e-3) for pair in pairs for a, b in zip(*pair, strict=True))
    for image, rounds in ((small, 3), (large, 1)):
        peers = {"Caffe, one pass a level": partial(levels, caffe, image)}
        if image is small:
            peers["Caffe, window by window"] = partial(levels, scorer("caffe", True), image)
        size = f"{image.shape[1]} x {len(image)}, whole pyramid"
        first, *rest = Race(
            "36 x 36 net to score maps", size, partial(levels, ours, image), peers, rounds, False
        ).rows()
        yield from (first.needs_ratio(2).needs("equal to 1e-3", equal), *rest)


def shipped_pose(scratch: Path) -> Iterator[Row]:
    """Images to joints."""
    ours, caffe = PoseEstimator(), PoseEstimator(engine="caffe")
    caffe.decoder = TextbookDecoder(caffe.decoder.graph)
    for count, rounds in ((3, 3), (30, 1)):
        photos = samples.images("photos", count, scratch)
        peer = {"Caffe and the textbook decoder": partial(caffe, photos)}
        (row,) = Race(
            "Shipped pose model", f"{count} photos", partial(ours, photos), peer, rounds, count < 10
        ).rows()
        yield row.needs_ratio(3)
    for with_person, what in ((True, "a small person"), (False, "nobody")):
        (row,) = Race(
            "Shipped pose model",
            f"12 megapixels, {what}",
            partial(ours, samples.large_photo(scratch, with_person)),
        ).rows()
        yield row.needs("2 s", row.seconds < 2)


def estimate_command(scratch: Path) -> Iterator[Row]:
    """From a cold process, after one run that lets numba compile."""
    out = scratch / "estimated"
    clear = partial(shutil.rmtree, out, ignore_errors=True)
    one = [*POSEBOX, "estimate", samples.images("photos", 1, scratch)[0], "--out", out]
    time_command(one)
    imports = time_command([sys.executable, "-c", "import torch, numba, cv2"], 5)[0]
    row = Row(
        "estimate",
        "command",
        "1 photo",
        *time_command(one, 5, clear),
        "importing torch, numba and OpenCV",
        imports,
    )
    yield row.needs("1.5 s more", row.seconds <= imports + 1.5)
    few, many = (
        Row(
            "estimate",
            "command",
            f"{count} photos",
            *time_command(
                [*POSEBOX, "estimate", samples.folder_of("photos", count, scratch), "--out", out], 1, clear
            ),
        )
        for count in (20, 200)
    )
    yield from (few, many.needs("flat memory", many.peak_mb < 1.25 * few.peak_mb))
    row = Row("--help", "command", "", *time_command([*POSEBOX, "--help"], 5))
    yield row.needs("0.3 s", row.seconds < 0.3)
