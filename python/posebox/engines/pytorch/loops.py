"""Compiled loops for the two layers at which PyTorch trains slowly on a CPU.

Channels are the last axis. A blob may be float32 or bfloat16, and all arithmetic is in float32.
"""

import numpy as np

from posebox.compiling import compiled
from posebox.engines.pytorch.bfloat16 import narrow, widen

_compiled = compiled(fastmath={"contract", "nsz"})
_BLOCK = 128  # rows that are summed in float32, before their sum joins one in float64


@_compiled
def _convert(source: np.ndarray, target: np.ndarray) -> None:
    given, made = source.ravel(), target.ravel()
    for place in range(len(given)):
        made[place] = narrow(widen(given[place]), made)


@_compiled
def depthwise_gradients(
    x: np.ndarray, kernels: np.ndarray, top: np.ndarray, stride: int, pad: int, of_x: np.ndarray
) -> np.ndarray:
    """From the gradient of a depthwise convolution's top, fill in its bottom's, and give its kernels'."""
    images, height, width, channels = x.shape
    side = len(kernels)
    of_kernels = np.zeros_like(kernels)
    of_image = np.empty(x.shape[1:], np.float32)
    given = np.empty(channels, np.float32)
    for image in range(images):
        of_image[:] = 0
        of_own = np.zeros_like(kernels)
        for row in range(top.shape[1]):
            first_y = row * stride - pad
            for column in range(top.shape[2]):
                first_x = column * stride - pad
                for channel in range(channels):  # calling _convert for each pixel is much slower
                    given[channel] = widen(top[image, row, column, channel])
                for i in range(max(0, -first_y), min(side, height - first_y)):
                    for j in range(max(0, -first_x), min(side, width - first_x)):
                        v, u = np.uint64(first_y + i), np.uint64(first_x + j)
                        for channel in range(channels):
                            of_image[v, u, channel] += given[channel] * kernels[i, j, channel]
                        for channel in range(channels):
                            of_own[i, j, channel] += given[channel] * widen(x[image, v, u, channel])
        of_kernels += of_own
        _convert(of_image, of_x[image])
    return of_kernels


@_compiled
def moments(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the variance of each column."""
    rows, channels = x.shape
    near = np.empty(channels, np.float32)
    _convert(x[rows // 2], near)  # measuring from a typical value keeps the squares small
    totals = np.zeros((2, channels))
    for start in range(0, rows, _BLOCK):
        sums = np.zeros(channels, np.float32)
        squares = np.zeros(channels, np.float32)
        for row in range(start, min(start + _BLOCK, rows)):
            for channel in range(channels):
                value = widen(x[row, channel]) - near[channel]
                sums[channel] += value
                squares[channel] += value * value
        totals[0] += sums
        totals[1] += squares
    shift = totals[0] / rows
    variance = np.maximum(totals[1] / rows - shift * shift, 0)
    return (near + shift).astype(np.float32), variance.astype(np.float32)


@_compiled
def scale_and_clamp(
    x: np.ndarray, mean: np.ndarray, factor: np.ndarray, bias: np.ndarray, limits: np.ndarray, y: np.ndarray
) -> None:
    """y = (x - mean) * factor + bias, held between two limits."""
    low, high = limits
    for row in range(len(x)):
        for channel in range(x.shape[1]):
            value = (widen(x[row, channel]) - mean[channel]) * factor[channel] + bias[channel]
            value = low if value < low else value
            y[row, channel] = narrow(high if value > high else value, y)


@_compiled
def normalisation_gradients(
    x: np.ndarray,
    top: np.ndarray,
    mean: np.ndarray,
    inverse_deviation: np.ndarray,
    factor: np.ndarray,
    bias: np.ndarray,
    limits: np.ndarray,
    of_x: np.ndarray,
) -> np.ndarray:
    """For `scale_and_clamp` by the batch's moments: fill in x's gradient; give the gain's and bias's."""
    rows, channels = x.shape
    low = limits[0]
    high = limits[1]
    zero = np.float32(0)
    totals = np.zeros((2, channels))
    # The compiler makes vector code only of a loop that touches few arrays, so a row takes several loops.
    for start in range(0, rows, _BLOCK):
        products = np.zeros(channels, np.float32)
        sums = np.zeros(channels, np.float32)
        for row in range(start, min(start + _BLOCK, rows)):
            for channel in range(channels):
                value = (widen(x[row, channel]) - mean[channel]) * factor[channel] + bias[channel]
                passed = widen(top[row, channel])
                passed = passed if value > low else zero
                of_x[row, channel] = narrow(passed if value < high else zero, of_x)
            for channel in range(channels):
                products[channel] += widen(of_x[row, channel]) * (widen(x[row, channel]) - mean[channel])
            for channel in range(channels):
                sums[channel] += widen(of_x[row, channel])
        totals[0] += products
        totals[1] += sums
    totals[0] *= inverse_deviation
    slope = (totals[0] * inverse_deviation / rows).astype(np.float32)
    offset = (totals[1] / rows).astype(np.float32)
    for row in range(rows):
        for channel in range(channels):
            shared = offset[channel] + (widen(x[row, channel]) - mean[channel]) * slope[channel]
            of_x[row, channel] = narrow((widen(of_x[row, channel]) - shared) * factor[channel], of_x)
    return totals.astype(np.float32)
