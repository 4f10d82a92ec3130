"""The pixels that nets with an ImageNet trunk are given, and random changes of their light."""

import numpy as np

from posebox.formats.netspec import Transform

IMAGENET = Transform((103.53, 116.28, 123.675), 0.017)
GREY = (104, 116, 124)  # what lies beyond an image


def random_lighting(count: int, strength: float, rng: np.random.Generator) -> np.ndarray:
    """count x 3 x 4 colour maps that change saturation, colour balance, contrast and brightness."""
    saturation = np.exp(rng.normal(0, strength, (count, 1, 1)))
    mix = saturation * np.eye(3) + (1 - saturation) / 3
    gain = np.exp(rng.normal(0, strength, (count, 1, 1)) + rng.normal(0, strength / 4, (count, 3, 1)))
    offset = rng.normal(0, 50 * strength, (count, 1, 1)) + 64 * (1 - gain.mean(1, keepdims=True))
    return np.concatenate([gain * mix, np.broadcast_to(offset, (count, 3, 1))], axis=2)
