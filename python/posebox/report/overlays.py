"""Photos with their poses drawn over them, in the `overlays` folder of `posebox estimate`."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from posebox.formats.files import partial_of, replacing, shortened
from posebox.formats.images import rescale, scale_points
from posebox.formats.outputs import JPEG_HEADER_BYTES, OVERLAY_COMMENT, is_overlay
from posebox.pose.skeleton import Skeleton

Colour = tuple[int, int, int]
MIDDLE = (60, 220, 250)  # of the torso and head
RIGHT = (60, 90, 255)
LEFT = (255, 170, 40)
LONG_SIDES = (400, 1600)  # an overlay's least and greatest
DOUBTFUL = 0.1  # a limb with an end under this confidence is thin
_LONGEST_NAME = 255


def draw_line(canvas: np.ndarray, ends: np.ndarray, colour: Colour, width: int) -> None:
    """A line with a black edge, which shows on any background."""
    start, end = np.rint(ends).astype(int).tolist()
    cv2.line(canvas, start, end, (0, 0, 0), width + 2, cv2.LINE_AA)
    cv2.line(canvas, start, end, colour, width, cv2.LINE_AA)


def _colour(joint: str) -> Colour:
    if joint.startswith("left"):
        return LEFT
    return RIGHT if joint.startswith("right") else MIDDLE


def draw_overlay(image: np.ndarray, poses: Sequence[np.ndarray], skeleton: Skeleton) -> np.ndarray:
    """A photo, at a size to look at, with each pose's tree."""
    long_side = max(image.shape[:2])
    canvas, factors = rescale(image, np.clip(long_side, *LONG_SIDES) / long_side)
    for keypoints in poses:
        joints = scale_points(keypoints[:, :2], factors)
        width = int(np.clip(np.ptp(joints, axis=0).max() / 90, 2, 8))
        for ends in skeleton.limbs:
            is_sure = keypoints[ends, 2].min() >= DOUBTFUL
            draw_line(canvas, joints[ends], _colour(skeleton.joints[ends[1]]), width if is_sure else 1)
    return canvas


def overlay_path(folder: Path, name: str) -> Path:
    """Where the overlay of the image of this name goes."""
    path = folder / f"{name}.jpg"
    return path.with_name(shortened(path.name, _LONGEST_NAME))


def write_overlay(path: Path, overlay: np.ndarray) -> None:
    """Write a JPEG with the comment by which it is known for ours."""
    data = cv2.imencode(".jpg", overlay)[1].tobytes()
    with replacing(path) as partial:
        partial.write_bytes(data[:JPEG_HEADER_BYTES] + OVERLAY_COMMENT + data[JPEG_HEADER_BYTES:])


def remove_other_overlays(folder: Path, keep: Collection[Path]) -> None:
    """Remove earlier runs' overlays, whole or half written, and the folders that this leaves empty."""
    for path in list(folder.rglob("*")):
        if path in keep or not (partial_of(path.name).endswith(".jpg") or is_overlay(path)):
            continue
        path.unlink()
        with suppress(OSError):  # at the first folder that is not empty
            for above in path.relative_to(folder.parent).parents[:-1]:
                (folder.parent / above).rmdir()
