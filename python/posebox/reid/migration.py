"""Bringing up to date a gallery whose features an earlier release's `market` made."""

import os
import shutil
import time
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from posebox.chunks import Arrays, job
from posebox.engines.launch import rank
from posebox.errors import PoseboxError, some_of
from posebox.formats.files import digest, replacing, shortened
from posebox.progress import log
from posebox.reid.embedder import Embedder
from posebox.reid.entries import Entry, plan_rows
from posebox.reid.features import open_features
from posebox.reid.gallery_file import Holding, crops_keypoints, new_holdings, read_holdings, write_gallery
from posebox.reid.looking import Looking
from posebox.reid.sightings import Describer
from posebox.resources import MODELS

SHIPPED = MODELS / "market"
RELEASE = "81b117d"  # the commit that has the earlier model
# That model's stamps: release 0.1's, and the one that also covers its pose model.
EARLIER_STAMPS = ("f842382963a8/pie", "e2e970ec65ee/pie")


def _is_outdated(path: Path, embedder: Embedder) -> bool:
    """Whether the earlier `market` made a file's features, and `embedder` is the one that has replaced it."""
    if embedder.folder != SHIPPED.resolve() or not path.exists() or not path.stat().st_size:
        return False
    with open_features(path) as file:
        stamp = str(file.attrs.get("model"))
    return stamp in EARLIER_STAMPS and not embedder.accepts(stamp)


def _refusal(path: Path, cause: str) -> PoseboxError:
    """Why a gallery cannot be brought up to date, and how to use it as it is."""
    return PoseboxError(
        f"{path}: an earlier release's `market` made its features, and they cannot be made again: {cause}\n"
        "The file is unchanged, and `posebox score-reid` still reads it. To search it as it is, get that "
        f"model by running this in a clone of posebox, and give --model {RELEASE}/models/market:\n"
        f"    git archive --prefix={RELEASE}/ {RELEASE} models/market models/pedestrian | tar -x"
    )


def _present(path: Path, old: Sequence[Holding], given: Sequence[Entry], prune: bool) -> dict[int, Entry]:
    """The files to embed again, by their old places. Lost ones are left out only if the user says so."""
    if not old[0].entry.path:
        raise _refusal(path, "it does not record where its crops are.")
    plan = plan_rows([each.entry for each in old], given, keep_others=True)
    changed = {place for place, entry in plan.kept.items() if entry.status()}
    lost = changed - set(plan.replaces.values())
    if (lost and not prune) or len(changed) == len(plan.kept):
        names = some_of(plan.kept[place].name for place in sorted(lost or changed))
        raise _refusal(
            path,
            f"{len(lost or changed):,} of its files are gone or changed: {names}. If they have moved, give "
            "`posebox embed` their folder. If others are left, its --prune goes on with those.",
        )
    return {place: plan.kept[place] for place in sorted(plan.kept.keys() - changed)}


def _keep_copy(path: Path) -> Path:
    """Copy a gallery to a free name in its own folder, from which its crops' paths start."""
    path = Path(os.path.realpath(path))
    copy = path
    while os.path.lexists(copy):
        copy = copy.with_name(shortened(f"{copy.stem}.old{copy.suffix}"))
    with replacing(copy) as partial:
        partial.touch(0o600)  # the gallery may be private
        shutil.copy2(path, partial)
    return copy


def _embed_again(
    path: Path, embedder: Embedder, looking: Looking, given: Sequence[Entry], prune: bool, scratch: Path
) -> list[str]:
    """A crop keeps its joints, which may be another tool's. A photo or video is looked at anew."""
    old = read_holdings(path)
    present = _present(path, old, given, prune)
    keypoints = crops_keypoints(path, old)
    crops = [entry for place, entry in present.items() if place in keypoints]
    joints = {entry.path: keypoints[place] for place, entry in present.items() if place in keypoints}
    scenes = [
        entry._replace(content=f"{entry.image_digest} {looking.stamp(entry.path)}".strip())
        for place, entry in present.items()
        if place not in keypoints
    ]
    scenes.sort(key=lambda entry: entry.is_video)
    log.info("%s: an earlier `market` made its features, so its files are embedded again.", path)

    def pieces() -> Iterator[Arrays]:
        return chain(
            Describer(embedder, looking, joints).files(crops, scratch / digest(["crops", crops])),
            Describer(embedder, looking, {}).files(scenes, scratch / digest(["scenes", scenes])),
        )

    if rank():
        pieces()
        while _is_outdated(path, embedder):  # the first process writes it
            time.sleep(0.1)
        return []
    holdings, errors = new_holdings(crops + scenes, pieces())
    if errors:
        raise _refusal(path, errors[0])
    copy = _keep_copy(path)
    write_gallery(path, embedder, holdings, pieces(), {embedder.precision})
    counts = f"{len(holdings):,} of its {len(old):,} file(s)"
    return [f"{path} now has this release's features of {counts}. The old file is kept as {copy}."]


def bring_up_to_date(
    path: Path, embedder: Embedder, looking: Looking, given: Sequence[Entry] = (), prune: bool = False
) -> list[str]:
    """Gives a sentence for the user, if anything was done. Files that have moved may be among `given`."""
    if not _is_outdated(path, embedder):
        return []
    with job(path, [embedder.stamp(), embedder.engine, embedder.precision]) as scratch:
        if not _is_outdated(path, embedder):  # another command has done it meanwhile
            return []
        return _embed_again(path, embedder, looking, given, prune, scratch)
