"""The samplers that training really uses, on generated people, for the nets that have no Data layer."""

from pathlib import Path

import numpy as np

from posebox.datasets.figures import Outfit, draw_figure, random_pose
from posebox.engines.feeding import Feed
from posebox.formats import netspec
from posebox.formats.images import Size, write_image
from posebox.formats.recipe import Recipe
from posebox.pose import dense
from posebox.pose.crops import CropSampler
from posebox.pose.photos import Photo
from posebox.pose.settings import Augmentation, Crops
from posebox.pose.skeleton import FULL_BODY
from posebox.reid.fusion_inputs import PIXELS, InputMaker
from posebox.reid.sampler import FusionSampler
from posebox.reid.settings import Jitter, PoseBox

PEOPLE = 64
TYPES = 11  # of each edge, as in the dense nets' prototxts


def _draw_people(size: Size, tall: float) -> tuple[list[np.ndarray], np.ndarray]:
    """Some images, and the joints in each."""
    rng = np.random.default_rng(0)
    joints = np.array([random_pose(rng, 0.2) * tall + np.divide(size, 2) for _ in range(PEOPLE)])
    return [draw_figure(each, tall, Outfit.random(rng), size, rng) for each in joints], joints


def _pose_sampler(recipe: Recipe) -> CropSampler:
    images, joints = _draw_people((140, 180), tall=120)  # about the size of LSP's photos at the net's scale
    photos = [Photo.of(image, 1) for image in images]
    centres = np.random.default_rng(0).normal(0, 0.3, (len(FULL_BODY.edges), TYPES, 2))
    sizes = dense.input_sizes(recipe.train)
    return CropSampler(FULL_BODY, photos, joints, centres, sizes, Augmentation(angles=16), Crops(), 0)


def _reid_sampler(recipe: Recipe, folder: Path) -> FusionSampler:
    images, joints = _draw_people((64, 128), tall=110)  # Market-1501's crops
    paths = [folder / f"{number}.jpg" for number in range(PEOPLE)]
    for path, image in zip(paths, images, strict=True):
        write_image(path, image)
    keypoints = np.concatenate([joints, np.ones((*joints.shape[:2], 1))], axis=2)
    shapes = netspec.input_shapes(recipe.train)
    maker = InputMaker((shapes[PIXELS][3], shapes[PIXELS][2]), PoseBox(), 0)
    return FusionSampler(paths, keypoints, np.arange(PEOPLE), maker, Jitter(), shapes)


def real_feed(recipe: Recipe, folder: Path) -> Feed | None:
    """What makes a net's batches, or None if it reads LMDBs. Any image files go in `folder`."""
    inputs = netspec.input_shapes(recipe.train)
    if not inputs:
        return None
    sampler = _reid_sampler(recipe, folder) if PIXELS in inputs else _pose_sampler(recipe)
    return Feed(sampler, recipe.batch)
