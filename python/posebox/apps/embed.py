"""`posebox embed`: crops' features, added to a gallery's file."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from posebox.apps.outcome import Outcome
from posebox.errors import PoseboxError
from posebox.formats.folders import gather_images
from posebox.reid.embedder import Embedder
from posebox.reid.gallery import Gallery
from posebox.reid.joint_files import match_joints


def given_joints(path: Path | None, images: Iterable[Path]) -> tuple[dict[Path, np.ndarray], list[str]]:
    """Each crop's joints from another tool's file, if there is one; and notes on that file."""
    crops = list(dict.fromkeys(images))
    if not path or not crops:
        return {}, []
    poses, notes = match_joints(path, crops)
    return dict(zip(crops, poses, strict=True)), notes


def embed(
    images: Sequence[Path], out: Path, embedder: Embedder, joints: Path | None = None, prune: bool = False
) -> Outcome:
    """Add the crops in these files and folders to the HDF5 file `out`.

    With `prune`, the rows whose image is gone or has changed are dropped, and `images` may be empty.
    """
    if not images and not out.exists():
        raise PoseboxError(f"{out}: no such file")
    gathered = gather_images(images)
    keypoints, notes = given_joints(joints, gathered.images.values())
    changes = Gallery(out, embedder, keypoints).update(gathered.images, prune)
    summary = f"{out}: {changes.embedded} crop(s) embedded; {changes.known} were there already"
    if changes.moved:
        summary += f", of which {changes.moved} had moved"
    if prune:
        summary += f"; {changes.pruned} dropped, whose image is gone or has changed"
    return Outcome(
        f"{summary} ({embedder.engine}, {embedder.precision})", changes.errors, gathered.notes + notes
    )
