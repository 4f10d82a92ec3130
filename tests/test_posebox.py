"""The PoseBox, and the triplets made from it."""

import cv2
import numpy as np
import pytest

from posebox.datasets.lsp import JOINTS
from posebox.reid.box import CANVAS, LAYOUTS, make_posebox
from posebox.reid.fusion_inputs import InputMaker, mirror_confidence, training_order
from posebox.reid.settings import PoseBox

# A person in a 184 x 368 crop, with one arm held out. The sides are the image's.
LEFT = {
    "shoulder": (62, 70),
    "elbow": (30, 100),
    "wrist": (15, 160),
    "hip": (72, 180),
    "knee": (60, 260),
    "ankle": (55, 340),
}
RIGHT = {
    "shoulder": (122, 70),
    "elbow": (165, 72),
    "wrist": (170, 130),
    "hip": (112, 180),
    "knee": (125, 260),
    "ankle": (140, 340),
}
POINTS = {f"right_{k}": v for k, v in LEFT.items()} | {f"left_{k}": v for k, v in RIGHT.items()}
KEYPOINTS = np.array([(*(POINTS | {"neck": (92, 60), "head_top": (92, 10)})[name], 0.9) for name in JOINTS])
RAMPS = cv2.merge([*(np.indices((368, 184))[::-1] // 2).astype(np.uint8), np.full((368, 184), 255, np.uint8)])


def posebox(keypoints=KEYPOINTS, kind=2, seed=0, image=RAMPS):
    return make_posebox(image, keypoints, (CANVAS, CANVAS), PoseBox(kind), np.random.default_rng(seed))


@pytest.mark.parametrize("kind, parts", [(1, 5), (2, 9), (3, 10)])
def test_each_limb_runs_down_its_tile(kind, parts):
    """The image's blue and green are half its x and y, so each pixel says where it came from."""
    origins, cover = posebox(kind=kind)[..., :2] * 2.0, np.zeros((CANVAS, CANVAS), int)
    ends = {
        "upper_arm": ("shoulder", "elbow"),
        "lower_arm": ("elbow", "wrist"),
        "upper_leg": ("hip", "knee"),
        "lower_leg": ("knee", "ankle"),
    }
    assert len(LAYOUTS[kind]) == parts
    for part, (left, top, right, bottom) in LAYOUTS[kind].items():
        cover[top:bottom, left:right] += 1
        side, _, limb = part.partition("_")
        for joint, row in zip(ends.get(limb, ()), (top, bottom - 1), strict=False):
            assert origins[row, left:right].mean(0) == pytest.approx(
                {"left": LEFT, "right": RIGHT}[side][joint], abs=1.5
            )
            width = np.linalg.norm(origins[row, left] - origins[row, right - 1])
            assert width == pytest.approx(20 if "arm" in limb else 30, abs=2.5)
    assert cover.max() == 1
    assert cover[32 if kind == 3 else 0 :].all()


def test_the_torso_has_the_releases_margins():
    origins = posebox()[[0, 0, 111, 111], [40, 183, 183, 40], :2] * 2.0
    np.testing.assert_allclose(origins, [(57, 65), (127, 65), (122, 180), (62, 190)], atol=1.5)


def test_which_way_a_person_faces_makes_no_difference():
    np.testing.assert_array_equal(posebox(mirror_confidence(KEYPOINTS)), posebox())


def test_only_an_unsure_part_is_disturbed_and_by_its_seed():
    unsure = KEYPOINTS.copy()
    unsure[:2, 2] = 0.3  # an ankle and a knee
    changed = (posebox(unsure) != posebox()).any(2)
    assert changed[168:, :112].mean() > 0.5
    assert changed.sum() == changed[168:, :112].sum()
    assert (posebox(unsure) == posebox(unsure)).all()
    assert (posebox(unsure) != posebox(unsure, seed=1)).any()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(30))
def test_a_degenerate_pose_gives_a_finite_triplet(seed):
    rng = np.random.default_rng(seed)
    values = rng.choice([0, 1, 30, 30.2, -1e9, 1e30, np.nan, np.inf], rng.integers(1, 5))
    image = np.full((*rng.choice([1, 2, 64, 128], 2), 3), 200, np.uint8)
    pixels, confidence = InputMaker((64, 128), PoseBox(1 + seed % 3), 0)(image, rng.choice(values, (14, 3)))
    assert (pixels.shape, pixels.max()) == ((128, 64, 6), 200)
    assert ((confidence >= 0) & (confidence <= 1)).all()


def test_two_epochs_show_each_crop_both_ways():
    order = training_order(20, 99, np.random.default_rng(0))
    assert sorted(order) == [(crop, mirrored) for crop in range(20) for mirrored in (False, True)]
    assert sorted(crop for crop, _ in order[:20]) == list(range(20))
