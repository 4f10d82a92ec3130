"""The re-identification stages beside their peers."""

import shutil
from collections.abc import Iterator
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np
import samples
from measure import POSEBOX, Race, Row, time_command

from posebox.formats.images import read_image
from posebox.parallel import thread_map
from posebox.pose.decoder import PASSES
from posebox.reid import metrics
from posebox.reid.embedder import BATCH, Embedder
from posebox.reid.features import read_features, write_features
from posebox.reid.metrics import Labelled
from posebox.reid.nearest import nearest
from posebox.reid.reranking import reranked_rows

GIB = 1024


def crop_to_pie(scratch: Path) -> Iterator[Row]:
    """Poses and PoseBoxes included."""
    PASSES.allowance = 0  # the decoder's compiled loops from the start
    ours = Embedder()
    caffe = Embedder(engine="caffe")
    for count, rounds in ((32, 3), (320, 1)):
        crops = samples.images("crops", count, scratch)
        (row,) = Race(
            "Crop to PIE",
            f"{count} crops",
            partial(ours, crops),
            {"Caffe": partial(caffe, crops)},
            rounds,
            count < 100,
        ).rows()
        yield row.needs_ratio(3).needs("23,100 in 10 min", row.seconds / count < 600 / 23_100)

    def poses() -> None:
        list(thread_map(lambda each: ours.find_joints([*map(read_image, each)]), batched(crops, BATCH)))

    (row,) = Race("Pedestrians' joints", f"{count} crops", poses).rows()
    yield row.needs("36,036 in 10 min", row.seconds / count < 600 / 36_036)


def embed_command(scratch: Path) -> Iterator[Row]:
    """A folder; then a search of its features."""
    out, found = scratch / "gallery.h5", scratch / "found"
    few, many = (
        Row(
            "embed",
            "command",
            f"{count} crops",
            *time_command(
                [*POSEBOX, "embed", samples.folder_of("crops", count, scratch), "--out", out],
                1,
                partial(out.unlink, True),
            ),
        )
        for count in (200, 2000)
    )
    yield from (few, many.needs("flat memory", many.peak_mb < 1.25 * few.peak_mb))
    for count in (10, 100):
        command = [
            *POSEBOX,
            "search",
            samples.folder_of("crops", count, scratch),
            "--gallery",
            out,
            "--out",
            found,
        ]
        yield Row(
            "search",
            "command",
            f"{count} in 2,000",
            *time_command(command, 1, partial(shutil.rmtree, found, True)),
        )


def _score(query: Labelled, gallery: Labelled) -> dict[str, float]:
    return metrics.score_ranks(metrics.rank_queries(query, gallery))


def _score_by_sorting(query: Labelled, gallery: Labelled) -> dict[str, float]:
    distances = np.square(gallery.features).sum(1) - 2 * query.features @ gallery.features.T
    ranks = []
    for order, identity, camera in zip(np.argsort(distances), query.identities, query.cameras, strict=True):
        same = gallery.identities[order] == identity
        ranks.append(np.flatnonzero(same[~(same & (gallery.cameras[order] == camera))]) + 1)
    return metrics.score_ranks(ranks)


def ranking(scratch: Path) -> Iterator[Row]:
    """CMC and mAP from 512-wide features, at Market-1501's size and with ten times its gallery."""
    for queries, size in ((3368, 19_732), (337, 197_320)):
        pair = samples.features(queries, size)
        peer = {"a full argsort": partial(_score_by_sorting, *pair)}
        (row,) = Race("CMC and mAP", f"{queries:,} in {size:,}", partial(_score, *pair), peer).rows()
        yield row.needs_ratio(3).needs(
            "same mAP", abs(_score(*pair)["map"] - _score_by_sorting(*pair)["map"]) < 0.01
        )
    query, gallery = samples.features(3368, 19_732)

    def rerank() -> None:
        metrics.rank_queries(query, gallery, reranked_rows(query.features, gallery.features))

    (row,) = Race("Re-ranking", "3,368 in 19,732", rerank, rounds=1, warm=False).rows()
    yield row.needs("4 GiB", row.peak_mb < 4 * GIB)


def _write(scratch: Path, size: int) -> list[Path]:
    paths = [scratch / "query.h5", scratch / "large.h5"]
    for path, split in zip(paths, samples.features(1000, size), strict=True):
        names = [
            f"{person:04d}_c{camera}" for person, camera in zip(split.identities, split.cameras, strict=True)
        ]
        write_features(path, names, split.features, "")
    return paths


def large_gallery(scratch: Path) -> Iterator[Row]:
    """Scoring and searching must grow in step with the gallery."""
    before: list[Row] = []
    for size in (50_000, 500_000):
        (query, gallery), what = _write(scratch, size), f"1,000 in {size:,}"
        rows = [Row("score-reid", "command", what, *time_command([*POSEBOX, "score-reid", query, gallery]))]
        rows += Race(
            "Search", what, partial(nearest, read_features(query)[1], gallery, 20), rounds=1, warm=False
        ).rows()
        for row, smaller in zip(rows, before, strict=False):
            row.needs("4 GiB", row.peak_mb < 4 * GIB).needs("linear", row.seconds < 13 * smaller.seconds)
        yield from (before := rows)
