"""A user's own labelled people, in COCO's keypoint JSON or a CSV."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from posebox.datasets.records import Focus, Person
from posebox.datasets.source import Source
from posebox.errors import PoseboxError, suggest
from posebox.formats.annotations import Id, read_annotations
from posebox.formats.images import list_images
from posebox.formats.joints import joint_column, only_found, plain_name, read_keypoints, require_pixels
from posebox.formats.matching import match_images
from posebox.formats.table import read_rows

SOURCE = Source(title="Your own set", variable="", page="", layout="", marker="", names=())
MARGIN = 0.25  # a person is searched for this far beyond their box, as a share of its long side


class _Label(NamedTuple):
    image: Id
    joints: np.ndarray  # joints x 2, NaN where there is no label
    box: np.ndarray  # x, y, width and height, NaN if there is none


def _columns(names: Sequence[str], joints: Sequence[str]) -> list[int | None]:
    """Where each of the skeleton's joints is among a file's names: as it is spelt, or in any usual way."""
    places = {plain_name(name): place for place, name in enumerate(names)}
    return [names.index(joint) if joint in names else places.get(plain_name(joint)) for joint in joints]


def _read_json(path: Path, joints: Sequence[str], partial: bool) -> Iterator[_Label]:
    rows = [row for row in read_annotations(path).rows if row.keypoints and row.joint_names]
    if not rows:
        raise PoseboxError(
            f"{path}: it has no named keypoints. It needs COCO's images, annotations and categories, "
            "with the joints' names in a category's keypoints"
        )
    columns = {
        names: _columns(names, joints) for names in dict.fromkeys(tuple(row.joint_names) for row in rows)
    }
    if not partial and all(None in each for each in columns.values()):
        names = min(columns, key=lambda each: columns[each].count(None))
        absent = joints[columns[names].index(None)]
        raise PoseboxError(f"{path}: no category has the keypoint '{absent}'.{suggest(absent, names)}")
    for row in rows:
        wanted = columns[tuple(row.joint_names)]
        if partial or None not in wanted:
            given = np.vstack([only_found(read_keypoints(row))[:, :2], [np.nan, np.nan]])
            points = given[[-1 if column is None else column for column in wanted]]
            yield _Label(row.image, points, np.array(row.box or [np.nan] * 4))


def _read_table(path: Path, joints: Sequence[str], partial: bool) -> Iterator[_Label]:
    columns = [joint_column(f"{joint}_{axis}") for joint in joints for axis in "xy"]
    for row in read_rows(path, ["file_name"] if partial else ["file_name", *columns], rename=joint_column):
        points = np.reshape([row.number(column) for column in columns], (-1, 2))
        points[~np.isfinite(points).all(axis=1)] = np.nan
        box = np.array([row.number(column) for column in ("x", "y", "width", "height")])
        yield _Label(row.text("file_name"), points, box)


def _find_images(names: Sequence[Id], folder: Path, path: Path) -> list[Path]:
    """Each name's image. One that is not a path from `folder` is looked for in and below it."""
    places = {name: folder / PureWindowsPath(str(name)).as_posix() for name in names}  # either slash
    absent = [name for name, place in places.items() if not os.path.isfile(place)]  # noqa: PTH113
    if absent:
        images = list_images(folder)
        matches = match_images(names, images, path)
        for name in absent:
            if name not in matches:
                raise PoseboxError(f"{path}: it names {places[name]}, which is not there; check data.images")
            places[name] = images[matches[name][0]]
    return [places[name] for name in names]


def _person(image: Path, label: _Label) -> Person:
    low = label.box[:2]
    high = low + label.box[2:]
    if not (np.isfinite(high) & (high > low)).all():  # no box is given
        low = np.nanmin(label.joints, 0)
        high = np.nanmax(label.joints, 0)
    length = max(1.0, *(high - low))
    window = (*low - MARGIN * length, *high + MARGIN * length)
    return Person(image, label.joints, (*low, *high), Focus(window, length))


def read(path: Path, images: Path, joints: Sequence[str], partial: bool = False) -> list[Person]:
    """The people who have at least two of the joints. File names are relative to `images`.

    With `partial`, the file need not name every joint.
    """
    labels = (_read_json if path.suffix.lower() == ".json" else _read_table)(path, joints, partial)
    usable = [label for label in labels if np.isfinite(label.joints[:, 0]).sum() >= 2]
    if not usable:
        raise PoseboxError(f"{path}: nobody in it has two labelled joints")
    require_pixels((label.joints for label in usable), path)
    paths = _find_images([label.image for label in usable], images, path)
    return [_person(image, label) for image, label in zip(paths, usable, strict=True)]
