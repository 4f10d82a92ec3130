"""What the net of `body` trains on: fresh views of people from several sets, with a target for each head."""

from dataclasses import dataclass

import cv2
import numpy as np
from msgspec import structs

from posebox.datasets.records import Mixture, Subject
from posebox.formats.colours import GREY, IMAGENET, random_lighting
from posebox.formats.images import read_image, rescale, resize
from posebox.pose.body.settings import Variation
from posebox.pose.body.tree import TREE
from posebox.pose.body.views import View, draw_view
from posebox.pose.crops import IGNORED, TYPE_RADIUS
from posebox.pose.dense import IMAGE, PART_TARGETS, TYPE_TARGETS
from posebox.pose.relations import assign_types

_COVERED = 0.3  # of the cuts that hide something, the share that do so behind an object, and not the frame
_TORSO = [TREE.parts.index((f"{side}_hip",) * 2 + (0,)) for side in ("left", "right")]


def _silhouette(view: View) -> np.ndarray:
    """Roughly where the person is: thick strokes along their limbs."""
    side = view.framing.side
    mask = np.zeros((side, side), np.uint8)
    for ends in view.parts[[*TREE.edges[::2], _TORSO]]:
        if np.isfinite(ends).all():
            start, end = ends.astype(int).tolist()
            cv2.line(mask, start, end, 1, max(1, side // 7))
    return mask


def _scrap(photo: np.ndarray, width: int, height: int, rng: np.random.Generator) -> np.ndarray:
    """A small piece from anywhere in a photo, enlarged so that nobody in it is of a person's size."""
    size = np.maximum(np.array(photo.shape[:2]) * rng.uniform(0.08, 0.25, 2), 1).astype(int)
    top, left = rng.integers(photo.shape[:2] - size + 1)
    return cv2.resize(photo[top : top + size[0], left : left + size[1]], (width, height))


@dataclass(frozen=True)
class Cropper:
    """Draws someone from a mixture of sets, and makes a varied crop of them."""

    subjects: Mixture[Subject]
    side: int
    settings: Variation

    def _view(self, settings: Variation, rng: np.random.Generator) -> tuple[np.ndarray, View, np.ndarray]:
        """Someone's photo, a view of them, and its crop."""
        subject = self.subjects.draw(rng)
        photo = read_image(subject.image)
        view = draw_view(subject, (photo.shape[1], photo.shape[0]), self.side, settings, rng)
        return photo, view, view.framing.cut(photo, view.turn)

    def _add_neighbour(self, crop: np.ndarray, view: View, rng: np.random.Generator) -> None:
        """Paste someone whom the box does not fit, before the person or behind them."""
        _, other, pixels = self._view(structs.replace(self.settings, cut=0, loose=0, tumbled=0), rng)
        left, top, right, bottom = view.framing.shown
        across = rng.choice([-1, 1]) * rng.uniform(0.3, 0.55) * (right - left)
        move = cv2.getRotationMatrix2D((self.side / 2, self.side / 2), 0, rng.uniform(0.65, 1.25))
        move[:, 2] += np.array([across, rng.normal(0, 0.1) * self.side])
        mask = cv2.warpAffine(_silhouette(other), move, crop.shape[:2], flags=cv2.INTER_NEAREST)
        if rng.random() < 0.65:
            mask[_silhouette(view) > 0] = 0
        shown = np.s_[top:bottom, left:right]
        pixels = cv2.warpAffine(pixels, move, crop.shape[:2], borderValue=GREY)
        np.copyto(crop[shown], pixels[shown], where=mask[shown][..., None] > 0)

    def _spoil(self, crop: np.ndarray, view: View, photo: np.ndarray, rng: np.random.Generator) -> None:
        """Cover parts of the crop, lower its resolution, and change its light. The grey stays as it is."""
        settings = self.settings
        is_beyond = cv2.inRange(crop, np.array(GREY), np.array(GREY))
        for _ in range(rng.poisson(settings.occluders)):
            width = max(2, int(rng.uniform(0.08, 0.22) * self.side))
            top, left = rng.integers(self.side - width, size=2)
            disc = cv2.circle(np.zeros((width, width), np.uint8), (width // 2, width // 2), width // 2, 1, -1)
            cv2.copyTo(_scrap(photo, width, width, rng), disc, crop[top : top + width, left : left + width])
        if view.hidden is not None:
            left, top, right, bottom = view.hidden.tolist()
            if right > left and bottom > top and rng.random() < _COVERED:
                crop[top:bottom, left:right] = _scrap(photo, right - left, bottom - top, rng)
            else:
                is_beyond[top:bottom, left:right] = 1
        if rng.random() < settings.coarse:
            crop[:] = resize(rescale(crop, rng.uniform(0.25, 0.7))[0], self.side, self.side)
        crop[:] = cv2.transform(crop, random_lighting(1, settings.lighting, rng)[0])
        crop[is_beyond > 0] = GREY

    def __call__(self, rng: np.random.Generator) -> tuple[np.ndarray, View]:
        """A crop, and where the person lies in it."""
        photo, view, crop = self._view(self.settings, rng)
        if rng.random() < self.settings.crowded and not view.absent.all():
            self._add_neighbour(crop, view, rng)
        self._spoil(crop, view, photo, rng)
        return crop, view


@dataclass(frozen=True)
class SubjectSampler:
    """A sample depends only on its number, so a resumed run sees what an unbroken one would."""

    cropper: Cropper
    centres: np.ndarray  # of the types, as shares of the crop's side
    part_cells: int  # along a side
    type_cells: int
    seed: int

    @property
    def side(self) -> int:
        return self.cropper.side

    def _gaps(self, parts: np.ndarray, cells: int) -> np.ndarray:
        """parts x (x, y) x cells: the squared distance along each axis to each cell's centre."""
        centres = (np.arange(cells) + 0.5) * self.side / cells
        return np.square(centres - parts[:, :, None]).astype(np.float32)

    def _part_targets(self, view: View) -> np.ndarray:
        exponents = self._gaps(view.parts, self.part_cells) / (2 * self.cropper.settings.sigma**2)
        along = np.exp(-np.minimum(exponents - exponents.min(2, keepdims=True), 20))
        along = np.nan_to_num(along / along.sum(2, keepdims=True))
        cells = along[:, 1, :, None] * along[:, 0, None, :]
        return np.column_stack([cells.reshape(len(cells), -1), view.absent.astype(np.float32)])

    def _type_targets(self, view: View) -> np.ndarray:
        types = assign_types(TREE.offsets(view.parts)[None] / self.side, self.centres)[0].astype(np.float32)
        gaps = self._gaps(view.parts, self.type_cells)
        near = gaps[:, 1, :, None] + gaps[:, 0, None, :] <= (TYPE_RADIUS * self.side / self.type_cells) ** 2
        return np.where(near[TREE.edges[:, 0]], types[:, None, None], IGNORED)

    def __call__(self, number: int) -> dict[str, np.ndarray]:
        """One row of each of the net's inputs."""
        crop, view = self.cropper(np.random.default_rng([self.seed, 1, number]))
        return {
            IMAGE: IMAGENET(crop[None])[0],
            PART_TARGETS: self._part_targets(view),
            TYPE_TARGETS: self._type_targets(view),
        }
