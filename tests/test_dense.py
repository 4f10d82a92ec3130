"""Dense nets: their crops and targets, their score maps, and searching them."""

import shutil

import cv2
import numpy as np
import pytest
from msgspec.structs import replace

from helpers import figure_photo
from posebox import PoseEstimator
from posebox.datasets.figures import random_pose
from posebox.formats.colours import GREY, IMAGENET
from posebox.formats.model import COMPRESSED, save_record
from posebox.formats.netspec import Transform
from posebox.formats.prototxt import parse
from posebox.formats.weights import read_weights, write_weights
from posebox.pose import dense
from posebox.pose.crops import CropSampler, FrameSampler
from posebox.pose.photos import Photo
from posebox.pose.record import read_pose_model
from posebox.pose.relations import assign_types
from posebox.pose.search import Searcher, refine
from posebox.pose.settings import Augmentation, Crops, Frame, Search
from posebox.pose.skeleton import FULL_BODY, NECK
from posebox.resources import MODELS

PLAIN = Crops(lighting=0, blur=0, clutter=0, occluders=0, shift=0.1)
SIDES = {dense.IMAGE: (144, 144), dense.PART_TARGETS: (36, 36), dense.TYPE_TARGETS: (18, 18)}
CENTRES = np.random.default_rng(0).normal(0, 0.4, (50, 3, 2))
JOINTS = random_pose(np.random.default_rng(0), 0.3) * 90 + 128


def sampler(joints=JOINTS, settings=PLAIN):
    """The photo's blue and green are its x and y, so a pixel says where it came from."""
    photo = Photo(
        cv2.merge([*np.indices((256, 256), np.uint8)[::-1], np.zeros((256, 256), np.uint8)]), np.ones(2)
    )
    return CropSampler(FULL_BODY, [photo], joints[None], CENTRES, SIDES, Augmentation(zoom=0.1), settings, 0)


