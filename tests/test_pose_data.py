"""From labelled photos to labelled patches."""

import cv2
import numpy as np
import pytest
from scipy.cluster.vq import kmeans2, vq

from helpers import SHARED, needs_shared
from posebox import parallel
from posebox.datasets import lsp
from posebox.datasets.figures import random_pose
from posebox.formats.database import Database, decode_datum, encode_datum, write_database
from posebox.formats.matlab import read_matrix
from posebox.pose import patches
from posebox.pose.patches import PatchSampler
from posebox.pose.photos import Photo
from posebox.pose.relations import assign_types, learn_types
from posebox.pose.settings import Augmentation, Patches, Types
from posebox.pose.skeleton import FULL_BODY, UPPER_BODY
from posebox.pose.views import draw_angles, hold_out, make_views, person_sizes


def poses(count):
    rng = np.random.default_rng(0)
    return np.array([random_pose(rng, 0.3) for _ in range(count)]) * 150 + 120


def test_the_tree_is_the_papers():
    parents = "0 1 2 3 4 5 6 3 8 9 10 11 12 13 2 15 16 17 18 15 20 21 22 23 24 25"
    assert " ".join(str(parent + 1) for parent in FULL_BODY.parents) == parents
    assert (FULL_BODY.class_starts(11)[-1], FULL_BODY.class_starts(13)[-1]) == (6227, 9699)
    assert (
        " ".join(str(parent + 1) for parent in UPPER_BODY.parents)
        == "0 1 2 3 4 5 6 3 8 9 2 11 12 13 14 11 16 17"
    )
    assert UPPER_BODY.class_starts(11)[-1] == 5259
    assert [*FULL_BODY.mirrored_parts.values()] == [0, 1, *range(14, 26), *range(2, 14)]


@needs_shared
def test_labels_equal_the_published_observer_centric_ones():
    data = lsp.read(SHARED / "data/lsp")
    joints = np.array([person.joints for person in data.train + data.test])
    np.testing.assert_array_equal(
        joints, read_matrix(SHARED / "reference/pose/lsp_joints_oc.mat", "joints").T[..., :2] - 1
    )
    assert (len(data.train), data.test[0].image.name, data.caveat) == (1000, "im1001.jpg", "")
    sizes = person_sizes(FULL_BODY, joints[:1000], 18)
    assert np.percentile(sizes, [5, 50, 95]) == pytest.approx([37.5, 41.7, 49.9], abs=0.3)


def test_every_view_is_observer_centric():
    views = make_views(
        FULL_BODY, lsp.to_observer_centric(poses(6)), np.arange(6), Augmentation(), np.random.default_rng(0)
    )
    seen = views.parts[:, FULL_BODY.joint_parts] @ views.matrix.mT
    assert len(views) == 6 * 80
    assert (np.linalg.det(views.matrix) < 0).mean() == 0.5
    np.testing.assert_array_equal(lsp.to_observer_centric(seen), seen)


def test_angles_go_round_the_circle_or_stay_mostly_upright():
    rng = np.random.default_rng(0)
    assert np.degrees(draw_angles(1, Augmentation(), rng))[0] == pytest.approx(np.arange(-180, 180, 9))
    assert np.degrees(draw_angles(1, Augmentation(angles=15, degrees=35), rng))[0] == pytest.approx(
        np.arange(-35, 36, 5)
    )
    degrees = np.abs(np.degrees(draw_angles(200, Augmentation(upright=0.8), rng)))
    assert (degrees > 90).mean() == pytest.approx(0.1, abs=0.02)


def test_no_photo_is_in_both_splits():
    train, validation = hold_out(50, 0.1, np.random.default_rng(0))
    assert (len(validation), sorted([*train, *validation])) == (5, list(range(50)))


def test_types_find_planted_clusters():
    rng = np.random.default_rng(0)
    centres, planted = rng.normal(0, 10, (2, 4, 2)), rng.integers(4, size=(300, 2))
    offsets = centres[np.arange(2), planted] + rng.normal(0, 0.1, (300, 2, 2))
    learnt = learn_types(offsets, Types(4, 5), rng)
    np.testing.assert_allclose(
        learnt[np.arange(2), assign_types(offsets, learnt)], centres[np.arange(2), planted], atol=0.1
    )


