"""People's sizes, and the flipped and rotated views of them that training sees (section 5.2)."""

import warnings
from dataclasses import dataclass

import numpy as np

from posebox.pose.settings import Augmentation
from posebox.pose.skeleton import Skeleton


def person_sizes(skeleton: Skeleton, joints: np.ndarray, min_radius: float) -> np.ndarray:
    """Each person's 2s + 1, in pixels.

    Every edge, divided by its usual ratio to the head, estimates the head's length. Foreshortening only
    shortens edges, so s is the upper quartile of those estimates.
    """
    lengths = np.linalg.norm(skeleton.offsets(skeleton.locate_parts(joints))[:, ::2], axis=-1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN")  # a person with no whole edge gets the least size
        ratios = np.nanmedian(lengths / np.maximum(lengths[:, :1], 1e-6), axis=0)
        radius = np.nanpercentile(lengths / np.maximum(ratios, 1e-6), 75, axis=1)
    return 2 * np.fmax(radius, min_radius) + 1


def hold_out(count: int, share: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Split the indices of `count` photos into training and validation."""
    order = rng.permutation(count)
    held = max(1, round(count * share))
    return np.sort(order[held:]), np.sort(order[:held])


@dataclass(frozen=True)
class Views:
    """Parallel arrays. A view shows a photo's point p at `matrix @ p`, up to a translation."""

    photo: np.ndarray  # N indices
    matrix: np.ndarray  # N x 2 x 2
    parts: np.ndarray  # N x parts x 2, in the photo's pixels; a flipped view has its sides swapped

    def __len__(self) -> int:
        return len(self.photo)

    def offsets(self, skeleton: Skeleton, sizes: np.ndarray) -> np.ndarray:
        """The relative position along each directed edge, in person sizes: N x edges x 2."""
        return skeleton.offsets(self.parts) @ self.matrix.mT / sizes[self.photo, None, None]


def draw_angles(rows: int, settings: Augmentation, rng: np.random.Generator) -> np.ndarray:
    """rows x settings.angles rotations, in radians."""
    shape = (rows, settings.angles)
    reach = np.radians(settings.degrees)
    if not settings.upright:  # round the whole circle, the last angle would be the first again
        even = np.linspace(-reach, reach, settings.angles, endpoint=settings.degrees < 180)
        return np.broadcast_to(even - even[settings.angles // 2], shape)
    upright = rng.normal(0, np.radians(settings.upright_degrees), shape)
    return np.where(rng.random(shape) < settings.upright, upright, rng.uniform(-reach, reach, shape))


def make_views(
    skeleton: Skeleton,
    joints: np.ndarray,
    photos: np.ndarray,
    settings: Augmentation,
    rng: np.random.Generator,
) -> Views:
    """Both flips of the chosen photos, each at every angle."""
    angle = draw_angles(2 * len(photos), settings, rng).ravel()
    photo = np.repeat(photos, 2 * settings.angles)
    flipped = np.tile(np.repeat([False, True], settings.angles), len(photos))
    cos, sin = np.cos(angle), np.sin(angle)
    rotation = np.stack([cos, -sin, sin, cos], axis=1).reshape(-1, 2, 2)
    both, each = rng.normal(0, 1, (len(photo), 1)), rng.normal(0, 0.5, (len(photo), 2))
    stretch = np.exp(settings.zoom * (both + each))
    stretch[flipped, 0] *= -1
    seen = np.where(flipped[:, None, None], joints[photo][:, skeleton.mirrored_joints], joints[photo])
    return Views(photo, rotation * stretch[:, None, :], skeleton.locate_parts(seen))
