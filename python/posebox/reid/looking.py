"""Where the people in a file are: it is one crop, or a scene or video whose boxes are given or found."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from posebox.formats.boxes import GivenBox, corners_in
from posebox.formats.files import digest
from posebox.formats.folders import has_video_suffix
from posebox.formats.images import stored_size
from posebox.formats.model import DEFAULT_DETECTOR, DEFAULT_POSE, digest_model, find_model
from posebox.formats.video import Frame
from posebox.limits import MIN_BOX_SCORE, VIDEO_RATE
from posebox.people.detector import Detector
from posebox.pose.body.finder import BodyFinder
from posebox.pose.everyone import find_everyone

AUTO, CROPS, SCENES = "auto", "crops", "scenes"
# An image is a crop on sight if it is at least so many times as tall as it is wide, and no taller than this.
_CROP_SHAPES = ((1.25, 256), (1.9, 640))
_FILLS = (0.5, 0.75)  # else it is one if a person's box has these shares of its width and height,
_UPRIGHT = 1.25  # and it is this many times as tall as it is wide
_FILLS_ANY = 0.85  # or if their box has this share of both


def has_crop_shape(width: int, height: int) -> bool:
    """Whether an image is so small and upright that it can only be one person's crop."""
    return any(height >= ratio * width and height <= tallest for ratio, tallest in _CROP_SHAPES)


def _is_filled(image: np.ndarray, boxes: np.ndarray) -> bool:
    height, width = image.shape[:2]
    shares = (boxes[:, 2:4] - boxes[:, :2]) / (width, height)
    return bool((shares >= (_FILLS if height >= _UPRIGHT * width else _FILLS_ANY)).all(1).any())


@dataclass(frozen=True)
class Looking:
    """The user's choices. The detector is loaded only once something needs it."""

    kind: str = AUTO  # CROPS or SCENES forces every image to be taken for that
    boxes: Mapping[str, Sequence[GivenBox]] | None = None  # by real paths; they replace the detector
    rate: float = VIDEO_RATE
    model: Path | None = None  # the detector's, if not the shipped one
    options: Mapping[str, str | None] = field(default_factory=dict)  # its engine, device and precision

    @cached_property
    def detector(self) -> Detector:
        return Detector(self.model or DEFAULT_DETECTOR, *self._runtime)

    @property
    def _runtime(self) -> tuple[str | None, str | None, str | None]:
        return self.options.get("engine"), self.options.get("device"), self.options.get("precision")

    @cached_property
    def _body(self) -> BodyFinder:
        return BodyFinder(DEFAULT_POSE, *self._runtime)

    @cached_property
    def _detector_stamp(self) -> str:
        if self.boxes is not None:
            return ""
        models = [self.model] if self.model else [Path(DEFAULT_DETECTOR), Path(DEFAULT_POSE)]
        return "".join(digest_model(find_model(model)[0]) for model in models)

    def _detect(self, image: np.ndarray) -> np.ndarray:
        """The people whom `estimate` finds. A user's own detector may know what `body` has never seen."""
        if self.model:
            return self.detector.find(image)
        people = find_everyone(self.detector, self._body, image)
        return np.reshape([person.as_row()[:5] for person in people], (-1, 5))

    def _is_plain_crop(self, path: str, width: int, height: int) -> bool:
        if self.boxes and path in self.boxes:
            return False
        if self.kind != AUTO:
            return self.kind == CROPS
        return has_crop_shape(width, height)

    def stamp(self, path: str) -> str:
        """A fingerprint of all but its bytes that decides a file's people. A plain crop has none."""
        is_video = has_video_suffix(Path(path))
        if not is_video and self._is_plain_crop(path, *stored_size(Path(path))):
            return ""
        given = [astuple(box) for box in (self.boxes or {}).get(path, ())]
        return digest([self._detector_stamp, given, self.rate if is_video else self.kind])

    def in_image(self, path: str, image: np.ndarray) -> np.ndarray | None:
        """Rows of left, top, right, bottom and score, from left to right; or None if it is a crop."""
        if self._is_plain_crop(path, image.shape[1], image.shape[0]):
            return None
        if self.boxes is not None:
            return corners_in(self.boxes.get(path, ()), image)
        boxes = self._detect(image)
        if self.kind == AUTO and _is_filled(image, boxes):
            return None
        return boxes[np.argsort(boxes[:, 0] + boxes[:, 2], kind="stable")]

    def in_video(self, path: str) -> "FrameBoxes":
        """What finds the boxes in each frame of a video."""
        return FrameBoxes(self.detector if self.boxes is None else self.boxes.get(path, ()))


def _with_like_scores(given: Sequence[GivenBox]) -> list[GivenBox]:
    """Some detectors' scores are not from 0 to 1. Those become shares of a high one."""
    scores = [box.score for box in given if box.score is not None]
    unit = max(float(np.percentile(scores, 90)), 1) if scores and max(scores) > 1 else 1
    return [replace(box, score=1 if box.score is None else min(max(box.score / unit, 0), 1)) for box in given]


class FrameBoxes:
    """A frame's rows of left, top, right, bottom and score: from a detector, or as they were given."""

    FAINT = 0.5  # a box that scores this share of `sure` can carry a track on, though not begin one

    def __init__(self, source: Detector | Sequence[GivenBox]) -> None:
        self._detector = source if isinstance(source, Detector) else None
        self._given: dict[int, list[GivenBox]] = {}
        for box in () if isinstance(source, Detector) else _with_like_scores(source):
            self._given.setdefault(box.frame or 0, []).append(box)
        self.sure = self._detector.threshold if self._detector else MIN_BOX_SCORE
        self.allowed = None if self._detector else frozenset(self._given)

    def __call__(self, frame: Frame) -> np.ndarray:
        if self._detector:
            return self._detector.find(frame.pixels, self.FAINT * self.sure, one_pass=True)
        return corners_in(self._given.get(frame.number, ()), frame.pixels)
