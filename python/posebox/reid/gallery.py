"""A features file of a user's crops, which grows as crops are added."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from posebox.chunks import Arrays, in_chunks, job
from posebox.engines.launch import rank
from posebox.errors import PoseboxError
from posebox.formats.files import digest, digest_content
from posebox.formats.images import as_image
from posebox.parallel import batched, thread_map
from posebox.reid.embedder import BATCH, Embedder
from posebox.reid.features import new_features, open_features, texts
from posebox.reid.joint_files import read_joints

BLOCK_VALUES = 1 << 20  # the features that are copied at once


class Entry(NamedTuple):
    """One crop."""

    name: str
    path: str  # absolute here; in the file, from the file's own folder, so that the two can move together
    content: str  # a fingerprint of its bytes


def read_entries(path: Path) -> list[Entry]:
    """The crops of a features file. One that `embed` did not write has only their names."""
    with open_features(path) as file:
        names = texts(file["names"])
        if "paths" not in file:
            return [Entry(name, "", "") for name in names]
        paths = (os.path.normpath(path.parent.resolve() / each) for each in texts(file["paths"]))
        return [*map(Entry, names, paths, texts(file["contents"]))]


def require_model(path: Path, embedder: Embedder) -> None:
    """Refuse features that another model made, since their distances to ours would mean nothing."""
    with open_features(path) as file:
        model = file.attrs.get("model", "an unnamed one")
    if model != embedder.stamp():
        raise PoseboxError(
            f"{path}: its features come from another model ({model}) than {embedder.folder} "
            f"({embedder.stamp()}), and the two cannot be mixed. Name that model, or embed the crops anew"
        )


def _plan(old: list[Entry], given: list[Entry], keep_others: bool) -> tuple[dict[int, Entry], list[Entry]]:
    """The rows that stay, and the crops to embed. A moved crop keeps its row; a changed one does not."""
    by_path = {entry.path: row for row, entry in enumerate(old)}
    by_look = {(entry.name, entry.content): row for row, entry in enumerate(old)}
    kept, new = dict(enumerate(old)) if keep_others else {}, []
    for entry in given:
        row = by_path.get(entry.path, by_look.get((entry.name, entry.content), -1))
        if row >= 0 and old[row].content == entry.content:
            kept[row] = entry._replace(name=old[row].name) if keep_others else entry
        else:
            kept.pop(row, None)
            new.append(entry)
    taken = {entry.name for entry in kept.values()}
    return dict(sorted(kept.items())), [e._replace(name=e.path) if e.name in taken else e for e in new]


@dataclass(frozen=True)
class Gallery:
    """A features file, and the model whose features it holds."""

    path: Path
    embedder: Embedder
    joints: Path | None = None  # another tool's, in place of the model's own

    def _embed(self, entries: Sequence[Entry], keypoints: Mapping[str, np.ndarray]) -> Arrays:
        """Rows of zeros, with an error, for the crops that cannot be read."""
        model = self.embedder
        found = {
            "features": np.zeros((len(entries), model.width), np.float32),
            "keypoints": np.zeros((len(entries), 14, 3), np.float32),
        }
        errors = [""] * len(entries)

        def fill(batch: list[int]) -> None:
            crops = {}
            for row in batch:
                try:
                    crops[row] = as_image(entries[row].path)
                except PoseboxError as error:
                    errors[row] = str(error)
            if rows := list(crops):
                images = list(crops.values())
                joints = (
                    np.array([keypoints[entries[row].path] for row in rows])
                    if keypoints
                    else model.find_joints(images)
                )
                found["keypoints"][rows] = joints
                (found["features"][rows],) = model.embed(images, joints).values()

        _ = keypoints or model.find_joints  # loaded here, once, rather than by each thread
        list(thread_map(fill, batched(range(len(entries)), BATCH)))
        return found | {"errors": errors}

    def _old_rows(self, rows: list[int]) -> Iterator[Arrays]:
        for block in batched(rows, max(1, BLOCK_VALUES // self.embedder.width)):
            with open_features(self.path) as file:
                piece = {name: file[name][block] for name in ("features", "keypoints")}
            yield piece | {"errors": [""] * len(block)}

    def _write(self, entries: list[Entry], *sources: Iterator[Arrays]) -> list[str]:
        errors: list[str] = []
        with new_features(self.path, self.embedder.stamp(), len(entries), self.embedder.width) as file:
            for name, shape in (("features", (self.embedder.width,)), ("keypoints", (14, 3))):
                file.create_dataset(name, (0, *shape), "f4", maxshape=(None, *shape), chunks=(16, *shape))
            for piece in (piece for source in sources for piece in source):
                errors += map(str, piece.pop("errors"))
                good = np.array(errors[-len(piece["features"]) :]) == ""
                for name, rows in piece.items():
                    start = len(file[name])
                    file[name].resize(start + good.sum(), 0)
                    file[name][start:] = rows[good]
            if all(errors):
                raise PoseboxError("\n".join(errors))
            folder, whole = (
                self.path.parent.resolve(),
                (e for e, error in zip(entries, errors, strict=True) if not error),
            )
            columns = zip(
                *(each._replace(path=os.path.relpath(each.path, folder)) for each in whole), strict=True
            )
            for name, column in zip(("names", "paths", "contents"), columns, strict=True):
                file.create_dataset(name, data=[*map(os.fsencode, column)], dtype=h5py.string_dtype())
        return [*filter(None, errors)]

    def update(self, images: Mapping[str, Path], keep_others: bool = True) -> tuple[int, list[str]]:
        """Embed the crops that the file lacks. Gives how many that was, and what was wrong with any."""
        given = [Entry(name, str(path.resolve()), digest_content(path)) for name, path in images.items()]
        keypoints = {}
        if self.joints:
            poses = read_joints(self.joints, list(images.values()))
            keypoints = {entry.path: pose for entry, pose in zip(given, poses, strict=True)}
            given = [e._replace(content=f"{e.content} {digest(keypoints[e.path].tolist())}") for e in given]
        with job(self.path, [self.embedder.stamp(), self.embedder.engine, given]) as scratch:
            old = read_entries(self.path) if self.path.exists() else []
            if old:
                require_model(self.path, self.embedder)
                if not old[0].path:
                    raise PoseboxError(f"{self.path}: `posebox embed` did not write it, so cannot add to it")
            kept, new = _plan(old, given, keep_others)
            pieces = in_chunks(scratch / digest(new), "crops", new, lambda each: self._embed(each, keypoints))
            if rank() or (not new and [*kept.values()] == old):
                return 0, []
            errors = self._write([*kept.values(), *new], self._old_rows(list(kept)), pieces)
        return len(new) - len(errors), errors

    def mirror(self, images: Mapping[str, Path]) -> list[str]:
        """Make the file hold just these crops. It is a cache, so another model's features are dropped."""
        try:
            require_model(self.path, self.embedder)
        except PoseboxError:
            self.path.unlink(missing_ok=True)
        return self.update(images, keep_others=False)[1]
