"""The square crop in which the net sees a person. All that is far from their box is grey.

The grey tells the net the box's shape, and so which of several people is meant.
"""

from typing import NamedTuple, Self

import numpy as np

from posebox.formats.colours import GREY
from posebox.formats.images import warp

MARGIN = 0.075  # the crop reaches this far beyond each end of the box's long side, as a share of that side
SIDE_MARGIN = 0.12  # and shows this much beyond the short side's ends


class Framing(NamedTuple):
    """A point p of the photo lies at `p * scale + shift` in the crop. A pixel spans from n to n + 1."""

    side: int
    scale: float
    shift: np.ndarray
    shown: np.ndarray  # the left, top, right and bottom of what is not grey, in the crop

    @classmethod
    def of(cls, box: np.ndarray, side: int) -> Self:
        """For a box's left, top, right and bottom."""
        size = box[2:] - box[:2]
        length = max(size.max(), 1)
        scale = side / (length * (1 + 2 * MARGIN))
        half = (size / 2 + SIDE_MARGIN * length) * scale
        shown = np.concatenate([side / 2 - half, side / 2 + half]).round().clip(0, side).astype(int)
        return cls(side, scale, side / 2 - (box[:2] + size / 2) * scale, shown)

    def to_crop(self, points: np.ndarray) -> np.ndarray:
        return points * self.scale + self.shift

    def restore(self, keypoints: np.ndarray) -> np.ndarray:
        """From keypoints whose x and y are shares of the crop, to those in the photo's 0-based pixels."""
        points = (keypoints[:, :2] * self.side - self.shift) / self.scale - 0.5
        return np.column_stack([points, keypoints[:, 2]])

    def cut(self, photo: np.ndarray, turn: np.ndarray | None = None) -> np.ndarray:
        """The crop. With `turn`, the box is one in the photo as that 2 x 2 matrix has turned it."""
        left, top, right, bottom = self.shown.tolist()
        matrix = self.scale * (np.eye(2) if turn is None else turn)
        mapping = np.column_stack([matrix, self.shift - (left, top)])
        crop = np.empty((self.side, self.side, 3), np.uint8)
        crop[0] = GREY
        crop[1:] = crop[0]  # much faster than filling it with three numbers at a time
        crop[top:bottom, left:right] = warp(photo, mapping, (right - left, bottom - top), GREY)
        return crop
