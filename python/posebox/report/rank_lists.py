"""What `posebox search` writes: a CSV of ranks, and a page like the second paper's Figure 10."""

import csv
import io
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from posebox.errors import PoseboxError
from posebox.formats.files import write_text
from posebox.formats.images import read_image, resize
from posebox.reid.features import open_features
from posebox.reid.gallery import Entry, read_entries
from posebox.reid.triplets import TripletMaker
from posebox.report import html
from posebox.report.pictures import SHOWN_RANKS

SHOWN_QUERIES = 200
SIZE = (64, 128)


@dataclass(frozen=True)
class Crops:
    """The crops of a features file."""

    file: Path

    @cached_property
    def entries(self) -> list[Entry]:
        """In the order of its rows."""
        return read_entries(self.file)

    def figure(self, row: int, caption: str, maker: TripletMaker) -> str:
        """A crop beside its PoseBox, above its name."""
        entry = self.entries[row]
        try:
            image = read_image(Path(entry.path))
            with open_features(self.file) as file:
                posebox = maker(image, file["keypoints"][row].astype(float))[0][..., 3:]
            shown = html.picture(np.hstack([resize(image, *SIZE), resize(posebox, *SIZE)]), entry.name)
        except PoseboxError:  # features outlive their images
            shown = html.element("p", "The image is not where it was when it was embedded.")
        words = f"{html.element('b', caption)}<br>{html.element('span', entry.name)}"
        return f"<figure>{shown}<figcaption>{words}</figcaption></figure>"


def _as_text(name: str) -> str:
    """A spreadsheet would take =1+1.jpg for a formula. With ./ before it, it is text, and the same path."""
    return name if name[:1].isalnum() or name[:1] in "/_" else f"./{name}"


def write_ranks(path: Path, queries: Crops, gallery: Crops, rows: np.ndarray, distances: np.ndarray) -> None:
    """One line for each query and rank."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["query", "rank", "gallery", "distance"])
    for query, found, apart in zip(queries.entries, rows, distances, strict=True):
        for place, (row, distance) in enumerate(zip(found, apart, strict=True), 1):
            writer.writerow(
                [_as_text(query.name), place, _as_text(gallery.entries[row].name), f"{distance:.4f}"]
            )
    write_text(path, "\N{BYTE ORDER MARK}" * (not text.getvalue().isascii()) + text.getvalue())  # for Excel


def write_rank_page(
    path: Path, queries: Crops, gallery: Crops, rows: np.ndarray, distances: np.ndarray, maker: TripletMaker
) -> None:
    """The first queries, each with its nearest crops."""
    said = (
        f"{len(rows):,} queries in a gallery of {len(gallery.entries):,}. "
        "Each crop is beside its PoseBox, with its rank and distance. "
        "The nearest crop is only the most alike: the person may not be in the gallery."
    )
    if len(rows) > SHOWN_QUERIES:
        said += f" The first {SHOWN_QUERIES} queries are shown; ranks.csv has them all."
    lists = []
    for index in range(min(len(rows), SHOWN_QUERIES)):
        found = enumerate(zip(rows[index, :SHOWN_RANKS], distances[index], strict=False), 1)
        figures = [gallery.figure(row, f"{place}: {apart:.3f}", maker) for place, (row, apart) in found]
        lists.append(f'<div class="list">{queries.figure(index, "query", maker)}{"".join(figures)}</div>')
    html.write_page(path, "Search results", [html.element("p", said), *lists])
