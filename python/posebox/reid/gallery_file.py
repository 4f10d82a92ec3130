"""The layout of a gallery's HDF5 file. docs/formats.md describes it. It holds no pictures."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from posebox.chunks import Arrays
from posebox.errors import PoseboxError
from posebox.reid.embedder import Embedder
from posebox.reid.entries import Entry, relative_names
from posebox.reid.features import new_features, open_features, texts
from posebox.reid.sightings import PLACE, new_places

BLOCK_VALUES = 1 << 20  # the features that are copied at once


class Holding(NamedTuple):
    """One file of a gallery. Its rows follow those of the file before."""

    entry: Entry
    rows: int = 1
    fault: str = ""  # what is wrong with a video of which only some could be read


def read_holdings(path: Path) -> list[Holding]:
    """The files of a gallery. In one that `embed` did not write, each row is a crop with only a name."""
    folder = path.resolve().parent
    with open_features(path) as file:
        table = file.get("files", file)
        names = relative_names(texts(table["names"]))
        if "paths" not in table:
            return [Holding(Entry(name, "", "")) for name in names]
        paths = [os.path.normpath(folder / each) for each in texts(table["paths"])]
        entries = [Entry(*columns) for columns in zip(names, paths, texts(table["contents"]), strict=True)]
        if table is file:
            return [Holding(entry) for entry in entries]
        counts = table["rows"][()].astype(int)
        if (counts < 0).any() or counts.sum() != len(file["names"]):
            raise PoseboxError(f"{path}: its files' rows do not add up to its {len(file['names'])} features")
        return [
            Holding(*columns)
            for columns in zip(entries, counts.tolist(), texts(table["faults"]), strict=True)
        ]


def new_holdings(entries: Sequence[Entry], pieces: Iterable[Arrays]) -> tuple[list[Holding], list[str]]:
    """From some files' pieces: the holdings of those that were read, and the others' errors."""
    outcomes = [pair for piece in pieces for pair in zip(piece["counts"], piece["errors"], strict=True)]
    holdings = [
        Holding(entry, int(count), str(error).removeprefix(f"{entry.path}: "))
        for entry, (count, error) in zip(entries, outcomes, strict=True)
        if count >= 0
    ]
    return holdings, [str(error) for count, error in outcomes if count < 0]


def _places(file: h5py.File, rows: list[int]) -> np.ndarray:
    return file["places"][rows].astype(PLACE) if "places" in file and rows else new_places(len(rows))


def read_places(path: Path, rows: list[int]) -> np.ndarray:
    """Where some rows' people are in their files. The rows must be in rising order."""
    with open_features(path) as file:
        return _places(file, rows)


def _starts(holdings: Sequence[Holding]) -> list[int]:
    """Each file's first row, and then the end of the last."""
    return np.cumsum([0, *(each.rows for each in holdings)]).tolist()


def crops_keypoints(path: Path, holdings: Sequence[Holding]) -> dict[int, np.ndarray]:
    """The joints of each file that was taken for one crop, by its place among the holdings."""
    starts = _starts(holdings)
    single = {place: starts[place] for place, each in enumerate(holdings) if each.rows == 1}
    with open_features(path) as file:
        keypoints = file["keypoints"][()]
        boxes = (file["places"][()] if "places" in file else new_places(len(keypoints)))["box"]
    return {place: keypoints[row] for place, row in single.items() if np.isnan(boxes[row]).all()}


def copy_rows(path: Path, holdings: Sequence[Holding], chosen: Sequence[int]) -> Iterator[Arrays]:
    """The arrays of some of a gallery's files, a block at a time."""
    if not chosen:
        return
    starts = _starts(holdings)
    with open_features(path) as file:
        width = file["features"].shape[1]
    rows = (row for place in chosen for row in range(starts[place], starts[place + 1]))
    for block in map(list, batched(rows, max(1, BLOCK_VALUES // width))):
        with open_features(path) as file:
            piece = {name: file[name][block] for name in ("features", "keypoints")}
            piece["places"] = _places(file, block)
        yield piece


def _path_from(folder: Path, path: str) -> str:
    with suppress(ValueError):  # Windows has no path from one drive to another
        return os.path.relpath(path, folder).replace(os.sep, "/")
    return path


def _write_texts(group: h5py.Group, name: str, column: Iterable[str]) -> None:
    group.create_dataset(name, data=[*map(os.fsencode, column)], dtype=h5py.string_dtype())


def _write_entries(group: h5py.Group, entries: Sequence[Entry], folder: Path) -> None:
    _write_texts(group, "names", (entry.name for entry in entries))
    _write_texts(group, "paths", (_path_from(folder, entry.path) for entry in entries))
    _write_texts(group, "contents", (entry.content for entry in entries))


def write_gallery(
    path: Path,
    embedder: Embedder,
    holdings: Sequence[Holding],
    pieces: Iterable[Arrays],
    precisions: set[str],
) -> None:
    """`pieces` have the holdings' rows, in order. A gallery of crops alone has no `files` and no `places`."""
    folder = path.resolve().parent
    by_row = [each.entry for each in holdings for _ in range(each.rows)]
    with new_features(path, embedder.stamp(), len(by_row), embedder.width) as file:
        file.attrs["precision"] = " ".join(sorted(precisions))
        _write_entries(file, by_row, folder)
        if any(each.rows != 1 or each.fault for each in holdings):
            files = file.create_group("files")
            _write_entries(files, [each.entry for each in holdings], folder)
            _write_texts(files, "faults", (each.fault for each in holdings))
            files["rows"] = [each.rows for each in holdings]
        file.create_dataset("features", (len(by_row), embedder.width), "f4")
        file.create_dataset("keypoints", (len(by_row), 14, 3), "f4")
        start = 0
        for piece in pieces:
            end = start + len(piece["features"])
            if "places" not in file and np.isfinite(piece["places"]["box"]).any():
                file["places"] = new_places(len(by_row))
            for name in ("features", "keypoints", "places"):
                if name in file and end > start:
                    file[name][start:end] = piece[name]
            start = end
