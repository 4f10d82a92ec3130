"""A patch net at every cell of an image, and its classes summed into Eq. 5 and Eq. 6."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, product
from math import ceil, prod
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from posebox.engines.devices import CPU, choose_device
from posebox.engines.net import Net
from posebox.engines.runtime import Runtime
from posebox.formats.netspec import Transform
from posebox.formats.prototxt import Message
from posebox.formats.weights import Weights
from posebox.pose.score_maps import LOG_FLOOR, ScoreMaps, Scorer
from posebox.pose.shared_head import Cells, SharedHead, is_worth_sharing
from posebox.pose.skeleton import Skeleton
from posebox.pose.sliding import PatchNet, make_sliding, receptive_field

TILE = 64  # cells a side: only one tile's class scores exist at a time
WINDOW_TILE = 16  # the same when each window is run separately


def marginalise(logits: np.ndarray, skeleton: Skeleton, types: int) -> ScoreMaps:
    """Eq. 5 and 6 from classes x rows x columns scores. Each part is summed at its own magnitude."""
    grid = logits.shape[1:]
    starts = skeleton.class_starts(types)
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
    count = ceil(cells / tile)
    return [(cells * i // count, cells * (i + 1) // count) for i in range(count)]


def _groups[T](items: Iterable[T], size: Callable[[T], int], limit: int) -> Iterator[list[T]]:
    """Runs of items whose sizes add up to no more than a limit. A larger item is a run by itself."""
    group: list[T] = []
    for item in items:
        if group and sum(map(size, group)) + size(item) > limit:
            yield group
            group = []
        group.append(item)
    if group:
        yield group


class Tile(NamedTuple):
    """A piece of a padded image, the cells of it that are wanted, and the piece of the maps for them."""

    pixels: np.ndarray
    cells: Cells
    maps: ScoreMaps


def _may_share(engine: str | Runtime) -> bool:
    """Whether `SharedHead` may be used. Caffe, the reference, runs the plain net, as a GPU and int8 do."""
    runtime = engine if isinstance(engine, Runtime) else Runtime(engine)
    return runtime.engine != "caffe" and not runtime.ranges and choose_device(runtime.device) == CPU


class PartScorer(Scorer):
    """Runs a patch net at every cell of an image, whose border is repeated."""

    def __init__(
        self,
        deploy: Message,
        weights: Weights,
        transform: Transform,
        skeleton: Skeleton,
        types: int,
        engine: str | Runtime,
        windowed: bool = False,
    ) -> None:
        self.patch = PatchNet.of(deploy)
        self.side = self.patch.side
        self.transform = transform
        self.skeleton = skeleton
        self.types = types
        self.windowed = windowed
        self.net = Net(self.patch.net, weights, engine).require_weights()
        shapes = self.net.blob_shapes
        classes = skeleton.class_starts(types)[-1]
        width = shapes[self.patch.output][1]
        if width != classes:
            deploy.fail(f"the net scores {width} classes, and {types} types make {classes}")

        sliding, sliding_weights = make_sliding(self.patch.net, weights, shapes)
        self.stride, before, after = receptive_field(sliding, self.patch.output)
        # A padded net sees past its window, so a tile needs that much of its neighbours to match the whole.
        self.halo = 0 if windowed else ceil(max(before, after + 1 - self.side) / self.stride)
        self.tile = WINDOW_TILE if windowed else TILE
        self.head: SharedHead | None = None
        if windowed:
            return
        self.net.close()
        if _may_share(engine) and is_worth_sharing(self.patch, shapes):
            self.head = SharedHead(self.patch, weights, shapes, engine)
        else:
            self.net = Net(sliding, sliding_weights, engine)

    def _forward(self, images: np.ndarray) -> np.ndarray:
        output = self.patch.output
        return self.net.forward([output], **{self.patch.input: self.transform(images)})[output]

    def _all_logits(self, pixels: np.ndarray) -> np.ndarray:
        """The class scores of each whole window of an image: classes x rows x columns."""
        if not self.windowed:
            return self._forward(pixels[None])[0]
        shape = (self.side, self.side, 3)
        windows = sliding_window_view(pixels, shape)[:: self.stride, :: self.stride, 0]
        return self._forward(windows.reshape(-1, *shape)).T.reshape(-1, *windows.shape[:2])

    def logits(self, images: Sequence[np.ndarray], wanted: Sequence[Cells]) -> Iterable[np.ndarray]:
        """The class scores of some cells of each image. Cell (0, 0) is its top left window."""
        if self.head:
            return self.head([self.transform(pixels[None]) for pixels in images], wanted)
        return (self._all_logits(pixels)[:, *cells] for pixels, cells in zip(images, wanted, strict=True))

    def _empty_maps(self, image: np.ndarray) -> ScoreMaps:
        grid = self.grid(image)
        unary = np.empty((len(self.skeleton.parts), *grid), np.float32)
        return ScoreMaps(unary, np.empty((len(self.skeleton.edges), self.types, *grid), np.float32))

    def grid(self, image: np.ndarray) -> tuple[int, int]:
        """The rows and columns of an image's cells."""
        return image.shape[0] // self.stride + 1, image.shape[1] // self.stride + 1

    def _tiles(self, image: np.ndarray, maps: ScoreMaps) -> Iterator[Tile]:
        rows, columns = self.grid(image)
        near = self.side // 2
        far = self.side - near
        padded = cv2.copyMakeBorder(image, near, far, near, far, cv2.BORDER_REPLICATE)
        for (y0, y1), (x0, x1) in product(_spans(rows, self.tile), _spans(columns, self.tile)):
            top, left = max(y0 - self.halo, 0), max(x0 - self.halo, 0)
            bottom, right = min(y1 + self.halo, rows) - 1, min(x1 + self.halo, columns) - 1
            pixels = padded[
                top * self.stride : bottom * self.stride + self.side,
                left * self.stride : right * self.stride + self.side,
            ]
            cells = (slice(y0 - top, y1 - top), slice(x0 - left, x1 - left))
            yield Tile(pixels, cells, ScoreMaps(*(terms[..., y0:y1, x0:x1] for terms in maps)))

    def _fill(self, tiles: list[Tile]) -> None:
        """Run the net, and write the tiles' score maps."""
        scores = self.logits([tile.pixels for tile in tiles], [tile.cells for tile in tiles])
        for tile, logits in zip(tiles, scores, strict=True):
            if logits.shape[1:] != tile.maps.unary.shape[1:]:
                self.patch.net.fail("this net cannot slide over an image; set search.windowed = true")
            tile.maps.unary[:], tile.maps.idpr[:] = marginalise(logits, self.skeleton, self.types)

    def levels(self, images: Iterable[np.ndarray]) -> Iterator[ScoreMaps]:
        """Small images are run together, as many as have no more cells than one tile."""
        limit = self.tile**2
        for group in _groups(images, lambda image: prod(self.grid(image)), limit):
            maps = [self._empty_maps(image) for image in group]
            tiles = chain.from_iterable(map(self._tiles, group, maps))
            for some in _groups(tiles, lambda tile: tile.maps.unary[0].size, limit):
                self._fill(some)
            yield from maps

    def __call__(self, image: np.ndarray) -> ScoreMaps:
        return next(self.levels([image]))
