"""A user's own sets: how their folders and files are read, and who is held out."""

import json
import logging

import pytest

from posebox import PoseboxError
from posebox.datasets import own, own_crops
from posebox.formats.files import write_text

PEOPLE = ["ann", "bob", "cy", "di", "ed", "flo"]


def lay_out(root, pattern, people=PEOPLE, cameras=("door", "hall")):
    """Two crops of each person from each camera. Each file holds its true person and camera."""
    for number, person in enumerate(people, 1):
        for index, camera in enumerate(cameras, 1):
            for shot in range(2):
                name = pattern.format(person=person, camera=camera, p=number, c=index, shot=shot)
                write_text(root / name, f"{person} {camera}")
    return root


def people_of(crops):
    return {crop.person for crop in crops}


@pytest.mark.parametrize(
    "pattern",
    [
        "{person}/{camera}/{shot}.jpg",
        "{person}/{p:04d}_c{c}s1_{shot}.jpg",
        "{p:04d}_c{c}s1_{shot}.jpg",
        "cam{c}/{person}/{shot}.jpg",
        "Camera {camera}/{p}/{shot}.jpg",
        "{camera}/person{p:03d}/{shot}.jpg",
        "{camera}/{p:04d}_c{c}s1_{shot}.jpg",
    ],
)
def test_each_layout_gives_the_true_people_and_cameras(tmp_path, pattern):
    lay_out(tmp_path, pattern)
    write_text(tmp_path / "output/own-reid/fast/runs/eval-0123456789ab/best.jpg", "ours")
    data = own_crops.read(tmp_path, 0.3)
    crops = data.train + data.gallery
    truth = [crop.image.read_text().split() for crop in crops]
    assert len(crops) == 24
    assert len({(crop.identity, person) for crop, (person, _) in zip(crops, truth, strict=True)}) == 6
    assert len({(crop.camera, camera) for crop, (_, camera) in zip(crops, truth, strict=True)}) == 2
    assert (len({crop.identity for crop in crops}), len({crop.camera for crop in crops})) == (6, 2)


@pytest.mark.parametrize("pattern", ["{camera}/{person}/{shot}.jpg", "cam{c}/{person}_{shot}.jpg"])
def test_folders_that_only_look_like_cameras_are_refused(tmp_path, pattern):
    lay_out(tmp_path, pattern, cameras=["door", "hall", "lift", "yard"])
    with pytest.raises(PoseboxError, match="look like cameras"):
        own_crops.read(tmp_path, 0.3)


def test_identity_0000_is_a_person_unless_it_is_a_heap_of_distractors(tmp_path, caplog):
    lay_out(tmp_path, "{person}_c{c}_{shot}.jpg", [f"{number:04d}" for number in range(6)])
    for extra, is_person in ((0, True), (50, False)):
        for shot in range(extra):
            write_text(tmp_path / f"0000_c3_{shot}.jpg", "")
        caplog.clear()
        with caplog.at_level(logging.WARNING):
            data = own_crops.read(tmp_path, 0.3)
        assert "distractors" in caplog.text
        assert ("0000" in people_of(data.train + data.gallery)) == is_person


def test_adding_people_moves_nobody_between_the_splits(tmp_path):
    names = [f"Person {letter}{number}" for letter in "ABC" for number in range(20)]
    before = own_crops.read(lay_out(tmp_path, "{person}/{camera}/{shot}.jpg", names[::2]), 0.3)
    after = own_crops.read(lay_out(tmp_path, "{person}/{camera}/{shot}.jpg", names), 0.3)
    assert people_of(before.train) < people_of(after.train)
    assert people_of(before.gallery) < people_of(after.gallery)
    assert people_of(after.train) == set(names) - people_of(after.gallery)
    assert 10 <= len(people_of(after.gallery)) <= 26


@pytest.mark.parametrize("held_out", [0.01, 0.99])
def test_a_small_set_still_has_two_people_in_each_split(tmp_path, held_out):
    data = own_crops.read(lay_out(tmp_path, "{person}/{camera}/{shot}.jpg", PEOPLE[:4]), held_out)
    assert len(people_of(data.train)) == len(people_of(data.query)) == 2


def own_people(tmp_path, content):
    write_text(tmp_path / "images/a.jpg", "")
    write_text(tmp_path / "l.json", json.dumps(content))
    return own.read(tmp_path / "l.json", tmp_path, ["left_hip", "neck"])


def labelled(keypoints):
    return {
        "images": [{"id": "7", "file_name": "C:\\Labelling\\a.jpg"}],
        "categories": [{"id": 0, "keypoints": ["Neck", "LHip"]}],
        "annotations": [{"image_id": 7, "category_id": 0, "keypoints": keypoints}],
    }


def test_own_joints_are_read_by_the_same_rules_as_other_files(tmp_path):
    (person,) = own_people(tmp_path, labelled([10, 20, 2, 30, 40, 1]))
    assert (person.image, person.joints.tolist()) == (tmp_path / "images/a.jpg", [[30, 40], [10, 20]])
    with pytest.raises(PoseboxError, match="must be in pixels"):
        own_people(tmp_path, labelled([0.1, 0.2, 2, 0.3, 0.4, 1]))
    with pytest.raises(PoseboxError, match="it is a list, with no images, annotations or categories"):
        own_people(tmp_path, [{"image": "a.jpg", "joints": [[5, 5]]}])
