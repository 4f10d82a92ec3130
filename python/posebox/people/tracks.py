"""A video's tracks, as one row for each person in each frame that was looked at."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

LONGEST_GAP = 2  # seconds: someone who is unseen for less is taken to have moved straight on


@dataclass(frozen=True)
class Tracks:
    """Parallel arrays, in the order of the frames."""

    tracks: np.ndarray  # from 1
    frames: np.ndarray  # from 0
    times: np.ndarray
    values: np.ndarray  # a box's left, top, right, bottom and score, and whatever was found with it

    def pieces(self, rate: float) -> Iterator[tuple[int, np.ndarray]]:
        """Each track's number and rows, cut wherever its person is long unseen. `rate` is the sampling's."""
        order = np.argsort(self.tracks, kind="stable")
        is_cut = (np.diff(self.tracks[order]) != 0) | (
            np.diff(self.times[order]) > max(LONGEST_GAP, 1.5 / rate)
        )
        for rows in np.split(order, np.flatnonzero(is_cut) + 1) if len(order) else ():
            yield int(self.tracks[rows[0]]), rows

    def between(self, rows: np.ndarray, frame: int) -> tuple[np.ndarray, np.ndarray, float]:
        """Within a piece: the values before a frame and after it, and its share of the way between them."""
        place = int(np.searchsorted(self.frames[rows], frame))
        before = rows[max(place - 1, 0)]
        after = rows[min(place, len(rows) - 1)]
        share = (frame - self.frames[before]) / max(self.frames[after] - self.frames[before], 1)
        return self.values[before], self.values[after], float(np.clip(share, 0, 1))

    def mot_rows(self, rate: float) -> np.ndarray:
        """MOT's frame (from 1), track, x, y, width, height and score, for every frame of each piece."""
        blocks = [np.empty((0, 7))]
        for track, rows in self.pieces(rate):
            known = self.frames[rows]
            frames = np.arange(known[0], known[-1] + 1)
            left, top, right, bottom, score = (
                np.interp(frames, known, column) for column in self.values[rows, :5].T
            )
            numbers = np.full(len(frames), track)
            blocks.append(
                np.column_stack([frames + 1, numbers, left, top, right - left, bottom - top, score])
            )
        every = np.concatenate(blocks)
        return every[np.lexsort((every[:, 1], every[:, 0]))]
