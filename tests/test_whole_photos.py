"""`estimate`, `embed` and `search` on whole photos and on video, with models that the demo once trained."""

import csv
import json
import shutil
import sys

import h5py
import motmetrics
import numpy as np
import onnxruntime
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import posebox
from helpers import ROOT, command, run
from posebox import Detector, Embedder, PoseboxError, PoseEstimator
from posebox.datasets import demo_scenes, footage, lsp
from posebox.datasets.figures import Figure, Outfit, draw_backdrop, draw_figure, draw_scene, random_pose
from posebox.datasets.mixing import box_round
from posebox.formats import joints as joint_names
from posebox.formats.colours import IMAGENET
from posebox.formats.images import write_image
from posebox.formats.video import Video
from posebox.people.boxes import overlaps, to_corners, to_sized
from posebox.reid import following, same


class Models:
    def __init__(self, folder):
        self.people, self.body, self.reid = (
            ROOT / "tests/demo_models" / name for name in ("people", "body", "reid")
        )
        self.video = folder / demo_scenes.VIDEO
        self.query = folder / demo_scenes.QUERY
        self.labels = folder / demo_scenes.VIDEO_LABELS
        self.used = folder / "used"
        self.posing = ("--model", self.body, "--detector", self.people)
        self.matching = ("--model", self.reid, "--detector", self.people)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    models = Models(tmp_path_factory.mktemp("scenes"))
    demo_scenes.write_scenes(models.video.parent, 240, np.random.default_rng(0))
    command("estimate", models.video, "--out", models.used, *models.posing)
    command("search", models.query, "--gallery", models.video, "--out", models.used, *models.matching)
    return models


@pytest.fixture(scope="module")
def estimator(models):
    return PoseEstimator(models.body, detector=models.people)


def outfit(shirt, trousers):
    return Outfit([105, 150, 205], [20, 20, 20], shirt, shirt, trousers, True, False)


OUTFITS = [
    outfit([30, 30, 230], [200, 60, 20]),
    outfit([40, 220, 40], [30, 30, 30]),
    outfit([20, 230, 240], [230, 230, 230]),
]


def scene(count=3, seed=1):
    """A photo of some people from left to right, of whom the second is the largest; and their joints."""
    rng = np.random.default_rng(seed)
    places = [(88, (60, 100)), (118, (160, 100)), (84, (262, 96))][:count]
    figures = [
        Figure(random_pose(rng, 0.15) * tall + at, tall, OUTFITS[n]) for n, (tall, at) in enumerate(places)
    ]
    backdrop = draw_backdrop((320, 200), rng) if count else np.full((400, 640, 3), 130, np.uint8)
    return draw_scene(figures, backdrop, rng), [figure.joints for figure in figures]


def crop(person):
    rng = np.random.default_rng(5)
    return draw_figure(random_pose(rng, 0.1) * 110 + (32, 64), 110, OUTFITS[person], (64, 128), rng)


def ranks(folder):
    return list(csv.DictReader((folder / "ranks.csv").read_text(encoding="utf-8-sig").splitlines()))


def test_the_api_finds_everyone_and_gives_the_main_person(models, estimator):
    image, joints = scene()
    people = estimator.people(image)
    assert len(people) == 3
    for person, truth in zip(people, joints, strict=True):
        assert np.median(np.linalg.norm(person.keypoints[:14, :2] - truth, axis=1)) < 5
        assert not person.keypoints[14:, 2].any()  # the figures have no faces to learn from
    main, nobody = estimator([image, scene(0)[0]])
    np.testing.assert_allclose(main, people[1].keypoints, atol=1e-3)
    assert nobody.shape == (19, 3)
    assert not nobody.any()
    (boxes,) = Detector(models.people)(image)
    assert estimator(image, boxes).shape == (len(boxes), 19, 3)
    assert estimator(image, []).shape == (0, 19, 3)
    drawn = estimator.draw(image)
    assert drawn.shape == image.shape
    assert (drawn != image).any()
    assert posebox.__version__.count(".") == 2
    with pytest.raises(PoseboxError, match="boxes must be N x 4"):
        estimator(image, [[1, 2, 3]])


def test_the_embedder_takes_bodys_joints_whichever_way_the_person_faces(models, estimator):
    pixels = crop(0)
    keypoints = estimator(pixels, [[0, 0, 64, 128]])
    embedder = Embedder(models.reid)
    expected = embedder(pixels, keypoints[:, :14])
    np.testing.assert_array_equal(embedder(pixels, keypoints), expected)
    np.testing.assert_array_equal(
        embedder(pixels, keypoints[:, estimator.skeleton.mirrored_joints]), expected
    )


