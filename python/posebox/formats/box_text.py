"""Boxes in text files: a CSV with headings, YOLO's labels, and the MOT challenge's."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from posebox.errors import PoseboxError
from posebox.formats.annotations import Annotation, Annotations, Id, plain_id
from posebox.formats.categories import is_person
from posebox.formats.files import read_text
from posebox.formats.folders import has_video_suffix
from posebox.formats.table import Row, heading, read_rows

_SIZED = ("x", "y", "width", "height")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_HEADINGS = {  # other tools' names for our columns, in letters and digits alone
    "file_name": ("filename", "file", "image", "imagename", "imagepath", "path"),
    "x": ("left", "bbleft", "bboxx"),
    "y": ("top", "bbtop", "bboxy"),
    "width": ("w", "bbwidth", "bboxwidth"),
    "height": ("h", "bbheight", "bboxheight"),
    "xmin": ("xmin", "x1"),
    "ymin": ("ymin", "y1"),
    "xmax": ("xmax", "x2"),
    "ymax": ("ymax", "y2"),
    "score": ("confidence", "conf"),
}
_CATEGORY_COLUMNS = (
    "category_name", "class_name", "label_name", "category", "class", "label", "category_id", "class_id",
    "cls",
)  # fmt: skip
_MOT_CLASSES = (
    "pedestrian", "person on vehicle", "car", "bicycle", "motorbike", "non motorized vehicle",
    "static person", "distractor", "occluder", "occluder on the ground", "occluder full", "reflection",
    "crowd",
)  # fmt: skip
_CLASS_LISTS = ("classes.txt", "obj.names", "classes.names", "labels.txt", "_darknet.labels")
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf)", re.IGNORECASE | re.ASCII)
_YOLO_JOINTS = 17 * 3
_MOST_RELATIVE = 1.5  # a box may stick out of its image
Line = tuple[str, list[float]]  # file:line, and its numbers


def _column(cell: str) -> str:
    letters = re.sub(r"[\W_]", "", cell.lower())
    return next((ours for ours, theirs in _HEADINGS.items() if letters in theirs), heading(cell))


def _csv_box(row: Row) -> tuple[float, ...]:
    if set(_SIZED) <= row.cells.keys():
        return tuple(map(row.number, _SIZED))
    left, top, right, bottom = map(row.number, _CORNERS)
    return left, top, right - left, bottom - top


def read_box_table(path: Path) -> Annotations:
    """A CSV with a file's name and a box in each row, and perhaps a category, a score and a video's frame."""
    rows = read_rows(path, ("file_name", *_SIZED), ("file_name", *_CORNERS), rename=_column)
    columns = [column for column in _CATEGORY_COLUMNS if rows and column in rows[0].cells]
    if any(is_person(row.cells.get("name", "")) for row in rows):  # else it may be the person's own name
        columns.insert(0, "name")
    found = Annotations()
    for row in rows:
        score = row.number("score")
        category = row.cells[columns[0]] if columns else ""
        frame = row.number("frame") if has_video_suffix(Path(row.text("file_name"))) else math.nan
        annotation = Annotation(
            row.text("file_name"),
            row.place,
            _csv_box(row),
            score=None if math.isnan(score) else score,
            category=plain_id(category) if category else None,
            frame=int(frame) if frame.is_integer() and frame >= 0 else None,
        )
        found.rows.append(annotation)
    return found


def _cells(line: str) -> list[str]:
    """A line's cells. Between semicolons, tabs or plain spaces, a comma marks decimals."""
    line = line.replace('"', "").strip(",; \t")
    if ";" in line:
        cells = line.split(";")
    elif re.search(r"[^,\s]\s+[^,\s]", line):
        cells = line.split()
    else:
        cells = line.split(",")
    return [cell.strip().replace(",", ".") for cell in cells]


def read_number_lines(path: Path) -> list[Line] | None:
    """The lines of a file of numbers; None if it does not begin with two of them."""
    lines: list[Line] = []
    for number, line in enumerate(read_text(path, "boxes").split("\n"), 1):
        cells = _cells(line)
        if not any(cells) or cells[0].startswith("#"):
            continue
        odd = [cell for cell in cells if not _NUMBER.fullmatch(cell)]
        if not lines and (len(cells) < 2 or set(odd) & set(cells[:2])):
            return None
        if odd:
            raise PoseboxError(f"{path}:{number}: '{odd[0]}' is not a number")
        lines.append((f"{path}:{number}", [*map(float, cells)]))
    return lines


