"""Other tools' boxes: their formats, which are people's, and which image each belongs to."""

import json
from pathlib import Path

import pytest

from posebox import PoseboxError
from posebox.formats.boxes import read_boxes
from posebox.formats.files import write_text
from posebox.formats.matching import match_images

PERSON = [30, 40, 64, 128]
CAR = [180, 110, 100, 60]
YOLO_PERSON = "0.155 0.52 0.16 0.64"  # in an image of 400 x 200
YOLO_CAR = "0.575 0.7 0.25 0.3"


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    (tmp_path / "a/b/c").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "a/b/c")


def read(files, images=("000001.png",), given="", **options):
    for name, content in files.items():
        write_text(Path(name), content if isinstance(content, str) else json.dumps(content))
    return read_boxes(Path(given or next(iter(files))), {name: Path(name) for name in images}, **options)


def pixels(boxes):
    return {name: [box.in_pixels(400, 200) for box in each] for name, each in boxes.by_image.items()}


def detection(box, category=1, **more):
    return {"image_id": 1, "category_id": category, "bbox": box} | more


def coco(names, *rows):
    categories = [{"id": number, "name": name} for number, name in enumerate(names)]
    return {"images": [{"id": 1, "file_name": "000001.png"}], "categories": categories, "annotations": rows}


FILES = {
    "named": {"d.json": coco(["street", "car", "Pedestrians"], detection(CAR), detection(PERSON, 2))},
    "named from 0": {"d.json": coco(["person", "bicycle"], detection(CAR), detection(PERSON, 0))},
    "a crowd": {"d.json": coco(["car", "person"], detection(CAR, iscrowd=1), detection(PERSON))},
    "text ids": {"d.json": coco(["car", "person"], detection(PERSON, "1", image_id="1"))},
    "results": {"d.json": [detection(CAR, 3), detection(PERSON), detection(CAR, score=0.05)]},
    "results from 0": {"d.json": [detection(CAR), detection(PERSON, 0)]},
    "results with names": {"d.json": [detection(CAR, category_name="car"), detection(PERSON, 7, category_name="man")]},
    "padded id": {"d.json": [detection(PERSON, image_id="0001")]},
    "AlphaPose": {"d.json": [{"image_id": "000001.png", "category_id": 1, "box": PERSON, "score": 2.8}]},
    "Detectron2": {"d.json": [detection([30, 40, 94, 168], 0, bbox_mode=0)]},
    "CSV with corners": {"d.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\n000001.png,400,200,person,30,40,94,168\n000001.png,400,200,car,1,2,3,4"},
    "CSV with scores": {"d.txt": "File Name\tx\ty\tw\th\tConfidence\n000001.png\t30\t40\t64\t128\t0,9\n000001.png\t1\t2\t3\t4\t0,1"},
    "YOLO": {"000001.txt": f"\ufeff2 {YOLO_CAR}\r\n0 {YOLO_PERSON} 0.9\r\n0 {YOLO_CAR} 0.1\r\n\r\n"},
    "YOLO with joints": {"000001.txt": f"0 {YOLO_PERSON}{' 0.5 0.5 2' * 17}"},
    "YOLO with a list": {"000001.txt": f"0 {YOLO_CAR}\n1 {YOLO_PERSON}", "classes.txt": "car\nperson\n"},
    "YOLO with YAML": {"labels/val/000001.txt": f"0 {YOLO_CAR}\n1 {YOLO_PERSON}", "data.yaml": "nc: 2\nnames: [car, person]"},
    "MOT's detections": {"det.txt": "1,-1,30,40,64,128,0.9,-1,-1,-1\n1,-1,1,2,3,4,-0.2,-1,-1,-1\n2,-1,1,2,3,4,1,-1,-1,-1"},
    "MOT with decimal commas": {"det.txt": '"1";-1;30,0;40;64;128;0,9'},
    "numbers as text": {"d.json": [detection([*map(str, PERSON)], "1", score="0.9", iscrowd="0"), detection(CAR, score="0.1")]},
    "CSV with more names": {"d.csv": "path,file_name,x,y,width,height,left\nelsewhere,000001.png,30,40,64,128,no"},
    "MOT's tracks": {"res.txt": "1 7 30 40 64 128 -1 -1 -1 -1"},
    "MOT's truth": {"gt.txt": "1,1,30,40,64,128,1,1,0.2\n1,2,1,2,3,4,1,3,1\n1,3,1,2,3,4,0,1,1"},
}  # fmt: skip


