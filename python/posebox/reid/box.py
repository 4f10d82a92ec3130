"""The PoseBox: body parts cut out between the joints, and warped into a standard pose (section 3.1).

The sides here are the image's. Each pair of joints is sorted by x, so which way a person faces is ignored.
"""

from functools import cache

import cv2
import numpy as np

from posebox.datasets.lsp import JOINTS
from posebox.formats.images import resize, scale_points
from posebox.reid.settings import PoseBox

FRAME = (184, 368)  # the geometry is worked out on the crop resized to this width and height
CANVAS = 224
WHOLE_CROP = 0  # the type that is no PoseBox, for a net with two image streams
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
# The parts that are rectangles, each with the joints at its two ends
_STICKS = {"head": ("head_top", "neck")} | {
    f"{side}_{limb}": (f"{side}_{start}", f"{side}_{end}")
    for side in ("left", "right")
    for limb, (start, end) in _LIMBS.items()
}
_STICK_ENDS = np.array([[*map(JOINTS.index, ends)] for ends in _STICKS.values()])
_LEFT = np.array([index for index, name in enumerate(JOINTS) if name.startswith("left")])
_RIGHT = np.array([JOINTS.index(JOINTS[index].replace("left", "right")) for index in _LEFT])
_NEXT_CORNER = np.array([1, 2, 3, 0])
_TORSO = np.array([*map(JOINTS.index, ("left_shoulder", "right_shoulder", "right_hip", "left_hip"))])
_TORSO_MARGINS = np.array([(-5, -5), (5, -5), (10, 0), (-10, 10)])  # the authors', uneven as they are
_DISTURBANCE = 4  # pixels, at most


def _by_image_side(keypoints: np.ndarray) -> np.ndarray:
    """The joints, with each pair's left one being that with the smaller x."""
    swapped = keypoints[_RIGHT, 0] <= keypoints[_LEFT, 0]
    joints = keypoints.copy()
    joints[_LEFT[swapped]] = keypoints[_RIGHT[swapped]]
    joints[_RIGHT[swapped]] = keypoints[_LEFT[swapped]]
    return joints


def _disturbed(parts: np.ndarray, noise: np.ndarray, threshold: float) -> np.ndarray:
    """From ... x joints x (x, y, confidence) to their points, moved where a part's mean confidence is low."""
    doubtful = parts[..., 2:].mean(-2, keepdims=True) < threshold
    return parts[..., :2] + np.where(doubtful, noise, 0)


def _rectangles(starts: np.ndarray, ends: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Each one's corners clockwise from the top left, with its start on top. One of no length points down."""
    along = ends - starts
    along[np.hypot(*along.T) < 1] = (0, 1)
    across = along[:, ::-1] * (1, -1) * widths[:, None] / 2 / np.hypot(*along.T)[:, None]
    across[across[:, 0] < 0] *= -1
    return np.stack([starts - across, starts + across, starts + along + across, starts + along - across], 1)


def _is_convex(quad: np.ndarray) -> bool:
    edges = quad[_NEXT_CORNER] - quad
    following = edges[_NEXT_CORNER]
    turns = edges[:, 0] * following[:, 1] - edges[:, 1] * following[:, 0]
    return bool(turns.min() > 1 or turns.max() < -1)


def _torso(corners: np.ndarray) -> np.ndarray:
    """The quadrangle; if it folds over, when its warp would pass through infinity, its bounding box."""
    quad = corners + _TORSO_MARGINS
    if _is_convex(quad):
        return quad
    left, top = quad.min(0)
    right, bottom = quad.max(0) + 1
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)])


def part_quads(keypoints: np.ndarray, settings: PoseBox, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The four corners of all ten parts, from 14 x (x, y, confidence) in FRAME's pixels."""
    joints = _by_image_side(keypoints)
    noise = rng.uniform(-_DISTURBANCE, _DISTURBANCE, (len(_STICKS) + 2, 2, 2))
    torso = _disturbed(joints[_TORSO], noise[1:3].reshape(4, 2), settings.threshold)
    sticks = _disturbed(joints[_STICK_ENDS], np.concatenate([noise[:1], noise[3:]]), settings.threshold)
    starts, ends = sticks.swapaxes(0, 1)
    widths = np.array(
        [settings.arm_width if "arm" in name else settings.leg_width for name in _STICKS], float
    )
    widths[0] = max(1, 2 / 3 * np.hypot(*(ends[0] - starts[0])))  # the head's
    return {"torso": _torso(torso), **dict(zip(_STICKS, _rectangles(starts, ends, widths), strict=True))}


def clean_keypoints(keypoints: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Put a missing joint in the middle of the crop with no confidence, and keep the others near it."""
    known = np.isfinite(keypoints).all(1, keepdims=True)
    width, height = size.tolist()
    filled = np.where(known, keypoints, (width / 2, height / 2, 0))
    return np.minimum(np.maximum(filled, (-width, -height, 0)), (2 * width, 2 * height, 1))


@cache
def _tiles(layout: int, width: int, height: int) -> list[tuple[str, Tile, np.ndarray]]:
    """Each part's name, its tile on a canvas of this size, and the tile's corners within itself."""
    tiles = []
    for part, (left, top, right, bottom) in LAYOUTS[layout].items():
        left, right = (round(x * width / CANVAS) for x in (left, right))
        top, bottom = (round(y * height / CANVAS) for y in (top, bottom))
        corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (right - left - 1, bottom - top - 1)
        tiles.append((part, (left, top, right, bottom), corners.astype(np.float32)))
    return tiles


def make_posebox(
    image: np.ndarray,
    keypoints: np.ndarray,
    size: tuple[int, int],
    settings: PoseBox,
    rng: np.random.Generator,
) -> np.ndarray:
    """The PoseBox of a crop at a width and height. What falls outside the crop is black."""
    if settings.type == WHOLE_CROP:
        return resize(image, *size)
    extent = np.array(image.shape[1::-1])
    keypoints = clean_keypoints(keypoints, extent)
    keypoints[:, :2] = scale_points(keypoints[:, :2], FRAME / extent)
    quads = part_quads(keypoints, settings, rng)
    frame = resize(image, *FRAME)
    canvas = np.zeros((size[1], size[0], 3), np.uint8)
    for part, (left, top, right, bottom), corners in _tiles(settings.type, *size):
        # For a rectangle this is the paper's affine map; only the torso needs all eight parameters.
        warp = cv2.getPerspectiveTransform(corners, quads[part].astype(np.float32))
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        canvas[top:bottom, left:right] = cv2.warpPerspective(
            frame, warp, (right - left, bottom - top), flags=flags
        )
    return canvas
