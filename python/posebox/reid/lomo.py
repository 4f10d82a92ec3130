"""LOMO, the local maximal occurrence descriptor (Liao et al., CVPR 2015)."""

from functools import cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from posebox.formats.images import resize

SIZE = (48, 128)
SCALES, WINDOW, STRIDE = 3, 10, 5
LEVELS = 8  # of each of hue, saturation and value
TAU, RADII = 0.3, (3, 5)  # SILTP's
RETINEX_SIGMAS = (5, 20)


def retinex(image: np.ndarray) -> np.ndarray:
    """From 0 to 1, with each pixel's brightness replaced by its stretched log-ratio to its surround's.

    The authors' Retinex is only a binary. Ours keeps hue and saturation.
    """
    pixels = image.astype(np.float32) + 1
    light = pixels.mean(2)
    ratios = np.sum([np.log(light / cv2.GaussianBlur(light, (0, 0), s)) for s in RETINEX_SIGMAS], 0)
    low, high = np.percentile(ratios, [1, 99]).astype(np.float32)
    evened = 1 + 255 * np.clip((ratios - low) / max(high - low, np.float32(1e-3)), 0, 1)
    return pixels * np.minimum(evened / light / 256, 1 / pixels.max(2))[..., None]


def siltp(grey: np.ndarray, radius: int) -> np.ndarray:
    """Each pixel's code, of 81: whether its four neighbours are much darker, much lighter, or neither."""
    padded, (height, width) = np.pad(grey, radius, "edge"), grey.shape
    codes = np.zeros(grey.shape, int)
    for top, left in ((radius, 0), (0, radius), (radius, 2 * radius), (2 * radius, radius)):
        neighbour = padded[top : top + height, left : left + width]
        codes = 3 * codes + (neighbour < (1 - TAU) * grey) + 2 * (neighbour > (1 + TAU) * grey)
    return codes


@cache
def _windows(height: int, width: int) -> np.ndarray:
    """rows x columns x pixels: the flat indices of each window."""
    windows = sliding_window_view(np.arange(height * width).reshape(height, width), (WINDOW, WINDOW))
    return windows[::STRIDE, ::STRIDE].reshape(*windows[::STRIDE, ::STRIDE].shape[:2], -1)


def maximal_occurrence(codes: np.ndarray, bins: int) -> np.ndarray:
    """rows x bins: the most times that each code occurs in any window of a row."""
    windows = codes.ravel()[_windows(*codes.shape)]
    rows, columns, _ = windows.shape
    places = windows + bins * np.arange(rows * columns).reshape(rows, columns, 1)
    return np.bincount(places.ravel(), minlength=rows * columns * bins).reshape(rows, columns, bins).max(1)


def lomo(image: np.ndarray) -> np.ndarray:
    """26,960 values: three blocks of unit length, one of colour and two of texture."""
    image = resize(image, *SIZE)
    hsv = cv2.cvtColor(retinex(image), cv2.COLOR_BGR2HSV) / np.array([360, 1, 1], np.float32)
    colour = np.minimum(np.floor(hsv * LEVELS), LEVELS - 1)
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).astype(np.float32)
    scales = []
    for _ in range(SCALES):
        colours = maximal_occurrence(colour.astype(int) @ LEVELS ** np.arange(3), LEVELS**3)
        scales.append([colours, *(maximal_occurrence(siltp(grey, radius), 81) for radius in RADII)])
        half = (grey.shape[1] // 2, grey.shape[0] // 2)
        colour, grey = np.floor(resize(colour, *half)), resize(grey, *half)
    blocks = [np.log1p(np.vstack(block).ravel(), dtype=np.float32) for block in zip(*scales, strict=True)]
    return np.concatenate([block / np.linalg.norm(block) for block in blocks])
