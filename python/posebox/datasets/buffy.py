"""Buffy Stickmen 3.0 (Ferrari, Marin-Jimenez, Zisserman and Eichner), with its detections."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from posebox.datasets import flic
from posebox.datasets.records import Person, overlap
from posebox.datasets.source import Source
from posebox.errors import PoseboxError, reading
from posebox.formats.files import read_text
from posebox.formats.matlab import as_list, read_structs

RESULTS = "techrep2010_buffy_results.mat"
SOURCE = Source(
    title="Buffy",
    variable="BUFFY",
    page="https://www.robots.ox.ac.uk/~vgg/data/stickmen/",
    layout=f"data/buffy_s5e2_sticks.txt, images/buffy_s5e2_original/ and {RESULTS}",
    marker=RESULTS,
    names=("buffy", "buffy_stickmen_v3.01", "buffy_stickmen_v3.01.tgz"),
)
TEST_EPISODES, COUNT = (2, 5, 6), 276
TORSO, UPPER_ARMS, LOWER_ARMS, HEAD = 0, [1, 2], [3, 4], 5  # the sticks; the image's left comes first
# FLIC's torso box from the top middle of a detection window, in window heights. See docs/pose.md.
_TORSO_BOX = np.array([-0.3, 0.63, 0.3, 1.53])


@dataclass(frozen=True)
class BuffySet:
    """The detected people. Their labels are sticks, N x 6 x 2 ends x 2, and not joints."""

    people: list[Person]
    sticks: np.ndarray
    frames: int
    caveat: str


def read_sticks(root: Path, episode: int) -> dict[int, np.ndarray]:
    """Each labelled frame's sticks."""
    path = root / f"data/buffy_s5e{episode}_sticks.txt"
    with reading(path, "frames of six sticks"):
        rows = np.array(read_text(path, "frames of six sticks").split(), float).reshape(-1, 25)
    return {int(row[0]): row[1:].reshape(6, 2, 2) - 1 for row in rows}


def true_window(sticks: np.ndarray) -> np.ndarray:
    """The window that a perfect upper-body detector would give."""
    torso, head = sticks[TORSO].mean(0), sticks[HEAD].mean(0)
    heights = [*sticks[HEAD, :, 1], torso[1]]
    middle, half = (torso[0] + head[0]) / 2, np.ptp(heights) / 0.9 / 2
    return np.array([middle - half, min(heights), middle + half, max(heights)])


def read_detections(path: Path) -> dict[tuple[int, int], list[tuple[np.ndarray, np.ndarray]]]:
    """By episode and frame, the windows and sticks of a results file in the toolkit's form."""
    with reading(path, "the Buffy toolkit's results", KeyError, TypeError, IndexError):
        return {
            (int(frame["episode"]), int(frame["frame"])): [
                (np.asarray(each["det"], float) - 1, np.asarray(each["coor"], float).T.reshape(6, 2, 2) - 1)
                for each in as_list(frame["stickmen"])
            ]
            for frame in read_structs(path)
        }


def first_match(detections: list[tuple[np.ndarray, np.ndarray]], truth: np.ndarray) -> int | None:
    """Which detection is scored."""
    window = true_window(truth)
    return next((i for i, (box, _) in enumerate(detections) if overlap(box, window) > 0.5), None)


def read(root: Path, results: Path | None = None) -> tuple[BuffySet, np.ndarray]:
    """The people whom a results file detects, by default the set's own, and its sticks for them."""
    path = results or root / RESULTS
    detections, people, sticks, frames = read_detections(path), [], [], 0
    for episode in TEST_EPISODES:
        for frame, truth in read_sticks(root, episode).items():
            found, frames = detections.get((episode, frame), []), frames + 1
            if (index := first_match(found, truth)) is not None:
                window, estimate = found[index]
                torso = _TORSO_BOX * (window[3] - window[1]) + np.tile([window[::2].mean(), window[1]], 2)
                image = root / f"images/buffy_s5e{episode}_original/{frame:06d}.jpg"
                people.append(Person(image, np.empty((0, 2)), tuple(window), flic.torso_focus(torso)))
                sticks.append((truth, estimate))
    if not people:
        raise PoseboxError(f"{path}: none of its detections is of a labelled person")
    caveat = "" if frames == COUNT else f"{frames} test frames, where Buffy has {COUNT}"
    truths, estimates = np.array(sticks).swapaxes(0, 1)
    return BuffySet(people, truths, frames, caveat), estimates
