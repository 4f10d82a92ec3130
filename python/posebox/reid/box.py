"""The PoseBox: body parts cut out between the joints, and warped into a standard pose (section 3.1).

The sides here are the image's. Each pair of joints is sorted by x, so which way a person faces is ignored.
"""

import cv2
import numpy as np

from posebox.datasets.lsp import JOINTS
from posebox.formats.images import resize, scale_points
from posebox.reid.settings import Box

FRAME = (184, 368)  # the geometry is worked out on the crop resized to this width and height
CANVAS = 224
Tile = tuple[int, int, int, int]  # left, top, right, bottom, on a 224 x 224 canvas


def _stack(name: str, left: int, right: int, top: int, bottom: int) -> dict[str, Tile]:
    """A limb's two tiles, one above the other, and their mirror images."""
    middle = (top + bottom) // 2
    tiles = {}
    for side, (x0, x1) in (("left", (left, right)), ("right", (CANVAS - right, CANVAS - left))):
        tiles[f"{side}_upper_{name}"] = (x0, top, x1, middle)
        tiles[f"{side}_lower_{name}"] = (x0, middle, x1, bottom)
    return tiles


# PoseBox 2 is the authors' layout. Those of 1 and 3 were not published, and are made in its manner.
LAYOUTS: dict[int, dict[str, Tile]] = {
    1: {"torso": (0, 0, 224, 112), **_stack("leg", 0, 112, 112, 224)},
    2: {"torso": (40, 0, 184, 112), **_stack("arm", 0, 40, 0, 112), **_stack("leg", 0, 112, 112, 224)},
    3: {
        "head": (96, 0, 128, 32),
        "torso": (40, 32, 184, 128),
        **_stack("arm", 0, 40, 32, 128),
        **_stack("leg", 0, 112, 128, 224),
    },
}
_LIMBS = {
    "upper_arm": ("shoulder", "elbow"),
    "lower_arm": ("elbow", "wrist"),
    "upper_leg": ("hip", "knee"),
    "lower_leg": ("knee", "ankle"),
}
_TORSO = ("left_shoulder", "right_shoulder", "right_hip", "left_hip")
_TORSO_MARGINS = np.array([(-5, -5), (5, -5), (10, 0), (-10, 10)])  # the authors', uneven as they are
_DISTURBANCE = 4  # pixels, at most


def _by_image_side(keypoints: np.ndarray) -> dict[str, np.ndarray]:
    joints = dict(zip(JOINTS, keypoints, strict=True))
    for name in ("shoulder", "elbow", "wrist", "hip", "knee", "ankle"):
        pair = sorted((joints[f"right_{name}"], joints[f"left_{name}"]), key=lambda joint: joint[0])
        joints[f"left_{name}"], joints[f"right_{name}"] = pair
    return joints


def _rectangle(start: np.ndarray, end: np.ndarray, width: float) -> np.ndarray:
    """Corners clockwise from the top left, with `start` on top. A limb of no length points down."""
    along = end - start if np.hypot(*(end - start)) >= 1 else np.array([0.0, 1.0])
    across = np.array([along[1], -along[0]]) * width / 2 / np.hypot(*along)
    across *= -1 if across[0] < 0 else 1
    return np.array([start - across, start + across, start + along + across, start + along - across])


def _is_convex(quad: np.ndarray) -> bool:
    edges = np.roll(quad, -1, axis=0) - quad
    following = np.roll(edges, -1, axis=0)
    turns = edges[:, 0] * following[:, 1] - edges[:, 1] * following[:, 0]
    return bool((turns > 1).all() or (turns < -1).all())


def _torso(corners: np.ndarray) -> np.ndarray:
    """The quadrangle; if it folds over, when its warp would pass through infinity, its bounding box."""
    quad = corners + _TORSO_MARGINS
    if _is_convex(quad):
        return quad
    (left, top), (right, bottom) = quad.min(0), quad.max(0) + 1
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)])


def part_quads(keypoints: np.ndarray, settings: Box, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The four corners of all ten parts, from 14 x (x, y, confidence) in FRAME's pixels."""
    joints = _by_image_side(keypoints)

    def points(*names: str) -> np.ndarray:
        """A part's joints, disturbed if their mean confidence is low."""
        chosen = np.array([joints[name] for name in names])
        noise = rng.uniform(-_DISTURBANCE, _DISTURBANCE, (len(names), 2))
        return chosen[:, :2] + noise * (chosen[:, 2].mean() < settings.threshold)

    top, neck = points("head_top", "neck")
    quads = {
        "head": _rectangle(top, neck, max(1, 2 / 3 * np.hypot(*(neck - top)))),
        "torso": _torso(points(*_TORSO)),
    }
    for side in ("left", "right"):
        for limb, names in _LIMBS.items():
            start, end = points(*(f"{side}_{name}" for name in names))
            width = settings.arm_width if limb.endswith("arm") else settings.leg_width
            quads[f"{side}_{limb}"] = _rectangle(start, end, width)
    return quads


def clean_keypoints(keypoints: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Put a missing joint in the middle of the crop with no confidence, and keep the others near it."""
    known = np.isfinite(keypoints).all(1, keepdims=True)
    return np.clip(np.where(known, keypoints, [*size / 2, 0]), [*-size, 0], [*2 * size, 1])


def make_posebox(
    image: np.ndarray, keypoints: np.ndarray, size: tuple[int, int], settings: Box, rng: np.random.Generator
) -> np.ndarray:
    """The PoseBox of a crop at a width and height. What falls outside the crop is black."""
    extent = np.array(image.shape[1::-1])
    keypoints, factors = clean_keypoints(keypoints, extent), np.array(FRAME) / extent
    keypoints[:, :2] = scale_points(keypoints[:, :2], factors)
    quads, frame = part_quads(keypoints, settings, rng), resize(image, *FRAME)
    canvas = np.zeros((size[1], size[0], 3), np.uint8)
    for part, tile in LAYOUTS[settings.type].items():
        left, top, right, bottom = (round(edge * size[i % 2] / CANVAS) for i, edge in enumerate(tile))
        width, height = right - left, bottom - top
        corners = np.array([(0, 0), (width - 1, 0), (width - 1, height - 1), (0, height - 1)], np.float32)
        # For a rectangle this is the paper's affine map; only the torso needs all eight parameters.
        warp = cv2.getPerspectiveTransform(corners, quads[part].astype(np.float32))
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        canvas[top:bottom, left:right] = cv2.warpPerspective(frame, warp, (width, height), flags=flags)
    return canvas
