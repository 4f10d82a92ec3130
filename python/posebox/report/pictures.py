"""Skeletons, PoseBoxes and rank lists, as BGR images."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from posebox.formats.images import read_image, rescale, resize, scale_points
from posebox.pose.metrics import LSP, Protocol
from posebox.pose.photos import cut_window, window_maps
from posebox.pose.skeleton import Skeleton
from posebox.pose.views import person_sizes
from posebox.reid.distances import distance_rows
from posebox.reid.metrics import Labelled, good_and_junk
from posebox.report.overlays import LEFT, MIDDLE, RIGHT, draw_line

HEIGHT, GAP, SHOWN_RANKS = 192, 4, 10
PATCH = 96  # the side of each picture of a type
WHITE, GREEN, RED = (255, 255, 255), (60, 170, 40), (40, 40, 220)


def _fit(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return rescale(image, HEIGHT / len(image))


def _frame(image: np.ndarray, colour: tuple[int, int, int]) -> np.ndarray:
    return cv2.copyMakeBorder(image, GAP, GAP, GAP, GAP, cv2.BORDER_CONSTANT, value=colour)


def draw_skeleton(image: np.ndarray, joints: np.ndarray, protocol: Protocol = LSP) -> np.ndarray:
    """An image with the sticks that a set scores drawn on it."""
    canvas, factors = _fit(image)
    for sticks in protocol.sticks.values():
        ends = protocol.ends(scale_points(joints[None, :, :2], factors), sticks)[:, :, 0]
        for each, colour in zip(ends, [MIDDLE] if len(sticks) == 1 else [RIGHT, LEFT], strict=True):
            draw_line(canvas, each, colour, 2)
    return canvas


def draw_types(
    images: Sequence[Path], joints: np.ndarray, skeleton: Skeleton, centres: np.ndarray
) -> np.ndarray:
    """A column for each type of an elbow's relation to its forearm, or else of the last joint's."""
    elbows = [
        part for name, part in zip(skeleton.joints, skeleton.joint_parts, strict=True) if "elbow" in name
    ]
    part = (elbows or skeleton.joint_parts)[-1]
    edge, parts, sizes = (
        skeleton.outgoing[part][-1],
        skeleton.locate_parts(joints),
        person_sizes(skeleton, joints, 1),
    )
    offsets = skeleton.offsets(parts) / sizes[:, None, None]
    means = centres[edge] * np.linalg.norm(offsets, axis=-1).mean() / np.linalg.norm(centres, axis=-1).mean()
    columns, middle = [], np.full(2, (PATCH - 1) / 2)
    for mean in means[np.argsort(np.arctan2(*means.T))]:
        tiles: list[np.ndarray] = [np.full((PATCH, PATCH, 3), 235, np.uint8)]
        draw_line(tiles[0], np.array([middle, middle + mean * PATCH]), MIDDLE, 3)
        cv2.circle(tiles[0], (PATCH // 2, PATCH // 2), 5, RED, -1, cv2.LINE_AA)
        for index in np.argsort(np.linalg.norm(offsets[:, edge] - mean, axis=1))[:3]:
            window = window_maps(parts[index, part], np.eye(2) * PATCH / sizes[index], (PATCH, PATCH))
            tiles.append(cut_window(read_image(images[index]), window, (PATCH, PATCH)))
            draw_line(tiles[-1], np.array([middle, middle + offsets[index, edge] * PATCH]), MIDDLE, 1)
        columns.append(sheet(tiles, columns=1))
    return np.hstack(columns)


def draw_posebox(image: np.ndarray, keypoints: np.ndarray, posebox: np.ndarray) -> np.ndarray:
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
