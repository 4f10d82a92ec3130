"""Arithmetic on rows of boxes. Each is a left, top, right and bottom, unless it says otherwise."""

import numpy as np


def areas(boxes: np.ndarray) -> np.ndarray:
    """Of each."""
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def shared_areas(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """len(a) x len(b)."""
    width = np.minimum(a[:, None, 2], b[:, 2]) - np.maximum(a[:, None, 0], b[:, 0])
    height = np.minimum(a[:, None, 3], b[:, 3]) - np.maximum(a[:, None, 1], b[:, 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def overlaps(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """len(a) x len(b): the area that two share, over the area that they cover."""
    shared = shared_areas(a, b)
    return shared / np.maximum(areas(a)[:, None] + areas(b) - shared, 1e-9)


def to_corners(sized: np.ndarray) -> np.ndarray:
    """From rows of x, y, width and height. Further columns stay as they are."""
    boxes = np.array(sized, float)
    boxes[..., 2:4] += boxes[..., :2]
    return boxes


def to_sized(boxes: np.ndarray) -> np.ndarray:
    """The inverse of `to_corners`."""
    sized = np.array(boxes, float)
    sized[..., 2:4] -= sized[..., :2]
    return sized


def merge(boxes: np.ndarray, scores: np.ndarray, overlap: float) -> np.ndarray:
    """One row of corners and a score for each group of like boxes, the surest first.

    The surest box that is left takes in all that overlap it by more than `overlap`, and moves to their mean.
    """
    merged = []
    left = np.argsort(-scores, kind="stable")
    while len(left):
        alike = overlaps(boxes[left[:1]], boxes[left])[0]
        is_taken = alike > overlap
        is_taken[0] = True
        group = left[is_taken]
        weights = np.square(scores[group] * alike[is_taken]) + 1e-12
        merged.append([*(weights @ boxes[group] / weights.sum()), scores[left[0]]])
        left = left[~is_taken]
    return np.reshape(merged, (-1, 5))
