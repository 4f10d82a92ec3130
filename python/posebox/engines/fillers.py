"""Caffe's weight fillers."""

from math import prod

import numpy as np

from posebox.engines.analysis.plan import Param
from posebox.formats.schema import enum_name


def fill(param: Param, rng: np.random.Generator) -> np.ndarray:
    """A parameter's first values."""
    shape = param.shape
    filler = param.filler
    rows, columns = (*shape, 1, 1)[:2]
    fan_in = prod(shape) / rows
    fan_out = prod(shape) / columns
    fans = {"FAN_IN": fan_in, "FAN_OUT": fan_out, "AVERAGE": (fan_in + fan_out) / 2}
    fan = fans[enum_name(filler, "variance_norm")]
    match filler.type:
        case "constant":
            values = np.full(shape, filler.value, np.float32)
        case "uniform":
            values = filler.min + (filler.max - filler.min) * rng.random(shape, np.float32)
        case "xavier":
            values = (2 * rng.random(shape, np.float32) - 1) * (3 / fan) ** 0.5
        case "msra":
            values = rng.standard_normal(shape, np.float32) * (2 / fan) ** 0.5
        case "gaussian":
            values = filler.mean + filler.std * rng.standard_normal(shape, np.float32)
            if filler.sparse >= 0:
                values *= rng.random(shape, np.float32) < filler.sparse / rows
        case "positive_unitball":
            values = rng.random((rows, int(fan_in)), np.float32)
            values = (values / values.sum(1, keepdims=True)).reshape(shape)
        case _:  # bilinear
            factor = -(-shape[3] // 2)
            ramp = 1 - np.abs(np.arange(shape[3]) / factor - (2 * factor - 1 - factor % 2) / (2 * factor))
            values = np.broadcast_to(np.outer(ramp, ramp), shape)
    return np.asarray(values, np.float32)