def test_estimate_writes_an_entry_for_each_person_that_pycocotools_scores(models, tmp_path):
    image, joints = scene()
    write_image(tmp_path / "in/000007.png", image)
    write_image(tmp_path / "in/000008.png", scene(0)[0])
    said = command("estimate", tmp_path / "in", "--out", tmp_path / "out", "--coco", *models.posing)
    assert "3 pose(s); nobody in 1 photo(s)" in said
    entries = json.loads((tmp_path / "out/poses.json").read_text())
    assert {(each["sides"], each["found"], tuple(each["joint_names"])) for each in entries} == {
        ("person", True, joint_names.BODY)
    }
    assert all(0.5 <= each["box_score"] <= 1 for each in entries)

    truth = COCO(tmp_path / "out/coco_images.json")
    for number, pose in enumerate(joints, 1):
        named = dict(zip(lsp.JOINTS, pose.tolist(), strict=True))
        points = [
            value
            for name in joint_names.COCO
            for value in ([*named[name], 2] if name in named else [0, 0, 0])
        ]
        box = to_sized(np.array(box_round(pose))).tolist()
        row = {"keypoints": points, "num_keypoints": 12, "bbox": box, "area": box[2] * box[3], "iscrowd": 0}
        truth.dataset["annotations"].append(row | {"id": number, "image_id": 7, "category_id": 1})
    truth.createIndex()
    scorer = COCOeval(truth, truth.loadRes(str(tmp_path / "out/coco_results.json")), "keypoints")
    scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    assert scorer.stats[1] == 1

    command(
        "estimate",
        tmp_path / "in",
        "--out",
        tmp_path / "again",
        "--boxes",
        tmp_path / "out/poses.json",
        "--model",
        models.body,
    )
    again = json.loads((tmp_path / "again/poses.json").read_text())
    assert [(each["box"], each["box_score"]) for each in again] == [
        (each["box"], each["box_score"]) for each in entries
    ]


def idf1(models, tracks_file):
    (truth,) = footage.read(models.video.parent)
    rows = motmetrics.io.loadtxt(str(tracks_file)).reset_index()
    accumulator = motmetrics.MOTAccumulator(auto_id=True)
    for frame in range(truth.frames.max() + 1):
        found = rows[rows.FrameId == frame + 1]
        shown = truth.frames == frame
        fits = overlaps(truth.boxes[shown], to_corners(found[["X", "Y", "Width", "Height"]].to_numpy()))
        accumulator.update(truth.people[shown], found.Id.to_numpy(), np.where(fits < 0.5, np.nan, 1 - fits))
    return motmetrics.metrics.create().compute(accumulator, metrics=["idf1"]).idf1.iloc[0]


def test_the_walkers_are_followed_and_one_is_found(models):
    entries = json.loads((models.used / "poses.json").read_text())
    assert all(
        each["time"] == pytest.approx(each["frame"] / demo_scenes.RATE) and each["track"] > 0
        for each in entries
    )
    assert idf1(models, models.used / "tracks/walkers.mp4.txt") > 0.6
    assert (
        len(list(Video(models.used / "overlays/walkers.mp4.mp4").frames()))
        == demo_scenes.RATE * demo_scenes.SECONDS
    )
    first, *others = ranks(models.used)
    (truth,) = footage.read(models.video.parent)
    box = to_corners(np.array([[float(first[name]) for name in ("x", "y", "width", "height")]]))
    assert overlaps(box, truth.boxes[(truth.frames == int(first["frame"])) & (truth.people == 1)]) > 0.5
    assert (first["same"], {each["same"] for each in others}) == ("true", {"false"})


def test_given_boxes_are_tracked_and_someone_who_comes_back_keeps_their_number(models, tmp_path):
    rows = [line.split(",") for line in models.labels.read_text().splitlines()]
    (tmp_path / "det.txt").write_text(
        "".join(f"{row[0]},-1,{','.join(row[2:6])},0.9,-1,-1,-1\n" for row in rows)
    )
    shutil.copy(models.video, tmp_path)
    options = (tmp_path, "--out", tmp_path / "out", "--model", models.body, "--boxes", tmp_path / "det.txt")
    assert "3 track(s) in 1 video(s)" in command("estimate", *options)
    assert idf1(models, tmp_path / "out/tracks/walkers.mp4.txt") > 0.9
    said = command("estimate", *options, "--no-overlays")
    assert "Passed over 1 output(s)" in said  # its own video is no input
    assert not (tmp_path / "out/overlays").exists()


