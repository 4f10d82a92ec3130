"""Market-1501 (Zheng et al., ICCV 2015). Its terms allow research use only."""

import re
from pathlib import Path

from posebox.datasets.records import DISTRACTOR, Crop, ReidSet, views_of
from posebox.datasets.source import Source
from posebox.errors import PoseboxError
from posebox.formats.images import list_images

SOURCE = Source(
    title="Market-1501",
    variable="MARKET",
    page="https://zheng-lab-anu.github.io/Project/project_reid.html",
    layout="bounding_box_train/, query/ and bounding_box_test/, with names like 0002_c1s1_000451_03.jpg",
    marker="bounding_box_train",
    names=("Market-1501-v15.09.15", "Market-1501-v15.09.15.zip", "Market-1501", "market"),
)
COUNTS = {"bounding_box_train": 12936, "query": 3368, "bounding_box_test": 19732}
_NAME = re.compile(r"(-1|\d+)_c(\d+)")


def parse_name(name: str, source: object) -> tuple[int, int]:
    """The identity and camera in a Market-style file name."""
    match = _NAME.match(re.split(r"[/\\]", name)[-1])
    if not match:
        raise PoseboxError(f"{source}: '{name}' does not start with an identity and camera, like 0002_c1")
    return int(match[1]), int(match[2])


def _read_folder(folder: Path) -> list[Crop]:
    crops = [Crop(path, *parse_name(path.name, folder)) for path in list_images(folder)]
    if not crops:
        raise PoseboxError(f"{folder}: no images there.\n{SOURCE.advice}")
    return crops


def read(root: Path, with_boxes: bool = False) -> ReidSet:
    """The training crops, queries and gallery, each sorted by name. Junk stays in the gallery."""
    train, query, gallery = splits = [_read_folder(root / name) for name in COUNTS]
    if any(crop.identity == DISTRACTOR for crop in query):
        raise PoseboxError(
            f"{root / 'query'}: a query has the identity 0000, which in Market-1501 marks a distractor "
            "and matches nobody. Count people from 0001"
        )
    odd = [
        f"{len(crops)} images in {name}, where Market-1501 has {count}"
        for crops, (name, count) in zip(splits, COUNTS.items(), strict=True)
        if len(crops) != count
    ]
    boxes = _read_folder(root / "gt_bbox") if with_boxes and (root / "gt_bbox").is_dir() else []
    return ReidSet(train, query, gallery, "; ".join(odd), views_of(query, boxes))
