"""The demo's two generated sets, laid out as LSP and Market-1501 are, so that the same readers read them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.io import savemat

from posebox.datasets import lsp, market
from posebox.datasets.figures import Outfit, draw_figure, random_pose
from posebox.formats.images import write_image

_PAGE = "`make demo`, which generates it"
POSE_SOURCE = replace(
    lsp.SOURCE, title="Generated figures", variable="DATA", page=_PAGE, names=("demo-pose",), generated=True
)
REID_SOURCE = replace(
    market.SOURCE,
    title="Generated pedestrians",
    variable="DATA",
    page=_PAGE,
    names=("demo-reid",),
    generated=True,
)


def write_pose_set(root: Path, count: int, rng: np.random.Generator) -> None:
    """Lively figures about 100 pixels tall; half of them train."""
    poses = []
    for index in range(count):
        tall = rng.uniform(92, 108)
        joints = random_pose(rng, rng.uniform(0.1, 1)) * tall
        joints += rng.uniform(10, 22, 2) - joints.min(0)
        width, height = (joints.max(0) + rng.uniform(10, 22, 2)).astype(int).tolist()
        image = draw_figure(joints, tall, Outfit.random(rng), (width, height), rng)
        write_image(root / "images" / f"im{index + 1:04d}.jpg", image)
        poses.append(np.column_stack([joints + 1, np.zeros(len(joints))]))
    savemat(root / "joints.mat", {"joints": np.array(poses).T})


def write_reid_set(root: Path, people: int, rng: np.random.Generator) -> None:
    """Walkers seen three times by each of two tinted cameras; half of them train."""
    tints = {1: np.array([1.0, 1.0, 1.0]), 2: np.array([0.85, 0.95, 1.0])}
    for person in range(1, people + 1):
        outfit = Outfit.random(rng)
        for frame in range(6):
            camera, tall = 1 + frame % 2, rng.uniform(102, 114)
            joints = random_pose(rng, 0.1) * tall + (32, 64) + rng.uniform(-4, 4, 2)
            image = (draw_figure(joints, tall, outfit, (64, 128), rng) * tints[camera]).astype(np.uint8)
            folder = "bounding_box_train" if person % 2 else "query" if frame < 2 else "bounding_box_test"
            write_image(root / folder / f"{person:04d}_c{camera}s1_{frame:06d}_00.jpg", image)
