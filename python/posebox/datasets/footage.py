"""Labelled videos: PETS09-S2L1 (Ferryman and Shahrokni, 2009) and MOT16-11 (Milan et al., 2016).

Choices are made on the first half of each, and scores are reported on the second.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from posebox.datasets.records import Scene, Splits
from posebox.datasets.source import Source, once
from posebox.errors import PoseboxError
from posebox.formats.box_text import read_number_lines
from posebox.formats.files import digest_files
from posebox.formats.images import write_image
from posebox.formats.video import Video

SOURCE = Source(
    title="The labelled footage",
    variable="FOOTAGE",
    page="https://motchallenge.net",
    layout="PETS09-S2L1.mp4, which is that sequence's frames as a video, and its gt.txt as "
    "PETS09-S2L1.gt.txt; and likewise MOT16-11",
    marker="PETS09-S2L1.gt.txt",
    names=("footage",),
)
LABELS = ".gt.txt"
_STEP = 5  # a detector is scored on one frame in this many


@dataclass(frozen=True, eq=False)
class Footage:
    """One video, and a row for each labelled box."""

    video: Path
    frames: np.ndarray  # from 0
    people: np.ndarray
    boxes: np.ndarray  # left, top, right and bottom
    counts: np.ndarray  # False for a box that is to be ignored

    @property
    def middle(self) -> int:
        """The first frame of the second half."""
        return (int(self.frames.max()) + 1) // 2


def _read_one(labels: Path) -> Footage:
    lines = read_number_lines(labels)
    if not lines or min(len(values) for _, values in lines) < 7:
        raise PoseboxError(f"{labels}: each line must be a frame, a person, x, y, width, height, and 1 or 0")
    rows = np.array([values[:7] for _, values in lines])
    boxes = np.hstack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]])
    video = labels.with_name(labels.name.removesuffix(LABELS) + ".mp4")
    return Footage(video, rows[:, 0].astype(int) - 1, rows[:, 1].astype(int), boxes, rows[:, 6] > 0)


def read(root: Path) -> list[Footage]:
    """Every video in the folder that has labels."""
    return [_read_one(labels) for labels in sorted(root.glob(f"*{LABELS}"))]


def as_scenes(footage: Footage, scratch: Path) -> Splits[Scene]:
    """Some of its frames, which are written into `scratch` once. The boxes are cut to the frame."""
    video = Video(footage.video)

    def fill(folder: Path) -> None:
        for frame in video.frames():
            if frame.number % _STEP == 0:
                write_image(folder / f"{frame.number}.jpg", frame.pixels)

    folder = once(scratch / f"frames-{digest_files([footage.video])}", fill)
    splits: Splits[Scene] = Splits([], [], [])
    for number in range(0, footage.frames.max() + 1, _STEP):
        shown = footage.frames == number
        boxes = footage.boxes[shown].clip(0, np.tile(video.size, 2))
        scene = Scene(folder / f"{number}.jpg", boxes[footage.counts[shown]], boxes[~footage.counts[shown]])
        (splits.validation if number < footage.middle else splits.test).append(scene)
    return splits
