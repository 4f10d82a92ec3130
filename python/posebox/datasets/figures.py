"""Generated people: articulated, clothed figures in front of clutter."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from posebox.datasets.lsp import JOINTS

_OVERSAMPLE = 2
_SKINS = np.array([(140, 180, 235), (105, 150, 205), (70, 105, 160), (50, 70, 110)])


@dataclass(frozen=True)
class Outfit:
    """What stays the same each time that one person is seen."""

    skin: list[int]
    hair: list[int]
    shirt: list[int]
    stripe: list[int]
    trousers: list[int]
    long_sleeves: bool
    shorts: bool

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Outfit":
        """A new person."""
        shirt, stripe, trousers = rng.integers(10, 245, (3, 3)).tolist()
        skin, hair = rng.choice(_SKINS).tolist(), rng.integers(10, 70, 3).tolist()
        return cls(skin, hair, shirt, stripe, trousers, rng.random() < 0.5, rng.random() < 0.3)


class Figure(NamedTuple):
    """One person in an image."""

    joints: np.ndarray  # in its pixels
    tall: float  # when upright
    outfit: Outfit


def random_pose(rng: np.random.Generator, energy: float) -> np.ndarray:
    """14 x 2 joints of a figure 1 tall when upright, with its pelvis at the origin. `energy` is 0 to 1."""

    def step(angle: float, length: float) -> np.ndarray:
        return length * np.array([np.sin(angle), np.cos(angle)])

    lean = rng.normal(0, 0.3 * energy)
    joints = {"neck": -step(lean, 0.34)}
    joints["head_top"] = joints["neck"] - step(lean + rng.normal(0, 0.15), 0.16)
    for side, outwards in (("right", -1), ("left", 1)):
        across = step(lean + outwards * np.pi / 2, 1)
        arm = outwards * rng.uniform(0.15, 0.3 + 2 * energy)
        leg = outwards * rng.uniform(-0.03, 0.1 + 1.1 * energy)
        shoulder, hip = -step(lean, 0.3) + 0.095 * across, 0.055 * across
        elbow, knee = shoulder + step(arm, 0.17), hip + step(leg, 0.25)
        wrist = elbow + step(arm + rng.normal(0, 0.2 + 0.7 * energy), 0.16)
        ankle = knee + step(leg - outwards * rng.uniform(0, 0.8 * energy), 0.25)
        limbs = {
            "shoulder": shoulder,
            "elbow": elbow,
            "wrist": wrist,
            "hip": hip,
            "knee": knee,
            "ankle": ankle,
        }
        joints |= {f"{side}_{name}": point for name, point in limbs.items()}
    return np.array([joints[name] for name in JOINTS])


def draw_backdrop(size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Clutter, for `draw_scene` to make an image of this width and height."""
    width = size[0] * _OVERSAMPLE
    height = size[1] * _OVERSAMPLE
    colours = rng.integers(70, 200, 3) + rng.integers(-40, 40, (4, 4, 3))
    canvas = cv2.resize(colours.astype(np.uint8), (width, height), interpolation=cv2.INTER_CUBIC)
    for _ in range(8):
        corner, other = (rng.random((2, 2)) * (width, height)).astype(int).tolist()
        draw = cv2.line if rng.random() < 0.6 else cv2.rectangle
        draw(canvas, corner, other, rng.integers(60, 210, 3).tolist(), int(rng.integers(1, 6)))
    return canvas


def _paint(canvas: np.ndarray, joints: np.ndarray, tall: float, outfit: Outfit) -> None:
    at = dict(zip(JOINTS, (joints + 0.5) * _OVERSAMPLE - 0.5, strict=True))

    def stroke(start: np.ndarray, end: np.ndarray, colour: list[int], width: float) -> None:
        ends = np.rint([start, end]).astype(int).tolist()
        cv2.line(canvas, ends[0], ends[1], colour, round(width * tall * _OVERSAMPLE))

    for side in ("right", "left"):
        hip, knee, ankle = (at[f"{side}_{name}"] for name in ("hip", "knee", "ankle"))
        stroke(knee, ankle, outfit.skin if outfit.shorts else outfit.trousers, 0.06)
        stroke(hip, knee, outfit.trousers, 0.085)
        stroke(ankle, ankle, [25, 25, 25], 0.075)
    torso = np.array([at[name] for name in ("right_shoulder", "left_shoulder", "left_hip", "right_hip")])
    cv2.fillConvexPoly(canvas, np.rint(torso).astype(np.int32), outfit.shirt)
    for corner, following in zip(torso, np.roll(torso, 1, axis=0), strict=True):
        stroke(corner, following, outfit.shirt, 0.05)
    stroke((torso[0] + torso[3]) / 2, (torso[1] + torso[2]) / 2, outfit.stripe, 0.05)
    for side in ("right", "left"):
        shoulder, elbow, wrist = (at[f"{side}_{name}"] for name in ("shoulder", "elbow", "wrist"))
        stroke(elbow, wrist, outfit.shirt if outfit.long_sleeves else outfit.skin, 0.045)
        stroke(shoulder, elbow, outfit.shirt, 0.06)
        stroke(wrist, wrist, outfit.skin, 0.06)
    neck, up = at["neck"], at["head_top"] - at["neck"]
    stroke(neck, neck + 0.3 * up, outfit.skin, 0.045)
    stroke(neck + 0.6 * up, neck + 0.62 * up, outfit.hair, 0.125)
    stroke(neck + 0.4 * up, neck + 0.48 * up, outfit.skin, 0.1)


def draw_scene(
    figures: Sequence[Figure], backdrop: np.ndarray, rng: np.random.Generator, light: float | None = None
) -> np.ndarray:
    """Some figures before a backdrop, the last in front. Without a `light`, it is drawn at random."""
    canvas = backdrop.copy()
    for figure in figures:
        _paint(canvas, *figure)
    size = (canvas.shape[1] // _OVERSAMPLE, canvas.shape[0] // _OVERSAMPLE)
    image = cv2.resize(canvas, size, interpolation=cv2.INTER_AREA) * (light or rng.uniform(0.85, 1.15))
    return np.clip(image + rng.normal(0, 3, image.shape), 0, 255).astype(np.uint8)


def draw_figure(
    joints: np.ndarray, tall: float, outfit: Outfit, size: tuple[int, int], rng: np.random.Generator
) -> np.ndarray:
    """An image of a width and height, with one figure."""
    return draw_scene([Figure(joints, tall, outfit)], draw_backdrop(size, rng), rng)