@pytest.mark.parametrize("kind", FILES)
def test_each_tools_file_gives_the_one_person(kind):
    assert pixels(read(FILES[kind])) == {"000001.png": [PERSON]}


def test_a_folder_of_yolos_labels_keeps_its_splits_apart():
    files = {"set/labels/train/a.txt": f"0 {YOLO_CAR}", "set/labels/val/a.txt": f"0 {YOLO_PERSON}"}
    files["set/train.txt"] = "images/train/a.jpg"
    for given in ("set", "set/labels"):
        boxes = read(files, ["set/images/val/a.jpg"], given)
        assert pixels(boxes) == {"set/images/val/a.jpg": [PERSON]}
        assert boxes.notes[0].startswith("1 row(s)")


def test_mots_first_frame_is_the_image_numbered_0_if_there_is_one():
    boxes = read({"det.txt": "1,-1,30,40,64,128,1"}, ["frame_000000.png", "frame_000001.png"])
    assert list(boxes.by_image) == ["frame_000000.png"]


def test_categories_that_cannot_be_told_are_listed_and_can_be_named():
    files = {
        "d.json": coco(
            ["ball", "referee", "keeper"], detection(CAR, 0), detection(PERSON), detection(PERSON, 2)
        )
    }
    with pytest.raises(
        PoseboxError, match=r"0 'ball' \(1\), 1 'referee' \(1\), 2 'keeper' \(1\).*--category"
    ):
        read(files)
    assert pixels(read(files, categories=["Referee", "2"])) == {"000001.png": [PERSON, PERSON]}


@pytest.mark.parametrize(
    "files, message",
    [
        ({"d.json": [detection(CAR, 2), detection(CAR, 3)]}, r"cannot be told.* 2 \(1\), 3 \(1\)"),
        (
            {
                "d.json": {
                    "categories": [{"id": 1, "name": "person"}],
                    "annotations": [detection(PERSON, 0), detection(CAR)],
                }
            },
            "--category",
        ),
        ({"det.txt": "1,-1,n/a,2,3,4,1"}, "det.txt:1: 'n/a' is not a number"),
        ({"000001.txt": f"1 {YOLO_CAR}"}, "cannot be told"),
        ({"000001.txt": "0 30 40 64 128"}, r"txt:1: .* shares of the image"),
        ({"000001.txt": "0 0.1 0.1 0.5 0.1 0.5 0.6 0.1 0.6"}, "a line of YOLO's must be"),
        ({"d.json": [detection([0.1, 0.2, 0.3, 0.4])]}, "must be in pixels"),
        ({"d.json": [detection(PERSON, score=0.1)]}, "1 box.* under 0.3"),
        (
            {"d.json": {"annotations": [detection(PERSON, image_id=[1])]}},
            r"annotations\[0\].image_id must be",
        ),
        ({"d.json": {"shapes": []}}, "Its keys are shapes"),
        ({"d.json": '[{"image_id": 1'}, "cut short or is not JSON, at line 1"),
        ({"d.csv": "file_name;x;y;width;height\n1;1,5;2;3;1.400"}, r"d\.csv:2: .* decimals or thousands"),
    ],
)
def test_what_would_be_misread_is_refused(files, message):
    with pytest.raises(PoseboxError, match=message):
        read(files)


def test_an_empty_box_costs_only_itself():
    boxes = read({"d.json": [detection([5, 5, 0, 9]), detection(None), detection([1, 2]), detection(PERSON)]})
    assert pixels(boxes) == {"000001.png": [PERSON]}
    assert [error.split(": ")[1] for error in boxes.errors] == ["entry 1", "entry 2", "entry 3"]


