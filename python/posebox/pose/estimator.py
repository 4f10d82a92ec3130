"""A trained pose model, from an image to its best pose."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from posebox.datasets.records import Focus
from posebox.errors import reading
from posebox.formats import model as model_files
from posebox.formats.images import ImageLike, Size, as_image
from posebox.formats.netspec import Transform
from posebox.formats.prototxt import Message, read_prototxt
from posebox.formats.weights import Weights, read_weights
from posebox.parallel import thread_map
from posebox.pose.decoder import Decoder
from posebox.pose.dense import DenseScorer, is_dense
from posebox.pose.graph import Graph
from posebox.pose.photos import Photo
from posebox.pose.score_maps import PartScorer, Scorer
from posebox.pose.search import Level, Pose, best_pose, pyramid, scales_round, score_level
from posebox.pose.settings import Search
from posebox.pose.skeleton import Skeleton
from posebox.settings import load_settings

UNLIKE = 2  # a photo that is more people long than this is searched for a person of each size in SHARES
SHARES = 0.9 * 2 ** (-np.arange(7) / 3)  # of its long side


def open_scorer(
    deploy: Message, weights: Weights, transform: Transform, skeleton: Skeleton, types: int, engine: str,
    windowed: bool = False,
) -> Scorer:  # fmt: skip
    """The scorer for either kind of net."""
    if is_dense(deploy):
        return DenseScorer(deploy, weights, skeleton, types, engine)
    return PartScorer(deploy, weights, transform, skeleton, types, engine, windowed)


def describe(
    graph: Graph, transform: Transform, search: Search, height: float, focus: float, frame: Size | None = None
) -> dict[str, Any]:
    """The part of a model's record that PoseEstimator reads."""
    return {
        "transform": asdict(transform),
        "search": asdict(search),
        "person_height": round(float(height), 1),  # of an upright person, in the net's pixels
        "focus_length": round(float(focus), 1),  # the usual Focus.length in those; 0 if its set has none
        "frame": frame,  # the width and height that a model for tight boxes stretches each to
        "skeleton": asdict(graph.skeleton),
        "centres": graph.centres.tolist(),
        "weights": graph.weights.tolist(),
    }


class PoseEstimator:
    """Finds one person's joints in each image. Images are paths, or height x width x 3 BGR uint8 arrays."""

    def __init__(self, model: str | Path = "lsp", engine: str = "torch") -> None:
        folder, record = model_files.find_model(Path(model), "pose")
        with reading(folder / model_files.RECORD, "a pose model", KeyError, TypeError):
            self.skeleton = Skeleton.of(record["skeleton"])
            graph = Graph(self.skeleton, np.array(record["centres"]), np.array(record["weights"]))
            self.decoder, self.search = Decoder(graph), load_settings(Search, record["search"], folder)
            self.person_height, self._focus_length = record["person_height"], record["focus_length"]
            self.frame = record.get("frame")
            transform, types = Transform(**record["transform"]), graph.centres.shape[1]
        self.joint_names = self.skeleton.joints
        deploy, weights = (
            read_prototxt(folder / model_files.NET),
            read_weights(model_files.weights_file(folder)),
        )
        self.scorer = open_scorer(
            deploy, weights, transform, self.skeleton, types, engine, self.search.windowed
        )

    def _scales(self, image: np.ndarray, focus: Focus | None) -> list[float]:
        search = self.search
        from_box = search.from_box and self._focus_length
        if focus and from_box:
            return scales_round(self._focus_length / focus.length, search)
        size = Photo.of(image, 1, focus.window).pixels.shape[:2] if focus else image.shape[:2]
        # A few fixed levels suit photos like those that they were chosen on, and no others.
        if search.levels and (from_box or max(size) * search.first_scale > UNLIKE * self.person_height):
            return [self.person_height / (share * max(size)) for share in SHARES]
        return pyramid(search, min(size), self.scorer.side)

    def levels(self, image: ImageLike, focus: Focus | None = None) -> Iterator[Level]:
        """The score maps over the model's pyramid."""
        pixels, (window, neck) = as_image(image), (focus.window, focus.neck) if focus else (None, None)
        for scale in self._scales(pixels, focus):
            yield score_level(self.scorer, Photo.of(pixels, scale, window), self.search.flip, neck)

    def in_frames(self, crops: Sequence[np.ndarray]) -> list[Pose]:
        """A model for tight boxes gives the poses of several at once, since they all have its size."""
        levels = []
        for scale in scales_round(1, self.search):
            width, height = (round(length * scale) for length in self.frame)
            photos = [Photo.stretched(crop, (width, height)) for crop in crops]
            pixels = [photo.pixels for photo in photos]
            maps = map(self.scorer.both_ways, pixels) if self.search.flip else self.scorer.batch(pixels)
            levels.append(map(Level, photos, maps))
        return [
            best_pose(self.decoder, self.scorer, each, self.search.refine)
            for each in zip(*levels, strict=True)
        ]

    def estimate(self, image: ImageLike, focus: Focus | None = None) -> Pose:
        """The best pose in an image, or that of the person in focus."""
        if self.frame:
            return self.in_frames([as_image(image)])[0]
        return best_pose(self.decoder, self.scorer, self.levels(image, focus), self.search.refine)

    def __call__(self, images: Iterable[ImageLike]) -> np.ndarray:
        """The keypoints of several images: N x joints x (x, y, confidence)."""
        keypoints = [pose.keypoints for pose in thread_map(self.estimate, images)]
        return np.array(keypoints).reshape(-1, len(self.joint_names), 3)
