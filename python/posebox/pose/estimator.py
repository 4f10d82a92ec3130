"""A trained pose model, from an image to its best pose."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from posebox.datasets.records import Box, Focus
from posebox.engines.runtime import Runtime, choose_runtime
from posebox.errors import PoseboxError
from posebox.formats import model as model_files
from posebox.formats.images import ImageLike, as_image, as_list
from posebox.formats.netspec import Transform
from posebox.formats.prototxt import Message
from posebox.formats.weights import Weights, read_weights
from posebox.parallel import thread_map
from posebox.pose.decoder import Decoder
from posebox.pose.dense import DenseScorer, is_dense
from posebox.pose.frame_search import FrameSearch
from posebox.pose.patch_scorer import PartScorer
from posebox.pose.photos import Photo
from posebox.pose.record import read_pose_model
from posebox.pose.scale_search import ScaleSearch
from posebox.pose.score_maps import Scorer
from posebox.pose.search import WHOLE_IMAGE, Level, Pose, Searcher, highest
from posebox.pose.skeleton import Skeleton
from posebox.pose.usual_search import UsualSearch

BOX_MARGIN = 0.15  # a person may reach this far beyond their box, as a share of its long side


def open_scorer(
    deploy: Message,
    weights: Weights | Path,
    transform: Transform,
    skeleton: Skeleton,
    types: int,
    engine: str | Runtime,
    windowed: bool = False,
) -> Scorer:
    """The scorer for either kind of net."""
    if is_dense(deploy):
        return DenseScorer(deploy, weights, skeleton, types, engine, transform)
    arrays = read_weights(weights, deploy) if isinstance(weights, Path) else weights
    return PartScorer(deploy, arrays, transform, skeleton, types, engine, windowed)


class PoseEstimator:
    """Finds the joints of one person in each image, or in each box.

    An image is a path, a PIL image, or a height x width x 3 uint8 array in OpenCV's order, BGR.

    Args:
        model: a shipped model ("lsp", "flic" or "pedestrian"), or a trained model's folder.
        engine: "onnx", "torch" or "caffe". By default it is onnx, or torch if that has a GPU.
        device: "cpu", "cuda" or "cuda:1". By default it is the best that works.
        precision: "float32" or "int8". By default it is int8 on a CPU, if the model has passed its check in
            int8. The attribute of this name says which runs.

    Example:
        >>> estimator = PoseEstimator("lsp")
        >>> keypoints = estimator(["photos/runner.jpg"])  # 1 x 14 x (x, y, confidence)
        >>> x, y, confidence = keypoints[0, estimator.joint_names.index("neck")]
    """

    def __init__(
        self,
        model: str | Path = "lsp",
        engine: str | Runtime | None = None,
        device: str | None = None,
        precision: str | None = None,
    ) -> None:
        self.folder, record = read_pose_model(Path(model))
        runtime = choose_runtime(self.folder, engine, device, precision)
        self.engine = runtime.engine
        self.precision = runtime.precision
        self.skeleton = record.skeleton
        self.joint_names = record.skeleton.joints
        self.search = record.search
        self.frame = record.frame
        self.person_height = record.person_height
        self.threshold = record.thresholds.found
        self.decoder = Decoder(record.graph())
        self.scorer = open_scorer(
            model_files.read_net(self.folder),
            model_files.weights_file(self.folder),
            record.transform,
            record.skeleton,
            len(record.centres[0]),
            runtime,
            record.search.windowed,
        )
        sure = record.thresholds.sure
        self.searcher = Searcher(self.scorer, self.decoder, record.search)
        self._usual = UsualSearch(
            self.searcher, record.person_height, record.focus_length, sure if runtime.early_exit else math.inf
        )
        self._any_size = ScaleSearch(self.searcher, record.person_height, sure)
        self._widen_below = -math.inf  # a pose under this, at the usual scales, starts a search of every size
        if record.search.widen and sure < math.inf:
            self._widen_below = self.threshold if runtime.early_exit else sure

    def levels(self, image: ImageLike, focus: Focus | None = None) -> Iterator[Level]:
        """The score maps at the model's usual scales; if they do not suit, at those of a scale search."""
        pixels = as_image(image)
        focus = focus or WHOLE_IMAGE
        scales = self._usual.scales(pixels, focus) or self._any_size.scales(pixels, focus)
        return self.searcher.levels((Photo.of(pixels, scale, focus.window) for scale in scales), focus.neck)

    def in_frames(self, crops: Sequence[np.ndarray], window: Box | None = None) -> list[Pose]:
        """A model for tight boxes gives the poses of several crops at once."""
        if self.frame is None:
            raise PoseboxError(f"{self.folder}: this model was not trained on tight boxes")
        return FrameSearch(self.searcher, self.frame)(crops, window)

    def focus_on(self, box: Sequence[float], image: np.ndarray) -> Focus:
        """The person in a box of x, y, width and height."""
        low = np.array(box[:2], float)
        size = np.array(box[2:], float)
        height, width = image.shape[:2]
        if not (np.minimum(low + size, (width, height)) - np.maximum(low, 0) >= 1).all():
            numbers = ", ".join(f"{number:g}" for number in box)
            raise PoseboxError(f"the box {numbers} covers none of its {width} x {height} pixels")
        high = low + size - 1
        margin = 0 if self.frame else BOX_MARGIN * size.max()
        return Focus((*low - margin, *high + margin), 0, (*low, *high))

    def estimate(self, image: ImageLike, focus: Focus | None = None) -> Pose:
        """The best pose in an image, or that of the person in focus. Under `threshold` is nobody."""
        pixels = as_image(image)
        focus = focus or WHOLE_IMAGE
        if self.frame:
            return self.in_frames([pixels], focus.window)[0]
        pose = self._usual(pixels, focus)
        if pose is None:
            return self._any_size(pixels, focus)
        if pose.score < self._widen_below:
            return highest([pose, self._any_size(pixels, focus)])
        return pose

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
        keypoints = [pose.keypoints for pose in self.poses(images, boxes)]
        return np.reshape(keypoints, (-1, len(self.joint_names), 3))
