"""Dense nets, whose two heads give Eq. 5 and Eq. 6 for a whole image at once."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from posebox.engines.net import Net
from posebox.engines.runtime import Runtime
from posebox.formats import netspec
from posebox.formats.colours import GREY, IMAGENET
from posebox.formats.images import Size
from posebox.formats.prototxt import Message
from posebox.formats.weights import Shape, Weights
from posebox.pose.score_maps import ScoreMaps, Scorer
from posebox.pose.skeleton import Skeleton

IMAGE, PART_TARGETS, TYPE_TARGETS = "image", "part_targets", "type_targets"  # the inputs
PARTS, TYPES, BY_TYPE = "parts", "types", "by_type"  # the layers whose sizes follow the skeleton


def is_dense(net: Message) -> bool:
    """Whether a net has the two heads, and so is no patch classifier."""
    return {PARTS, TYPES} <= {layer.get("name") for layer in netspec.layers_of(net, "Convolution")}


def fit_heads(net: Message, skeleton: Skeleton, types: int) -> Message:
    """A copy of a dense net whose heads and targets are as wide as a skeleton needs."""
    net = net.copy()
    parts = len(skeleton.parts)
    edges = len(skeleton.edges)
    widths = {PARTS: parts, TYPES: types * edges, BY_TYPE: types, PART_TARGETS: parts, TYPE_TARGETS: edges}
    for layer in net.all("layer"):
        name = layer.get("name")
        if name in (PARTS, TYPES):
            layer.child("convolution_param").set("num_output", widths[name])
        shapes = dict(zip(layer.all("top"), layer.child("input_param").all("shape"), strict=False))
        for blob, shape in (shapes | {name: layer.child("reshape_param").child("shape")}).items():
            dims = shape.all("dim")
            if blob in widths and len(dims) > 1:
                shape.set("dim", dims[0], widths[blob], *dims[2:])
    return net


def input_sizes(train: Message) -> dict[str, Size]:
    """The size of the crop, and of each target."""
    shapes = netspec.input_shapes(train)
    names = (IMAGE, PART_TARGETS, TYPE_TARGETS)
    if set(shapes) != set(names) or any(len(shape) != 4 for shape in shapes.values()):
        train.fail(f"a dense net trains on three inputs of four axes: {', '.join(names)}")
    return {name: (shapes[name][3], shapes[name][2]) for name in names}


def margin(stride: int) -> int:
    """The padding above and to the left, which centres the net's second cell on an image's corner."""
    return stride + stride // 2


def strides(shapes: dict[str, Shape]) -> tuple[int, int, int]:
    """From a net's blobs: the stride of each head, and the largest of all, which must divide its input."""
    of_blob = {name: shapes[IMAGE][2] // shape[2] for name, shape in shapes.items() if len(shape) == 4}
    return of_blob[PARTS], of_blob[TYPES], max(of_blob.values())


class DenseScorer(Scorer):
    """Runs a dense net over an image."""

    def __init__(
        self,
        deploy: Message,
        weights: Weights | Path,
        skeleton: Skeleton,
        types: int,
        engine: str | Runtime,
        transform: netspec.Transform = IMAGENET,
    ) -> None:
        self.skeleton = skeleton
        self.types = types
        self.transform = transform
        self.net = Net(deploy, weights, engine).require_weights()
        shapes = self.net.blob_shapes
        if (shapes[PARTS][1], shapes[TYPES][1]) != (len(skeleton.parts), types * len(skeleton.edges)):
            deploy.fail(f"its heads do not fit {len(skeleton.parts)} parts and {types} types")
        self.stride, self._type_stride, self.side = strides(shapes)

    def _heads(self, images: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        near = margin(self.stride)
        bottom, right = (near + -(length + 2 * near) % self.side for length in images[0].shape[:2])
        padded = [
            cv2.copyMakeBorder(each, near, bottom, near, right, cv2.BORDER_CONSTANT, value=GREY)
            for each in images
        ]
        return self.net.forward([PARTS, TYPES], **{IMAGE: self.transform(np.array(padded))})

    def _run(self, images: Sequence[np.ndarray], related: int) -> tuple[np.ndarray, np.ndarray]:
        """Each image's unary terms, and the IDPR terms of the first `related` of them."""
        heads = self._heads(images)
        # The net's first row and column lie in the padding.
        rows, columns = (slice(1, length // self.stride + 2) for length in images[0].shape[:2])
        logits = np.ascontiguousarray(heads[PARTS][:, :, rows, columns])
        unary = np.minimum(logits, 0) - np.log(1 + np.exp(-np.abs(logits)))  # the sigmoid's logarithm
        if not related:
            return unary, np.empty(0)
        height, width = heads[TYPES].shape[2:]
        idpr = heads[TYPES][:related].reshape(related, self.types, -1, height * width)
        idpr -= idpr.max(1, keepdims=True)
        idpr -= np.log(np.exp(idpr).sum(1, keepdims=True))
        y, x = (cells * self.stride // self._type_stride for cells in np.ogrid[rows, columns])
        return unary, idpr.swapaxes(1, 2).take(y * width + x, axis=3, mode="clip")

    def unary(self, image: np.ndarray) -> np.ndarray:
        return self._run([image], 0)[0][0]

    def __call__(self, image: np.ndarray) -> ScoreMaps:
        return self.batch([image])[0]

    def batch(self, images: Sequence[np.ndarray]) -> list[ScoreMaps]:
        return [*map(ScoreMaps, *self._run(images, len(images)))]

    def _with_twin(self, image: np.ndarray, twin: np.ndarray) -> tuple[ScoreMaps, np.ndarray]:
        unary, idpr = self._run([image, twin], 1)  # one batch is faster than two passes
        return ScoreMaps(unary[0], idpr[0]), unary[1]
