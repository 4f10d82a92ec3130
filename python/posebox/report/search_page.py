"""The page that `posebox search` writes. For crops it is like the second paper's Figure 10."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from posebox.errors import PoseboxError
from posebox.formats.files import write_text
from posebox.formats.images import rescale, resize
from posebox.formats.video import Video
from posebox.parallel import thread_map
from posebox.people.boxes import to_corners
from posebox.people.tracklets import crop_of
from posebox.reid.entries import CHANGED, GONE, Entry
from posebox.reid.fusion_inputs import InputMaker
from posebox.reid.ranking import Match, Ranking, Sighting
from posebox.report.overlays import MIDDLE, draw_box
from posebox.report.rendering import jpeg_source, render

SHOWN_QUERIES = 200
SHOWN_MATCHES = 2000  # in all
LEAST_RANKS = 10  # of each query, however many queries there are
SIZE = (64, 128)
SCENE_SIDE = 360  # the long side of a photo or a frame
_NO_PICTURE = {GONE: "The {} is gone.", CHANGED: "The {} has changed since it was embedded."}


@dataclass
class _Figure:
    """One person. The pictures are filled in afterwards, so that each file is read only once."""

    sighting: Sighting
    match: Match | None = None  # None for a query
    scene: str = ""  # the source of the photo or the best frame, with the person's box
    views: dict[int, str] = field(default_factory=dict)  # and those of the person alone
    excuse: str = ""  # why it has no pictures

    @property
    def when(self) -> str:
        """A track's number and span, or a query's moment."""
        place = self.sighting.place
        if np.isfinite(place["track"]):
            return f"track {place['track']:.0f}, {' to '.join(map(_clock, place['span']))}"
        return f"at {_clock(self.sighting.views[0, 0])}" if len(self.sighting.views) else ""

    def show(self, image: np.ndarray, box: np.ndarray, view: int) -> None:
        """Take one view from a photo or frame. The first also gives the scene."""
        crop = crop_of(image, to_corners(box))
        self.views[view] = jpeg_source(rescale(crop, min(SIZE[1] / len(crop), SIZE[1] / crop.shape[1]))[0])
        if view == 0:
            canvas, factors = rescale(image, SCENE_SIDE / max(image.shape))
            for margin in (1, 2):
                draw_box(canvas, box * np.tile(factors, 2) + margin * np.array([-1, -1, 2, 2]), MIDDLE)
            self.scene = jpeg_source(canvas)


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return f"{f'{hours}:{minutes:02}' if hours else minutes}:{tenths / 10:04.1f}"


def _fill_from_video(entry: Entry, figures: Sequence[_Figure]) -> None:
    wanted = defaultdict(list)
    for figure in figures:
        for view, (time, *box) in enumerate(figure.sighting.views.tolist()):
            wanted[time].append((figure, np.array(box), view))
    for time, pixels in Video(Path(entry.path)).frames_at(wanted):
        for figure, box, view in wanted[time]:
            figure.show(pixels, box, view)


def _fill_from_image(entry: Entry, figures: Sequence[_Figure], maker: InputMaker) -> None:
    image = entry.read()
    for figure in figures:
        sighting = figure.sighting
        if sighting.has_box:
            figure.show(image, sighting.place["box"], 0)
        elif sighting.keypoints is not None:
            poseboxes = np.dsplit(maker(image, sighting.keypoints.astype(float))[0], maker.streams)[1:]
            figure.views[0] = jpeg_source(np.hstack([resize(each, *SIZE) for each in (image, *poseboxes)]))


def _fill(entry: Entry, figures: Sequence[_Figure], status: str, maker: InputMaker) -> None:
    """Give some figures their pictures, if their file is still the one that was scored."""
    is_video = len(figures[0].sighting.views) > 0
    excuse = _NO_PICTURE.get(status, "The {} cannot be read.").format("video" if is_video else "image")
    try:
        if not entry.path:
            excuse = "The gallery does not say where the image is."
        elif not status and is_video:
            _fill_from_video(entry, figures)
        elif not status:
            _fill_from_image(entry, figures, maker)
    except PoseboxError:
        pass
    for figure in figures:
        figure.excuse = "" if figure.views else excuse


def _lists(ranking: Ranking) -> Iterator[dict]:
    shown = ranking.queries[:SHOWN_QUERIES]
    ranks = max(LEAST_RANKS, SHOWN_MATCHES // len(shown))
    for index, query in enumerate(shown):
        matches = islice(ranking.matches(index), ranks)
        yield {
            "name": query.name,
            "figures": [
                *map(_Figure, query.sightings),
                *(_Figure(match.sighting, match) for match in matches),
            ],
            "has_no_likely_match": ranking.has_no_likely_match(index),
            "videos": ranking.videos_of(index),
        }


def write_search_page(path: Path, ranking: Ranking, maker: InputMaker) -> None:
    """The first queries, each with its nearest people."""
    lists = list(_lists(ranking))
    by_file = defaultdict(list)
    for figure in (figure for each in lists for figure in each["figures"]):
        by_file[figure.sighting.entry].append(figure)
    for _ in thread_map(
        lambda entry: _fill(entry, by_file[entry], ranking.stale.get(entry, ""), maker), by_file
    ):
        pass
    counts = {"queries": len(ranking.queries), "gallery": ranking.size}
    write_text(path, render("search.html", title="Search results", lists=lists, **counts))