@pytest.mark.parametrize("number", range(8))
def test_the_targets_lie_on_their_parts(number):
    sample = sampler()(number)
    origins = sample[dense.IMAGE][:2] / IMAGENET.scale + np.reshape(IMAGENET.mean[:2], (2, 1, 1))
    peaks = sample[dense.PART_TARGETS]
    cells = np.column_stack(np.divmod(peaks.reshape(26, -1).argmax(1), 36)[::-1])
    points = refine(np.log(peaks), cells) * 4 + 1.5
    found = origins[:, *np.rint(points).astype(int).T[::-1]].T
    flipped = np.linalg.det(origins[:, [72, 92], [92, 72]] - origins[:, 72, 72, None]) < 0
    np.testing.assert_allclose(
        found, FULL_BODY.locate_parts(JOINTS[FULL_BODY.mirrored_joints] if flipped else JOINTS), atol=1.5
    )
    x, y = (points[FULL_BODY.edges[:, 0]] // 8).astype(int).T
    types = assign_types(FULL_BODY.offsets(points)[None] / PLAIN.person_size, CENTRES)[0]
    np.testing.assert_array_equal(sample[dense.TYPE_TARGETS][np.arange(50), y, x], types)
    assert (sample[dense.TYPE_TARGETS] >= 0).sum((1, 2)).max() <= 6


def test_a_missing_joint_teaches_nothing():
    joints = JOINTS.copy()
    joints[13] = np.nan  # the top of the head, which is part 0
    sample = sampler(joints, Crops())(0)
    assert (sample[dense.PART_TARGETS] == -1).all((1, 2)).tolist() == [True] + [False] * 25
    assert (sample[dense.TYPE_TARGETS] == -1).all((1, 2)).tolist() == [True] * 2 + [False] * 48


def test_a_sample_depends_on_its_number_alone():
    a, b = sampler(settings=Crops()), sampler(settings=Crops())
    assert not np.array_equal(a(0)[dense.IMAGE], a(5)[dense.IMAGE])
    np.testing.assert_array_equal(a(5)[dense.IMAGE], b(5)[dense.IMAGE])


@pytest.fixture(scope="module")
def blob_finder():
    """A dense net whose every part is the mean blue of a cell."""
    layers = "".join(
        f'layer {{ name: "{name}" type: "Convolution" bottom: "image" top: "{name}" '
        f"convolution_param {{ num_output: {width} kernel_size: {side} stride: {side} bias_term: false }} }}"
        for name, width, side in (("parts", 26, 4), ("types", 100, 8))
    )
    net = parse(
        'layer { name: "in" type: "Input" top: "image" input_param { shape { dim: [1, 3, 16, 16] } } }'
        + layers
    )
    weights = {"parts": [np.zeros((26, 3, 4, 4), "f4")], "types": [np.zeros((100, 3, 8, 8), "f4")]}
    weights["parts"][0][:, 0], weights["types"][0][50:, 0] = 1 / 16, 1
    return dense.DenseScorer(net, weights, FULL_BODY, 2, "onnx")


def maps_of(scorer, photo, flip, neck=None):
    (level,) = Searcher(scorer, None, Search(flip=flip)).levels([photo], neck)
    return level.maps


@pytest.mark.parametrize("width", [40, 41, 42, 43])
@pytest.mark.parametrize("flip", [False, True])
def test_a_cell_is_where_it_says_it_is(blob_finder, width, flip):
    image = np.full((30, width, 3), GREY, np.uint8)
    image[10:14, 18:22] = 255
    maps = maps_of(blob_finder, Photo.of(image, 1), flip)
    y, x = np.unravel_index(maps.unary[5].argmax(), maps.unary[5].shape)
    assert blob_finder.to_pixels(np.array([x, y])).tolist() == [19.5, 11.5]
    assert (maps.unary[5] > -0.6).sum() == 1
    assert np.exp(maps.idpr[:, 1, y, x]).min() > 0.99


def test_the_neck_is_held_to_its_box(blob_finder):
    photo = Photo.of(np.zeros((200, 200, 3), np.uint8), 0.5, (40, 40, 199, 199))
    y, x = np.nonzero(maps_of(blob_finder, photo, False, (80, 96, 120, 104)).unary[NECK] > -100)
    points = photo.restore(blob_finder.to_pixels(np.column_stack([x, y])))
    assert [*points.min(0), *points.max(0)] == pytest.approx([80, 96, 120, 104], abs=4)


def test_a_pedestrians_targets_lie_on_their_parts_and_are_blank_out_of_frame():
    joints = random_pose(np.random.default_rng(0), 0.1) * 110 + (32, 64)
    photo = Photo(
        cv2.merge([*np.indices((128, 64), np.uint8)[::-1], np.zeros((128, 64), np.uint8)]), np.ones(2)
    )
    sizes = {dense.IMAGE: (80, 144), dense.PART_TARGETS: (20, 36), dense.TYPE_TARGETS: (10, 18)}
    upright, frame = Augmentation(angles=1, upright=1, upright_degrees=3), Frame(truncated=1, coarse=0)
    cutter, blank = (
        FrameSampler(FULL_BODY, [photo], joints[None], CENTRES, sizes, upright, PLAIN, 0, frame),
        0,
    )
    for sample in map(cutter, range(8)):
        heights = sample[dense.IMAGE][1] / IMAGENET.scale + IMAGENET.mean[1]
        for name in ("head_top", "neck"):
            peak = sample[dense.PART_TARGETS][FULL_BODY.joint_parts[FULL_BODY.joints.index(name)]]
            row, column = np.unravel_index(peak.argmax(), peak.shape)
            wanted = joints[FULL_BODY.joints.index(name), 1]
            if peak.any():
                assert heights[np.clip(4 * row + 2, 6, 133), 4 * column + 2] == pytest.approx(wanted, abs=3)
            else:
                assert wanted < heights[6, 6:70].max()
        blank += not sample[dense.PART_TARGETS][FULL_BODY.joint_parts[0]].any()
    assert blank  # some lost their ankles


def test_a_dense_net_obeys_its_models_transform(tmp_path):
    """Half the scale and twice the first weights are the same net."""
    shutil.copytree(MODELS / "pedestrian", tmp_path, dirs_exist_ok=True)
    weights = read_weights(tmp_path / COMPRESSED)
    weights["conv1"][0] *= 2
    write_weights(tmp_path / COMPRESSED, weights)
    record = read_pose_model(tmp_path)[1]
    save_record(
        tmp_path, replace(record, transform=Transform(record.transform.mean, record.transform.scale / 2))
    )
    crop = figure_photo(0, 110, (64, 128))[0]
    expected = PoseEstimator("pedestrian", precision="float32")(crop)
    np.testing.assert_allclose(PoseEstimator(tmp_path)(crop), expected, atol=1e-3)
