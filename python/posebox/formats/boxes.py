"""People's boxes from another tool's file, matched to images."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from posebox.errors import PoseboxError, some_of
from posebox.formats import box_text
from posebox.formats.annotations import Annotation, Annotations, Id, read_annotations
from posebox.formats.categories import choose_people
from posebox.formats.folders import list_files
from posebox.formats.matching import coco_number, match_images, unmatched_note
from posebox.limits import MIN_BOX_SCORE


@dataclass(frozen=True)
class GivenBox:
    """One person's box."""

    values: tuple[float, ...]  # x, y, width and height
    is_relative: bool = False  # whether they are shares of the image's width and height
    category_id: Id = 1  # COCO's for a person, unless a JSON file names its own categories

    def in_pixels(self, width: int, height: int) -> list[float]:
        """Its x, y, width and height in an image of this size."""
        if not self.is_relative:
            return list(self.values)
        return [round(share * side, 2) for share, side in zip(self.values, (width, height) * 2, strict=True)]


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


def _read_any(path: Path, names: Sequence[str]) -> Annotations:
    if path.is_dir():
        return _read_yolo_folder(path)
    if path.suffix.lower() == ".json":
        return read_annotations(path)
    lines = box_text.read_number_lines(path) if path.suffix.lower() == ".txt" else None
    if lines is None:
        return box_text.read_box_table(path)
    if box_text.is_yolo(lines):
        return Annotations(
            box_text.yolo_rows(lines, path.stem), categories=box_text.yolo_classes(path.parent)
        )
    return box_text.read_mot(path, lines, first_image=0 if 0 in map(coco_number, names) else 1)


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
        else:
            box = GivenBox(row.box, row.is_relative)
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
