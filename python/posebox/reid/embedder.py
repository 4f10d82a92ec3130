"""From a pedestrian's crop to its pose invariant embedding."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import batched
from pathlib import Path

import numpy as np

from posebox.datasets import lsp
from posebox.engines.net import Net
from posebox.engines.runtime import FLOAT32, INT8, Runtime, choose_runtime
from posebox.errors import PoseboxError
from posebox.formats import model as model_files
from posebox.formats.calibration import read_calibration
from posebox.formats.files import digest_files
from posebox.formats.images import ImageLike, as_image, as_list
from posebox.formats.joints import BODY
from posebox.parallel import thread_map
from posebox.reid.fusion_inputs import CONFIDENCE, PIXELS, mirror_confidence
from posebox.reid.joints import Finder, JointSource
from posebox.reid.record import read_reid_model

BATCH = 16


def to_descriptor(activations: np.ndarray, relu: bool = True) -> np.ndarray:
    """ReLU as in the paper, or not; then L2 normalisation of each row. A row of zeros stays so."""
    rows = activations.reshape(len(activations), -1)
    rows = np.maximum(rows, 0) if relu else rows
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)


def _as_lsp(keypoints: np.ndarray, count: int) -> np.ndarray:
    shape = np.shape(keypoints)
    if shape not in ((count, len(lsp.JOINTS), 3), (count, len(BODY), 3)):
        raise PoseboxError(f"keypoints must be {count} x 14 x 3 or {count} x 19 x 3, not {shape}")
    joints = np.asarray(keypoints, float)[:, : len(lsp.JOINTS)]
    return lsp.to_observer_centric(joints) if shape[1] == len(BODY) else joints


class Embedder:
    """Gives each pedestrian's crop a descriptor, its PIE. The nearer two are, the more alike the people.

    A crop is a path, a PIL image, or a height x width x 3 uint8 array in OpenCV's order, BGR.

    Args:
        model: the shipped "market", or a trained model's folder.
        engine: "onnx", "torch" or "caffe". By default it is onnx, or torch if that has a GPU.
        device: "cpu", "cuda" or "cuda:1". By default it is the best that works.
        precision: "float32" or "int8". By default it is int8 on a CPU, if the model has passed its check in
            int8. The attribute of this name says which runs. Descriptors of the two can be compared.

    Example:
        >>> a, b = Embedder()(["crops/a.jpg", "crops/b.jpg"])
        >>> distance = np.linalg.norm(a - b)
    """

    def __init__(
        self,
        model: str | Path = "market",
        engine: str | Runtime | None = None,
        device: str | None = None,
        precision: str | None = None,
    ) -> None:
        self.folder, self.record = read_reid_model(Path(model))
        record = self.record
        self._runtime = choose_runtime(self.folder, engine, device, precision)
        self.engine = self._runtime.engine
        self.precision = self._runtime.precision
        self.maker = record.maker
        self.transform = record.transform
        self.descriptors = record.descriptors
        self._source = JointSource.of_model(self.folder, record)
        self.net = Net(
            model_files.read_net(self.folder), model_files.weights_file(self.folder), self._runtime
        )
        self.net.require_weights()
        self.width = int(np.prod(self.net.blob_shapes[self.descriptors[0]][1:]))

    @cached_property
    def _fingerprint(self) -> str:
        return model_files.digest_model(self.folder)

    def stamp(self, blob: str = "") -> str:
        """What a features file records of its model. Features can be compared only if theirs is the same."""
        return f"{self._fingerprint}/{blob or self.descriptors[0]}"

    def accepts(self, stamp: str) -> bool:
        """Whether features with this stamp can be compared with this model's, in either precision."""
        if stamp == self.stamp():
            return True
        # Version 0.1 left the pose model out of the fingerprint.
        return stamp == f"{digest_files(model_files.files(self.folder))}/{self.descriptors[0]}"

    @cached_property
    def find_joints(self) -> Finder:
        """From crops to N x 14 x (x, y, confidence), by the net that gave the joints in training."""
        in_int8 = self.precision == INT8 and read_calibration(self.folder / model_files.POSE)
        return self._source.open(self.engine, self._runtime.device, INT8 if in_int8 else FLOAT32)

    def embed(
        self, crops: Sequence[np.ndarray], keypoints: np.ndarray, blobs: Sequence[str] = ()
    ) -> dict[str, np.ndarray]:
        """One batch's descriptors: the named ones, or the model's own."""
        pixels, confidences = map(np.array, zip(*map(self.maker, crops, keypoints), strict=True))
        return self.describe(pixels, confidences, blobs)

    def describe(
        self, pixels: np.ndarray, confidences: np.ndarray, blobs: Sequence[str] = ()
    ) -> dict[str, np.ndarray]:
        """`embed`, from the stacked results of `maker`."""
        rows = len(pixels)
        height, width = self.net.blob_shapes[PIXELS][2:]
        top, left = (pixels.shape[1] - height) // 2, (pixels.shape[2] - width) // 2
        pixels = pixels[:, top : top + height, left : left + width]
        if self.record.flip:
            pixels = np.concatenate([pixels, pixels[:, :, ::-1]])
            confidences = np.concatenate([confidences, mirror_confidence(confidences.T).T])
        inputs = {PIXELS: self.transform(pixels)}
        if CONFIDENCE in self.net.inputs:
            inputs[CONFIDENCE] = confidences[:, :, None, None]
        found = self.net.forward(blobs or self.descriptors[:1], **inputs)
        views = {name: blob.reshape(2 if self.record.flip else 1, rows, -1) for name, blob in found.items()}
        return {name: to_descriptor(each.mean(0), self.record.relu) for name, each in views.items()}

    def batches(
        self, crops: Iterable[ImageLike], keypoints: np.ndarray | None = None, blobs: Sequence[str] = ()
    ) -> Iterator[dict[str, np.ndarray]]:
        """`embed`, a batch at a time. Joints are found unless they are given."""
        if keypoints is None:
            _ = self.find_joints  # loaded here, once, rather than by each thread

        def run(batch: Sequence[tuple[int, ImageLike]]) -> dict[str, np.ndarray]:
            rows = [row for row, _ in batch]
            images = [as_image(crop) for _, crop in batch]
            return self.embed(
                images, self.find_joints(images) if keypoints is None else keypoints[rows], blobs
            )

        return thread_map(run, batched(enumerate(crops), BATCH))

    def __call__(
        self, crops: ImageLike | Iterable[ImageLike], keypoints: np.ndarray | None = None
    ) -> np.ndarray:
        """N x width descriptors of unit length, to be compared by Euclidean distance.

        `keypoints` are in each crop's pixels: LSP's 14 with the observer's sides, or the 19 of `body`.
        """
        crops = as_list(crops)
        batches = self.batches(crops, None if keypoints is None else _as_lsp(keypoints, len(crops)))
        return np.concatenate(
            [np.empty((0, self.width), np.float32), *(b[self.descriptors[0]] for b in batches)]
        )
