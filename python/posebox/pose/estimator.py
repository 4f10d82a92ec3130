"""A trained pose model, from an image to its best pose."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from posebox.datasets.records import Box, Focus
from posebox.engines.runtime import Runtime, choose_runtime
from posebox.errors import PoseboxError
from posebox.formats import model as model_files
from posebox.formats.images import ImageLike, as_image
from posebox.formats.netspec import Transform
from posebox.formats.prototxt import Message
from posebox.formats.weights import Weights, read_weights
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


class PhotoEstimator:
    """One of the first paper's models, which searches a photo or a window of it for one person."""

    def __init__(
        self,
        model: str | Path,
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
        is_person_centric = record.training.get("settings", {}).get("data", {}).get("person_centric")
        is_own = record.training.get("experiment", "").startswith("own/")
        self.sides = "labels" if is_own else "person" if is_person_centric else "observer"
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

    def _focus_on(self, box: np.ndarray) -> Focus:
        low = box[:2]
        size = box[2:]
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

    def in_boxes(self, image: np.ndarray, boxes: np.ndarray) -> list[Pose]:
        """The pose in each row of x, y, width and height."""
        return [self.estimate(image, self._focus_on(box)) for box in boxes]
