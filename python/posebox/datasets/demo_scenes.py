"""The demo's generated scenes, which its detector learns from, and its short video."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from posebox.datasets import demo, mixing
from posebox.datasets.figures import Figure, Outfit, draw_backdrop, draw_figure, draw_scene, random_pose
from posebox.datasets.records import Scene, Splits
from posebox.formats.files import read_json, write_text
from posebox.formats.images import write_image
from posebox.formats.video import write_video

SOURCE = replace(
    demo.POSE_SOURCE,
    title="Generated scenes",
    layout="boxes.json and images/",
    marker="boxes.json",
    names=("demo-people",),
)
VIDEO = "walkers.mp4"
VIDEO_LABELS = "walkers.gt.txt"
QUERY = "query.png"  # the first of the video's walkers, somewhere else
RATE = 10
SECONDS = 8
_SCENE = (192, 144)
_FRAME = (320, 180)
# Each walker's height and the row of their hips; and their x at the start, the middle and the end.
_WALKS = ((96, 105, (40, 420, 40)), (84, 80, (290, 160, 30)), (72, 60, (120, 170, 280)))


def write_scenes(root: Path, count: int, rng: np.random.Generator) -> None:
    """Scenes with one to three figures each, a quarter as many with none, and the video."""
    boxes = {}
    for index in range(count):
        figures = []
        for left in rng.permutation(3)[: rng.integers(1, 4)] / 3:
            tall = rng.uniform(45, 115)
            place = np.multiply((left + rng.uniform(0.05, 0.28), rng.uniform(0.4, 0.6)), _SCENE)
            figures.append(
                Figure(random_pose(rng, rng.uniform(0, 0.5)) * tall + place, tall, Outfit.random(rng))
            )
        write_image(root / "images" / f"{index}.jpg", draw_scene(figures, draw_backdrop(_SCENE, rng), rng))
        boxes[f"{index}.jpg"] = [mixing.box_round(figure.joints) for figure in figures]
    for index in range(count // 4):
        write_image(root / "neg" / f"{index}.jpg", draw_scene([], draw_backdrop((320, 240), rng), rng))
    write_text(root / SOURCE.marker, json.dumps(boxes))
    write_walkers(root, rng)


def write_walkers(root: Path, rng: np.random.Generator) -> None:
    """Three people who cross, with their boxes in MOT's form. The first leaves the frame and comes back."""
    outfits = [Outfit.random(rng) for _ in _WALKS]
    backdrop = draw_backdrop(_FRAME, rng)
    frames = []
    lines = []
    for number, progress in enumerate(np.linspace(0, 2, RATE * SECONDS), 1):
        figures = []
        for person, ((tall, y, route), outfit) in enumerate(zip(_WALKS, outfits, strict=True), 1):
            x = np.interp(progress, range(3), route)
            figures.append(Figure(random_pose(rng, 0.05) * tall + (x, y), tall, outfit))
            left, top, right, bottom = mixing.box_round(figures[-1].joints)
            if x < _FRAME[0]:
                lines.append(
                    f"{number},{person},{left:.1f},{top:.1f},{right - left:.1f},{bottom - top:.1f},1,1,1\n"
                )
        frames.append(draw_scene(figures[::-1], backdrop, rng, light=1))
    root.mkdir(parents=True, exist_ok=True)
    write_video(root / VIDEO, frames, RATE)
    write_text(root / VIDEO_LABELS, "".join(lines))
    write_image(
        root / QUERY, draw_figure(random_pose(rng, 0.1) * 110 + (32, 64), 110, outfits[0], (64, 128), rng)
    )


def read(root: Path) -> dict[str, Splits[Scene]]:
    """The scenes with figures, and the empty ones."""
    boxes = read_json(root / SOURCE.marker, "the demo's boxes")
    scenes = [Scene(root / "images" / name, np.array(rows), np.empty((0, 4))) for name, rows in boxes.items()]
    return {
        "figures": Splits.by_number(scenes, range(len(scenes)), period=8),
        "empty": mixing.empty_scenes(root),
    }
