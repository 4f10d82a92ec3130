"""What `posebox search` is asked for: a crop, one person of a photo, or one person at a moment of a video."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from posebox.errors import PoseboxError
from posebox.formats.files import digest_content
from posebox.formats.folders import Gathered, gather_images, has_video_suffix
from posebox.formats.video import Frame, Video
from posebox.people.boxes import to_sized
from posebox.reid.entries import Entry
from posebox.reid.features import open_features
from posebox.reid.gallery_file import read_holdings, read_places
from posebox.reid.ranking import Query, Sighting
from posebox.reid.sightings import Describer, new_places

_SUFFIX = re.compile(
    r"(?P<path>.+?)(@(?P<time>(\d{1,4}:){0,2}\d{1,9}(\.\d+)?)s?)?(#(?P<person>\d{1,6}))?", re.DOTALL
)
_LISTED = 12  # people, at most, in a message


class Asked(NamedTuple):
    """One query of the command line."""

    path: Path
    time: float | None = None  # in seconds
    person: int | None = None  # from 1, counting from the left

    @classmethod
    def of(cls, given: Path) -> Self:
        """A file that has the whole name comes before any reading of its @ or #."""
        match = _SUFFIX.fullmatch(str(given))
        if not match or os.path.exists(given):  # noqa: PTH110 (Path's raises for a name that is too long)
            return cls(given)
        parts = [float(part) for part in match["time"].split(":")] if match["time"] else []
        time = sum(part * 60**place for place, part in enumerate(reversed(parts))) if parts else None
        asked = cls(Path(match["path"]), time, int(match["person"]) if match["person"] else None)
        if time is not None and not has_video_suffix(asked.path):
            raise PoseboxError(f"{given}: only a video has moments, and there is no file of this whole name")
        if asked.person is not None and asked.path.is_dir():
            raise PoseboxError(f"{given}: # chooses a person of one photo, and this is a folder")
        return asked

    def label(self, name: object) -> str:
        """How it is written, for a file of this name."""
        moment = "" if self.time is None else f"@{self.time:.10g}"
        return f"{name}{moment}{'' if self.person is None else f'#{self.person}'}"


def _choose(asked: Asked, boxes: np.ndarray) -> int:
    """Which row of x, y, width and height is meant. A crop's one row is NaN."""
    whole = asked._replace(person=None).label(asked.path)
    if not len(boxes):
        raise PoseboxError(f"{whole}: nobody was found in it. If it is one person's crop, give --as crops")
    order = np.argsort(boxes[:, 0] + boxes[:, 2] / 2, kind="stable")
    if asked.person is None and len(boxes) == 1:
        return 0
    if asked.person is not None and 1 <= asked.person <= len(boxes):
        return int(order[asked.person - 1])
    shown = "one person" if len(boxes) == 1 else f"{len(boxes)} people"
    lines = [f"{whole}: it shows {shown}. Choose one, counting from the left:"]
    for number, box in enumerate(boxes[order[:_LISTED]], 1):
        place = (
            "the whole image"
            if np.isnan(box[0])
            else "x {:.0f}, y {:.0f}, {:.0f} wide, {:.0f} high".format(*box)
        )
        lines.append(f"    {shlex.quote(f'{whole}#{number}')}    {place}")
    if len(boxes) > _LISTED:
        lines.append(f"    and so on, to #{len(boxes)}")
    raise PoseboxError("\n".join(lines))


def _frame_at(video: Video, time: float, allowed: frozenset[int] | None) -> Frame:
    """The first from a time on. If only some are allowed, they have to be counted from the start."""
    if allowed is None:
        for _, pixels in video.frames_at([time]):
            return Frame(0, time, pixels)
        raise PoseboxError(f"{video.path}: it is only {video.seconds:.1f} s long, so has no moment {time:g}")
    for frame in video.frames(lambda number, at: at > time - 0.001 and number in allowed):
        return frame
    raise PoseboxError(f"{video.path}: it has no boxes from {time:g} s on")


@dataclass(frozen=True)
class Queries:
    """The command line's queries, and the files that they name."""

    asked: list[Asked]
    gathered: Gathered

    @classmethod
    def of(cls, given: Sequence[Path]) -> Self:
        asked = list(dict.fromkeys(map(Asked.of, given)))
        return cls(asked, gather_images([each.path for each in asked]))

    @property
    def images(self) -> dict[str, Path]:
        """Those that are no videos."""
        return {name: path for name, path in self.gathered.images.items() if not has_video_suffix(path)}

    def _by_file(self) -> dict[str, list[Asked]]:
        by_file = defaultdict(list)
        for each in self.asked:
            by_file[os.path.realpath(each.path)].append(each)
        return by_file

    def _of_images(self, file: Path) -> Iterator[Query | str]:
        holdings = read_holdings(file)
        with open_features(file) as held:
            features = held["features"][()]
            keypoints = held["keypoints"][()]
        places = read_places(file, list(range(len(features))))
        by_file = self._by_file()
        images = self.images
        order = {name: place for place, name in enumerate(images)}  # the file has older queries first
        starts = np.cumsum([0, *(each.rows for each in holdings)])
        pairs = sorted(zip(holdings, starts, strict=False), key=lambda pair: order.get(pair[0].entry.name, 0))
        for (entry, count, _), start in pairs:
            for asked in by_file.get(entry.path) or [Asked(images.get(entry.name, Path(entry.path)))]:
                try:
                    row = start + _choose(asked, places["box"][start : start + count])
                except PoseboxError as error:
                    yield str(error)
                    continue
                sighting = Sighting(entry, places[row], keypoints[row])
                yield Query(asked.label(entry.name), features[row], [sighting])

    def _of_moment(self, name: str, asked: Asked, describer: Describer) -> Query:
        if asked.time is None:
            example = shlex.quote(asked._replace(time=12.5).label(asked.path))
            raise PoseboxError(f"{asked.path}: name a moment of this video, in seconds, as in {example}")
        path = os.path.realpath(asked.path)
        find = describer.looking.in_video(path)
        frame = _frame_at(Video(asked.path), asked.time, find.allowed)
        boxes = find(frame)
        boxes = boxes[boxes[:, 4] >= find.sure]
        box = boxes[_choose(asked, to_sized(boxes[:, :4]))]
        (feature,), (keypoints,) = describer.people(frame.pixels, box[None])
        (place,) = new_places(1)
        place["box"] = to_sized(box[:4])
        place["views"][0] = (frame.time, *place["box"])
        return Query(
            asked.label(name),
            feature,
            [Sighting(Entry(name, path, digest_content(asked.path)), place, keypoints)],
        )

    def resolve(self, file: Path, describer: Describer) -> tuple[list[Query], list[str]]:
        """The queries, and an error for each that does not show one person. `file` has the features."""
        found = list(self._of_images(file)) if self.images else []
        by_file = self._by_file()
        for name, path in self.gathered.images.items():
            for asked in by_file.get(os.path.realpath(path), [Asked(path)]) if has_video_suffix(path) else ():
                try:
                    found.append(self._of_moment(name, asked, describer))
                except PoseboxError as error:
                    found.append(str(error))
        return [each for each in found if isinstance(each, Query)], [
            each for each in found if isinstance(each, str)
        ]
