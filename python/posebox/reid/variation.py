"""Random changes to a pedestrian's crop, for training."""

import cv2
import numpy as np

from posebox.datasets.lsp import JOINTS
from posebox.formats.colours import GREY, random_lighting
from posebox.formats.images import resize, scale_points
from posebox.reid.box import clean_keypoints

Posed = tuple[np.ndarray, np.ndarray]  # a crop, and its 14 x (x, y, confidence)

_BACKGROUND_LIGHTING = 0.6
_LIMBS = (("shoulder", "elbow"), ("elbow", "wrist"), ("shoulder", "hip"), ("hip", "knee"), ("knee", "ankle"))
_LINES = [
    *((f"{side}_{start}", f"{side}_{end}") for side in ("left", "right") for start, end in _LIMBS),
    *(("neck", end) for end in ("head_top", "left_shoulder", "right_shoulder", "left_hip", "right_hip")),
    ("left_hip", "right_hip"),
]
_STROKES = np.array([[*map(JOINTS.index, ends)] for ends in _LINES])
_HIPS = [JOINTS.index("left_hip"), JOINTS.index("right_hip")]
_LEGS = [index for index, name in enumerate(JOINTS) if name.endswith(("knee", "ankle"))]


def erase(image: np.ndarray, rng: np.random.Generator) -> None:
    """Grey out a rectangle of 2% to 30% of an image (Zhong et al., AAAI 2020)."""
    area = rng.uniform(0.02, 0.3) * image.shape[0] * image.shape[1]
    aspect = np.exp(rng.uniform(-1.2, 1.2))
    height, width = np.minimum(np.sqrt([area * aspect, area / aspect]).astype(int), image.shape[:2])
    top, left = rng.integers(np.subtract(image.shape[:2], (height, width)) + 1)
    image[top : top + height, left : left + width] = GREY


def _cleaned(person: Posed) -> np.ndarray:
    image, keypoints = person
    return clean_keypoints(keypoints, np.array(image.shape[1::-1]))


def paste_over(person: Posed, other: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Keep what is near a person's limbs. The rest is another crop, shifted and strongly recoloured."""
    image = person[0]
    height, width = image.shape[:2]
    joints = _cleaned(person)[:, :2].round().astype(np.int32)
    mask = np.zeros((height, width), np.uint8)
    cv2.polylines(mask, list(joints[_STROKES]), False, 255, max(1, round(height * rng.uniform(0.12, 0.2))))
    shares = cv2.GaussianBlur(mask, (0, 0), height / 64).astype(np.float32) / 255
    background = np.roll(resize(other, width, height), rng.integers((height, width)), (0, 1))
    background = cv2.transform(background, random_lighting(1, _BACKGROUND_LIGHTING, rng)[0])
    return cv2.blendLinear(image, background, shares, 1 - shares)


def splice(upper: Posed, lower: Posed) -> Posed:
    """A person whom no set has: one crop down to its hips, and another's legs moved to meet them."""
    size = upper[0].shape[1::-1]
    keypoints = _cleaned(upper)
    legs = _cleaned(lower)
    legs[:, :2] = scale_points(legs[:, :2], np.divide(size, lower[0].shape[1::-1]))
    hips = keypoints[_HIPS, :2].mean(0)
    shift = hips - legs[_HIPS, :2].mean(0)
    legs[:, :2] += shift
    keypoints[_LEGS] = legs[_LEGS]
    image = cv2.warpAffine(
        resize(lower[0], *size), np.c_[np.eye(2), shift], size, borderMode=cv2.BORDER_REPLICATE
    )
    waist = max(0, round(hips[1]))
    image[:waist] = upper[0][:waist]
    return image, keypoints