@pytest.mark.parametrize("threads", [1, 3])
def test_types_are_scipys_best_start_on_any_number_of_threads(monkeypatch, threads):
    monkeypatch.setattr(parallel, "cores", lambda: threads)
    offsets = np.random.default_rng(0).normal(size=(700, 4, 2))
    offsets[::7, 1] = np.nan
    rng = np.random.default_rng(1)
    for edge, learnt in enumerate(learn_types(offsets, Types(6, 3), np.random.default_rng(1))):
        points = offsets[np.isfinite(offsets[:, edge, 0]), edge]
        starts = [kmeans2(points, 6, 25, minit="++", seed=rng)[0] for _ in range(3)]
        distances = [np.square(vq(points, centres)[1]).sum() for centres in starts]
        np.testing.assert_allclose(learnt, starts[np.argmin(distances)], atol=1e-12)


def test_patches_are_the_same_from_one_process_or_several(monkeypatch, tmp_path):
    monkeypatch.setattr(patches, "_BLOCK", 50)
    monkeypatch.setattr(patches, "_WORTH_PROCESSES", 0)
    photo = Photo(np.random.default_rng(0).integers(256, size=(256, 256, 3), dtype=np.uint8), np.ones(2))
    settings = Patches(background=0.2, background_from_photos=0.5, shift=1, lighting=0.2)
    written = []
    for cores in (1, 2):
        monkeypatch.setattr(parallel, "cores", lambda count=cores: count)
        rng = np.random.default_rng(0)
        views = make_views(FULL_BODY, poses(1), np.arange(1), Augmentation(angles=4), rng)
        labels = 1 + np.arange(8 * 26).reshape(8, 26)
        sampler = PatchSampler([photo], views, labels, [photo.pixels[::2]], 12, settings, rng)
        patches.write_patches(tmp_path / str(cores), sampler, 260)
        database = Database.open(tmp_path / str(cores))
        written.append([database[index] for index in range(len(database))])
    assert len(set(written[0])) == 260
    assert written[0] == written[1]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["1", "2"]


def test_a_batch_of_datums_equals_the_arrays_that_were_written(monkeypatch, tmp_path):
    monkeypatch.setattr("posebox.formats.database._COMMIT_BYTES", 1 << 16)  # many transactions
    arrays = np.random.default_rng(0).integers(256, size=(200, 3, 20, 30), dtype=np.uint8)
    others = [arrays[0, :, :5], arrays[0].astype(np.float32)]
    write_database(tmp_path / "db", map(encode_datum, [*arrays, *others], range(202)))
    database = Database.open(tmp_path / "db")
    indices = [*range(150, 200), *range(150)]
    pixels, labels = database.read_pixels(indices)
    np.testing.assert_array_equal(pixels, arrays[indices])
    assert labels.tolist() == indices
    assert database.read_pixels([0, 200]) is None
    assert database.read_pixels([201]) is None


@pytest.mark.parametrize("scenes", [[], [np.full((50, 50, 3), 9, np.uint8)]], ids=["photos", "scenes"])
def test_a_patch_is_centred_on_its_part_and_background_on_none(scenes):
    """The photo's blue and green are its x and y, so a patch's centre says where it was cut."""
    rng, joints = np.random.default_rng(0), poses(1)
    photo = cv2.merge([*np.indices((256, 256), np.uint8)[::-1], np.zeros((256, 256), np.uint8)])
    views = make_views(FULL_BODY, joints, np.arange(1), Augmentation(angles=4, zoom=0.1), rng)
    labels = 1 + np.arange(8 * 26).reshape(8, 26)
    sampler = PatchSampler(
        [Photo(photo, np.ones(2))], views, labels, scenes, 37, Patches(background=0.2), rng
    )
    (cuts,) = sampler.plan(10**6)
    cut = list(map(decode_datum, patches.cut_patches(sampler.images, cuts)))
    order = [label for _, label in cut if label]
    assert sorted(order) == labels.ravel().tolist() != order
    assert len(cut) == 260
    for patch, label in cut:
        centre = patch[:2, 18, 18]
        if label:
            assert centre == pytest.approx(views.parts.reshape(-1, 2)[label - 1], abs=0.6)
        elif scenes:
            assert (patch == 9).all()
        else:
            assert np.linalg.norm(views.parts[0] - centre, axis=1).min() > 10
