"""Where a crop's joints come from: one of our pose models, a CPM, a file, or one constant pose."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from posebox.datasets import lsp
from posebox.engines.runtime import FLOAT32, Runtime, choose_runtime
from posebox.errors import PoseboxError
from posebox.formats import model as model_files
from posebox.formats.files import digest_files
from posebox.pose.estimator import PhotoEstimator
from posebox.pose.photos import Photo
from posebox.pose.search import Level
from posebox.reid.cpm import Cpm
from posebox.reid.joint_files import joint_files
from posebox.reid.record import JointKind, ReidRecord

MODEL: JointKind = "model"
CPM: JointKind = "cpm"
FILE: JointKind = "file"
CONSTANT: JointKind = "constant"
Finder = Callable[[Sequence[np.ndarray]], np.ndarray]  # from crops to N x 14 x (x, y, confidence)
# The mean pose of Market-1501's training crops, as shares of the width and the height, in LSP's order.
_UPRIGHT = np.array([
    (0.41, 0.90), (0.39, 0.71), (0.38, 0.52), (0.62, 0.52), (0.64, 0.71), (0.62, 0.90), (0.25, 0.45),
    (0.22, 0.36), (0.28, 0.21), (0.70, 0.21), (0.78, 0.36), (0.76, 0.44), (0.49, 0.18), (0.49, 0.04),
])  # fmt: skip


def constant_poses(crops: Sequence[np.ndarray]) -> np.ndarray:
    """The same pose, stretched to fit each crop, with every confidence 1."""
    sizes = np.array([crop.shape[1::-1] for crop in crops])
    points = _UPRIGHT * sizes[:, None] - 0.5
    return np.dstack([points, np.ones(points.shape[:2])])


def crop_poses(estimator: PhotoEstimator, fill: Sequence[float], crops: Sequence[np.ndarray]) -> np.ndarray:
    """A model made for whole photos looks for a person who takes up one of the `fill` shares of a crop."""

    def search(crop: np.ndarray) -> np.ndarray:
        scales = [estimator.person_height / (share * len(crop)) for share in fill]
        photos = [Photo.of(crop, scale) for scale in scales]
        levels = map(Level, photos, estimator.scorer.levels(photo.pixels for photo in photos))
        return estimator.searcher.best_pose(levels).keypoints

    found = [pose.keypoints for pose in estimator.in_frames(crops)] if estimator.frame else map(search, crops)
    return np.array([*found])[:, [*map(estimator.joint_names.index, lsp.JOINTS)]]


@dataclass(frozen=True)
class JointSource:
    """`files` are a model's three, a CPM's net and weights, the one file or folder of joints, or none."""

    kind: JointKind
    files: Sequence[Path]
    fill: Sequence[float] = ()

    @classmethod
    def of_model(cls, model: Path, record: ReidRecord) -> "JointSource":
        """That of a trained model. A file of joints is not kept with it."""
        files = model_files.files(model / model_files.POSE)
        if record.joints == CPM:
            model_files.read_net(files[0].parent)  # it came with the model, so is trusted no more than that
        return cls(record.joints, {MODEL: files, CPM: files[:2]}.get(record.joints, []), record.fill)

    def pack(self, model: Path) -> None:
        """Copy it into a model's folder."""
        names = {MODEL: [file.name for file in self.files], CPM: [model_files.NET, model_files.WEIGHTS]}
        for file, name in zip(self.files, names.get(self.kind, []), strict=False):
            model_files.copy(file, model / model_files.POSE / name)

    @cached_property
    def fingerprint(self) -> str:
        """Of the files' content."""
        return digest_files(each for file in self.files for each in joint_files(file))

    def open(
        self, engine: str | Runtime | None, device: str | None = None, precision: str | None = FLOAT32
    ) -> Finder:
        """Load the net. A CPM runs in float32 only."""
        if self.kind == FILE:
            raise PoseboxError(
                "this model was trained on joints from a file, so it needs its crops' joints too"
            )
        if self.kind == CONSTANT:
            return constant_poses
        folder = self.files[0].parent
        if self.kind == CPM:
            return Cpm(self.files[0], self.files[1], choose_runtime(folder, engine, device, FLOAT32))
        estimator = PhotoEstimator(folder, engine, device, precision)
        missing = [joint for joint in lsp.JOINTS if joint not in estimator.joint_names]
        if missing:
            raise PoseboxError(f"{folder}: a PoseBox needs a model that finds the {missing[0]}")
        return partial(crop_poses, estimator, self.fill)
