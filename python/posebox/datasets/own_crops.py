"""A user's own pedestrians: a folder for each person, or a CSV of path, person and camera."""

from pathlib import Path, PureWindowsPath

import numpy as np

from posebox.datasets.records import JUNK, Crop, ReidSet
from posebox.datasets.source import Source
from posebox.errors import PoseboxError
from posebox.formats.images import list_images
from posebox.formats.table import number_labels, read_rows

SOURCE = Source(title="Your own crops", variable="CROPS", page="", layout="", marker="", names=())


def _from_folders(root: Path) -> list[Crop]:
    """A folder within a person's is a camera. An image that is in none counts as its own camera."""
    people: dict[str, int] = {}
    cameras: dict[object, int] = {}
    crops: list[Crop] = []
    for image in list_images(root):
        person, *below = image.relative_to(root).parts
        if not below:
            raise PoseboxError(f"{image}: each image must lie in its person's folder")
        camera = cameras.setdefault(below[0], len(cameras)) if len(below) > 1 else -1 - len(crops)
        crops.append(Crop(image, people.setdefault(person, len(people) + 1), camera))
    return crops


def _from_table(path: Path) -> list[Crop]:
    rows, crops = read_rows(path, ("path", "person", "camera")), dict[Path, Crop]()
    for row, *labels in zip(rows, number_labels(rows, "person"), number_labels(rows, "camera"), strict=True):
        crop = Crop(path.parent / PureWindowsPath(row.text("path")).as_posix(), *labels)  # either slash
        if not crop.image.is_file():
            raise PoseboxError(f"{row.place}: it names {crop.image}, which is not there")
        if crops.setdefault(crop.image, crop) != crop:
            raise PoseboxError(f"{row.place}: {row.text('path')} already has other labels")
    return [*crops.values()]


def read(path: Path, held_out: float) -> ReidSet:
    """Some of the people whom two cameras saw are held out. Their first crop from each camera is a query."""
    crops = sorted(_from_folders(path) if path.is_dir() else _from_table(path), key=lambda crop: crop.image)
    seen: dict[int, dict[int, Crop]] = {}
    for crop in crops:
        seen.setdefault(crop.identity, {}).setdefault(crop.camera, crop)
    seen.pop(JUNK, None)
    twice = [person for person, cameras in seen.items() if len(cameras) > 1]
    count = min(len(twice), max(2, round(held_out * len(seen))), len(seen) - 2)
    if count < 2:
        raise PoseboxError(
            f"{path}: it needs at least four people, two of them seen by two cameras; "
            f"it has {len(seen)}, and {len(twice)} of those"
        )
    test = sorted(np.random.default_rng(0).permutation(twice)[:count].tolist())  # the same for every seed
    trained = seen.keys() - test
    query = [crop for person in test for crop in seen[person].values()]
    return ReidSet(
        [c for c in crops if c.identity in trained], query, [c for c in crops if c.identity in test]
    )
