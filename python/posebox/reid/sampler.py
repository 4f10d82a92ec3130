"""What a fusion net with Input layers trains on: each crop and its PoseBox, changed afresh every time."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from posebox.engines.feeding import shuffled
from posebox.formats.colours import GREY, IMAGENET, random_lighting
from posebox.formats.images import read_image
from posebox.formats.netspec import Transform
from posebox.reid.fusion_inputs import CONFIDENCE, PIXELS, InputMaker, mirror_confidence
from posebox.reid.settings import Jitter

LABEL = "label"
TRANSFORM = Transform(2 * IMAGENET.mean, IMAGENET.scale)


def erase(image: np.ndarray, rng: np.random.Generator) -> None:
    """Grey out a rectangle of 2% to 30% of an image (Zhong et al., AAAI 2020)."""
    area = rng.uniform(0.02, 0.3) * image.shape[0] * image.shape[1]
    aspect = np.exp(rng.uniform(-1.2, 1.2))
    height, width = np.minimum(np.sqrt([area * aspect, area / aspect]).astype(int), image.shape[:2])
    top, left = rng.integers(np.subtract(image.shape[:2], (height, width)) + 1)
    image[top : top + height, left : left + width] = GREY


@dataclass(frozen=True)
class FusionSampler:
    """A sample depends only on its number, so a resumed run sees what an unbroken one would."""

    images: Sequence[Path]
    keypoints: np.ndarray
    labels: np.ndarray
    maker: InputMaker
    jitter: Jitter
    inputs: Collection[str]  # those that the net has

    def _move(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        size = np.array(self.maker.size)
        zoom = np.exp(rng.normal(0, self.jitter.zoom))
        offset = size * ((1 - zoom) / 2 + rng.uniform(-1, 1, 2) * self.jitter.shift)
        return cv2.warpAffine(image, np.c_[zoom * np.eye(2), offset], self.maker.size, borderValue=GREY)

    def __call__(self, number: int) -> dict[str, np.ndarray]:
        """One row of each of the net's inputs."""
        rng = np.random.default_rng([self.maker.seed, 1, number])
        jitter = self.jitter
        index = shuffled(self.maker.seed, number, len(self.images))
        image = cv2.transform(read_image(self.images[index]), random_lighting(1, jitter.lighting, rng)[0])
        keypoints = self.keypoints[index].copy()
        keypoints[:, :2] += rng.normal(0, jitter.joints * len(image), (len(keypoints), 2))
        pixels, confidence = self.maker(image, keypoints)
        pixels[..., :3] = self._move(pixels[..., :3], rng)
        for stream in (pixels[..., :3], pixels[..., 3:]):
            if rng.random() < jitter.erasing:
                erase(stream, rng)
        if rng.random() < 0.5:
            pixels = pixels[:, ::-1]
            confidence = mirror_confidence(confidence)
        row = {
            PIXELS: TRANSFORM(pixels[None])[0],
            CONFIDENCE: confidence[:, None, None],
            LABEL: np.array(self.labels[index], np.float32),
        }
        return {name: row[name] for name in self.inputs}
