"""The fusion net's three inputs: the image, its PoseBox and the joints' confidences (section 3.3)."""

import zlib
from dataclasses import dataclass

import numpy as np

from posebox.formats import netspec
from posebox.formats.images import resize
from posebox.formats.prototxt import Message
from posebox.pose.skeleton import FULL_BODY
from posebox.reid.box import clean_keypoints, make_posebox
from posebox.reid.settings import PoseBox

PIXELS, CONFIDENCE = "pixels", "confidence"  # the names of the net's inputs


def stored_size(deploy: Message, data_layer: Message | None, side: int) -> tuple[int, int]:
    """The width and height that images are resized to: the net's input, or `side` if the net crops them."""
    shape = netspec.input_shapes(deploy).get(PIXELS, ())
    if len(shape) != 4 or shape[1] not in ((6,) if data_layer else (6, 3)):
        deploy.fail(f"a fusion net needs an input '{PIXELS}' of shape N x 6 x height x width")
    crop = data_layer.child("transform_param").get("crop_size") if data_layer else 0
    if data_layer and crop and not (shape[2] == shape[3] == crop <= side):
        data_layer.fail(f"crop_size must equal the deployed input's sides, and be at most resize = {side}")
    return (side, side) if crop else (shape[3], shape[2])


@dataclass(frozen=True)
class InputMaker:
    """The one way in which a crop and its pose become the net's inputs, in training and after it."""

    size: tuple[int, int]  # width, height
    box: PoseBox | None  # None for a net that takes the image alone
    seed: int

    @property
    def streams(self) -> int:
        """How many pictures of three channels the net takes."""
        return 2 if self.box else 1

    def __call__(self, image: np.ndarray, keypoints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """height x width x channels bytes, the image then any PoseBox, and the 14 confidences."""
        pixels = resize(image, *self.size)
        confidence = clean_keypoints(keypoints, np.ones(2))[:, 2].astype(np.float32)
        if not self.box:
            return pixels.copy(), confidence
        # Seeded by the pixels, so that a crop's PoseBox does not depend on its name or its place in a batch.
        rng = np.random.default_rng([self.seed, zlib.crc32(image.tobytes())])
        posebox = make_posebox(image, keypoints, self.size, self.box, rng)
        return np.concatenate([pixels, posebox], axis=2), confidence


def mirror_confidence(confidence: np.ndarray) -> np.ndarray:
    """The confidences that go with a flipped image and PoseBox."""
    return confidence[FULL_BODY.mirrored_joints]


def training_order(crops: int, count: int, rng: np.random.Generator) -> list[tuple[int, bool]]:
    """The first `count` (crop, mirrored) pairs of two shuffled epochs that show each crop both ways."""
    mirrored = rng.random(crops) < 0.5
    epochs = [(int(i), bool(flags[i])) for flags in (mirrored, ~mirrored) for i in rng.permutation(crops)]
    return epochs[:count]
