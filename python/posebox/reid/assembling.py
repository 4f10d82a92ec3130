"""From the tracklets of a video's segments to its tracks, each with one descriptor."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from posebox.chunks import Arrays
from posebox.people.joining import Tracklet, join
from posebox.people.tracks import Tracks

BEST_PIECES = 4  # of a track, whose views make its descriptor
_LEAST_SECONDS = 0.4  # a track that is seen for less is dropped, unless the detector was very sure of it
_VERY_SURE = 0.9
_DOUBTED = 0.8  # a track whose boxes score less than this needs a second opinion:
_LEAST_CONFIDENCE = 0.25  # this much, as the mean over the joints of its best view
# The columns of a segment's rows. Whatever was found with a box follows its score.
TRACKLET, FRAME, TIME = 0, 1, 2
BOX = slice(3, 7)
SCORE = 7


class Followed(NamedTuple):
    """A video's tracks. The lists have one item for each."""

    tracks: Tracks
    features: np.ndarray
    keypoints: np.ndarray  # of its best view, in that view's box
    views: list[np.ndarray]  # its rows of `tracks` that were described, the best first


class _Piece(NamedTuple):
    tracklet: Tracklet
    rows: np.ndarray  # among all of the video's
    views: np.ndarray  # likewise, the best first
    quality: float  # of that best one
    keypoints: np.ndarray  # and its joints, as shares of its box


def _pieces(segments: Sequence[Arrays]) -> list[_Piece]:
    pieces = []
    start = 0
    for segment in segments:
        rows = segment["rows"]
        described = zip(segment["features"], segment["keypoints"], segment["views"], strict=True)
        for number, (feature, keypoints, views) in enumerate(described):
            own = np.flatnonzero(rows[:, TRACKLET] == number)
            view_rows, qualities = views[views[:, 1] > 0].T
            tracklet = Tracklet(rows[own, TIME], rows[own, BOX], feature, qualities.sum())
            pieces.append(
                _Piece(tracklet, start + own, start + view_rows.astype(int), qualities[0], keypoints)
            )
        start += len(rows)
    return pieces


def _is_believed(scores: np.ndarray, confidences: np.ndarray, sure: float, rate: float) -> bool:
    if scores.mean() < _DOUBTED and confidences.mean() < _LEAST_CONFIDENCE:
        return False
    is_lasting = len(scores) >= _LEAST_SECONDS * rate
    return bool(scores.mean() >= (0.8 * sure if is_lasting else _VERY_SURE))


def _one_a_frame(chosen: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Of some rows, the first in each frame. Two pieces of a track may overlap for a moment."""
    return chosen[np.unique(frames[chosen], return_index=True)[1]]


def assemble(segments: Sequence[Arrays], sure: float, rate: float, width: int) -> Followed:
    """`sure` is the score that begins a track, `rate` the sampling's, and `width` a descriptor's."""
    rows = np.concatenate([segment["rows"] for segment in segments] or [np.empty((0, SCORE + 1))])
    pieces = _pieces(segments)
    by_track: dict[int, list[_Piece]] = {}
    for number, piece in zip(join([piece.tracklet for piece in pieces]).tolist(), pieces, strict=True):
        by_track.setdefault(number, []).append(piece)

    numbers = np.zeros(len(rows), int)
    features = []
    keypoints = []
    views = []
    for own in by_track.values():
        own_rows = np.concatenate([piece.rows for piece in own])
        best = sorted(own, key=lambda piece: -piece.quality)[:BEST_PIECES]
        if not _is_believed(rows[own_rows, SCORE], best[0].keypoints[:, 2], sure, rate):
            continue
        feature = np.sum(
            [piece.tracklet.weight * piece.tracklet.feature.astype(np.float32) for piece in best], 0
        )
        features.append(feature / max(float(np.linalg.norm(feature)), 1e-12))
        described = np.concatenate([piece.views for piece in best])
        own_rows = _one_a_frame(np.concatenate([described, own_rows]), rows[:, FRAME])
        views.append(described[np.isin(described, own_rows)])
        left, top, right, bottom = rows[views[-1][0], BOX]
        keypoints.append(best[0].keypoints * (right - left, bottom - top, 1))
        numbers[own_rows] = len(views)

    kept = np.flatnonzero(numbers)
    return Followed(
        Tracks(numbers[kept], rows[kept, FRAME].astype(int), rows[kept, TIME], rows[kept, BOX.start :]),
        np.array(features, np.float32).reshape(-1, width),
        np.array(keypoints, np.float32).reshape(-1, 14, 3),
        [np.searchsorted(kept, each) for each in views],
    )
