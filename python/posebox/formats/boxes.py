"""People's boxes, from a CSV or from COCO's JSON, matched to images by name."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path, PurePath

import numpy as np

from posebox.errors import PoseboxError, reading
from posebox.formats.files import name_parts, read_text
from posebox.formats.table import read_rows

COLUMNS = ("x", "y", "width", "height")
_Entry = tuple[str | int, list[float], str]  # the image's name or number, the box, and where it is written


def coco_number(name: str) -> int | None:
    """The number that a name ends in, as in COCO_val2014_000000000139.jpg."""
    match = re.search(r"(\d{1,15})$", PurePath(name).stem)
    return int(match[1]) if match else None


def _from_csv(path: Path) -> Iterator[_Entry]:
    for row in read_rows(path, ("file_name", *COLUMNS)):
        yield row.text("file_name"), [*map(row.number, COLUMNS)], row.place


def _from_coco(path: Path) -> Iterator[_Entry]:
    """A list of detections, or a file of annotations. Only people's boxes are taken."""
    content = json.loads(read_text(path, "COCO's JSON"))
    whole = content if isinstance(content, dict) else {"annotations": content}
    files = {image["id"]: image["file_name"] for image in whole.get("images", [])}
    people = [
        int(each["id"]) for each in whole.get("categories", []) if each["name"].lower() == "person"
    ] or [1]
    for number, each in enumerate(whole["annotations"], 1):
        if int(each.get("category_id", people[0])) in people and not each.get("iscrowd"):
            name = each.get("file_name") or files.get(each["image_id"], each["image_id"])
            yield name, [*map(float, each["bbox"])], f"{path}: box {number}"


def read_boxes(path: Path, names: Collection[str]) -> dict[str, list[list[float]]]:
    """The x, y, width and height of each box in those of the named images that have any."""
    owners: dict[object, list[str]] = defaultdict(list)  # by every way that a file may name an image
    whole = {name_parts(name): name for name in names}
    for parts, name in whole.items():
        for key in (*(parts[start:] for start in range(len(parts))), coco_number(name)):
            owners[key].append(name)
    boxes = defaultdict(list)
    with reading(path, "boxes", KeyError, TypeError, AttributeError, RecursionError, OverflowError):
        for given, box, place in (_from_coco if path.suffix.lower() == ".json" else _from_csv)(path):
            if len(box) != 4 or not np.isfinite(box).all() or min(box[2:]) <= 0:
                raise PoseboxError(f"{place}: a box needs an x, a y, and a width and height above 0")
            given = int(given) if isinstance(given, str) and given.isdecimal() else given
            parts = name_parts(given) if isinstance(given, str) else ()
            tails = (parts[start:] for start in range(len(parts)))
            found = [whole[tail] for tail in tails if tail in whole][:1] or owners.get(parts or given, [])
            if len(found) > 1:
                raise PoseboxError(f"{place}: '{given}' could be {found[0]} or {found[1]}")
            for name in found:
                boxes[name].append(box)
    if not boxes:
        raise PoseboxError(
            f"{path}: it has no person's box for any of the images, such as {next(iter(names))}"
        )
    return dict(boxes)
