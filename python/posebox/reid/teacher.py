"""Distillation: a trained model's descriptor of each training sample, cut down to the student's width."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from posebox.engines.devices import CPU, choose_device
from posebox.engines.feeding import Arrays
from posebox.engines.interface import ONNX
from posebox.engines.runtime import FLOAT32, INT8
from posebox.formats.calibration import read_calibration
from posebox.reid.embedder import Embedder, to_descriptor

TEACHER = "teacher"  # the name of the student's input
# What a sample holds for its teacher, until its batch is taught
SHOWN_PIXELS, SHOWN_CONFIDENCE = SHOWN = ("teacher_pixels", "teacher_confidence")


def open_teacher(model: Path, device: str | None) -> Embedder:
    """On the student's GPU, or else on the CPU, and there in int8 if it can."""
    if choose_device(device) != CPU:
        return Embedder(model, "torch", device)
    calibration = read_calibration(model)
    return Embedder(model, ONNX, CPU, INT8 if calibration and calibration.ranges else FLOAT32)


def main_directions(features: np.ndarray, count: int) -> np.ndarray:
    """width x count: the projection that best keeps these rows' dot products. Spare columns are zero."""
    directions = np.linalg.svd(features, full_matrices=False)[2][:count].T
    return np.pad(directions, ((0, 0), (0, count - directions.shape[1])))


@dataclass(frozen=True)
class Teacher:
    """Replaces what a batch shows its teacher by the targets, which have unit length."""

    embedder: Embedder
    projection: np.ndarray

    def __call__(self, batch: Arrays) -> Arrays:
        (features,) = self.embedder.describe(batch[SHOWN_PIXELS], batch[SHOWN_CONFIDENCE]).values()
        inputs = {name: array for name, array in batch.items() if name not in SHOWN}
        return inputs | {TEACHER: to_descriptor(features @ self.projection, relu=False)}
