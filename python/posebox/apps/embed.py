"""`posebox embed`: the people in crops, photos and videos, added to a gallery's file."""

from collections.abc import Sequence
from pathlib import Path

from posebox.apps.choices import Choices, given_joints
from posebox.apps.outcome import Outcome
from posebox.errors import PoseboxError
from posebox.formats.folders import gather_images
from posebox.reid.embedder import Embedder
from posebox.reid.gallery import Gallery


def embed(
    files: Sequence[Path],
    out: Path,
    embedder: Embedder,
    joints: Path | None = None,
    prune: bool = False,
    choices: Choices = Choices(),  # noqa: B008 (it is frozen)
) -> Outcome:
    """Add the people in these files and folders to the HDF5 file `out`.

    With `prune`, the rows whose file is gone or has changed are dropped, and `files` may be empty.
    """
    if not files and not out.exists():
        raise PoseboxError(f"{out}: no such file")
    gathered = gather_images(files, videos=not joints)
    keypoints, notes = given_joints(joints, gathered.images.values(), choices)
    looking, boxes = choices.looking(gathered.images)
    changes = Gallery(out, embedder, looking, keypoints).update(gathered.images, prune)
    summary = f"{out}: {changes.embedded} crop(s) embedded"
    if changes.has_scenes:
        summary = f"{out}: {changes.embedded} file(s) embedded, which show {changes.people} people or tracks"
    summary += f"; {changes.known} were there already"
    if changes.moved:
        summary += f", of which {changes.moved} had moved"
    if prune:
        summary += f"; {changes.pruned} dropped, whose image is gone or has changed"
    summary += f" ({embedder.engine}, {embedder.precision})"
    return Outcome(
        summary, boxes.errors + changes.errors, gathered.notes + boxes.notes + notes + changes.notes
    )
