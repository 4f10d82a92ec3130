"""A video again, with each track's box, number and skeleton drawn over it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from posebox.errors import PoseboxError
from posebox.formats.files import replacing
from posebox.formats.outputs import VIDEO_COMMENT
from posebox.formats.video import Frame, Video, write_video
from posebox.parallel import thread_map
from posebox.people.tracks import Tracks
from posebox.pose.people import FoundPerson
from posebox.pose.skeleton import Skeleton
from posebox.report.overlays import draw_people, overlay_scale

_FASTEST = 60  # frames a second


def _person_between(before: np.ndarray, after: np.ndarray, share: float) -> FoundPerson:
    """A joint is shown only if it is there both before and after."""
    person = FoundPerson.of_row(before + share * (after - before))
    ends = [FoundPerson.of_row(row).keypoints[:, 2] for row in (before, after)]
    if 0 < share < 1:
        person.keypoints[np.minimum(*ends) == 0, 2] = 0
    return person


def _at_steady_rate(pictures: Iterator[tuple[float, np.ndarray]], rate: float) -> Iterator[np.ndarray]:
    """Repeat or drop pictures, so that each is shown at its own time."""
    written = 0
    last = None
    for time, picture in pictures:
        while written < round(time * rate):
            yield picture if last is None else last
            written += 1
        last = picture
    if last is not None:
        yield last


def write_overlay_video(path: Path, source: Path, tracks: Tracks, rate: float, skeleton: Skeleton) -> None:
    """Every frame that can be read is kept. Between those that were looked at, people move straight on."""
    video = Video(source)
    pieces = list(tracks.pieces(rate))
    spans = np.reshape([tracks.frames[rows[[0, -1]]] for _, rows in pieces], (-1, 2))

    def draw(frame: Frame) -> tuple[float, np.ndarray]:
        shown = [
            pieces[index]
            for index in np.flatnonzero((spans[:, 0] <= frame.number) & (frame.number <= spans[:, 1]))
        ]
        people = [_person_between(*tracks.between(rows, frame.number)) for _, rows in shown]
        numbers = [track for track, _ in shown]
        return frame.time, draw_people(frame.pixels, people, skeleton, overlay_scale(frame.pixels), numbers)

    def frames() -> Iterator[Frame]:
        with suppress(PoseboxError):  # its fault has been reported with its poses
            yield from video.frames()

    steady = min(video.rate, _FASTEST)
    with replacing(path) as partial:
        write_video(partial, _at_steady_rate(thread_map(draw, frames()), steady), steady)
        with partial.open("ab") as file:
            file.write(VIDEO_COMMENT)
