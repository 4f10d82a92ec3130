"""Pose estimation with image dependent pairwise relations, and PoseBox re-identification."""

from importlib import import_module
from typing import Any

# Imported on first use, so that `posebox --help` loads no numerical library.
_PUBLIC = {
    "Embedder": "posebox.reid.embedder",
    "Net": "posebox.engines.net",
    "PoseEstimator": "posebox.pose.estimator",
    "PoseboxError": "posebox.errors",
}
__all__ = ["Embedder", "Net", "PoseEstimator", "PoseboxError"]


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'posebox' has no attribute {name!r}")
    return getattr(import_module(_PUBLIC[name]), name)