def test_crops_photos_and_videos_are_told_apart_and_a_gallery_holds_no_pictures(models, tmp_path):
    write_image(tmp_path / "in/crop.png", crop(2))
    write_image(tmp_path / "in/=street.png", scene()[0])
    write_image(tmp_path / "in/empty.png", scene(0)[0])
    shutil.copy(models.video, tmp_path / "in/<b>.mp4")
    write_image(tmp_path / "green.png", crop(1))
    gallery = tmp_path / "g.h5"
    assert "Nobody was found in 1" in command(
        "embed", tmp_path / "in/empty.png", "--out", gallery, *models.matching
    )
    assert "3 file(s) embedded" in command("embed", tmp_path / "in", "--out", gallery, *models.matching)
    assert "4 were there already" in command("embed", tmp_path / "in", "--out", gallery, *models.matching)
    with h5py.File(gallery) as file:
        assert gallery.stat().st_size < 4 * file["features"].size + 40_000
    command(
        "search", tmp_path / "green.png", "--gallery", gallery, "--out", tmp_path / "out", *models.matching
    )
    rows = ranks(tmp_path / "out")
    assert (rows[0]["gallery"], rows[0]["same"], rows[0]["track"]) == ("./=street.png", "true", "")
    assert float(rows[0]["x"]) < 160 < float(rows[0]["x"]) + float(rows[0]["width"])
    assert [row["x"] for row in rows if row["gallery"] == "crop.png"] == [""]
    assert all(
        float(row["start"]) <= int(row["frame"]) / 10 <= float(row["end"]) for row in rows if row["track"]
    )
    page = (tmp_path / "out/index.html").read_text()
    assert "&lt;b&gt;.mp4" in page
    assert "personal data" in page
    assert 'class="absent"' not in page

    (tmp_path / "in/<b>.mp4").unlink()
    assert "1 dropped" in command("embed", "--prune", "--out", gallery, *models.matching)
    command(
        "search", tmp_path / "green.png", "--gallery", gallery, "--out", tmp_path / "out", *models.matching
    )
    assert ranks(tmp_path / "out")[0].items() <= rows[0].items()
    options = (
        tmp_path / "green.png",
        "--gallery",
        tmp_path / "in",
        "--out",
        tmp_path / "forced",
        *models.matching,
    )
    command("search", *options, "--as", "crops")
    assert [len(row) for row in ranks(tmp_path / "forced")] == [5] * 3


