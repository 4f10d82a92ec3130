"""A features file of a user's crops, which grows as crops are added."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path

import h5py
import numpy as np

from posebox.chunks import Arrays, in_chunks, job
from posebox.engines.launch import rank
from posebox.errors import PoseboxError
from posebox.formats.files import digest
from posebox.parallel import batched, thread_map
from posebox.reid.embedder import BATCH, Embedder
from posebox.reid.entries import Entry, Plan, make_entries, plan_rows, read_entries
from posebox.reid.features import new_features, open_features

BLOCK_VALUES = 1 << 20  # the features that are copied at once
_JOINTS = (14, 3)


@dataclass
class Changes:
    """What an update did to a gallery."""

    embedded: int = 0
    known: int = 0  # the given crops that were there already
    moved: int = 0  # of those, the ones that were known by their content at a new place
    pruned: int = 0
    errors: list[str] = field(default_factory=list)  # one for each crop that could not be read


def require_model(path: Path, embedder: Embedder) -> None:
    """Refuse features that another model made, since their distances to ours would mean nothing."""
    with open_features(path) as file:
        model = str(file.attrs.get("model", "an unnamed one"))
    if not embedder.accepts(model):
        raise PoseboxError(
            f"{path}: its features come from another model ({model}) than {embedder.folder} "
            f"({embedder.stamp()}), and the two cannot be mixed. Name that model, or embed the crops anew"
        )


def _precisions(path: Path) -> set[str]:
    """Those in which a file's features were computed."""
    with open_features(path) as file:
        return set(str(file.attrs.get("precision", "float32")).split())


def _path_from(folder: Path, path: str) -> str:
    with suppress(ValueError):  # Windows has no path from one drive to another
        return os.path.relpath(path, folder).replace(os.sep, "/")
    return path


@dataclass(frozen=True)
class Gallery:
    """A features file, and the model whose features it holds."""

    path: Path
    embedder: Embedder
    joints: Mapping[Path, np.ndarray] | None = None  # another tool's for each image, in place of the model's

    def _embed(self, keypoints: Mapping[str, np.ndarray], entries: Sequence[Entry]) -> Arrays:
        """The features and joints of the crops that can be read, and each crop's error or an empty text."""
        model = self.embedder
        find_joints = None if keypoints else model.find_joints  # loaded once, rather than by each thread

        def embed_batch(batch: list[Entry]) -> tuple[np.ndarray, np.ndarray, list[str]]:
            crops = {}
            errors = []
            for entry in batch:
                try:
                    crops[entry.path] = entry.read()
                    errors.append("")
                except PoseboxError as error:
                    errors.append(str(error))
            if not crops:
                return np.empty((0, model.width)), np.empty((0, *_JOINTS)), errors
            images = list(crops.values())
            joints = find_joints(images) if find_joints else np.array([keypoints[path] for path in crops])
            (features,) = model.embed(images, joints).values()
            return features, joints, errors

        features, joints, errors = zip(*thread_map(embed_batch, batched(entries, BATCH)), strict=True)
        return {
            "features": np.concatenate(features, dtype=np.float32),
            "keypoints": np.concatenate(joints, dtype=np.float32),
            "errors": np.concatenate(errors),
        }

    def _old_rows(self, rows: list[int]) -> Iterator[Arrays]:
        for block in batched(rows, max(1, BLOCK_VALUES // self.embedder.width)):
            with open_features(self.path) as file:
                piece = {name: file[name][block] for name in ("features", "keypoints")}
            yield piece

    def _write(self, entries: list[Entry], pieces: Iterator[Arrays], precisions: set[str]) -> None:
        folder = self.path.resolve().parent
        texts = {
            "names": [entry.name for entry in entries],
            "paths": [_path_from(folder, entry.path) for entry in entries],
            "contents": [entry.content for entry in entries],
        }
        shapes = {"features": (self.embedder.width,), "keypoints": _JOINTS}
        with new_features(self.path, self.embedder.stamp(), len(entries), self.embedder.width) as file:
            file.attrs["precision"] = " ".join(sorted(precisions))
            for name, column in texts.items():
                file.create_dataset(name, data=[*map(os.fsencode, column)], dtype=h5py.string_dtype())
            for name, shape in shapes.items():
                file.create_dataset(name, (len(entries), *shape), "f4")
            start = 0
            for piece in pieces:
                end = start + len(piece["features"])
                for name in shapes:
                    file[name][start:end] = piece[name]
                start = end

    def _old_entries(self) -> list[Entry]:
        if not self.path.exists() or self.path.stat().st_size == 0:
            return []
        old = read_entries(self.path)
        if not old[0].path:
            raise PoseboxError(f"{self.path}: `posebox embed` did not write it, so cannot change it")
        require_model(self.path, self.embedder)
        return old

    def _apply(
        self, old: list[Entry], plan: Plan, pieces: Callable[[], Iterator[Arrays]], prune: bool
    ) -> Changes:
        """Write the rows that stay, and then those of the new crops that could be read."""
        errors = [str(error) for piece in pieces() for error in piece["errors"]]
        embedded = [entry for entry, error in zip(plan.new, errors, strict=True) if not error]
        replaced = {plan.replaces.get(entry) for entry in embedded}
        rows = sorted(plan.kept.keys() - replaced)
        pruned = {row for row in rows if plan.kept[row].status()} if prune else set()
        rows = [row for row in rows if row not in pruned]
        entries = [*(plan.kept[row] for row in rows), *embedded]
        changes = Changes(len(embedded), moved=plan.moved, pruned=len(pruned), errors=[*filter(None, errors)])
        if not entries:
            nothing_left = f"{self.path}: none of its images is where it was, so nothing was dropped"
            raise PoseboxError("\n".join(changes.errors) or nothing_left)
        if entries != old:
            precisions = _precisions(self.path) if rows else set()
            if embedded:
                precisions.add(self.embedder.precision)
            self._write(entries, chain(self._old_rows(rows), pieces()), precisions)
        return changes

    def update(self, images: Mapping[str, Path], prune: bool = False, keep_others: bool = True) -> Changes:
        """Embed the crops that the file lacks. `prune` drops the rows whose image is gone or has changed."""
        given = []
        keypoints = {}
        for path, entry in make_entries(images).items():
            if self.joints:
                keypoints[entry.path] = self.joints[path]
                entry = entry._replace(content=f"{entry.content} {digest(self.joints[path].tolist())}")
            given.append(entry)
        model = self.embedder
        with job(self.path, [model.stamp(), model.engine, model.precision, given]) as scratch:
            old = self._old_entries()
            plan = plan_rows(old, given, keep_others)
            pieces = partial(
                in_chunks, scratch / digest(plan.new), "crops", plan.new, partial(self._embed, keypoints)
            )
            if rank():
                pieces()
                return Changes()
            changes = self._apply(old, plan, pieces, prune)
        changes.known = len(given) - len(plan.new)
        return changes

    def mirror(self, images: Mapping[str, Path]) -> Changes:
        """Make the file hold just these crops. It is a cache, so features made in another way are dropped."""
        try:
            require_model(self.path, self.embedder)
            is_current = _precisions(self.path) == {self.embedder.precision}
        except PoseboxError:
            is_current = False
        if not is_current:
            self.path.unlink(missing_ok=True)
        return self.update(images, keep_others=False)
