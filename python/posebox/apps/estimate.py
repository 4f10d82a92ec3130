"""`posebox estimate`: the poses in each photo and video, written out and drawn over it."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, astuple, dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from posebox.apps.estimator import PoseEstimator
from posebox.apps.outcome import Outcome
from posebox.apps.poses_of import Poser, Poses
from posebox.chunks import Arrays, in_chunks, job
from posebox.engines.launch import rank
from posebox.formats import outputs
from posebox.formats.boxes import Boxes, read_boxes
from posebox.formats.files import digest, remove_partials, shortened, stamps, write_json_list
from posebox.formats.folders import gather_images, has_video_suffix
from posebox.formats.model import digest_model
from posebox.limits import MIN_BOX_SCORE, VIDEO_RATE
from posebox.parallel import thread_map
from posebox.people.tracks import Tracks
from posebox.pose.coco import coco_result, number_images, write_coco_images
from posebox.report.overlays import overlay_path, remove_other_overlays

CHUNK = 32  # photos between one saving of the work and the next
COCO_RESULTS = "coco_results.json"
COCO_IMAGES = "coco_images.json"


@dataclass(frozen=True)
class _Work:
    """The results are kept in `scratch`, so each method does its work once and afterwards only reads it."""

    poser: Poser
    scratch: Path

    def _names(self, videos: bool) -> list[str]:
        return [name for name, path in self.poser.files.items() if has_video_suffix(path) == videos]

    def photos(self) -> Iterator[Poses]:
        def work(names: Sequence[str]) -> Arrays:
            return {"lines": "\n".join(map(json.dumps, thread_map(self.poser.photo, names))).encode()}

        pieces = in_chunks(self.scratch, "photos", self._names(videos=False), work, CHUNK)
        return (Poses(*json.loads(line)) for piece in pieces for line in piece["lines"].item().splitlines())

    def videos(self) -> Iterator[tuple[Poses, Tracks | None]]:
        def work(names: Sequence[str]) -> Arrays:
            from posebox.apps.video_poses import follow_poses  # slow to import, and photos do not need it

            poses, tracks = follow_poses(self.poser, names[0], self.scratch / digest(names))
            return {"poses": json.dumps(poses), **(asdict(tracks) if tracks else {})}

        pieces = in_chunks(self.scratch / "videos", "videos", self._names(videos=True), work, 1)
        return (
            (Poses(*json.loads(str(piece.pop("poses")))), Tracks(**piece) if piece else None)
            for piece in pieces
        )

    def entries(self) -> Iterator[dict[str, Any]]:
        for poses in self.photos():
            yield from poses.entries
        for poses, tracks in self.videos():
            yield from self.poser.video_entries(poses.name, tracks) if tracks else ()


def _inputs(poser: Poser) -> list[object]:
    """All that decides the results, by which a stopped run knows its own work."""
    model = poser.estimator
    models = [model.folder]
    if not poser.boxes and (model.finds_everyone or any(map(has_video_suffix, poser.files.values()))):
        models.append(model.detector.folder)
    boxes = {name: [*map(astuple, each)] for name, each in poser.boxes.items()}
    files = [list(poser.files), stamps(poser.files.values()), boxes, poser.overlays is not None, poser.rate]
    return [[*map(digest_model, models)], model.engine, model.precision, *files]


def _is_our_coco(path: Path) -> bool:
    if path.name == COCO_RESULTS:
        return outputs.begins_as(path, outputs.COCO_RESULTS)
    return outputs.begins_as(path, outputs.COCO_IMAGES) and b'"annotations": [],' in path.read_bytes()


def _require_room(out: Path, poser: Poser, coco: bool) -> None:
    """Stop before the work, if one of the user's own files is in the way."""
    outputs.require_ours(out / outputs.POSES_FILE, outputs.POSES)
    if coco:
        for path in (out / COCO_RESULTS, out / COCO_IMAGES):
            if not _is_our_coco(path):
                outputs.require_ours(path)
    if poser.overlays:
        for path in (overlay_path(poser.overlays, name) for name in poser.files):
            if not outputs.is_overlay(path):
                outputs.require_ours(path)


