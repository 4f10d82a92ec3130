"""The cells of the detector's heads, and the targets that boxes give them."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from posebox.formats import netspec
from posebox.formats.images import Size
from posebox.formats.prototxt import Message

IMAGE = "image"
SCORES = "scores"
SIDES = "sides"
SCORE_TARGETS = "score_targets"
SIDE_TARGETS = "side_targets"
SIDE_WEIGHTS = "side_weights"
IGNORED = -1
UNIT = 4  # a distance to a side is counted in this many of its head's strides
# A head answers for the people whose long side is between these many of its strides.
_SHORTEST = 3.75
_LONGEST = 10.5
_SPREAD = 0.14  # the standard deviation of a person's peak, as a share of their box
_LEAST_SPREAD = 0.55  # and at least this many strides
_NEAR = 0.1  # a cell at which the peak is lower than this is not the person's


def head_strides(net: Message) -> tuple[int, ...]:
    """The strides of a net's heads, which are told by their names."""
    names = (str(layer.get("name")) for layer in netspec.layers_of(net, "Convolution"))
    strides = tuple(int(name[6:]) for name in names if re.fullmatch(r"stride[1-9]\d{0,2}", name))
    if not strides or list(strides) != sorted(strides):
        net.fail("a detector needs Convolution layers named like stride8 and stride16, the finest first")
    return strides


@dataclass(frozen=True, eq=False)
class Cells:
    """Every head's cells over an image, in the order of the net's outputs."""

    centres: np.ndarray  # cells x (x, y), where a pixel spans from one whole number to the next
    strides: np.ndarray

    @classmethod
    @lru_cache(32)
    def over(cls, size: Size, strides: tuple[int, ...]) -> Self:
        """The largest stride must divide the size."""
        grids = [
            np.mgrid[: size[1] // stride, : size[0] // stride].reshape(2, -1)[::-1].T for stride in strides
        ]
        own = np.repeat(strides, [len(grid) for grid in grids])
        return cls((np.concatenate(grids) + 0.5) * own[:, None], own)

    def to_boxes(self, sides: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """From the net's 4 x cells distances to the left, top, right and bottom of some cells' boxes."""
        distances = sides[:, cells].T * UNIT * self.strides[cells, None]
        return np.tile(self.centres[cells], 2) + distances * (-1, -1, 1, 1)

    def nearness(self, boxes: np.ndarray) -> np.ndarray:
        """boxes x cells: a peak of 1 at each box's middle, on the heads that answer for its size."""
        sizes = boxes[:, 2:] - boxes[:, :2]
        middles = boxes[:, :2] + sizes / 2
        peaks = np.zeros((len(boxes), len(self.strides)))
        strides = np.unique(self.strides)
        for stride in strides:
            own = self.strides == stride
            spreads = np.maximum(_SPREAD * sizes, _LEAST_SPREAD * stride)
            gaps = np.square((self.centres[own] - middles[:, None]) / spreads[:, None]).sum(2)
            length = sizes.max(1, keepdims=True) / stride
            is_long_enough = (length >= _SHORTEST) | (stride == strides[0])
            is_short_enough = (length < _LONGEST) | (stride == strides[-1])
            peaks[:, own] = np.exp((gaps.min(1, keepdims=True) - gaps) / 2) * (
                is_long_enough & is_short_enough
            )
        return np.where(peaks >= _NEAR, peaks, 0)

    def targets(
        self, boxes: np.ndarray, doubtful: np.ndarray, unlabelled: np.ndarray
    ) -> dict[str, np.ndarray]:
        """One row of each target. `unlabelled` marks the cells where there may be people who have no box."""
        count = len(self.strides)
        scores = np.zeros(count)
        sides = np.zeros((count, 4))
        weights = np.zeros((count, 4))
        if len(boxes):
            peaks = self.nearness(boxes)
            owners = peaks.argmax(0)  # a cell that is near several people is the nearest one's
            highest = peaks.max(0)
            scores = np.minimum(1.5 * highest, 1)
            own = boxes[owners]
            unit = UNIT * self.strides[:, None]
            sides = (own - np.tile(self.centres, 2)) * (-1, -1, 1, 1) / unit
            # Each person weighs the same, whatever their size and however many cells they have.
            shares = highest / np.maximum(np.bincount(owners, highest)[owners], 1)
            weights = shares[:, None] * unit / np.tile(np.maximum(own[:, 2:] - own[:, :2], 8), 2)
        in_doubt = (unlabelled | self.nearness(doubtful).any(0)) & (scores < 0.5)
        scores[in_doubt] = IGNORED
        arrays = {SCORE_TARGETS: scores[None], SIDE_TARGETS: sides.T, SIDE_WEIGHTS: weights.T}
        return {name: array.astype(np.float32) for name, array in arrays.items()}
