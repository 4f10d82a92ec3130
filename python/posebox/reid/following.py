"""Following everyone through a video: boxes, tracklets, and a descriptor from each one's best views."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass
from itertools import batched, groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from posebox.chunks import Arrays, load_piece, save_piece
from posebox.errors import PoseboxError
from posebox.formats.images import resize
from posebox.formats.video import Frame, Sampling, Video
from posebox.parallel import thread_map
from posebox.people.tracklets import Sight, Tracker, crop_of
from posebox.progress import track
from posebox.reid.assembling import Followed, assemble
from posebox.reid.embedder import Embedder

SEGMENT = 20  # seconds of a video between one saving of the work and the next
CANDIDATES = 4  # of a tracklet's clearest views, whose joints are found
VIEWS = 3  # and of those, the ones with the surest joints, which are described
_APART = 0.6  # seconds between two candidates, so that they differ
_TALLEST = 256  # a view is held at no more than this height
Find = Callable[[Frame], np.ndarray]  # rows of left, top, right, bottom, score and anything else


class _View(NamedTuple):
    clearness: float
    time: float
    row: int  # among the segment's
    crop: np.ndarray


def _split_like(rows: np.ndarray, groups: Sequence[Sized]) -> Sequence[np.ndarray]:
    """Cut rows into pieces of the groups' lengths."""
    return np.split(rows, np.cumsum([len(group) for group in groups])[:-1])


def _offer(views: list[_View], view: _View) -> None:
    """Keep a tracklet's clearest views, no two of them close in time."""
    close = [each for each in views if view.time - each.time < _APART]
    if all(view.clearness > each.clearness for each in close):
        height, width = view.crop.shape[:2]
        scale = min(1, _TALLEST / height)
        # This is a copy, so the frame can be freed.
        crop = resize(view.crop, max(1, round(width * scale)), round(height * scale))
        views[:] = [each for each in views if view.time - each.time >= _APART]
        views.append(view._replace(crop=crop))
        views.sort(key=lambda each: -each.clearness)
        del views[CANDIDATES:]


@dataclass(frozen=True)
class Follower:
    """`find` gives a frame's boxes, of which those that score `sure` may begin a track."""

    find: Find
    sure: float
    embedder: Embedder
    rate: float  # the frames that are looked at in each second
    allowed: frozenset[int] | None = None  # the frames that may be looked at, if not all

    def _describe(self, tracklets: Sequence[list[_View]]) -> list[tuple[np.ndarray, ...]]:
        """Each one's descriptor; its best view's joints; and its described views' rows and qualities."""
        views = [view for each in tracklets for view in each]
        keypoints = self.embedder.find_joints([view.crop for view in views])
        qualities = np.array([view.clearness for view in views]) * keypoints[..., 2].mean(1) + 1e-6
        places = _split_like(np.arange(len(views)), tracklets)
        best = [each[np.argsort(-qualities[each], kind="stable")[:VIEWS]] for each in places]
        chosen = np.concatenate(best)
        (features,) = self.embedder.embed([views[place].crop for place in chosen], keypoints[chosen]).values()
        described: list[tuple[np.ndarray, ...]] = []
        for own, rows in zip(best, _split_like(features, best), strict=True):
            feature = np.average(rows, 0, qualities[own]).astype(np.float16)
            shares = keypoints[own[0]] / (*views[own[0]].crop.shape[1::-1], 1)
            ranked = np.zeros((VIEWS, 2))
            ranked[: len(own)] = [(views[place].row, qualities[place]) for place in own]
            described.append((feature, shares, ranked))
        return described

    def _segment(self, sights: Iterable[tuple[Frame, Sight]]) -> Arrays:
        """The tracklets of some frames. A row is a tracklet, a frame, a time, and what `find` gave."""
        tracker = Tracker(self.sure)
        rows: list[np.ndarray] = []
        views: dict[int, list[_View]] = defaultdict(list)
        for frame, sight in sights:
            for number, box, clearness in zip(
                tracker(frame.time, sight), sight.boxes, sight.clearness, strict=True
            ):
                if number >= 0:
                    _offer(views[number], _View(clearness, frame.time, len(rows), crop_of(frame.pixels, box)))
                    rows.append(np.concatenate([(number, frame.number, frame.time), box]))
        if not rows:
            return {}
        described = [
            each for batch in thread_map(self._describe, batched(views.values(), 4)) for each in batch
        ]
        features, keypoints, ranked = map(np.array, zip(*described, strict=True))
        return {"rows": np.array(rows), "features": features, "keypoints": keypoints, "views": ranked}

    def _read_segments(self, path: Path, scratch: Path) -> str:
        """Save the segments that `scratch` lacks. Gives what is wrong with the file, if anything."""
        done = max((int(piece.stem) + 1 for piece in scratch.glob("[0-9]*.npz")), default=0)
        faults = []

        def frames(video: Video) -> Iterator[Frame]:
            try:
                yield from video.frames(Sampling(self.rate, done * SEGMENT, self.allowed))
            except PoseboxError as error:
                faults.append(str(error))

        video = Video(path)
        _ = self.embedder.find_joints  # loaded once, rather than by each thread
        sights = thread_map(lambda frame: (frame, Sight.of(frame.pixels, self.find(frame))), frames(video))
        with track(None, path.name, round(video.seconds) or None, done * SEGMENT, delay=1) as bar:
            for number, segment in groupby(sights, lambda pair: int(pair[0].time // SEGMENT)):
                save_piece(scratch / f"{number}.npz", self._segment(segment))
                bar.update(max(0, min((number + 1) * SEGMENT, round(video.seconds)) - bar.n))
        return "".join(faults)

    def __call__(self, path: Path, scratch: Path) -> tuple[Followed, str]:
        """A video's tracks; and what is wrong with the file, if only some of it could be read.

        If it is stopped, a call with the same `scratch` folder carries on.
        """
        end = scratch / "end.npz"
        if not end.exists():
            save_piece(end, {"fault": self._read_segments(path, scratch)})
        files = sorted(scratch.glob("[0-9]*.npz"), key=lambda piece: int(piece.stem))
        segments = [*filter(None, map(load_piece, files))]
        return assemble(segments, self.sure, self.rate, self.embedder.width), str(load_piece(end)["fault"])
