"""A features file of a user's crops, photos and videos, which grows as more are added."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from posebox.chunks import Arrays, job
from posebox.engines.launch import rank
from posebox.errors import PoseboxError, some_of
from posebox.formats.files import digest
from posebox.reid.embedder import Embedder
from posebox.reid.entries import Plan, make_entries, plan_rows
from posebox.reid.features import open_features
from posebox.reid.gallery_file import Holding, copy_rows, new_holdings, read_holdings, write_gallery
from posebox.reid.looking import Looking
from posebox.reid.migration import bring_up_to_date
from posebox.reid.sightings import Describer


@dataclass
class Changes:
    """What an update did to a gallery. The counts are of files."""

    embedded: int = 0
    people: int = 0  # the rows that those gave
    known: int = 0  # the given files that were there already
    moved: int = 0  # of those, the ones that were known by their content at a new place
    pruned: int = 0
    errors: list[str] = field(default_factory=list)  # one for each file that could not be read, or not all
    has_scenes: bool = False  # whether any of the given files is more than a crop
    empty: list[str] = field(default_factory=list)  # the names of the given files that have nobody
    migrated: list[str] = field(default_factory=list)  # a sentence, if old features were made again

    @property
    def notes(self) -> list[str]:
        """What a user should be told besides the counts."""
        if not self.empty:
            return self.migrated
        return [*self.migrated, f"Nobody was found in {len(self.empty):,} file(s): {some_of(self.empty)}."]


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


@dataclass(frozen=True)
class Gallery:
    """A features file, the model whose features it holds, and how people are found in new files."""

    path: Path
    embedder: Embedder
    looking: Looking = field(default_factory=Looking)
    joints: Mapping[Path, np.ndarray] | None = None  # another tool's for each image, in place of the model's

    def _old_holdings(self) -> list[Holding]:
        if not self.path.exists() or self.path.stat().st_size == 0:
            return []
        old = read_holdings(self.path)
        if not old[0].entry.path:
            raise PoseboxError(f"{self.path}: `posebox embed` did not write it, so cannot change it")
        require_model(self.path, self.embedder)
        return old

    def _apply(
        self, old: list[Holding], plan: Plan, pieces: Callable[[], Iterator[Arrays]], prune: bool
    ) -> Changes:
        """Write the rows that stay, and then those of the new files that could be read."""
        embedded, errors = new_holdings(plan.new, pieces())
        replaced = {plan.replaces.get(each.entry) for each in embedded}
        places = sorted(plan.kept.keys() - replaced)
        pruned = {place for place in places if plan.kept[place].status()} if prune else set()
        places = [place for place in places if place not in pruned]
        holdings = [*(old[place]._replace(entry=plan.kept[place]) for place in places), *embedded]

        changes = Changes(
            len(embedded), sum(each.rows for each in embedded), 0, plan.moved, len(pruned), errors
        )
        if not holdings:
            nothing_left = f"{self.path}: none of its images is where it was, so nothing was dropped"
            raise PoseboxError("\n".join(errors) or nothing_left)
        if holdings != old:
            precisions = _precisions(self.path) if places else set()
            if embedded:
                precisions.add(self.embedder.precision)
            rows = chain(copy_rows(self.path, old, places), pieces())
            write_gallery(self.path, self.embedder, holdings, rows, precisions)
        return changes

    def update(self, files: Mapping[str, Path], prune: bool = False, keep_others: bool = True) -> Changes:
        """Embed what the gallery lacks. `prune` drops the rows whose file is gone or has changed."""
        given = []
        keypoints = {}
        for path, entry in make_entries(files).items():
            if self.joints and not entry.is_video:
                keypoints[entry.path] = self.joints[path]
                stamp = digest(self.joints[path].tolist())
            else:
                stamp = self.looking.stamp(entry.path)
            given.append(entry._replace(content=f"{entry.content} {stamp}") if stamp else entry)
        given.sort(key=lambda entry: entry.is_video)
        model = self.embedder
        migrated = bring_up_to_date(self.path, model, self.looking, given, prune)
        with job(self.path, [model.stamp(), model.engine, model.precision, given]) as scratch:
            old = self._old_holdings()
            plan = plan_rows([each.entry for each in old], given, keep_others)
            describer = Describer(model, self.looking, keypoints)
            pieces = partial(describer.files, plan.new, scratch / digest(plan.new))
            if rank():
                pieces()
                return Changes()
            changes = self._apply(old, plan, pieces, prune)
        changes.migrated = migrated
        changes.known = len(given) - len(plan.new)
        paths = {entry.path for entry in given}
        own = [each for each in read_holdings(self.path) if each.entry.path in paths]
        changes.has_scenes = not self.joints and any(entry.content != entry.image_digest for entry in given)
        changes.empty = [each.entry.name for each in own if not each.rows]
        changes.errors += [f"{each.entry.path}: {each.fault}" for each in own if each.fault]
        return changes

    def mirror(self, files: Mapping[str, Path]) -> Changes:
        """Make the gallery hold just these. It is a cache, so features made in another way are dropped."""
        try:
            require_model(self.path, self.embedder)
            is_current = _precisions(self.path) == {self.embedder.precision}
        except PoseboxError:
            is_current = False
        if not is_current:
            self.path.unlink(missing_ok=True)
        return self.update(files, keep_others=False)