def is_yolo(lines: Sequence[Line]) -> bool:
    """Whether lines begin as YOLO's do: a class, and then shares of the image."""
    return all(len(values) == 5 or max(values[1:5], default=2) <= _MOST_RELATIVE for _, values in lines)


def _yaml_names(path: Path) -> dict[Id, str]:
    """The `names` of Ultralytics' data.yaml: a list, or a table by class."""
    text = read_text(path, "YAML")
    try:
        content = msgspec.yaml.decode(text)
    except (msgspec.DecodeError, RecursionError, ValueError) as error:
        line = re.search(r"line \d+", str(error))
        near = f", near {line[0]}" if line else ""
        raise PoseboxError(f"{path}: it should name YOLO's classes, and is not valid YAML{near}") from error
    names = content.get("names") if isinstance(content, dict) else None
    if isinstance(names, list):
        names = dict(enumerate(names))
    if not isinstance(names, dict):
        return {}
    return {plain_id(str(key)): name for key, name in names.items() if isinstance(name, str)}


def _listed_names(folder: Path, first: int) -> dict[Id, str]:
    for path in (folder / name for name in _CLASS_LISTS):
        if path.is_file() and read_number_lines(path) is None:
            names = read_text(path, "names of classes").strip().split("\n")
            return {number: name.strip() for number, name in enumerate(names, first)}
    return {}


def yolo_classes(folder: Path) -> dict[Id, str]:
    """The names of the classes, from a list or a YAML file in the labels' folder or the two above it."""
    for place in (folder.resolve(), *folder.resolve().parents[:2]):
        if names := _listed_names(place, 0):
            return names
        for path in sorted(place.glob("*.y*ml"), key=lambda path: (not path.stem.startswith("data"), path)):
            # Another program's YAML may lie here too, and is none of our business.
            if path.is_file() and re.search(rb"(^|[\r\n\xbf])names *:", path.read_bytes()):
                return _yaml_names(path)
    return {}


def is_yolo_label(path: Path) -> bool:
    """Whether a file in a folder of YOLO's labels is one, and not a list of classes or images."""
    if path.suffix.lower() != ".txt":
        return False
    is_list = re.fullmatch(r"classes|labels|train|val|valid|test|readme.*|license", path.stem, re.I)
    return not is_list or bool(read_number_lines(path))


def yolo_rows(lines: Sequence[Line], image: str) -> list[Annotation]:
    """Each line is a class, a centre and a size; then perhaps 17 joints, a confidence and a track."""
    rows = []
    for place, values in lines:
        rest = values[5 + _YOLO_JOINTS :] if len(values) >= 5 + _YOLO_JOINTS else values[5:]
        is_outline = len(rest) > 2 or (len(rest) == 2 and rest[1] < 1)
        if len(values) < 5 or is_outline or not values[0].is_integer() or max(values[1:5]) > _MOST_RELATIVE:
            raise PoseboxError(
                f"{place}: a line of YOLO's must be a class, then a box's centre x, centre y, width and "
                "height as shares of the image from 0 to 1, and perhaps a confidence"
            )
        category, x, y, width, height = values[:5]
        box = (x - width / 2, y - height / 2, width, height)
        rows.append(Annotation(image, place, box, True, rest[0] if rest else None, int(category)))
    return rows


def read_mot(path: Path, lines: Sequence[Line], first_image: int) -> Annotations:
    """Each line is a frame, a track, a box and a confidence. A line of nine numbers then has a class.

    Frames count from 1. `first_image` is the number in the name of frame 1's image.
    """
    for place, values in lines:
        if not 7 <= len(values) <= 10 or not (values[0].is_integer() and values[1].is_integer()):
            raise PoseboxError(
                f"{place}: a line of MOT's must be a frame, an id, x, y, width, height and a confidence, "
                "and up to three more numbers. A CSV needs a row of headings"
            )
    found = Annotations()
    # In gt.txt the confidence is 1, or 0 for a box to ignore, and the last number is how much is visible.
    if all(len(values) == 9 and values[6] in (0, 1) and values[7] > 0 for _, values in lines):
        found.categories = _listed_names(path.parent, 1) or dict(enumerate(_MOT_CLASSES, 1))
    shift = 0 if any(values[0] == 0 for _, values in lines) else first_image - 1
    for place, values in lines:
        has_class = len(values) == 9 and values[7] >= 0
        annotation = Annotation(
            int(values[0]) + shift,
            place,
            tuple(values[2:6]),
            score=None if values[6] == -1 else values[6],
            category=plain_id(values[7]) if has_class else None,
        )
        found.rows.append(annotation)
    return found
