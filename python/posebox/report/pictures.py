"""Skeletons, PoseBoxes and rank lists, as BGR images."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from posebox.formats.images import read_image, rescale, resize, scale_points
from posebox.pose.metrics import LSP, Protocol
from posebox.reid.metrics import Labelled, distance_rows, good_and_junk

HEIGHT, GAP, SHOWN_RANKS = 192, 4, 10
WHITE, GREEN, RED = (255, 255, 255), (60, 170, 40), (40, 40, 220)
# For the torso and head; then for the image's left and right.
_COLOURS = {1: [(60, 220, 250)], 2: [(60, 90, 255), (255, 170, 40)]}


def _fit(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return rescale(image, HEIGHT / len(image))


def _frame(image: np.ndarray, colour: tuple[int, int, int]) -> np.ndarray:
    return cv2.copyMakeBorder(image, GAP, GAP, GAP, GAP, cv2.BORDER_CONSTANT, value=colour)


def draw_skeleton(image: np.ndarray, joints: np.ndarray, protocol: Protocol = LSP) -> np.ndarray:
    """An image with the sticks that a set scores drawn on it."""
    canvas, factors = _fit(image)
    for sticks in protocol.sticks.values():
        ends = protocol.ends(scale_points(joints[None, :, :2], factors), sticks)[:, :, 0]
        for (start, end), colour in zip(
            np.rint(ends).astype(int).tolist(), _COLOURS[len(sticks)], strict=True
        ):
            cv2.line(canvas, start, end, (0, 0, 0), 4, cv2.LINE_AA)
            cv2.line(canvas, start, end, colour, 2, cv2.LINE_AA)
    return canvas


def draw_triplet(image: np.ndarray, keypoints: np.ndarray, posebox: np.ndarray) -> np.ndarray:
    """A crop with its skeleton, beside its PoseBox."""
    return np.hstack([draw_skeleton(image, keypoints), resize(posebox, HEIGHT // 2, HEIGHT)])


def draw_rank_lists(
    queries: Sequence[Path], images: Sequence[Path], query: Labelled, gallery: Labelled
) -> np.ndarray:
    """Each query, then its nearest crops: green for the same person and red for another."""
    lists = []
    for index, distances in enumerate(distance_rows(query.features, gallery.features)):
        good, junk = good_and_junk(query.identities[index], query.cameras[index], gallery)
        order = np.argsort(distances, kind="stable")
        found = [(images[i], GREEN if good[i] else RED) for i in order[~junk[order]][:SHOWN_RANKS]]
        crops = [(read_image(path), colour) for path, colour in ((queries[index], WHITE), *found)]
        lists.append(np.hstack([_frame(resize(crop, 64, 128), colour) for crop, colour in crops]))
    return sheet(lists, columns=2)


def sheet(images: Sequence[np.ndarray], columns: int) -> np.ndarray:
    """Images of one height, in rows on white."""
    framed = [_frame(image, WHITE) for image in images]
    rows = [np.hstack(framed[start : start + columns]) for start in range(0, len(framed), columns)]
    width = max(row.shape[1] for row in rows)
    return np.vstack(
        [np.pad(row, [(0, 0), (0, width - row.shape[1]), (0, 0)], constant_values=255) for row in rows]
    )
