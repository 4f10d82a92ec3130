"""Score re-identification models on other cameras: the people in the first half of each labelled video.

No test score uses those halves, so a recipe may be chosen on them.
"""

from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import samples

from posebox import Embedder
from posebox.command import reporting
from posebox.datasets import footage
from posebox.datasets.footage import Footage
from posebox.formats.video import Sampling, Video
from posebox.pipeline.options import add_variables
from posebox.reid.metrics import match_ranks, score_ranks
from posebox.report.tables import table

RATE = 2  # frames a second
APART = 3  # the fewest seconds between a query and the crops that it is compared with


def _first_half(video: Footage) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """The labelled crops, and each one's person and time."""
    sampling = Sampling(RATE, allowed=range(video.middle))
    frames, people, crops = zip(*samples.labelled_crops(video, sampling), strict=True)
    return list(crops), np.array(people), np.array(frames) / Video(video.video).rate


def _mean_precision(features: np.ndarray, people: np.ndarray, times: np.ndarray) -> float:
    """The mAP, with every crop as a query."""
    ranks = []
    for query, person, time in zip(features, people, times, strict=True):
        is_near = np.abs(times - time) < APART
        ranks.append(match_ranks(-(features @ query), (people == person) & ~is_near, is_near))
    return score_ranks([each for each in ranks if len(each)])["map"]


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="shipped models' names, or models' folders")
    add_variables(parser, "DATA", "OUTPUT", "FOOTAGE")
    options = parser.parse_args()
    root = footage.SOURCE.require(options.footage, options.data, options.output / "market/shared")
    halves = {video.video.stem: _first_half(video) for video in footage.read(root)}
    rows = {}
    for model in options.models:
        embedder = Embedder(model, precision="float32")
        rows[str(model)] = {
            name: _mean_precision(embedder(crops), people, times)
            for name, (crops, people, times) in halves.items()
        }
    print(table("mAP (trapezoid)", rows, 1))


if __name__ == "__main__":
    main()
