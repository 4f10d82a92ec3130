"""The ranks.csv that `posebox search` writes."""

from pathlib import Path

import numpy as np

from posebox.formats.files import write_text
from posebox.formats.table import csv_line
from posebox.reid.ranking import Match, Ranking

_VERDICTS = {True: "true", False: "false", None: ""}


def _as_text(name: str) -> str:
    """A spreadsheet would take =1+1.jpg for a formula. With ./ before it, it is text, and the same path."""
    return name if name[:1].isalnum() or name.startswith("_") else f"./{name}"


def _figure(value: float, decimals: int) -> str:
    return f"{value:z.{decimals}f}" if np.isfinite(value) else ""


def _cells(match: Match) -> dict[str, object]:
    place = match.sighting.place
    return {
        "rank": match.rank,
        "gallery": _as_text(match.sighting.entry.name),
        "distance": f"{match.distance:.4f}",
        "same": _VERDICTS[match.same],
        **{
            name: _figure(value, 1)
            for name, value in zip(("x", "y", "width", "height"), place["box"], strict=True)
        },
        "frame": _figure(place["frame"], 0),
        "track": _figure(place["track"], 0),
        "start": _figure(place["span"][0], 3),
        "end": _figure(place["span"][1], 3),
    }


def write_ranks(path: Path, ranking: Ranking) -> None:
    """One line for each query and rank. A column that no row of the gallery could fill is left out."""
    columns = ["query", "rank", "gallery", "distance", "same"]
    if ranking.has_boxes:
        columns += ["x", "y", "width", "height"]
    if ranking.has_tracks:
        columns += ["frame", "track", "start", "end"]
    if ranking.stale:
        columns.append("status")
    lines = [csv_line(columns)]
    for index, query in enumerate(ranking.queries):
        for match in ranking.matches(index):
            cells = _cells(match) | {
                "query": _as_text(query.name),
                "status": ranking.stale.get(match.sighting.entry, ""),
            }
            lines.append(csv_line([cells[column] for column in columns]))
    text = "".join(lines)
    write_text(path, text if text.isascii() else f"\N{BYTE ORDER MARK}{text}")  # by which Excel knows UTF-8
