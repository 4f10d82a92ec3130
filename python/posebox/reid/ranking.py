"""A search's answer: each query's nearest people in a gallery, and whether they seem to be the same."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from posebox.reid.entries import Entry
from posebox.reid.features import open_features
from posebox.reid.gallery_file import read_holdings, read_places
from posebox.reid.nearest import nearest
from posebox.reid.same import Threshold


class Sighting(NamedTuple):
    """One person in one file."""

    entry: Entry
    place: np.void  # see PLACE
    keypoints: np.ndarray | None  # in their box; a file of another tool's features has none

    @property
    def has_box(self) -> bool:
        """False for a crop."""
        return bool(np.isfinite(self.place["box"][0]))

    @property
    def views(self) -> np.ndarray:
        """Rows of a time and a box, the best first. Only someone in a video has any."""
        return self.place["views"][np.isfinite(self.place["views"][:, 0])]


class Query(NamedTuple):
    """One person to look for."""

    name: str
    feature: np.ndarray
    sightings: list[Sighting]

    @classmethod
    def together(cls, queries: Sequence[Self]) -> Self:
        """From several pictures of one person."""
        feature = np.mean([each.feature for each in queries], axis=0)
        sightings = [sighting for each in queries for sighting in each.sightings]
        return cls(
            " + ".join(each.name for each in queries),
            feature / max(np.linalg.norm(feature), 1e-12),
            sightings,
        )


class Match(NamedTuple):
    """`same` is None if the model has no threshold."""

    rank: int
    sighting: Sighting
    distance: float
    same: bool | None


@dataclass(frozen=True)
class Ranking:
    """Parallel to the queries are their nearest rows, those rows' distances, and the greatest of a match."""

    queries: Sequence[Query]
    rows: np.ndarray
    distances: np.ndarray
    limits: np.ndarray | None
    sightings: dict[int, Sighting]  # of those rows
    size: int  # of the gallery
    has_boxes: bool  # whether anyone in it is in a photo or a video
    has_tracks: bool

    @classmethod
    def of(cls, queries: Sequence[Query], gallery: Path, top: int, threshold: Threshold | None) -> Self:
        features = np.array([query.feature for query in queries], np.float32)
        rows, distances, mean = nearest(features, gallery, top)
        listed = np.unique(rows).tolist()
        entries = [each.entry for each in read_holdings(gallery) for _ in range(each.rows)]
        with open_features(gallery) as file:
            keypoints = file["keypoints"][listed] if "keypoints" in file else [None] * len(listed)
            has_boxes = "places" in file
            has_tracks = has_boxes and bool(np.isfinite(file["places"]["track"]).any())
        columns = zip(listed, read_places(gallery, listed), keypoints, strict=True)
        sightings = {row: Sighting(entries[row], place, joints) for row, place, joints in columns}
        limits = threshold.distances(features, mean) if threshold else None
        return cls(queries, rows, distances, limits, sightings, len(entries), has_boxes, has_tracks)

    @cached_property
    def stale(self) -> dict[Entry, str]:
        """GONE or CHANGED, for each listed file that is no longer the one that was scored."""
        entries = dict.fromkeys(sighting.entry for sighting in self.sightings.values())
        return {entry: status for entry in entries if (status := entry.status())}

    def matches(self, query: int) -> Iterator[Match]:
        """One query's, the nearest first."""
        for rank, (row, distance) in enumerate(
            zip(self.rows[query].tolist(), self.distances[query].tolist(), strict=True), 1
        ):
            same = None if self.limits is None else bool(distance <= self.limits[query])
            yield Match(rank, self.sightings[row], distance, same)

    def has_no_likely_match(self, query: int) -> bool:
        """Whether even its nearest is too far."""
        return next(self.matches(query)).same is False

    def videos_of(self, query: int) -> list[str]:
        """Those in which its person seems to appear."""
        likely = (match.sighting for match in self.matches(query) if match.same)
        return list(dict.fromkeys(sighting.entry.name for sighting in likely if len(sighting.views)))
