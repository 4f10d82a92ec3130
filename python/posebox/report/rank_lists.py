"""What `posebox search` writes: a CSV of ranks, and a page like the second paper's Figure 10."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from posebox.errors import PoseboxError
from posebox.formats.files import write_text
from posebox.formats.images import resize
from posebox.formats.table import csv_line
from posebox.reid.entries import CHANGED, GONE, Entry
from posebox.reid.features import open_features
from posebox.reid.fusion_inputs import InputMaker
from posebox.report.rendering import jpeg_source, render

SHOWN_QUERIES = 200
SHOWN_RANKS = 10
SIZE = (64, 128)
_NO_PICTURE = {GONE: "The image is gone.", CHANGED: "The image has changed since it was embedded."}


class Rows(NamedTuple):
    """A features file, and the crop of each of its rows."""

    file: Path
    entries: list[Entry]


@dataclass(frozen=True)
class Ranking:
    """Each query's nearest rows of a gallery, and their distances."""

    queries: Rows
    gallery: Rows
    rows: np.ndarray
    distances: np.ndarray

    @cached_property
    def stale(self) -> dict[int, str]:
        """GONE or CHANGED, for each listed row whose image is no longer the one that was scored."""
        statuses = {row: self.gallery.entries[row].status() for row in np.unique(self.rows).tolist()}
        return {row: status for row, status in statuses.items() if status}

    def matches(self, query: int) -> Iterator[tuple[int, int, float]]:
        """The rank, gallery's row and distance of each of a query's matches."""
        for index, row in enumerate(self.rows[query].tolist()):
            yield index + 1, row, float(self.distances[query, index])


class _Figure(NamedTuple):
    caption: str
    name: str
    source: str = ""  # of its picture
    excuse: str = ""  # why it has none


def _as_text(name: str) -> str:
    """A spreadsheet would take =1+1.jpg for a formula. With ./ before it, it is text, and the same path."""
    return name if name[:1].isalnum() or name.startswith("_") else f"./{name}"


def write_ranks(path: Path, ranking: Ranking) -> None:
    """One line for each query and rank. If a match's image is gone or has changed, a last column says so."""
    columns = ["query", "rank", "gallery", "distance"]
    if ranking.stale:
        columns.append("status")
    lines = [csv_line(columns)]
    for index, query in enumerate(ranking.queries.entries):
        for rank, row, distance in ranking.matches(index):
            name = ranking.gallery.entries[row].name
            cells = [
                _as_text(query.name),
                rank,
                _as_text(name),
                f"{distance:.4f}",
                ranking.stale.get(row, ""),
            ]
            lines.append(csv_line(cells[: len(columns)]))
    text = "".join(lines)
    write_text(path, text if text.isascii() else f"\N{BYTE ORDER MARK}{text}")  # by which Excel knows UTF-8


def _figure(crops: Rows, row: int, caption: str, maker: InputMaker) -> _Figure:
    """A crop beside its PoseBox, if it is still the crop that was scored."""
    entry = crops.entries[row]
    if not entry.path:
        return _Figure(caption, entry.name, excuse="The gallery does not say where the image is.")
    try:
        image = entry.read()
    except PoseboxError:
        return _Figure(
            caption, entry.name, excuse=_NO_PICTURE.get(entry.status(), "The image cannot be read.")
        )
    with open_features(crops.file) as file:
        keypoints = file["keypoints"][row].astype(float)
    posebox = maker(image, keypoints)[0][..., 3:]
    return _Figure(
        caption, entry.name, jpeg_source(np.hstack([resize(image, *SIZE), resize(posebox, *SIZE)]))
    )


def write_rank_page(path: Path, ranking: Ranking, maker: InputMaker) -> None:
    """The first queries, each with its nearest crops."""
    lists = []
    for index in range(min(len(ranking.rows), SHOWN_QUERIES)):
        figures = [_figure(ranking.queries, index, "query", maker)]
        for rank, row, distance in ranking.matches(index):
            if rank <= SHOWN_RANKS:
                figures.append(_figure(ranking.gallery, row, f"{rank}: {distance:.3f}", maker))
        lists.append(figures)
    counts = {"queries": len(ranking.rows), "gallery": len(ranking.gallery.entries)}
    write_text(path, render("search.html", title="Search results", lists=lists, **counts))
