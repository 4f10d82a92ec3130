"""The detector's targets, its search of photos of any size, and its scores, with no trained net."""

import cv2
import numpy as np
import pytest

from posebox import Detector
from posebox.datasets import inria_people
from posebox.datasets.records import Mixture, Scene
from posebox.formats.colours import IMAGENET
from posebox.formats.images import write_image
from posebox.people import heads
from posebox.people.boxes import merge, overlaps, to_corners
from posebox.people.evaluation import Truth, average_precisions
from posebox.people.sampler import MosaicSampler
from posebox.people.settings import Detection, Mosaics

STRIDES = (8, 16, 32)
NONE = np.empty((0, 4))


def white_boxes(image):
    """The corners of each white blob in a net's input."""
    mask = (image[0] / IMAGENET.scale + IMAGENET.mean[0] > 180).astype(np.uint8)
    return to_corners(cv2.connectedComponentsWithStats(mask)[2][1:, :4])


class PerfectNet:
    """Gives the targets of the white rectangles that it is shown, if they are of sizes that a net could learn."""

    def __init__(self):
        self.sizes = []

    def forward(self, blobs, image):
        size = image.shape[:1:-1]
        self.sizes.append(size)
        boxes = white_boxes(image[0])
        lengths = (boxes[:, 2:] - boxes[:, :2]).max(1)
        cells = heads.Cells.over(size, STRIDES)
        targets = cells.targets(
            boxes[(lengths >= 18) & (lengths < 480)], NONE, np.zeros(len(cells.strides), bool)
        )
        return {
            heads.SCORES: targets[heads.SCORE_TARGETS][None],
            heads.SIDES: targets[heads.SIDE_TARGETS][None],
        }


@pytest.fixture
def detector():
    detector = Detector.__new__(Detector)
    detector.settings, detector.threshold = Detection(), 0.5
    detector._transform, detector._strides, detector._net = IMAGENET, STRIDES, PerfectNet()
    return detector


@pytest.mark.parametrize("size", [(90, 200), (640, 480), (1920, 1080), (3000, 4000), (9000, 700)])
def test_everyone_from_40_pixels_up_is_found_once_in_a_photo_of_any_size(detector, size):
    rng = np.random.default_rng(size)
    image = np.zeros((size[1], size[0], 3), np.uint8)
    placed = NONE
    for height in np.geomspace(0.9 * size[1], 40, 60):
        box_size = np.minimum([0.4 * height, height], np.multiply(size, 0.9))
        corner = rng.uniform(0, size - box_size)
        box = np.concatenate([corner, corner + box_size]).round()
        room = box + np.array([-1, -1, 1, 1]) * (0.02 * max(size) + 4)
        if not overlaps(room[None], placed).any():
            placed = np.vstack([placed, box])
            left, top, right, bottom = box.astype(int)
            image[top:bottom, left:right] = 255
    (found,) = detector([image])
    fits = overlaps(to_corners(found), placed)
    assert len(found) == len(placed)
    assert fits.max(0).min() > 0.75
    assert max(map(max, detector._net.sizes)) <= 800
    assert (len(detector._net.sizes) == 1) == (max(size) <= 640)


def test_a_mosaics_boxes_are_those_of_its_pixels(tmp_path):
    image = np.zeros((300, 400, 3), np.uint8)
    image[60:260, 120:200] = 255
    write_image(tmp_path / "a.png", image)
    scenes = Mixture({"a": [Scene(tmp_path / "a.png", np.array([[120.0, 60, 200, 260]]), NONE)]}, {"a": 1})
    sampler = MosaicSampler(scenes, (320, 320), STRIDES, Mosaics(grids=(1, 0, 0), lighting=0, blur=0), 0)
    for number in range(12):
        sample = sampler(number)
        taught = np.flatnonzero(sample[heads.SCORE_TARGETS][0] > 0.5)
        boxes = heads.Cells.over((320, 320), STRIDES).to_boxes(sample[heads.SIDE_TARGETS], taught)
        assert (
            len(taught)
            or (sample[heads.SCORE_TARGETS] == heads.IGNORED).any()
            or not len(white_boxes(sample["image"]))
        )
        for box in boxes:
            np.testing.assert_allclose(box, white_boxes(sample["image"])[0], atol=1.5)


def test_merging_keeps_the_boxes_that_opencv_keeps():
    rng = np.random.default_rng(0)
    sized = np.c_[rng.uniform(0, 200, (150, 2)), rng.uniform(30, 60, (150, 2))]
    scores = rng.random(150)
    kept = cv2.dnn.NMSBoxes(sized.tolist(), scores.tolist(), 0, 0.4)
    np.testing.assert_array_equal(merge(to_corners(sized), scores, 0.4)[:, 4], scores[kept])


def test_average_precision_by_hand():
    people = np.array([[0.0, 0, 10, 30], [50, 0, 60, 30]])
    doubtful = np.array([[100.0, 0, 110, 30]])
    found = np.array([[*people[0], 0.9], [*doubtful[0], 0.8], [200, 0, 210, 30, 0.7], [*people[1], 0.6]])
    expected = 100 * (51 + 50 * 2 / 3) / 101  # precision is 1 up to half the recall, and then 2 in 3
    assert average_precisions([found], [Truth(people, doubtful)])["AP50"] == pytest.approx(expected)
    assert average_precisions([np.empty((0, 5))], [Truth(people, doubtful)])["AP50"] == 0


def test_inrias_own_annotations_are_read(tmp_path):
    for name in ("Train/pos/crop001001.png", "Test/pos/person_1.png"):
        write_image(tmp_path / name, np.zeros((9, 9, 3), np.uint8))
    (tmp_path / "Test/annotations").mkdir()
    line = 'Bounding box for object 1 "PASperson" (Xmin, Ymin) - (Xmax, Ymax) : (25, 15) - (99, 294)\r\n'
    (tmp_path / "Test/annotations/person_1.txt").write_bytes(f"# Rhône-Alpes\r\n{line}".encode("latin-1"))
    splits = inria_people.read(tmp_path)
    assert splits.test[0].boxes.tolist() == [[24, 14, 99, 294]]
    assert splits.validation[0].image == tmp_path / "Train/pos/crop001001.png"
