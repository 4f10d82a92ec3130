"""The pose stages beside their peers."""

import shutil
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np
import samples
from measure import POSEBOX, Race, Row, time_command
from textbook import TextbookDecoder

from posebox.apps.estimator import PoseEstimator
from posebox.formats.images import read_image
from posebox.parallel import thread_map
from posebox.pose.decoder import PASSES
from posebox.pose.estimator import PhotoEstimator


def _on_canvas(photo: np.ndarray, side: int) -> np.ndarray:
    spare = [(0, max(0, side - length)) for length in photo.shape[:2]]
    return np.pad(photo[:side, :side], [*spare, (0, 0)], "edge")


def decoder(scratch: Path) -> Iterator[Row]:
    """On the shipped model's score maps, with 25 edges of 121 pairs of types."""
    PASSES.allowance = 0  # the compiled loops from the start
    model = PhotoEstimator("lsp", precision="float32")
    ours = model.decoder
    textbook = TextbookDecoder(ours.graph)
    photos = [*map(read_image, samples.images("photos", 6, scratch))]
    for side, count in ((196, 6), (632, 1)):  # 50 cells a side, and ten times that area
        maps = [model.scorer(_on_canvas(photo, side)) for photo in photos[:count]]
        found, expected = ([each.decode(level)[0] for level in maps] for each in (ours, textbook))
        size = f"{count} x {side // 4 + 1} x {side // 4 + 1} cells"
        peer = {
            "one transform a pair, on one core": partial(lambda all_: [*map(textbook.decode, all_)], maps)
        }
        spreads = {"Decoder, one core": map} | ({"Decoder, every core": thread_map} if count > 1 else {})
        for stage, spread in spreads.items():
            work = partial(lambda how, all_: [*how(ours.decode, all_)], spread, maps)
            (row,) = Race(stage, size, work, peer, warm=False).rows()
            yield row.needs_ratio(4).needs("same score", np.allclose(found, expected, atol=1e-5))


def shipped_pose(scratch: Path) -> Iterator[Row]:
    """Images to joints."""
    PASSES.allowance = 0
    ours = PoseEstimator("lsp")
    with patch("posebox.pose.estimator.Decoder", TextbookDecoder):
        caffe = PoseEstimator("lsp", engine="caffe")
    for count, rounds in ((3, 3), (30, 1)):
        photos = samples.images("photos", count, scratch)
        peer = {"Caffe and the textbook decoder": partial(caffe, photos)}
        (row,) = Race("`lsp`", f"{count} photos", partial(ours, photos), peer, rounds, count < 10).rows()
        yield row.needs_ratio(3)
    for with_person, what in ((True, "a small person"), (False, "nobody")):
        photo = samples.large_photo(scratch, with_person)
        (row,) = Race("`lsp`", f"12 megapixels, {what}", partial(ours, photo)).rows()
        yield row.needs("2 s", row.seconds < 2)


def estimate_command(scratch: Path) -> Iterator[Row]:
    """One photo from a cold process: with empty caches, as after installing, and then with full ones."""
    out = scratch / "estimated"
    cache = scratch / "cache"
    command = ["env", f"XDG_CACHE_HOME={cache}", f"NUMBA_CACHE_DIR={cache}/numba", *POSEBOX, "estimate"]
    command += [str(samples.images("photos", 1, scratch)[0]), "--out", str(out)]

    def clear(*folders: Path) -> None:
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)

    first = Row(
        "estimate",
        "command",
        "1 photo, the first time",
        *time_command(command, 3, partial(clear, out, cache)),
    )
    yield first.needs("5 s", first.seconds < 5)
    later = Row("estimate", "command", "1 photo", *time_command(command, 5, partial(clear, out)))
    yield later.needs("1.2 s", later.seconds < 1.2)
    row = Row("--help", "command", "", *time_command([*POSEBOX, "--help"], 5))
    yield row.needs("0.3 s", row.seconds < 0.3)


def estimate_memory(scratch: Path) -> Iterator[Row]:
    """No two photos have one size, so nothing that is kept for each size can hide."""
    rows = []
    for count in (40, 200, 1000):
        photos = samples.photos_of_many_sizes(count, scratch)
        figures = time_command([*POSEBOX, "estimate", photos, "--out", scratch / f"estimated-{count}"])
        rows.append(Row("estimate", "command", f"{count} photos of different sizes", *figures))
    yield rows[0]
    for few, many in pairwise(rows):
        yield many.needs("flat memory", many.peak_mb < 1.25 * few.peak_mb)
