"""A trained pose model, from an image to its best pose."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import to_builtins

from posebox.datasets.records import Box, Focus
from posebox.engines.runtime import choose_runtime
from posebox.errors import PoseboxError, reading
from posebox.formats import model as model_files
from posebox.formats.images import ImageLike, Size, as_image, as_list
from posebox.formats.netspec import Transform
from posebox.formats.prototxt import Message
from posebox.formats.weights import Weights, read_weights
from posebox.parallel import thread_map
from posebox.pose import scale_search
from posebox.pose.decoder import Decoder
from posebox.pose.dense import DenseScorer, is_dense
from posebox.pose.graph import Graph
from posebox.pose.patch_scorer import PartScorer
from posebox.pose.photos import Photo
from posebox.pose.score_maps import Scorer
from posebox.pose.search import Level, Pose, best_pose, pyramid, scales_round, score_level
from posebox.pose.settings import Search
from posebox.pose.skeleton import Skeleton
from posebox.settings import load_settings

# An image that is more people long than this is unlike those that a model's few levels were chosen on.
UNLIKE, TOO_LONG = 2, 8  # the second is for a model that searches a whole pyramid
BOX_MARGIN = 0.15  # a person may reach this far beyond their box, as a share of its long side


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
        "transform": to_builtins(transform),
        "search": to_builtins(search),
        "person_height": round(float(height), 1),  # of an upright person, in the net's pixels
        "focus_length": round(float(focus), 1),  # the usual Focus.length in those; 0 if its set has none
        "frame": frame,  # the width and height that a model for tight boxes stretches each to
        "skeleton": to_builtins(graph.skeleton),
        "centres": graph.centres.tolist(),
        "weights": graph.weights.tolist(),
    }


def thresholds(scores: Sequence[float]) -> dict[str, float]:
    """From validation people's scores: what 95% of them reach, and what 85% do."""
    return dict(zip(("found", "sure"), np.percentile(scores, [5, 15]).round(4).tolist(), strict=True))