@pytest.mark.parametrize(
    "names, images, expected",
    [
        ([139, "000139", "x_139", "x_139.jpg", "X_139.JPG", "./x_139.jpg"], ["x_139.jpg"], [[0]] * 6),
        (["c:d.jpg", "a\\b.jpg"], ["c:d.jpg", "a\\b.jpg"], [[0], [1]]),
        ([7], ["IMG_7.jpg", "0007.jpg"], [[1]]),
        (["Zoë\N{NO-BREAK SPACE}1.jpg"], ["Zoe\N{COMBINING DIAERESIS} 1.jpg"], [[0]]),
        (["cam2\\1.jpg", "cam1/1.jpg"], ["cam1/1.jpg", "cam2/1.jpg"], [[1], [0]]),
        (["1.jpg"], ["cam1/1.jpg", "1.jpg"], [[1]]),
        # Another folder's image is not this one.
        (["cam2/1.jpg"], ["cam1/1.jpg"], [None]),
        (["/data/cam2/1.jpg"], ["cam1/1.jpg"], [None]),
        (["left/1.jpg"], ["right/1.jpg"], [None]),
        (["day2/cam1/1.jpg"], ["day1/cam1/1.jpg"], [None]),
        (["/data/door/1.jpg", "/data/hall/2.jpg"], ["hall/1.jpg", "hall/2.jpg"], [None, [1]]),
        (["/data/door/1.jpg", "/data/hall/1.jpg"], ["photos/1.jpg"], [None, None]),
        # But images are moved, and their folder renamed.
        (["C:\\Users\\me\\holiday\\1.jpg"], ["in/1.jpg"], [[0]]),
        (["images/1.jpg"], ["in/1.jpg"], [[0]]),
        (["/old/cam1/1.jpg", "/old/cam2/1.jpg"], ["cam1/1.jpg", "cam2/1.jpg"], [[0], [1]]),
    ],
)
def test_which_image_a_name_means(names, images, expected):
    matches = match_images(names, [*map(Path, images)], Path("d.json"))
    assert [matches.get(name) for name in names] == expected


def test_a_name_that_fits_two_images_is_refused_unless_they_are_copies():
    images = [Path("cam1/1.jpg"), Path("cam2/1.jpg")]
    for image in images:
        write_text(image, "the same")
    assert match_images(["1.jpg"], images, Path("d.json")) == {"1.jpg": [0, 1]}
    write_text(images[1], "another")
    with pytest.raises(PoseboxError, match=r"'1\.jpg' could be cam1/1\.jpg or cam2/1\.jpg"):
        match_images(["1.jpg"], images, Path("d.json"))


def test_boxes_in_videos_keep_their_frames(tmp_path):
    files = {name: tmp_path / name for name in ("a.mp4", "b.mov", "0001.jpg")}
    for name, text in {
        "mot/a.det.txt": "1,-1,5,6,7,8,0.9,-1,-1,-1\n40,-1,1,2,3,4,0.9,-1,-1,-1\n90,-1,1,2,3,4,0.9,-1,-1,-1\n",
        "mot/b.mov.txt": "3,-1,5,6,7,8,0.9,-1,-1,-1\n",
        "det.txt": "1,-1,5,6,7,8,0.9,-1,-1,-1\n",
        "boxes.csv": "file_name,Frame,x,y,width,height\na.mp4,12.0,5,6,7,8\nb.mov,,5,6,7,8\n0001.jpg,,5,6,7,8\n",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    def frames(name):
        boxes = read_boxes(tmp_path / name, files)
        return {image: [box.frame for box in each] for image, each in boxes.by_image.items()}, boxes.errors

    assert frames("mot") == ({"a.mp4": [0, 39, 89], "b.mov": [2]}, [])
    assert frames("mot/a.det.txt") == ({"a.mp4": [0, 39, 89]}, [])
    assert frames("det.txt") == ({"0001.jpg": [None]}, [])  # its frames are among the images
    found, (error,) = frames("boxes.csv")
    assert found == {"a.mp4": [12], "0001.jpg": [None]}
    assert "boxes.csv:3: this box is in the video b.mov, so it needs a frame" in error
