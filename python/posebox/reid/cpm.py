"""Joints from a convolutional pose machine (Wei et al., CVPR 2016), which is where the paper gets them."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from posebox.datasets import lsp
from posebox.engines.net import Net
from posebox.engines.runtime import Runtime
from posebox.errors import PoseboxError
from posebox.pose.photos import Photo

SIGMA, PADDING = 21, 128  # of the map that marks the person's centre; and the grey round them


def read_out(heat_maps: np.ndarray, side: int) -> np.ndarray:
    """Each joint's x, y and confidence: the peak of its map, enlarged to the input. In LSP's order."""
    peaks = []
    for joint in lsp.FROM_CPM:
        enlarged = cv2.resize(heat_maps[joint], (side, side), interpolation=cv2.INTER_CUBIC)
        _, confidence, _, (x, y) = cv2.minMaxLoc(enlarged)
        peaks.append((x, y, min(max(confidence, 0), 1)))
    return np.array(peaks, float)


class Cpm:
    """Its one input has three colours and the centre map. Its output has 14 joints and the background."""

    def __init__(self, prototxt: Path, weights: Path, engine: str | Runtime) -> None:
        net = Net(prototxt, weights, engine).require_weights()
        self.net = net
        shapes = [net.blob_shapes[name] for name in (*net.inputs, *net.outputs[-1:])]
        if [shape[1:2] for shape in shapes] != [(4,), (15,)] or shapes[0][2:] != shapes[0][:1:-1]:
            raise PoseboxError(f"{prototxt}: a CPM takes N x 4 x side x side and gives 15 maps, not {shapes}")
        self.side = shapes[0][2]
        falloff = np.exp(-np.square(np.arange(self.side) - (self.side - 1) / 2) / (2 * SIGMA**2))
        self.centre_map = np.outer(falloff, falloff)

    def _find(self, crop: np.ndarray) -> np.ndarray:
        photo = Photo.of(crop, self.side / max(crop.shape[:2]))
        height, width = photo.pixels.shape[:2]
        top, left = (self.side - height) // 2, (self.side - width) // 2
        canvas = np.full((self.side, self.side, 3), PADDING, np.float32)
        canvas[top : top + height, left : left + width] = photo.pixels
        blob = np.array([[*(canvas / 256 - 0.5).transpose(2, 0, 1), self.centre_map]])
        (maps,) = self.net.forward(self.net.outputs[-1:], **{self.net.inputs[0]: blob}).values()
        keypoints = read_out(maps[0], self.side)
        keypoints[:, :2] = photo.restore(keypoints[:, :2] - (left, top))
        return keypoints

    def __call__(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        """N x 14 x (x, y, confidence), observer-centric."""
        return lsp.to_observer_centric(np.array([*map(self._find, crops)]))