class PoseEstimator:
    """Finds one person in each image: a path, or a height x width x 3 uint8 array in OpenCV's order, BGR."""

    def __init__(
        self,
        model: str | Path = "lsp",
        engine: str | None = None,
        device: str | None = None,
        precision: str | None = None,
    ) -> None:
        folder, record = model_files.find_model(Path(model), "pose")
        runtime = choose_runtime(folder, engine, device, precision)
        self.folder = folder
        self.engine = runtime.engine
        self.precision = runtime.precision
        with reading(folder / model_files.RECORD, "a pose model", KeyError, TypeError, IndexError):
            self.skeleton = Skeleton.of(record["skeleton"])
            graph = Graph(self.skeleton, np.array(record["centres"]), np.array(record["weights"]))
            self.decoder, self.search = Decoder(graph), load_settings(Search, record["search"], folder)
            self.person_height, self._focus_length = record["person_height"], record["focus_length"]
            self.frame, limits = record.get("frame") or (), record.get("thresholds", {})
            self.threshold, self._sure = limits.get("found", -np.inf), limits.get("sure", np.inf)
            transform, types = Transform(**record["transform"]), graph.centres.shape[1]
            if not 8 <= self.person_height <= 4096 or graph.centres.shape != (
                len(self.skeleton.edges),
                types,
                2,
            ):
                raise ValueError("its person_height or its centres do not fit a skeleton")
        self.joint_names = self.skeleton.joints
        deploy, weights = model_files.read_net(folder), read_weights(model_files.weights_file(folder))
        self.scorer = open_scorer(
            deploy, weights, transform, self.skeleton, types, runtime, self.search.windowed
        )

    def _usual_scales(self, image: np.ndarray, focus: Focus | None) -> list[float]:
        """Those that the model was trained to search; none for an image that they do not suit."""
        search, from_box = self.search, self.search.from_box and self._focus_length
        if focus and focus.length and from_box:
            return scales_round(self._focus_length / focus.length, search)
        size = Photo.cut(image, focus.window if focus else None)[0].shape[:2]
        people = max(size) * search.first_scale / self.person_height
        unlike = (from_box or people > UNLIKE) if search.levels else people > TOO_LONG
        return [] if unlike else pyramid(search, min(size), self.scorer.side)

    def levels(self, image: ImageLike, focus: Focus | None = None) -> Iterator[Level]:
        """The score maps at the model's usual scales; if they do not suit, at those of a scale search."""
        pixels, (window, neck) = as_image(image), (focus.window, focus.neck) if focus else (None, None)
        heights = scale_search.heights(max(Photo.cut(pixels, window)[0].shape[:2]))
        for scale in self._usual_scales(pixels, focus) or [self.person_height / each for each in heights]:
            yield score_level(self.scorer, Photo.of(pixels, scale, window), self.search.flip, neck)

    def in_frames(self, crops: Sequence[np.ndarray], window: Box | None = None) -> list[Pose]:
        """A model for tight boxes gives the poses of several at once, since they all have its size."""
        levels = []
        for scale in scales_round(1, self.search):
            width, height = (round(length * scale) for length in self.frame)
            photos = [Photo.stretched(crop, (width, height), window) for crop in crops]
            pixels = [photo.pixels for photo in photos]
            maps = map(self.scorer.both_ways, pixels) if self.search.flip else self.scorer.batch(pixels)
            levels.append(map(Level, photos, maps))
        return [
            best_pose(self.decoder, self.scorer, each, self.search.refine)
            for each in zip(*levels, strict=True)
        ]

    def focus_on(self, box: Sequence[float], image: np.ndarray) -> Focus:
        """The person in a box of x, y, width and height."""
        low, size = np.array(box[:2], float), np.array(box[2:], float)
        if not (np.minimum(low + size, image.shape[1::-1]) - np.maximum(low, 0) >= 1).all():
            width, height = image.shape[1::-1]
            raise PoseboxError(
                f"the box {', '.join(f'{n:g}' for n in box)} covers none of its {width} x {height} pixels"
            )
        margin, high = 0 if self.frame else BOX_MARGIN * size.max(), low + size - 1
        return Focus((*low - margin, *high + margin), 0, (*low, *high))

    def estimate(self, image: ImageLike, focus: Focus | None = None) -> Pose:
        """The best pose in an image, or that of the person in focus. Under `threshold` is nobody."""
        pixels, (window, neck) = as_image(image), (focus.window, focus.neck) if focus else (None, None)
        if self.frame:
            return self.in_frames([pixels], window)[0]
        poses = []
        if self._usual_scales(pixels, focus):
            poses.append(best_pose(self.decoder, self.scorer, self.levels(pixels, focus), self.search.refine))
        if not poses or (self.search.widen and poses[0].score < self._sure < np.inf):
            search = scale_search.ScaleSearch(
                self.scorer, self.decoder, self.search, self.person_height, self._sure
            )
            poses.append(search(pixels, window, neck))
        return max(poses, key=lambda pose: pose.score)

    def poses(
        self, images: ImageLike | Iterable[ImageLike], boxes: Sequence[Sequence[float]] | None = None
    ) -> list[Pose]:
        """The keypoints and score of each image's person, or of the one in its x, y, width and height."""
        images = as_list(images)
        if boxes is not None and np.shape(boxes) != (len(images), 4):
            raise PoseboxError(f"boxes must be {len(images)} x 4, one for each image, not {np.shape(boxes)}")

        def one(index: int) -> Pose:
            pixels = as_image(images[index])
            return self.estimate(pixels, None if boxes is None else self.focus_on(boxes[index], pixels))

        return list(thread_map(one, range(len(images))))

    def __call__(
        self, images: ImageLike | Iterable[ImageLike], boxes: Sequence[Sequence[float]] | None = None
    ) -> np.ndarray:
        """The keypoints of `poses`: N x joints x (x, y, confidence)."""
        return np.array([pose.keypoints for pose in self.poses(images, boxes)]).reshape(
            -1, len(self.joint_names), 3
        )
