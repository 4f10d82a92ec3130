"""What a fusion net with Input layers trains on: each crop and its PoseBox, changed afresh every time."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from posebox.engines.feeding import shuffled
from posebox.formats.colours import GREY, IMAGENET, random_lighting
from posebox.formats.images import read_image
from posebox.formats.netspec import Transform
from posebox.reid.box import WHOLE_CROP
from posebox.reid.fusion_inputs import CONFIDENCE, PIXELS, InputMaker, mirror_confidence
from posebox.reid.settings import Jitter
from posebox.reid.teacher import SHOWN
from posebox.reid.variation import Posed, erase, paste_over, splice

LABEL = "label"


def transform_for(maker: InputMaker) -> Transform:
    """What is done to fresh samples' pixels."""
    return Transform(IMAGENET.mean * maker.streams, IMAGENET.scale)


@dataclass(frozen=True)
class FusionSampler:
    """A sample depends only on its number, so a resumed run sees what an unbroken one would."""

    images: Sequence[Path]
    keypoints: np.ndarray
    labels: np.ndarray
    maker: InputMaker
    jitter: Jitter
    inputs: Collection[str]  # those that the net has
    teacher: InputMaker | None = None  # that of the model which gives the targets

    @cached_property
    def _people(self) -> list[np.ndarray]:
        """The rows of each person's crops."""
        return [np.flatnonzero(self.labels == label) for label in range(self.labels.max() + 1)]

    def crop_of(self, number: int) -> int:
        """The row of the crop that a sample shows. A turn repeats a crop only if its person has too few."""
        seed = self.maker.seed
        if not self.jitter.views:
            return shuffled(seed, number, len(self.images))
        turn, view = divmod(number, self.jitter.views)
        rows = self._people[shuffled(seed, turn, len(self._people))]
        return int(np.random.default_rng([seed, 2, turn]).permutation(rows)[view % len(rows)])

    def _move(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        size = np.array(self.maker.size)
        zoom = np.exp(rng.normal(0, self.jitter.zoom))
        offset = size * ((1 - zoom) / 2 + rng.uniform(-1, 1, 2) * self.jitter.shift)
        return cv2.warpAffine(image, np.c_[zoom * np.eye(2), offset], self.maker.size, borderValue=GREY)

    def _read(self, index: int) -> Posed:
        return read_image(self.images[index]), self.keypoints[index]

    def _vary(self, index: int, rng: np.random.Generator) -> Posed:
        """The crop, with those changes that every stream sees, and a teacher too."""
        jitter = self.jitter
        image, keypoints = self._read(index)
        if jitter.spliced and rng.random() < jitter.spliced:
            image, keypoints = splice((image, keypoints), self._read(rng.choice(len(self.images))))
        if jitter.backgrounds and rng.random() < jitter.backgrounds:
            other, _ = self._read(rng.choice(len(self.images)))
            image = paste_over((image, keypoints), other, rng)
        return cv2.transform(image, random_lighting(1, jitter.lighting, rng)[0]), keypoints

    def __call__(self, number: int) -> dict[str, np.ndarray]:
        """One row of each of the net's inputs."""
        rng = np.random.default_rng([self.maker.seed, 1, number])
        index = self.crop_of(number)
        image, keypoints = self._vary(index, rng)
        moved = keypoints.copy()
        moved[:, :2] += rng.normal(0, self.jitter.joints * len(image), (len(keypoints), 2))
        pixels, confidence = self.maker(image, moved)
        pixels[..., :3] = self._move(pixels[..., :3], rng)
        if self.maker.box and self.maker.box.type == WHOLE_CROP:  # it has no joints to move it
            pixels[..., 3:] = self._move(pixels[..., 3:], rng)
        for stream in np.dsplit(pixels, self.maker.streams):
            if rng.random() < self.jitter.erasing:
                erase(stream, rng)
        if rng.random() < 0.5:
            pixels = pixels[:, ::-1]
            confidence = mirror_confidence(confidence)
        row = {
            PIXELS: transform_for(self.maker)(pixels[None])[0],
            CONFIDENCE: confidence[:, None, None],
            LABEL: np.array(self.labels[index], np.float32),
        }
        row = {name: array for name, array in row.items() if name in self.inputs}
        if self.teacher:
            row.update(zip(SHOWN, self.teacher(image, keypoints), strict=True))
        return row
