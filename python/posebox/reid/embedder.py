"""From a pedestrian's crop to its pose invariant embedding."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from posebox.engines.net import Net
from posebox.errors import reading
from posebox.formats import model as model_files
from posebox.formats.images import ImageLike, as_image
from posebox.formats.netspec import Transform
from posebox.parallel import thread_map
from posebox.pose.estimator import PoseEstimator
from posebox.reid.settings import Box
from posebox.reid.triplets import CONFIDENCE, PIXELS, TripletMaker, crop_pose
from posebox.settings import load_settings

POSE_MODEL = "pose"  # the folder, within a model's own, of the pose model that it was trained with
BATCH = 16


def to_descriptor(activations: np.ndarray) -> np.ndarray:
    """ReLU, then L2 normalisation of each row. A row of zeros stays so."""
    rows = np.maximum(activations.reshape(len(activations), -1), 0)
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)


def describe(
    maker: TripletMaker, transform: Transform, fill: Sequence[float], descriptors: Sequence[str]
) -> dict[str, Any]:
    """The part of a model's record that Embedder reads."""
    return {**asdict(maker), "transform": asdict(transform), "fill": fill, "descriptors": descriptors}


class Embedder:
    """Gives each crop's PIE. Crops are paths, or height x width x 3 BGR uint8 arrays."""

    def __init__(self, model: str | Path, engine: str = "torch") -> None:
        self.folder, record = model_files.find_model(Path(model), "reid")
        self.engine = engine
        with reading(self.folder / model_files.RECORD, "a re-identification model", KeyError, TypeError):
            width, height = record["size"]
            self.maker = TripletMaker(
                (width, height), load_settings(Box, record["box"], model), record["seed"]
            )
            self.transform = Transform(**record["transform"])
            self.fill, self.descriptors = record["fill"], record["descriptors"]
        self.net = Net(self.folder / model_files.NET, model_files.weights_file(self.folder), self.engine)
        self.net.require_weights()

    @cached_property
    def estimator(self) -> PoseEstimator:
        """The pose model that the net was trained with."""
        return PoseEstimator(self.folder / POSE_MODEL, self.engine)

    def _embed(self, batch: list[tuple[ImageLike, np.ndarray | None]]) -> dict[str, np.ndarray]:
        triplets = []
        for crop, keypoints in batch:
            image = as_image(crop)
            triplets.append(
                self.maker(
                    image, crop_pose(self.estimator, image, self.fill) if keypoints is None else keypoints
                )
            )
        pixels, confidences = map(np.array, zip(*triplets, strict=True))
        height, width = self.net.blob_shapes[PIXELS][2:]
        top, left = (pixels.shape[1] - height) // 2, (pixels.shape[2] - width) // 2
        inputs = {PIXELS: self.transform(pixels[:, top : top + height, left : left + width])}
        if CONFIDENCE in self.net.inputs:
            inputs[CONFIDENCE] = confidences[:, :, None, None]
        return {
            name: to_descriptor(blob) for name, blob in self.net.forward(self.descriptors, **inputs).items()
        }

    def batches(
        self, crops: Iterable[ImageLike], keypoints: Iterable[np.ndarray] | None = None
    ) -> Iterator[dict[str, np.ndarray]]:
        """Every descriptor of the model, a batch at a time. Poses are estimated unless they are given."""
        pairs: Iterator[tuple[ImageLike, np.ndarray | None]]
        if keypoints is None:
            _ = self.estimator  # loaded here, once, rather than by each thread
            pairs = ((crop, None) for crop in crops)
        else:
            pairs = zip(crops, keypoints, strict=True)
        return thread_map(self._embed, iter(lambda: list(islice(pairs, BATCH)), []))

    def __call__(
        self, crops: Iterable[ImageLike], keypoints: Iterable[np.ndarray] | None = None
    ) -> np.ndarray:
        """N x width descriptors of unit length, to be compared by Euclidean distance."""
        name = self.descriptors[0]
        none = np.empty((0, np.prod(self.net.blob_shapes[name][1:])), np.float32)
        return np.concatenate([none, *(batch[name] for batch in self.batches(crops, keypoints))])
