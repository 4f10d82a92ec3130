"""A file's rows of a gallery: one for a crop, one for each person in a photo, or one for each track."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched, chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from posebox.chunks import Arrays, in_chunks
from posebox.errors import PoseboxError
from posebox.formats.files import digest
from posebox.parallel import thread_map
from posebox.people.boxes import to_sized
from posebox.people.tracklets import crop_of
from posebox.reid.embedder import BATCH, Embedder
from posebox.reid.entries import Entry
from posebox.reid.following import Follower
from posebox.reid.looking import Looking

STRIP = 5  # of a track's views are recorded
# A row's place in its file. For a crop it is all NaN, and for a photo all but the box.
PLACE = np.dtype(
    [
        ("box", "f4", 4),  # x, y, width and height
        ("frame", "f8"),  # the one that the box is in
        ("track", "f8"),
        ("span", "f8", 2),  # the track's first and last times
        ("views", "f8", (STRIP, 5)),  # the time and box of its best views, the best first
    ]
)


def new_places(count: int) -> np.ndarray:
    """Those of crops."""
    return np.full(count, np.nan).astype(PLACE)


class _Seen(NamedTuple):
    """One image's people."""

    crops: list[np.ndarray]
    places: np.ndarray
    error: str = ""


@dataclass(frozen=True)
class Describer:
    """Gives the arrays `features`, `keypoints` and `places`, with a row for each person.

    It also gives `counts` and `errors`, with a row for each file. One that cannot be read has the count -1.
    """

    embedder: Embedder
    looking: Looking
    joints: Mapping[str, np.ndarray]  # another tool's for each crop, by its path, in place of the model's

    def _arrays(self, crops: list[np.ndarray], keypoints: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        features = [np.empty((0, self.embedder.width), np.float32)]
        joints = [np.empty((0, 14, 3), np.float32)]
        for start in range(0, len(crops), BATCH):
            batch = crops[start : start + BATCH]
            joints.append(
                np.array(keypoints[start : start + BATCH]) if keypoints else self.embedder.find_joints(batch)
            )
            features += self.embedder.embed(batch, joints[-1]).values()
        return np.concatenate(features, dtype=np.float32), np.concatenate(joints, dtype=np.float32)

    def people(self, image: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The descriptors and joints of the people in some boxes of one image."""
        return self._arrays([crop_of(image, box) for box in boxes], [])

    def _look(self, entry: Entry) -> _Seen:
        try:
            image = entry.read()
            boxes = None if self.joints else self.looking.in_image(entry.path, image)
        except PoseboxError as error:
            return _Seen([], new_places(0), str(error))
        if boxes is None:
            return _Seen([image], new_places(1))
        places = new_places(len(boxes))
        places["box"] = to_sized(boxes[:, :4])
        return _Seen([crop_of(image, box).copy() for box in boxes], places)

    def images(self, entries: Sequence[Entry]) -> Arrays:
        """Of crops and photos."""
        if not self.joints:
            _ = self.embedder.find_joints  # loaded once, rather than by each thread

        def describe(batch: tuple[Entry, ...]) -> tuple[np.ndarray, ...]:
            seen = [self._look(entry) for entry in batch]
            pairs = zip(batch, seen, strict=True)
            given = [self.joints[entry.path] for entry, each in pairs if self.joints and each.crops]
            return (
                *self._arrays([crop for each in seen for crop in each.crops], given),
                np.concatenate([each.places for each in seen]),
                np.array([-1 if each.error else len(each.crops) for each in seen]),
                np.array([each.error for each in seen]),
            )

        columns = zip(*thread_map(describe, batched(entries, BATCH)), strict=True)
        return dict(
            zip(
                ("features", "keypoints", "places", "counts", "errors"),
                map(np.concatenate, columns),
                strict=True,
            )
        )

    def video(self, entry: Entry, scratch: Path) -> Arrays:
        """Of one video. Its work so far is kept in `scratch`."""
        find = self.looking.in_video(entry.path)
        follower = Follower(find, find.sure, self.embedder, self.looking.rate, find.allowed)
        try:
            followed, fault = follower(Path(entry.path), scratch)
        except PoseboxError as error:
            features, keypoints = self._arrays([], [])
            return {
                "features": features,
                "keypoints": keypoints,
                "places": new_places(0),
                "counts": [-1],
                "errors": [str(error)],
            }
        tracks = followed.tracks
        places = new_places(len(followed.views))
        for number, (place, rows) in enumerate(zip(places, followed.views, strict=True), 1):
            times = tracks.times[tracks.tracks == number]
            views = np.column_stack([tracks.times[rows], to_sized(tracks.values[rows, :4])])[:STRIP]
            place["box"] = views[0, 1:]
            place["frame"] = tracks.frames[rows[0]]
            place["track"] = number
            place["span"] = (times[0], times[-1])
            place["views"][: len(views)] = views
        arrays = {"features": followed.features, "keypoints": followed.keypoints, "places": places}
        return arrays | {"counts": [len(places)], "errors": [fault]}

    def files(self, entries: Sequence[Entry], scratch: Path) -> Iterator[Arrays]:
        """The images' arrays in pieces, and then each video's. Every process does its share at once."""
        images = [entry for entry in entries if not entry.is_video]
        videos = [entry for entry in entries if entry.is_video]

        def follow(one: Sequence[Entry]) -> Arrays:
            return self.video(one[0], scratch / digest(one[0]))

        return chain(
            in_chunks(scratch, "images", images, self.images),
            in_chunks(scratch / "videos", "videos", videos, follow, 1),
        )
