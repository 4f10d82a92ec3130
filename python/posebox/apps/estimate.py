"""`posebox estimate`: each photo's poses, written out and drawn over it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from posebox.apps.outcome import Outcome
from posebox.chunks import Arrays, in_chunks, job
from posebox.engines.launch import rank
from posebox.errors import PoseboxError
from posebox.formats import outputs
from posebox.formats.boxes import Boxes, GivenBox, read_boxes
from posebox.formats.files import remove_partials, stamps, write_json_list
from posebox.formats.folders import gather_images
from posebox.formats.images import as_image
from posebox.formats.model import digest_model
from posebox.limits import MIN_BOX_SCORE
from posebox.parallel import thread_map
from posebox.pose.coco import coco_result, number_images, write_coco_images
from posebox.pose.estimator import PoseEstimator
from posebox.pose.predictions import pose_entry
from posebox.report.overlays import draw_overlay, overlay_path, remove_other_overlays, write_overlay

CHUNK = 32  # photos between one saving of the work and the next
COCO_RESULTS = "coco_results.json"
COCO_IMAGES = "coco_images.json"


class _Result(NamedTuple):
    """What became of one photo."""

    name: str
    entries: list[dict[str, Any]]  # of poses.json
    category_ids: list[Any]  # one for each entry
    errors: list[str]
    is_drawn: bool


@dataclass(frozen=True)
class _Photos:
    """The photos to look at, and how."""

    estimator: PoseEstimator
    images: Mapping[str, Path]
    boxes: Mapping[str, Sequence[GivenBox]]  # empty if each photo is searched whole
    overlays: Path | None

    def estimate(self, name: str) -> _Result:
        """One photo's poses and overlay. A bad photo or box costs only itself."""
        model = self.estimator
        try:
            image = as_image(self.images[name])
        except PoseboxError as error:
            return _Result(name, [], [], [str(error)], False)
        result = _Result(name, [], [], [], self.overlays is not None)
        drawn = []
        whole_photo: Sequence[GivenBox | None] = [None]
        for given in self.boxes.get(name, whole_photo):
            box = given.in_pixels(image.shape[1], image.shape[0]) if given else None
            try:
                focus = model.focus_on(box, image) if box else None
            except PoseboxError as error:
                result.errors.append(f"{self.images[name]}: {error}")
                continue
            pose = model.estimate(image, focus)
            entry = pose_entry(name, box, model.joint_names, pose, model.threshold)
            result.entries.append(entry | {"precision": model.precision})
            result.category_ids.append(given.category_id if given else 1)
            if entry["found"]:
                drawn.append(pose.keypoints)
        if self.overlays:
            write_overlay(overlay_path(self.overlays, name), draw_overlay(image, drawn, model.skeleton))
        return result

    def inputs(self) -> list[object]:
        """All that decides the results, by which a stopped run knows its own work."""
        model = self.estimator
        boxes = {name: [*map(astuple, each)] for name, each in self.boxes.items()}
        photos = [list(self.images), stamps(self.images.values()), boxes, self.overlays is not None]
        return [digest_model(model.folder), model.engine, model.precision, *photos]

    def results(self, scratch: Path) -> Iterator[_Result]:
        """Each photo's result, in order. They are kept in `scratch`, so a second call only reads them."""

        def work(names: Sequence[str]) -> Arrays:
            lines = "\n".join(map(json.dumps, thread_map(self.estimate, names)))
            return {"lines": lines.encode()}

        pieces = in_chunks(scratch, "photos", list(self.images), work, CHUNK)
        return (_Result(*json.loads(line)) for piece in pieces for line in piece["lines"].item().splitlines())


def _is_our_coco(path: Path) -> bool:
    if path.name == COCO_RESULTS:
        return outputs.begins_as(path, outputs.COCO_RESULTS)
    return outputs.begins_as(path, outputs.COCO_IMAGES) and b'"annotations": [],' in path.read_bytes()


def _require_room(out: Path, photos: _Photos, coco: bool) -> None:
    """Stop before the work, if one of the user's own files is in the way."""
    outputs.require_ours(out / outputs.POSES_FILE, outputs.POSES)
    if coco:
        for path in (out / COCO_RESULTS, out / COCO_IMAGES):
            if not _is_our_coco(path):
                outputs.require_ours(path)
    if photos.overlays:
        for path in (overlay_path(photos.overlays, name) for name in photos.images):
            if not outputs.is_overlay(path):
                outputs.require_ours(path)


def _write_coco(out: Path, names: Sequence[str], boxes: Boxes, results: Iterator[_Result]) -> None:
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


def _tally(results: Iterator[_Result], out: Path) -> tuple[str, list[str], set[Path]]:
    """A count of the poses, the errors, and the overlays that were drawn."""
    found: list[bool] = []
    errors = []
    drawn = set()
    for result in results:
        found += [entry["found"] for entry in result.entries]
        errors += result.errors
        if result.is_drawn:
            drawn.add(overlay_path(out / outputs.OVERLAYS, result.name))
    summary = f"{len(found)} pose(s)"
    if not all(found):
        summary += f'; {found.count(False)} probably of nobody, with "found": false'
    return summary, errors, drawn


def estimate(
    images: Sequence[Path],
    out: Path,
    estimator: PoseEstimator,
    boxes: Path | None = None,
    categories: Sequence[str] = (),
    min_score: float = MIN_BOX_SCORE,
    coco: bool = False,
    overlays: bool = True,
) -> Outcome:
    """Write poses.json and the overlays in the folder `out`. If it is stopped, the same call carries on.

    `images` are files or folders. With a file of `boxes`, only the photos that have some are looked at.
    """
    gathered = gather_images(images)
    given = read_boxes(boxes, gathered.images, categories, min_score) if boxes else Boxes()
    wanted = {name: path for name, path in gathered.images.items() if not boxes or name in given.by_image}
    photos = _Photos(estimator, wanted, given.by_image, out / outputs.OVERLAYS if overlays else None)
    _require_room(out, photos, coco)

    poses_file = out / outputs.POSES_FILE
    with job(poses_file, photos.inputs()) as scratch:
        summary, errors, drawn = _tally(photos.results(scratch), out)
        if not rank():
            write_json_list(poses_file, (entry for each in photos.results(scratch) for entry in each.entries))
            _remove_old_coco(out, coco)
            if coco:
                _write_coco(out, list(gathered.images), given, photos.results(scratch))
            remove_other_overlays(out / outputs.OVERLAYS, drawn)
    if len(wanted) < len(gathered.images):
        summary += f"; {len(gathered.images) - len(wanted)} image(s) have no box"
    summary = f"{poses_file}: {summary} ({estimator.engine}, {estimator.precision})"
    return Outcome(summary, given.errors + errors, gathered.notes + given.notes)
