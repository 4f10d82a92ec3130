"""Distillation: a trained model's descriptor of each training sample, cut down to the student's width."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from posebox.engines.devices import CPU
from posebox.engines.interface import ONNX
from posebox.engines.runtime import FLOAT32, INT8
from posebox.formats.calibration import read_calibration
from posebox.reid.embedder import Embedder, to_descriptor

TEACHER = "teacher"  # the name of the student's input


def open_teacher(model: Path) -> Embedder:
    """It runs in the threads that make the batches, so on the CPU, and in int8 if it can."""
    calibration = read_calibration(model)
    return Embedder(model, ONNX, CPU, INT8 if calibration and calibration.ranges else FLOAT32)


def main_directions(features: np.ndarray, count: int) -> np.ndarray:
    """width x count: the projection that best keeps these rows' dot products. Spare columns are zero."""
    directions = np.linalg.svd(features, full_matrices=False)[2][:count].T
    return np.pad(directions, ((0, 0), (0, count - directions.shape[1])))


@dataclass(frozen=True)
class Teacher:
    """Gives a crop's target, which has unit length."""

    embedder: Embedder
    projection: np.ndarray

    def __call__(self, image: np.ndarray, keypoints: np.ndarray) -> np.ndarray:
        (features,) = self.embedder.embed([image], keypoints[None]).values()
        return to_descriptor(features @ self.projection, relu=False)[0]
