"""A patch net at every cell of an image, and its classes summed into Eq. 5 and Eq. 6."""

from collections.abc import Iterator
from itertools import product

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from posebox.engines.net import Net
from posebox.formats.netspec import Transform
from posebox.formats.prototxt import Message
from posebox.formats.weights import Weights
from posebox.pose.score_maps import LOG_FLOOR, ScoreMaps, Scorer
from posebox.pose.skeleton import Skeleton
from posebox.pose.sliding import PatchNet, make_sliding, receptive_field

TILE = 64  # cells a side: only one tile's class scores exist at a time
WINDOW_TILE = 16  # the same when each window is run separately


def marginalise(logits: np.ndarray, skeleton: Skeleton, types: int) -> ScoreMaps:
    """Eq. 5 and 6 from classes x rows x columns scores. Each part is summed at its own magnitude."""
    grid, starts = logits.shape[1:], skeleton.class_starts(types)
    mass = np.empty((len(starts), *grid), np.float32)  # log sum exp, of the background and of each part
    mass[0] = logits[0]
    idpr = np.empty((len(skeleton.edges), types, *grid), np.float32)
    for part, edges in enumerate(skeleton.outgoing):
        block = logits[starts[part] : starts[part + 1]]
        peak = block.max(0)
        joint = block - peak
        np.exp(joint, out=joint)
        for edge in edges[::-1]:  # the last neighbour varies slowest: marginalise it, then sum it out
            joint = joint.reshape(types, -1, *grid)
            joint.sum(1, out=idpr[edge])
            joint = joint.sum(0)
        idpr[edges] /= joint[0]
        mass[part + 1] = peak + np.log(joint[0])
    mass -= mass.max(0)
    unary = mass[1:] - np.log(np.exp(mass).sum(0))
    return ScoreMaps(np.maximum(unary, LOG_FLOOR), np.log(np.maximum(idpr, np.finfo(np.float32).tiny)))


def _spans(cells: int, tile: int) -> list[tuple[int, int]]:
    """Cut a length into equal runs of at most `tile`."""
    count = -(-cells // tile)
    return [(cells * i // count, cells * (i + 1) // count) for i in range(count)]


class PartScorer(Scorer):
    """Runs a patch net at every cell of an image, whose border is repeated."""

    def __init__(
        self,
        deploy: Message,
        weights: Weights,
        transform: Transform,
        skeleton: Skeleton,
        types: int,
        engine: str,
        windowed: bool = False,
    ) -> None:
        self.patch = patch = PatchNet.of(deploy)
        self.transform, self.skeleton, self.types, self.windowed = transform, skeleton, types, windowed
        self.net, self.side = Net(patch.net, weights, engine).require_weights(), patch.side
        classes, width = skeleton.class_starts(types)[-1], self.net.blob_shapes[patch.output][1]
        if width != classes:
            deploy.fail(f"the net scores {width} classes, and {types} types make {classes}")
        sliding, sliding_weights = make_sliding(patch.net, weights, self.net.blob_shapes)
        self.stride, before, after = receptive_field(sliding, patch.output)
        # A padded net sees past its window, so a tile needs that much of its neighbours to match the whole.
        self.halo = 0 if windowed else -(-max(before, after + 1 - patch.side) // self.stride)
        self.tile = WINDOW_TILE if windowed else TILE
        if not windowed:
            self.net.close()
            self.net = Net(sliding, sliding_weights, engine)

    def _forward(self, images: np.ndarray) -> np.ndarray:
        output = self.patch.output
        return self.net.forward([output], **{self.patch.input: self.transform(images)})[output]

    def logits(self, pixels: np.ndarray) -> np.ndarray:
        """The class scores of each whole window of an image: classes x rows x columns."""
        if not self.windowed:
            return self._forward(pixels[None])[0]
        shape = (self.side, self.side, 3)
        windows = sliding_window_view(pixels, shape)[:: self.stride, :: self.stride, 0]
        return self._forward(windows.reshape(-1, *shape)).T.reshape(-1, *windows.shape[:2])

    def _tiles(self, image: np.ndarray, rows: int, columns: int) -> Iterator[tuple[slice, slice, np.ndarray]]:
        side, stride, halo = self.side, self.stride, self.halo
        near, far = side // 2, side - side // 2
        padded = cv2.copyMakeBorder(image, near, far, near, far, cv2.BORDER_REPLICATE)
        for (y0, y1), (x0, x1) in product(_spans(rows, self.tile), _spans(columns, self.tile)):
            top, left = max(y0 - halo, 0), max(x0 - halo, 0)
            bottom, right = min(y1 + halo, rows) - 1, min(x1 + halo, columns) - 1
            logits = self.logits(
                padded[top * stride : bottom * stride + side, left * stride : right * stride + side]
            )
            if logits.shape[1:] != (bottom - top + 1, right - left + 1):
                self.patch.net.fail("this net cannot slide over an image; set search.windowed = true")
            yield slice(y0, y1), slice(x0, x1), logits[:, y0 - top : y1 - top, x0 - left : x1 - left]

    def __call__(self, image: np.ndarray) -> ScoreMaps:
        grid = (image.shape[0] // self.stride + 1, image.shape[1] // self.stride + 1)
        unary = np.empty((len(self.skeleton.parts), *grid), np.float32)
        idpr = np.empty((len(self.skeleton.edges), self.types, *grid), np.float32)
        for y, x, logits in self._tiles(image, *grid):
            unary[..., y, x], idpr[..., y, x] = marginalise(logits, self.skeleton, self.types)
        return ScoreMaps(unary, idpr)
