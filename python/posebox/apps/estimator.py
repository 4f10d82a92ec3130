"""`posebox.PoseEstimator`: any pose model, with a detector for the people that it is not given."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from posebox.engines.runtime import Runtime
from posebox.errors import PoseboxError
from posebox.formats.images import ImageLike, as_image, as_list
from posebox.formats.model import DEFAULT_DETECTOR, DEFAULT_POSE, find_model
from posebox.parallel import thread_map
from posebox.people.boxes import to_sized
from posebox.people.detector import Detector
from posebox.pose.body.finder import BodyFinder
from posebox.pose.body.record import TASK
from posebox.pose.estimator import PhotoEstimator
from posebox.pose.everyone import Boxes, as_one_person, find_everyone, people_in_boxes
from posebox.pose.people import FoundPerson, believed, by_prominence
from posebox.pose.search import Pose
from posebox.report.overlays import draw_people


class PoseEstimator:
    """Finds people's joints.

    An image is a path, a PIL image, or a height x width x 3 uint8 array in OpenCV's order, BGR.

    Args:
        model: a shipped model ("body", "lsp", "flic" or "pedestrian"), or a trained model's folder.
        engine: "onnx", "torch" or "caffe". By default it is onnx, or torch if that has a GPU.
        device: "cpu", "cuda" or "cuda:1". By default it is the best that works.
        precision: "float32" or "int8". By default it is int8 on a CPU, if the model has passed its check in
            int8. The attribute of this name says which runs.
        detector: a Detector, or its name or folder. `body` uses "people" by default, and the other models
            search the whole image for one person. It is loaded only if it is needed.

    Attributes:
        joint_names: in the order of the keypoints.
        sides: whose left a joint's name means: "person" for their own, "observer", or "labels" for a model of
            your own set, which means what its labels did.
        threshold: a pose that scores less than this is probably of nobody.

    Example:
        >>> estimator = PoseEstimator()
        >>> keypoints = estimator(["photos/runner.jpg"])  # 1 x 19 x (x, y, confidence)
        >>> x, y, confidence = keypoints[0, estimator.joint_names.index("neck")]
        >>> people = estimator.people("photos/street.jpg")
        >>> cv2.imwrite("street.png", estimator.draw("photos/street.jpg", people))
    """

    def __init__(
        self,
        model: str | Path = DEFAULT_POSE,
        engine: str | Runtime | None = None,
        device: str | None = None,
        precision: str | None = None,
        detector: str | Path | Detector | None = None,
    ) -> None:
        kind = BodyFinder if find_model(Path(model))[1].get("task") == TASK else PhotoEstimator
        self.model = kind(model, engine, device, precision)
        self.folder = self.model.folder
        self.engine = self.model.engine
        self.precision = self.model.precision
        self.device = device
        self.skeleton = self.model.skeleton
        self.joint_names = self.skeleton.joints
        self.sides = self.model.sides
        self.threshold = self.model.threshold
        # The papers' models search a whole photo for one person, unless they are given a detector.
        self._whole_photos = self.model if isinstance(self.model, PhotoEstimator) and not detector else None
        self._detector = detector or DEFAULT_DETECTOR
        self._detector_options = (engine, device, precision)

    @property
    def finds_everyone(self) -> bool:
        """Whether a photo without boxes goes to the detector."""
        return self._whole_photos is None

    @cached_property
    def detector(self) -> Detector:
        """What finds the people's boxes."""
        given = self._detector
        return given if isinstance(given, Detector) else Detector(given, *self._detector_options)

    def people(self, image: ImageLike, boxes: Boxes | None = None) -> list[FoundPerson]:
        """Everyone in one image, from left to right; or the person in each box of x, y, width and height."""
        pixels = as_image(image)
        if boxes is not None:
            return people_in_boxes(self.model, pixels, _as_boxes(boxes))
        return find_everyone(self.detector, self.model, pixels)

    def main_pose(self, image: np.ndarray) -> Pose:
        """That of the person whom a photo is most about. With nobody, its confidences are 0."""
        if self._whole_photos:
            return self._whole_photos.estimate(image)
        boxes = to_sized(self.detector.find(image))
        for box in by_prominence(boxes, image):
            for person in believed(people_in_boxes(self.model, image, [box]), self.threshold):
                return Pose(person.keypoints, person.score)
        for person in as_one_person(self.model, image, boxes):
            return Pose(person.keypoints, person.score)
        return Pose(np.zeros((len(self.joint_names), 3)), min(0, self.threshold - 1))

    def poses(self, images: ImageLike | Iterable[ImageLike], boxes: Boxes | None = None) -> list[Pose]:
        """The keypoints and score of each image's main person, or of the person in each box.

        A box is an x, a y, a width and a height. There must be one for each image, or else only one image.
        """
        images = as_list(images)
        if boxes is None:
            return list(thread_map(lambda image: self.main_pose(as_image(image)), images))
        rows = _as_boxes(boxes)
        if len(images) == 1:
            people = self.people(images[0], rows)
        elif len(rows) == len(images):
            each = thread_map(
                lambda index: self.people(images[index], rows[index : index + 1]), range(len(rows))
            )
            people = [person for (person,) in each]
        else:
            raise PoseboxError(f"boxes must be {len(images)} x 4, one for each image, not {rows.shape}")
        return [Pose(person.keypoints, person.score) for person in people]

    def __call__(self, images: ImageLike | Iterable[ImageLike], boxes: Boxes | None = None) -> np.ndarray:
        """The keypoints of `poses`: N x joints x (x, y, confidence). With nobody, the confidences are 0."""
        keypoints = [pose.keypoints for pose in self.poses(images, boxes)]
        return np.reshape(keypoints, (-1, len(self.joint_names), 3))

    def draw(self, image: ImageLike, people: Sequence[FoundPerson] | None = None) -> np.ndarray:
        """A BGR copy of an image, with each person's box and skeleton. Without `people`, it finds them."""
        pixels = as_image(image)
        return draw_people(pixels, self.people(pixels) if people is None else people, self.skeleton, 1)


def _as_boxes(boxes: Boxes) -> np.ndarray:
    """A Detector's rows will do, with their scores."""
    wanted = "boxes must be N x 4: an x, a y, a width and a height for each"
    try:
        rows = np.array(boxes, float)
    except (TypeError, ValueError):
        raise PoseboxError(wanted) from None
    if not rows.size:
        return np.empty((0, 4))
    if rows.ndim != 2 or rows.shape[1] not in (4, 5):
        raise PoseboxError(f"{wanted}, not {rows.shape}")
    return rows
