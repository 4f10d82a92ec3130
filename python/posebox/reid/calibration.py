"""Finishing a re-identification model: its ranges and check for int8, and its threshold."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from posebox.datasets.records import Crop, sample, sample_by_identity
from posebox.engines.analysis.layer import UnsupportedError
from posebox.engines.devices import CPU
from posebox.engines.interface import ONNX
from posebox.engines.onnx.observer import Observer
from posebox.engines.runtime import FLOAT32, INT8
from posebox.formats.calibration import CALIBRATION_SAMPLES, LEAST_HELD_OUT, Check, write_calibration
from posebox.formats.images import read_image
from posebox.formats.model import POSE
from posebox.reid.embedder import Embedder
from posebox.reid.joints import FILE, MODEL, JointSource
from posebox.reid.metrics import Labelled, rank_queries, score_ranks
from posebox.reid.same import LEAST_PEOPLE, write_threshold

THRESHOLD_CROPS = 800


def _calibrate_joints(folder: Path, source: JointSource, images: Sequence[np.ndarray]) -> None:
    """The model's own copy of its pose model gets ranges for these crops, and is checked with the whole."""
    observer = Observer()
    try:
        source.open(observer)(images)
    except UnsupportedError:
        return
    write_calibration(folder / POSE, observer.measured())


def _scores(folder: Path, crops: Sequence[Crop], precision: str) -> dict[str, float]:
    """Each crop is a query, and all those from other cameras are its gallery."""
    features = Embedder(folder, ONNX, CPU, precision)([crop.image for crop in crops])
    identities = np.array([crop.identity for crop in crops])
    labelled = Labelled(features, identities, np.array([crop.camera for crop in crops]))
    scores = score_ranks([ranks for ranks in rank_queries(labelled, labelled) if len(ranks)])
    return {name: round(scores[name], 2) for name in ("rank1", "map")}


def calibrate_reid(
    folder: Path,
    train: Sequence[Crop],
    keypoints: np.ndarray,
    held_out: Sequence[Crop] = (),
    data: str = "held-out people",
) -> Check | None:
    """Write a finished model's int8.json, unless the onnx engine cannot run its net. Gives the check.

    `keypoints` are those of the training crops. Each held-out person should be seen by several cameras.
    """
    rows = sample(list(range(len(train))), CALIBRATION_SAMPLES, 0)
    images = [read_image(train[row].image) for row in rows]
    observer = Observer()
    try:
        embedder = Embedder(folder, observer)
        for _ in embedder.batches(images, keypoints[rows], embedder.descriptors):
            pass
    except UnsupportedError:
        return None
    ranges = observer.measured()
    write_calibration(folder, ranges)
    source = JointSource.of_model(folder, embedder.record)
    if source.kind == MODEL:
        _calibrate_joints(folder, source, images)
    if len(held_out) < LEAST_HELD_OUT or source.kind == FILE or not ranges:
        return None
    check = Check(data, len(held_out), _scores(folder, held_out, FLOAT32), _scores(folder, held_out, INT8))
    write_calibration(folder, ranges, check)
    return check


def threshold_crops(gallery: Sequence[Crop]) -> list[Crop]:
    """A few crops of every other person of a test split. The rest are left for judging the threshold."""
    people = set(sorted({crop.identity for crop in gallery if crop.identity > 0})[::2])
    return sample_by_identity([crop for crop in gallery if crop.identity in people], THRESHOLD_CROPS, 0)


def measure_threshold(folder: Path, strangers: Sequence[Crop]) -> None:
    """Write a finished model's same.json, from people whom it did not train on, if there are enough."""
    identities = np.array([crop.identity for crop in strangers])
    if len(set(identities.tolist())) < LEAST_PEOPLE:
        return
    with suppress(UnsupportedError):  # only Caffe can run this net
        embedder = Embedder(folder, precision=FLOAT32)
        if embedder.record.joints != FILE:
            write_threshold(folder, embedder([crop.image for crop in strangers]), identities)
