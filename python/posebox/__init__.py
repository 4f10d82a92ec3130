"""Pose estimation with image dependent pairwise relations, and PoseBox re-identification."""

from importlib import import_module
from typing import Any

# Imported on first use, so that `posebox --help` loads no numerical library.
_PUBLIC = {
    "Detector": "posebox.people.detector",
    "Embedder": "posebox.reid.embedder",
    "Net": "posebox.engines.net",
    "PoseEstimator": "posebox.apps.estimator",
    "PoseboxError": "posebox.errors",
}
__all__ = ["Detector", "Embedder", "Net", "PoseEstimator", "PoseboxError"]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("posebox")
    if name not in _PUBLIC:
        raise AttributeError(f"module 'posebox' has no attribute {name!r}")
    return getattr(import_module(_PUBLIC[name]), name)
