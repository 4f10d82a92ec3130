"""A large patch net on a CPU, where several images share each pass over the weights of its last layers.

The paper's last three layers hold 85 million weights, and a small image takes about as long to read them as
to compute with them. So the sliding net is run in three parts:

    trunk    the layers before the first InnerProduct, on each image alone
    window   that InnerProduct as a convolution by spectra, on blocks of every image's features at once
    tail     the layers after it, on one matrix with a row for each cell that is wanted
"""

from collections.abc import Sequence
from math import ceil, prod

import cv2
import numpy as np

from posebox.engines.net import Net
from posebox.engines.runtime import Runtime
from posebox.formats.prototxt import Message
from posebox.formats.weights import Shape, Weights
from posebox.pose.sliding import PatchNet, make_sliding
from posebox.pose.spectral import BLOCK, SpectralConvolution

MIN_WEIGHTS = 10_000_000  # a smaller window layer gains less than the copies between the parts cost
CELLS_AT_ONCE = 512  # in the tail; more would not stay in the processor's cache
Cells = tuple[slice, slice]  # rows and columns


def _window_layer(patch: PatchNet) -> int:
    """The place of the first InnerProduct among the layers, or 0 if there is none."""
    kinds = [layer.get("type") for layer in patch.net.all("layer")]
    return kinds.index("InnerProduct") if "InnerProduct" in kinds else 0


def is_worth_sharing(patch: PatchNet, shapes: dict[str, Shape]) -> bool:
    """Whether a net has a large window layer that fits a block, and no blob that bypasses it."""
    place = _window_layer(patch)
    if not place:
        return False
    window, *tail = patch.net.all("layer")[place:]
    features = shapes[window.get("bottom")]
    width = shapes[window.get("top")][1]
    made = {name for layer in (window, *tail) for name in layer.all("top")}
    read = {name for layer in tail for name in layer.all("bottom")}
    fits = len(features) == 4 and max(features[2:]) < BLOCK
    return fits and bool(tail) and read <= made and prod(features[1:]) * width >= MIN_WEIGHTS


def _part(net: Message, layers: list[Message], blob: str, shape: Shape) -> Message:
    """A net of some layers, which read one blob."""
    size = Message.of(shape=Message.of(dim=list(shape)))
    part = net.copy(without=("layer",))
    part.set("layer", Message.of(name=f"{blob}_input", type="Input", top=blob, input_param=size), *layers)
    return part


def _open(net: Message, weights: Weights, engine: str | Runtime) -> Net:
    names = {layer.get("name") for layer in net.all("layer")}
    return Net(net, {name: weights[name] for name in names & set(weights)}, engine)


class SharedHead:
    """Gives the class scores that the sliding net gives, for several images at once."""

    def __init__(
        self, patch: PatchNet, weights: Weights, shapes: dict[str, Shape], engine: str | Runtime
    ) -> None:
        layers = patch.net.all("layer")
        place = _window_layer(patch)
        self.patch = patch
        self.features = layers[place].get("bottom")
        self.hidden = layers[place].get("top")
        self.kernel = shapes[self.features][2:]

        trunk, sliding_weights = make_sliding(patch.net, weights, shapes)
        trunk.set("layer", *trunk.all("layer")[:place])
        tail = _part(patch.net, layers[place + 1 :], self.hidden, shapes[self.hidden])
        self.trunk = _open(trunk, sliding_weights, engine)
        kernels, *bias = sliding_weights[layers[place].get("name")]
        self.window = SpectralConvolution(kernels, bias[0] if bias else np.zeros(1, np.float32), engine)
        self.tail = _open(tail, weights, engine)

    def _features(self, image: np.ndarray, cells: Cells) -> np.ndarray:
        """The features under the windows of some of an image's cells."""
        features = self.trunk.forward([self.features], **{self.patch.input: image})[self.features][0]
        rows, columns = cells
        height, width = self.kernel
        return features[:, rows.start : rows.stop + height - 1, columns.start : columns.stop + width - 1]

    def _classify(self, hidden: np.ndarray) -> np.ndarray:
        """From the window layer's cells x channels to classes x cells."""
        output = self.patch.output
        logits = np.empty((self.tail.blob_shapes[output][1], len(hidden)), np.float32)
        count = ceil(len(hidden) / CELLS_AT_ONCE)
        pieces = zip(np.array_split(hidden, count), np.array_split(logits, count, axis=1), strict=True)
        for rows, columns in pieces:
            columns[:] = cv2.transpose(self.tail.forward([output], **{self.hidden: rows})[output])
        return logits

    def __call__(self, images: Sequence[np.ndarray], wanted: Sequence[Cells]) -> list[np.ndarray]:
        """For each image, a blob of one sample, the classes x rows x columns scores of the wanted cells."""
        features = [self._features(image, cells) for image, cells in zip(images, wanted, strict=True)]
        sizes = [np.subtract(each.shape[1:], self.kernel) + 1 for each in features]
        ends = np.cumsum([prod(size) for size in sizes])
        hidden = np.empty((ends[-1], self.tail.blob_shapes[self.hidden][1]), np.float32)
        grids = [
            rows.reshape(*size, -1) for rows, size in zip(np.split(hidden, ends[:-1]), sizes, strict=True)
        ]
        self.window(features, grids)
        by_image = zip(np.split(self._classify(hidden), ends[:-1], axis=1), sizes, strict=True)
        return [logits.reshape(-1, *size) for logits, size in by_image]
