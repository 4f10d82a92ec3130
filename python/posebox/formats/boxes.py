"""People's boxes from another tool's file, matched to images."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from posebox.errors import PoseboxError, some_of
from posebox.formats import box_text
from posebox.formats.annotations import Annotation, Annotations, Id, read_annotations
from posebox.formats.categories import choose_people
from posebox.formats.folders import has_video_suffix, list_files
from posebox.formats.matching import coco_number, match_images, unmatched_note
from posebox.limits import MIN_BOX_SCORE


@dataclass(frozen=True)
class GivenBox:
    """One person's box."""

    values: tuple[float, ...]  # x, y, width and height
    is_relative: bool = False  # whether they are shares of the image's width and height
    category_id: Id = 1  # COCO's for a person, unless a JSON file names its own categories
    score: float | None = None
    frame: int | None = None  # from 0, in a video

    def in_pixels(self, width: int, height: int) -> list[float]:
        """Its x, y, width and height in an image of this size."""
        if not self.is_relative:
            return list(self.values)
        return [round(share * side, 2) for share, side in zip(self.values, (width, height) * 2, strict=True)]


def require_in_image(box: Sequence[float] | np.ndarray, image: np.ndarray) -> None:
    """Refuse an x, y, width and height that show nothing."""
    height, width = image.shape[:2]
    if not (np.minimum(np.add(box[:2], box[2:]), (width, height)) - np.maximum(box[:2], 0) >= 1).all():
        numbers = ", ".join(f"{number:g}" for number in box)
        raise PoseboxError(f"the box {numbers} covers none of its {width} x {height} pixels")


def corners_in(given: Sequence[GivenBox], image: np.ndarray) -> np.ndarray:
    """Rows of left, top, right, bottom and score, for those of some boxes that show part of an image."""
    height, width = image.shape[:2]
    boxes = np.reshape(
        [[*box.in_pixels(width, height), 1.0 if box.score is None else box.score] for box in given], (-1, 5)
    )
    boxes = boxes.astype(float)
    boxes[:, 2:4] += boxes[:, :2]
    shown = boxes[:, :4].clip(0, (width, height) * 2)
    return boxes[(shown[:, 2:] - shown[:, :2] >= 2).all(1)]


@dataclass
class Boxes:
    """What a file says of some images, by their names."""

    by_image: dict[str, list[GivenBox]] = field(default_factory=dict)  # of those that have any
    image_ids: dict[str, Id] = field(default_factory=dict)  # of those to which the file gives one
    notes: list[str] = field(default_factory=list)  # on the rows that were left out
    errors: list[str] = field(default_factory=list)  # one for each box that is empty or is not four numbers


def _read_yolo_folder(folder: Path) -> Annotations:
    files = [*filter(box_text.is_yolo_label, list_files(folder))]
    if not files:
        raise PoseboxError(f"{folder}: there are no .txt files of YOLO's in it")
    found = Annotations(categories=box_text.yolo_classes(files[0].parent))
    for file in files:
        lines = box_text.read_number_lines(file)
        if lines is None:
            raise PoseboxError(f"{file}: it lies among YOLO's labels, and is not lines of numbers")
        # YOLO keeps images/train/a.jpg's boxes in labels/train/a.txt, or in train/labels/a.txt.
        folders = ["images" if part == "labels" else part for part in file.parent.relative_to(folder).parts]
        found.rows += box_text.yolo_rows(lines, "/".join([*folders, file.stem]))
    return found


def _read_mot_of(video: str, path: Path, lines: list[box_text.Line]) -> Annotations:
    found = box_text.read_mot(path, lines, first_image=0)
    found.rows = [replace(row, image=video, frame=int(row.image)) for row in found.rows]
    return found


def _own_video(file: Path, videos: Sequence[str]) -> str | None:
    """The video that a file of MOT's is named after: a.mp4 for a.txt, a.det.txt or a.mp4.txt."""
    stems = {video: Path(video).stem for video in videos}
    fitting = [video for video in videos if file.name.startswith(f"{stems[video]}.")]
    whole = [video for video in fitting if file.as_posix().endswith(f"/{video}.txt")]
    return max(whole or fitting, key=len, default=None)