def test_a_query_with_several_people_says_how_to_choose(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_image(tmp_path / "street.png", scene()[0])
    for person in range(3):
        write_image(tmp_path / f"crops/{person}.png", crop(person))
    options = ("--gallery", "crops", "--out", "out", *models.matching)
    said = command("search", "street.png", *options, ok=False)
    assert "'street.png#2'" in said
    boxes = "".join(
        f"street.png,{','.join(map(str, to_sized(np.array(box_round(pose)))))}\n" for pose in scene()[1][::-1]
    )
    (tmp_path / "boxes.csv").write_text(f"file_name,x,y,width,height\n{boxes}")
    assert "it shows 3 people" in command(
        "search", "street.png#9", *options, "--boxes", "boxes.csv", ok=False
    )
    command("search", "street.png#3", "street.png#1", *options, "--boxes", "boxes.csv")
    firsts = [(row["query"], row["gallery"]) for row in ranks(tmp_path / "out") if row["rank"] == "1"]
    assert firsts == [("street.png#3", "2.png"), ("street.png#1", "0.png")]
    command("search", "street.png#2", "crops/1.png", "--together", *options, "--boxes", "boxes.csv")
    assert {row["query"] for row in ranks(tmp_path / "out")} == {"street.png#2 + crops/1.png"}

    shutil.copy(models.video, "a.mp4")
    shutil.copy(models.query, "crops/walker.png")
    assert "name a moment" in command("search", "a.mp4", *options, ok=False)
    assert "only 8.0 s long" in command("search", "a.mp4@1:00", *options, ok=False)
    command("search", "a.mp4@0:00.1#1", *options, "--boxes", models.labels)
    assert ranks(tmp_path / "out")[0]["gallery"] == "walker.png"


def test_a_stranger_has_no_likely_match_and_several_videos_are_named(models, tmp_path):
    for name in ("a.mp4", "b.mp4"):
        shutil.copy(models.video, tmp_path / name)
    write_image(tmp_path / "stranger.png", crop(2))
    queries = (models.query, tmp_path / "stranger.png")
    said = command(
        "search",
        *queries,
        "--gallery",
        tmp_path / "a.mp4",
        tmp_path / "b.mp4",
        "--out",
        tmp_path,
        *models.matching,
    )
    assert "no likely match for 1 of 2" in said
    assert "query.png seems to appear in 2 videos" in said
    assert "no likely match" in (tmp_path / "index.html").read_text()


def test_the_threshold_tightens_where_strangers_look_alike():
    rng = np.random.default_rng(0)

    def false_matches(shared):
        rows = rng.normal(size=(300, 64)) / 8 + shared * np.eye(64)[0]
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        distances = np.linalg.norm(rows[:, None] - rows, axis=2) + 9 * np.eye(300)
        return (distances <= same.Threshold("", 0.35, 0).distances(rows, rows.mean(0))[:, None]).mean()

    assert 0.001 < false_matches(0) < 0.004
    assert false_matches(0.5) < 0.004


def test_a_stopped_video_carries_on_and_a_second_search_follows_nobody(models, tmp_path, monkeypatch):
    monkeypatch.setattr(following, "SEGMENT", 2)
    options = (models.query, "--gallery", models.video, *models.matching, "--out")
    command("search", *options, tmp_path / "whole")
    real, segments = following.Follower._segment, []

    def counting(*arguments):
        segments.append(1)
        if len(segments) == 3:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(following.Follower, "_segment", counting)
    command("search", *options, tmp_path / "stopped", ok=False)
    command("search", *options, tmp_path / "stopped")
    assert len(segments) == 5
    assert ranks(tmp_path / "stopped") == ranks(tmp_path / "whole")
    monkeypatch.setattr(Video, "frames", None)
    command("search", *options, tmp_path / "stopped")


def test_a_damaged_video_is_named_each_time_and_what_was_read_is_kept(models, tmp_path):
    data = bytearray(models.video.read_bytes())
    middle = len(data) // 2
    data[middle : middle + len(data) // 8] = bytes(len(data) // 8)
    (tmp_path / "in").mkdir()
    (tmp_path / "in/damaged.mp4").write_bytes(data)
    (tmp_path / "in/empty.mp4").touch()
    for _ in range(2):
        said = command(
            "search",
            models.query,
            "--gallery",
            tmp_path / "in",
            "--out",
            tmp_path / "out",
            *models.matching,
            ok=False,
        )
        assert (
            said.count("damaged.mp4: it is damaged at")
            == said.count("empty.mp4: cannot be read as a video")
            == 1
        )
        assert max(float(row["end"]) for row in ranks(tmp_path / "out")) > 7


def test_two_processes_share_videos(models, tmp_path):
    for name in ("a.mp4", "b.mp4"):
        shutil.copy(models.video, tmp_path / name)
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    run(
        sys.executable,
        *launcher,
        "-m",
        "posebox.tools.cli",
        "embed",
        tmp_path,
        "--out",
        tmp_path / "g.h5",
        *models.matching,
    )
    with h5py.File(tmp_path / "g.h5") as two, h5py.File(models.used / ".features/gallery.h5") as one:
        np.testing.assert_allclose(two["features"], np.tile(one["features"], (2, 1)), atol=1e-3)


def test_the_exported_detector_works_as_its_note_says(models, tmp_path):
    command("export", models.people, "--format", "onnx", "--out", tmp_path / "people")
    command("export", models.body, "--format", "onnx", "--out", tmp_path / "body")
    assert "strides 8, 16 in turn" in (tmp_path / "people/README.txt").read_text()
    assert "`absent`" in (tmp_path / "body/README.txt").read_text()
    image, joints = scene()
    session = onnxruntime.InferenceSession(tmp_path / "people/net.onnx")
    scores, sides = session.run(["scores", "sides"], {"image": IMAGENET(image[None, :192])})
    cells = [
        (s * (c + 0.5), s * (r + 0.5), s) for s in (8, 16) for r in range(192 // s) for c in range(320 // s)
    ]
    x, y, stride = cells[scores.argmax()]
    box = np.array([x, y, x, y]) + sides[0, :, scores.argmax()] * 4 * stride * (-1, -1, 1, 1)
    assert overlaps(box[None], np.array([*map(box_round, joints)])).max() > 0.6