def _write_coco(out: Path, names: Sequence[str], boxes: Boxes, results: Iterator[Poses]) -> None:
    """The ids are those of the file of boxes, if it has them, so that results can be scored against it."""
    image_ids = boxes.image_ids
    if not image_ids or not image_ids.keys() >= boxes.by_image.keys():
        image_ids = number_images(names)
    category_ids = dict.fromkeys(box.category_id for each in boxes.by_image.values() for box in each)
    entries = (
        coco_result(entry, image_ids[result.name], category_id)
        for result in results
        for entry, category_id in zip(result.entries, result.category_ids, strict=True)
    )
    write_json_list(out / COCO_RESULTS, entries)
    write_coco_images(out / COCO_IMAGES, image_ids, list(category_ids) or [1])


def _remove_old_coco(out: Path, is_rewritten: bool) -> None:
    for path in (out / COCO_RESULTS, out / COCO_IMAGES):
        remove_partials(path)
        if not is_rewritten and _is_our_coco(path):
            path.unlink()


def _write_tracks(folder: Path, work: _Work) -> None:
    """A file of MOT's for each video, in place of the last run's."""
    if next(work.videos(), None) or (folder / ".posebox-tracks.json").exists():
        with outputs.filling(folder, "tracks") as staging:
            for poses, tracks in work.videos():
                if tracks:
                    path = staging / f"{poses.name}.txt"
                    path.parent.mkdir(parents=True, exist_ok=True)
                    rows = tracks.mot_rows(work.poser.rate)
                    np.savetxt(
                        path.with_name(shortened(path.name)), rows, "%d,%d,%.2f,%.2f,%.2f,%.2f,%.3f,-1,-1,-1"
                    )


def _summarise(work: _Work) -> str:
    found = Counter(entry["found"] for entry in work.entries())
    summary = f"{found.total()} pose(s)"
    if found[False]:
        summary += f'; {found[False]} probably of nobody, with "found": false'
    empty = sum(not poses.entries and not poses.errors for poses in work.photos())
    if empty:
        summary += f"; nobody in {empty} photo(s)"
    tracks = [len(set(each.tracks.tolist())) for _, each in work.videos() if each]
    if tracks:
        summary += f"; {sum(tracks)} track(s) in {len(tracks)} video(s)"
    return summary


def estimate(
    files: Sequence[Path],
    out: Path,
    estimator: PoseEstimator,
    boxes: Path | None = None,
    categories: Sequence[str] = (),
    min_score: float = MIN_BOX_SCORE,
    coco: bool = False,
    overlays: bool = True,
    rate: float = VIDEO_RATE,
) -> Outcome:
    """Write poses.json, the overlays and the tracks in `out`. If it is stopped, the same call carries on.

    `files` are photos, videos or folders. With a file of `boxes`, only those that have some are looked at.
    """
    gathered = gather_images(files, videos=bool(boxes) or estimator.finds_everyone)
    given = read_boxes(boxes, gathered.images, categories, min_score) if boxes else Boxes()
    wanted = {name: path for name, path in gathered.images.items() if not boxes or name in given.by_image}
    poser = Poser(estimator, wanted, given.by_image, out / outputs.OVERLAYS if overlays else None, rate)
    _require_room(out, poser, coco)

    poses_file = out / outputs.POSES_FILE
    with job(poses_file, _inputs(poser)) as scratch:
        work = _Work(poser, scratch)
        errors = list(given.errors)
        drawn = set()
        for poses in chain(work.photos(), (poses for poses, _ in work.videos())):
            errors += poses.errors
            if poses.is_drawn:
                drawn.add(overlay_path(out / outputs.OVERLAYS, poses.name))
        if rank():
            return Outcome("", [], [])
        write_json_list(poses_file, work.entries())
        _remove_old_coco(out, coco)
        if coco:
            photos = [name for name, path in gathered.images.items() if not has_video_suffix(path)]
            _write_coco(out, photos, given, work.photos())
        remove_other_overlays(out / outputs.OVERLAYS, drawn)
        _write_tracks(out / outputs.TRACKS, work)
        summary = _summarise(work)
    if len(wanted) < len(gathered.images):
        summary += f"; {len(gathered.images) - len(wanted)} image(s) have no box"
    summary = f"{poses_file}: {summary} ({estimator.engine}, {estimator.precision})"
    return Outcome(summary, errors, gathered.notes + given.notes)
