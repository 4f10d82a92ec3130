"""Dense nets, whose two heads give Eq. 5 and Eq. 6 for a whole image at once."""

from collections.abc import Sequence

import cv2
import numpy as np

from posebox.engines.net import Net
from posebox.formats import netspec
from posebox.formats.images import Size
from posebox.formats.prototxt import Message
from posebox.formats.weights import Weights
from posebox.pose.score_maps import ScoreMaps, Scorer
from posebox.pose.skeleton import Skeleton

IMAGE, PART_TARGETS, TYPE_TARGETS = "image", "part_targets", "type_targets"  # the inputs
PARTS, TYPES, BY_TYPE = "parts", "types", "by_type"  # the layers whose sizes follow the skeleton
TRANSFORM = netspec.Transform((103.53, 116.28, 123.675), 0.017)
GREY = (104, 116, 124)  # what lies beyond an image


def is_dense(net: Message) -> bool:
    """Whether a net has the two heads, and so is no patch classifier."""
    return {PARTS, TYPES} <= {layer.get("name") for layer in netspec.layers_of(net, "Convolution")}


def fit_heads(net: Message, skeleton: Skeleton, types: int) -> Message:
    """A copy of a dense net whose heads and targets are as wide as a skeleton needs."""
    net, parts, edges = net.copy(), len(skeleton.parts), len(skeleton.edges)
    widths = {PARTS: parts, TYPES: types * edges, BY_TYPE: types, PART_TARGETS: parts, TYPE_TARGETS: edges}
    for layer in net.all("layer"):
        name = layer.get("name")
        if name in (PARTS, TYPES):
            layer.child("convolution_param").set("num_output", widths[name])
        shapes = dict(zip(layer.all("top"), layer.child("input_param").all("shape"), strict=False))
        for blob, shape in (shapes | {name: layer.child("reshape_param").child("shape")}).items():
            if blob in widths and len(dims := shape.all("dim")) > 1:
                shape.set("dim", dims[0], widths[blob], *dims[2:])
    return net


def input_sizes(train: Message) -> dict[str, Size]:
    """The size of the crop, and of each target."""
    shapes, names = netspec.input_shapes(train), (IMAGE, PART_TARGETS, TYPE_TARGETS)
    if set(shapes) != set(names) or any(len(shape) != 4 for shape in shapes.values()):
        train.fail(f"a dense net trains on three inputs of four axes: {', '.join(names)}")
    return {name: (shapes[name][3], shapes[name][2]) for name in names}


def margin(stride: int) -> int:
    """The padding above and to the left, which centres the net's second cell on an image's corner."""
    return stride + stride // 2


class DenseScorer(Scorer):
    """Runs a dense net over an image."""

    def __init__(
        self, deploy: Message, weights: Weights, skeleton: Skeleton, types: int, engine: str
    ) -> None:
        self.skeleton, self.types, self.net = skeleton, types, Net(deploy, weights, engine).require_weights()
        shapes = self.net.blob_shapes
        if (shapes[PARTS][1], shapes[TYPES][1]) != (len(skeleton.parts), types * len(skeleton.edges)):
            deploy.fail(f"its heads do not fit {len(skeleton.parts)} parts and {types} types")
        strides = {name: shapes[IMAGE][2] // shape[2] for name, shape in shapes.items() if len(shape) == 4}
        self.stride, self._type_stride = strides[PARTS], strides[TYPES]
        self.side = max(strides.values())  # the net's input is padded to a multiple of this

    def _run(self, images: Sequence[np.ndarray], related: int) -> tuple[np.ndarray, np.ndarray]:
        """Each image's unary terms, and the IDPR terms of the first `related` of them."""
        stride, size, near = self.stride, np.array(images[0].shape[:2]), margin(self.stride)
        bottom, right = (near + -(size + 2 * near) % self.side).tolist()
        padded = [
            cv2.copyMakeBorder(each, near, bottom, near, right, cv2.BORDER_CONSTANT, value=GREY)
            for each in images
        ]
        heads = self.net.forward(
            [PARTS, TYPES] if related else [PARTS], **{IMAGE: TRANSFORM(np.array(padded))}
        )
        rows, columns = (1 + np.arange(length // stride + 1) for length in size)
        logits = heads[PARTS].take(rows, 2).take(columns, 3)
        unary = np.minimum(logits, 0) - np.log1p(np.exp(-np.abs(logits)))  # the sigmoid's logarithm
        if not related:
            return unary, np.empty(0)
        idpr = heads[TYPES][:related].reshape(related, self.types, -1, *heads[TYPES].shape[2:])
        idpr -= idpr.max(1, keepdims=True)
        idpr = (idpr - np.log(np.exp(idpr).sum(1, keepdims=True))).swapaxes(1, 2)
        for axis, cells in ((4, columns), (3, rows)):
            idpr = idpr.take(cells * stride // self._type_stride, axis)
        return unary, idpr

    def unary(self, image: np.ndarray) -> np.ndarray:
        return self._run([image], 0)[0][0]

    def __call__(self, image: np.ndarray) -> ScoreMaps:
        return self.batch([image])[0]

    def batch(self, images: Sequence[np.ndarray]) -> list[ScoreMaps]:
        return [*map(ScoreMaps, *self._run(images, len(images)))]

    def _with_twin(self, image: np.ndarray, twin: np.ndarray) -> tuple[ScoreMaps, np.ndarray]:
        unary, idpr = self._run([image, twin], 1)  # one batch is faster than two passes
        return ScoreMaps(unary[0], idpr[0]), unary[1]