def _read_mot_folder(folder: Path, videos: Sequence[str]) -> Annotations:
    """A file of MOT's for each video."""
    found = Annotations()
    taken: dict[str, Path] = {}
    for file in list_files(folder):
        video = _own_video(file, videos) if file.suffix.lower() == ".txt" else None
        if video is None:
            continue
        if taken.setdefault(video, file) != file:
            raise PoseboxError(
                f"{folder}: both {taken[video].name} and {file.name} could be the boxes of {video}"
            )
        lines = box_text.read_number_lines(file)
        if lines is None:
            raise PoseboxError(f"{file}: it is named after {video}, and is not lines of MOT's")
        one = _read_mot_of(video, file, lines)
        found.rows += one.rows
        found.categories |= one.categories
    return found


def _read_any(path: Path, names: Sequence[str]) -> Annotations:
    videos = [name for name in names if has_video_suffix(Path(name))]
    if path.is_dir():
        found = _read_mot_folder(path, videos)
        return found if found.rows else _read_yolo_folder(path)
    if path.suffix.lower() == ".json":
        return read_annotations(path)
    lines = box_text.read_number_lines(path) if path.suffix.lower() == ".txt" else None
    if lines is None:
        return box_text.read_box_table(path)
    if box_text.is_yolo(lines):
        return Annotations(
            box_text.yolo_rows(lines, path.stem), categories=box_text.yolo_classes(path.parent)
        )
    numbers = {coco_number(name) for name in set(names).difference(videos)}
    frames = {values[0] for _, values in lines}
    if videos and 2 * len(frames & numbers) < len(frames):  # else its frames are among the images
        video = videos[0] if len(videos) == 1 else _own_video(path, videos)
        if video is None:
            raise PoseboxError(
                f"{path}: it does not say which of {len(videos)} videos its boxes are in. "
                f"Give a folder with a file for each, named like {Path(videos[0]).stem}.txt"
            )
        return _read_mot_of(video, path, lines)
    return box_text.read_mot(path, lines, first_image=0 if 0 in numbers else 1)


def _is_whole(row: Annotation) -> bool:
    return len(row.box) == 4 and all(map(math.isfinite, row.box)) and min(row.box[2:]) > 0


def _require_pixels(rows: Sequence[Annotation], path: Path) -> None:
    boxes = [row.box for row in rows if _is_whole(row) and not row.is_relative]
    if boxes and max(map(max, boxes)) <= 1:
        raise PoseboxError(f"{path}: its boxes lie between 0 and 1, and must be in pixels")


def read_boxes(
    path: Path, images: Mapping[str, Path], categories: Sequence[str] = (), min_score: float = MIN_BOX_SCORE
) -> Boxes:
    """The people's boxes in the named images. `categories` are the names or ids of those that are people."""
    names = list(images)
    found = _read_any(path, names)
    people, notes = choose_people(found, path, categories)
    _require_pixels(people, path)
    matches = match_images([*found.images, *(row.image for row in found.rows)], list(images.values()), path)
    boxes = Boxes(notes=notes + unmatched_note((row.image for row in people), matches, path))

    for image, image_id in [*found.images.items(), *((row.image, row.image_id) for row in found.rows)]:
        if image_id is not None:
            boxes.image_ids.update({names[index]: image_id for index in matches.get(image, ())})
    faint = 0
    for row in (row for row in people if row.image in matches):
        if row.score is not None and row.score < min_score:
            faint += 1
        elif not _is_whole(row):
            needs = "needs an x, a y, and a width and height above 0"
            boxes.errors.append(f"{row.place}: this box of {row.image} {needs}")
        elif row.frame is None and any(has_video_suffix(Path(names[index])) for index in matches[row.image]):
            boxes.errors.append(
                f"{row.place}: this box is in the video {row.image}, so it needs a frame, from 0"
            )
        else:
            box = GivenBox(row.box, row.is_relative, score=row.score, frame=row.frame)
            if (
                isinstance(row.category, int)
                and row.category in found.categories
                and row.image_id is not None
            ):
                box = replace(box, category_id=row.category)
            for index in matches[row.image]:
                boxes.by_image.setdefault(names[index], []).append(box)
    if faint:
        boxes.notes.append(f"Left out {faint:,} box(es) that score under {min_score:g} (see --min-score).")
    if not boxes.by_image:
        problem = f"{path}: it has no person's box for any of the images ({some_of(names)})."
        raise PoseboxError("\n".join([problem, *boxes.notes, *boxes.errors[:3]]))
    return boxes
