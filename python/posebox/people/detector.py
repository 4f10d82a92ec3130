"""A trained detector, from a photo to everyone's box."""

import math
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path

import numpy as np

from posebox.engines.net import Net
from posebox.engines.runtime import Runtime, choose_runtime
from posebox.formats import model as model_files
from posebox.formats.colours import GREY
from posebox.formats.images import ImageLike, as_image, as_list, warp
from posebox.parallel import thread_map
from posebox.people.boxes import merge, to_sized
from posebox.people.heads import IMAGE, SCORES, SIDES, Cells, head_strides
from posebox.people.record import read_people_model

# All of these are in the net's pixels.
SMALL = 56  # a person whose long side is less than this is left to a finer scale, if there is one
LARGE = 240  # and one of more than this to a coarser scale
TILE = 768  # the net sees at most this much each way at once, which bounds its memory
_NEAR_SCALES = 1.45  # two scales within this ratio are not worth two passes
_ONE_PASS = 2  # a frame that is seen only once may be seen this much finer than a whole photo
_MOST_ZOOM = 2
_WEAK = 0.4  # cells that score this share of the threshold still help to place a box


class Detector:
    """Finds the box of everyone in a photo, from about 40 pixels tall to larger than the frame.

    An image is a path, a PIL image, or a height x width x 3 uint8 array in OpenCV's order, BGR.

    Args:
        model: the shipped "people", or the folder that `make people-train` wrote.
        engine: "onnx", "torch" or "caffe". By default it is onnx, or torch if that has a GPU.
        device: "cpu", "cuda" or "cuda:1". By default it is the best that works.
        precision: "float32" or "int8". By default it is int8 on a CPU, if the model has passed its check in
            int8. The attribute of this name says which runs.
        threshold: the least score of a person, from 0 to 1. By default it is the model's own.

    Example:
        >>> detector = Detector()
        >>> (boxes,) = detector(["photos/street.jpg"])  # people x (x, y, width, height, score)
        >>> surest = boxes[0]
    """

    def __init__(
        self,
        model: str | Path = model_files.DEFAULT_DETECTOR,
        engine: str | Runtime | None = None,
        device: str | None = None,
        precision: str | None = None,
        threshold: float | None = None,
    ) -> None:
        self.folder, record = read_people_model(Path(model))
        runtime = choose_runtime(self.folder, engine, device, precision)
        self.engine = runtime.engine
        self.precision = runtime.precision
        self.settings = record.detection
        self.threshold = self.settings.threshold if threshold is None else threshold
        self._transform = record.transform
        deploy = model_files.read_net(self.folder)
        self._strides = head_strides(deploy)
        self._net = Net(deploy, model_files.weights_file(self.folder), runtime).require_weights()

    def scales(self, width: int, height: int, one_pass: bool = False) -> list[float]:
        """The factors that a photo is seen at, coarsest first. An ordinary photo needs only one."""
        whole = min(self.settings.side / math.sqrt(width * height), _MOST_ZOOM)
        finest = self.settings.least_scale
        if one_pass or finest <= _NEAR_SCALES * whole:
            return [float(np.clip(finest, whole, _ONE_PASS * whole))]
        steps = math.ceil(math.log(finest / whole, LARGE / SMALL) - 0.15)
        return np.geomspace(whole, finest, steps + 1).tolist()

    def _spans(self, length: float) -> Iterator[tuple[int, int]]:
        """The start and length of each tile along an axis. They overlap by enough to hold a person."""
        count = max(1, math.ceil((length - LARGE) / (TILE - LARGE)))
        step = (length - LARGE) / count
        coarsest = self._strides[-1]
        for index in range(count):
            yield round(index * step), coarsest * max(1, math.ceil((step + LARGE - 4) / coarsest))

    def _at_scale(self, image: np.ndarray, scale: float, floor: float) -> np.ndarray:
        """The box and score of every cell that scores enough, in the image's pixels."""
        whole = np.multiply(image.shape[1::-1], scale)
        rows = []
        for (left, width), (top, height) in product(*map(self._spans, whole)):
            tile = warp(image, np.array([[scale, 0, -left], [0, scale, -top]]), (width, height), GREY)
            heads = self._net.forward([SCORES, SIDES], **{IMAGE: self._transform(tile[None])})
            scores = heads[SCORES][0, 0]
            chosen = np.flatnonzero(scores >= floor)
            boxes = Cells.over((width, height), self._strides).to_boxes(heads[SIDES][0], chosen)
            # A person who is cut by the edge of this tile is whole in the next.
            is_inner = np.array([left > 0, top > 0, left + width < whole[0] - 4, top + height < whole[1] - 4])
            is_cut = (np.hstack([boxes[:, :2] < 4, boxes[:, 2:] > (width - 4, height - 4)]) & is_inner).any(1)
            boxes = (boxes + np.tile((left, top), 2)).clip(0, np.tile(whole, 2)) / scale
            rows.append(np.column_stack([boxes, scores[chosen]])[~is_cut])
        found = np.concatenate(rows)
        return found[(found[:, 2:4] - found[:, :2] >= 2).all(1)]

    def find(self, image: np.ndarray, threshold: float | None = None, one_pass: bool = False) -> np.ndarray:
        """Rows of left, top, right, bottom and score, the surest first.

        With `one_pass`, a large frame takes a bounded time, and its smallest people are lost.
        """
        threshold = self.threshold if threshold is None else threshold
        scales = self.scales(image.shape[1], image.shape[0], one_pass)
        rows = []
        for scale in scales:
            found = self._at_scale(image, scale, _WEAK * threshold)
            lengths = (found[:, 2:4] - found[:, :2]).max(1) * scale
            least = 0 if scale == scales[-1] else SMALL
            most = math.inf if scale == scales[0] else 1.3 * LARGE  # so that the scales' ranges overlap
            rows.append(found[(lengths >= least) & (lengths <= most)])
        found = np.concatenate(rows)
        people = merge(found[:, :4], found[:, 4], self.settings.overlap)
        return people[people[:, 4] >= threshold]

    def __call__(self, images: ImageLike | Iterable[ImageLike]) -> list[np.ndarray]:
        """For each image, people x (x, y, width, height, score), the surest first."""
        return list(thread_map(lambda image: to_sized(self.find(as_image(image))), as_list(images)))
