"""Photos with their poses drawn over them, in the `overlays` folder of `posebox estimate`."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from posebox.formats.files import partial_of, replacing, shortened
from posebox.formats.folders import has_video_suffix
from posebox.formats.images import rescale, scale_points
from posebox.formats.joints import FACE
from posebox.formats.outputs import JPEG_HEADER_BYTES, OVERLAY_COMMENT, is_overlay
from posebox.pose.people import FoundPerson
from posebox.pose.skeleton import Skeleton

Colour = tuple[int, int, int]
MIDDLE = (60, 220, 250)  # of the torso and head
RIGHT = (60, 90, 255)
LEFT = (255, 170, 40)
_PEOPLE = (
    (255, 255, 255), (60, 220, 250), (90, 230, 90), (240, 110, 240), (240, 240, 60), (50, 160, 255),
    (200, 190, 255), (255, 150, 170), (40, 255, 200), (170, 190, 20),
)  # fmt: skip
LONG_SIDES = (400, 1600)  # an overlay's least and greatest
DOUBTFUL = 0.1  # a limb with an end under this confidence is thin
_LONGEST_NAME = 255


def draw_line(canvas: np.ndarray, ends: np.ndarray, colour: Colour, width: int) -> None:
    """A line with a black edge, which shows on any background."""
    start, end = np.rint(ends).astype(int).tolist()
    cv2.line(canvas, start, end, (0, 0, 0), width + 2, cv2.LINE_AA)
    cv2.line(canvas, start, end, colour, width, cv2.LINE_AA)


def _colour(joint: str, middle: Colour) -> Colour:
    if joint.startswith("left"):
        return LEFT
    return RIGHT if joint.startswith("right") else middle


def person_colour(number: int) -> Colour:
    """One of ten that are easy to tell apart."""
    return _PEOPLE[number % len(_PEOPLE)]


def draw_box(canvas: np.ndarray, box: Sequence[float] | np.ndarray, colour: Colour, label: str = "") -> None:
    """An x, y, width and height in the canvas's pixels, with a label in its corner."""
    left, top = np.clip(box[:2], 0, canvas.shape[1::-1]).astype(int).tolist()
    right, bottom = np.clip(np.add(box[:2], box[2:4]), 1, canvas.shape[1::-1]).astype(int).tolist()
    size = max(canvas.shape[:2]) / 1000
    cv2.rectangle(canvas, (left, top), (right - 1, bottom - 1), colour, max(1, round(1.6 * size)))
    if label:
        font = (cv2.FONT_HERSHEY_SIMPLEX, max(0.4, 0.55 * size))
        (width, height), _ = cv2.getTextSize(label, *font, 1)
        base = max(top, height + 6)
        cv2.rectangle(canvas, (left, base - height - 6), (left + width + 4, base), colour, cv2.FILLED)
        cv2.putText(canvas, label, (left + 2, base - 3), *font, (0, 0, 0), max(1, round(size)), cv2.LINE_AA)


def _draw_skeleton(canvas: np.ndarray, keypoints: np.ndarray, skeleton: Skeleton, middle: Colour) -> None:
    """An absent joint has no limbs, and a limb with a doubtful end is thin. A face's joints are dots."""
    shown = keypoints[:, 2] > 0
    if not shown.any():
        return
    extent = np.ptp(keypoints[shown, :2], axis=0).max()
    width = int(np.clip(extent / 90, 1 if extent < 100 else 2, max(8, max(canvas.shape) / 200)))
    face = [skeleton.joints.index(name) for name in FACE] if set(FACE) <= set(skeleton.joints) else []
    for ends in skeleton.limbs:
        if shown[ends].all() and ends[1] not in face:
            is_sure = keypoints[ends, 2].min() >= DOUBTFUL
            draw_line(
                canvas,
                keypoints[ends, :2],
                _colour(skeleton.joints[ends[1]], middle),
                width if is_sure else 1,
            )
    for joint in face if extent >= 100 else ():
        if keypoints[joint, 2] >= DOUBTFUL:
            draw_line(
                canvas, keypoints[[joint, joint], :2], _colour(skeleton.joints[joint], middle), width + 1
            )


def overlay_scale(image: np.ndarray) -> float:
    """The factor that brings a photo to a size to look at."""
    long_side = max(image.shape[:2])
    return float(np.clip(long_side, *LONG_SIDES) / long_side)


def draw_people(
    image: np.ndarray,
    people: Sequence[FoundPerson],
    skeleton: Skeleton,
    scale: float,
    numbers: Sequence[int] | None = None,
) -> np.ndarray:
    """A resized copy of a photo. Each person has their own colour, and among several a number."""
    canvas, factors = rescale(image, scale)
    is_labelled = numbers is not None or len(people) > 1
    for number, person in zip(range(1, len(people) + 1) if numbers is None else numbers, people, strict=True):
        colour = person_colour(number) if person.box else MIDDLE
        if person.box:
            draw_box(
                canvas,
                np.multiply(person.box, np.tile(factors, 2)),
                colour,
                str(number) if is_labelled else "",
            )
        joints = np.column_stack([scale_points(person.keypoints[:, :2], factors), person.keypoints[:, 2]])
        _draw_skeleton(canvas, joints, skeleton, colour)
    return canvas


def overlay_path(folder: Path, name: str) -> Path:
    """Where the overlay of the image or video of this name goes."""
    path = folder / f"{name}{'.mp4' if has_video_suffix(Path(name)) else '.jpg'}"
    return path.with_name(shortened(path.name, _LONGEST_NAME))


def write_overlay(path: Path, overlay: np.ndarray) -> None:
    """Write a JPEG with the comment by which it is known for ours."""
    data = cv2.imencode(".jpg", overlay)[1].tobytes()
    with replacing(path) as partial:
        partial.write_bytes(data[:JPEG_HEADER_BYTES] + OVERLAY_COMMENT + data[JPEG_HEADER_BYTES:])


def remove_other_overlays(folder: Path, keep: Collection[Path]) -> None:
    """Remove earlier runs' overlays, whole or half written, and the folders that this leaves empty."""
    for path in list(folder.rglob("*")):
        if path in keep or not (partial_of(path.name).endswith((".jpg", ".mp4")) or is_overlay(path)):
            continue
        path.unlink()
        with suppress(OSError):  # at the first folder that is not empty
            for above in path.relative_to(folder.parent).parents[:-1]:
                (folder.parent / above).rmdir()
