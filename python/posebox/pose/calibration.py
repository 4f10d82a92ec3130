"""Preparing a pose model for int8: its ranges, from training people, and its check, on held-out ones."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from posebox.datasets.records import Person, sample
from posebox.engines.analysis.layer import UnsupportedError
from posebox.engines.devices import CPU
from posebox.engines.interface import ONNX
from posebox.engines.onnx.observer import Observer
from posebox.engines.runtime import Runtime
from posebox.formats.calibration import CALIBRATION_SAMPLES, LEAST_HELD_OUT, Check, Ranges, write_calibration
from posebox.parallel import thread_map
from posebox.pose.estimator import PhotoEstimator
from posebox.pose.record import read_pose_model
from posebox.progress import track

# Early exit changes more poses than rounding does, so it takes more people to show that it costs little.
LEAST_FOR_EARLY_EXIT = 500
Score = Callable[[np.ndarray, np.ndarray], float]  # in percent, from estimates and labels of N x joints x 2


def share_near(estimate: np.ndarray, truth: np.ndarray) -> float:
    """PCK: the percentage of labelled joints found to within a tenth of their pose's long side."""
    extents = (np.nanmax(truth, 1) - np.nanmin(truth, 1)).max(1, keepdims=True)
    errors = np.linalg.norm(estimate - truth, axis=2)
    return 100 * float((errors <= extents / 10).sum() / np.isfinite(errors).sum())


def _measure_ranges(folder: Path, people: Sequence[Person]) -> Ranges:
    observer = Observer()
    estimator = PhotoEstimator(folder, observer)
    for person in people:
        if estimator.frame:
            estimator.estimate(person.image, person.focus)
        else:
            next(estimator.levels(person.image, person.focus))
    return observer.measured()


def calibrate_pose(
    folder: Path,
    train: Sequence[Person],
    held_out: Sequence[Person],
    score: Score | None = None,
    data: str = "held-out training people",
) -> Check | None:
    """Write a finished model's int8.json, unless the onnx engine cannot run its net. Gives the check."""
    try:
        ranges = _measure_ranges(folder, sample(list(train), CALIBRATION_SAMPLES, 0))
    except UnsupportedError:
        return None
    if len(held_out) < LEAST_HELD_OUT:
        write_calibration(folder, ranges)
        return None

    def scores(runtime: Runtime) -> dict[str, float]:
        estimator = PhotoEstimator(folder, runtime)
        poses = thread_map(lambda person: estimator.estimate(person.image, person.focus), held_out)
        found = [pose.keypoints[:, :2] for pose in track(poses, runtime.precision, len(held_out))]
        truth = np.array([person.joints for person in held_out])
        return {"score": round((score or share_near)(np.array(found), truth), 2)}

    exact = scores(Runtime(ONNX, CPU))
    may_exit_early = len(held_out) >= LEAST_FOR_EARLY_EXIT and read_pose_model(folder)[1].frame is None
    for early_exit in (True, False) if may_exit_early else (False,):
        check = Check(data, len(held_out), exact, scores(Runtime(ONNX, CPU, ranges, early_exit)))
        if check.passed():
            break
    write_calibration(folder, ranges, check, early_exit)
    return check
