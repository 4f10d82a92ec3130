"""`posebox estimate` and PoseEstimator, with the papers' shipped models, on files as people have them."""

import json
import shutil
import sys

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from helpers import ROOT, SHARED, command, figure_photo, needs_shared, run
from posebox import PoseboxError, PoseEstimator
from posebox.datasets import demo, lsp
from posebox.formats.files import write_text
from posebox.formats.images import list_images, read_image, rescale, scale_points, write_image
from posebox.formats.joints import COCO as COCO_JOINTS
from posebox.pose.estimator import PhotoEstimator
from posebox.pose.metrics import LSP
from posebox.pose.predictions import write_poses

PHOTO, JOINTS = figure_photo()


@pytest.fixture(scope="module")
def model():
    return PoseEstimator("lsp")


def estimate(folder, *options, out="out", ok=True):
    printed = command("estimate", folder, "--out", folder.parent / out, "--model", "lsp", *options, ok=ok)
    path = folder.parent / out / "poses.json"
    return json.loads(path.read_text()) if path.exists() else None, printed


def test_every_ordinary_file_gives_the_clean_files_pose(tmp_path, model):
    folder, rgb = tmp_path / "Ferien 2026 ü", Image.fromarray(PHOTO[..., ::-1])
    for name in ("a", "b", "__MACOSX"):
        (folder / name).mkdir(parents=True)
    turned = Image.Exif()
    turned[0x0112] = 6
    exact = {
        "a/clean.png": rgb, "b/clean.png": rgb, "alpha.png": rgb.convert("RGBA"), "UPPER.BMP": rgb,
        "twice.png.png": rgb, "my scan.tiff": rgb, "人.webp": rgb,
    }  # fmt: skip
    for name, image in exact.items():
        image.save(folder / name, lossless=True)
    write_image(folder / "deep.png", PHOTO.astype("u2") * 257)
    rgb.convert("CMYK").save(folder / "print.jpg", quality=98)
    rgb.quantize(256).save(folder / "palette.png")
    rgb.convert("L").save(folder / "grey.png")
    rgb.transpose(Image.Transpose.ROTATE_90).save(folder / "turned.jpg", quality=98, exif=turned)
    for name in ("Thumbs.db", ".DS_Store", "._print.jpg", "__MACOSX/print.jpg"):
        (folder / name).write_bytes(b"\0\5\26\7")

    found = {each["file_name"]: np.reshape(each["keypoints"], (14, 3)) for each in estimate(folder)[0]}
    assert set(found) == {*exact, "deep.png", "print.jpg", "palette.png", "grey.png", "turned.jpg"}
    (clean,) = model(PHOTO)
    for name in (*exact, "deep.png"):
        np.testing.assert_allclose(found[name], clean, atol=1e-4, err_msg=name)
    for name in ("print.jpg", "palette.png", "turned.jpg"):
        assert np.median(np.abs(found[name] - clean)[:, :2]) < 1, name
    np.testing.assert_allclose(
        found["grey.png"], model(np.array(rgb.convert("L").convert("RGB")))[0], atol=1e-4
    )
    assert len(list_images(tmp_path / "out/overlays")) == len(found)


def test_each_bad_image_is_named_and_the_rest_are_kept(tmp_path):
    write_image((folder := tmp_path / "in") / "good.jpg", PHOTO)
    write_image(folder / "dot.png", PHOTO[:1, :1])
    (folder / "cut.jpg").write_bytes((folder / "good.jpg").read_bytes()[:2000])
    (folder / "empty.jpg").touch()
    (folder / "phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    entries, printed = estimate(folder, out="in/out", ok=False)
    assert [each["file_name"] for each in entries] == ["good.jpg"]
    assert all(f"{folder / name}:" in printed for name in ("dot.png", "cut.jpg", "empty.jpg", "phone.HEIC"))
    assert estimate(folder, out="in/out", ok=False)[0] == entries  # its own overlays are not taken for photos


def test_boxes_pick_their_people_and_coco_loads_the_results(tmp_path, model):
    other, joints = figure_photo(3)
    write_image((folder := tmp_path / "in") / "000139.png", np.hstack([PHOTO, other]))
    boxes = [[15, 8, 90, 144.5], [135, 8, 90, 144.5]]
    (tmp_path / "boxes.csv").write_text(
        "My boxes\r\n\r\nFile Name;X;Y;Width;Height\r\nC:\\photos\\000139.png;15;8;90;144,5\r\n"
        "000139.png;135;8;90;144,5\r\n000139.png;900;8;90;144\r\n",
        "utf-8-sig",
    )
    by_table, printed = estimate(folder, "--boxes", tmp_path / "boxes.csv", ok=False)
    assert "000139.png: the box 900, 8, 90, 144 covers none" in printed
    detections = [{"image_id": 139, "category_id": 1, "bbox": box} for box in boxes]
    (tmp_path / "boxes.json").write_text(json.dumps([*detections, {**detections[0], "category_id": 18}]))
    assert estimate(folder, "--boxes", tmp_path / "boxes.json", "--coco")[0] == by_table

    found = model([folder / "000139.png"] * 2, boxes)
    np.testing.assert_allclose([each["keypoints"] for each in by_table], found.reshape(2, -1), atol=1e-4)
    assert np.median(np.abs(found[..., :2] - [JOINTS, np.add(joints, (120, 0))])) < 6
    results = COCO(tmp_path / "out/coco_images.json").loadRes(str(tmp_path / "out/coco_results.json"))
    first, _ = results.loadAnns(results.getAnnIds(139))
    np.testing.assert_allclose(first["keypoints"][-3:], found[0, lsp.JOINTS.index("right_ankle")], atol=1e-4)


QUICK = ["--model", "pedestrian"]


def files_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_coco_results_keep_the_ids_of_the_annotations(tmp_path):
    truth = {"info": {}, "images": [], "annotations": [], "categories": [{"id": 5, "name": "person"}]}
    for seed, image_id in enumerate([3, 1, 2]):  # not the numbers in their names
        photo, joints = figure_photo(seed)
        write_image(tmp_path / f"in/{seed + 1}.png", photo)
        known = dict(zip(lsp.JOINTS, np.c_[joints, np.full(14, 2)].tolist(), strict=True))
        keypoints = [value for name in COCO_JOINTS for value in known.get(name, (0, 0, 0))]
        person = {"id": seed + 1, "image_id": image_id, "category_id": 5, "iscrowd": 0, "num_keypoints": 12}
        truth["images"].append({"id": image_id, "file_name": f"{seed + 1}.png"})
        truth["annotations"].append(person | {"bbox": [15, 8, 90, 144], "area": 6000, "keypoints": keypoints})
    truth["images"].append({"id": 9, "file_name": "absent.png"})
    truth["annotations"].append(truth["annotations"][0] | {"id": 9, "image_id": 9})
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    printed = estimate(tmp_path / "in", "--boxes", tmp_path / "truth.json", "--coco", "--no-overlays")[1]
    assert "1 row(s) of" in printed and "match no image: absent.png" in printed

    coco = COCO(tmp_path / "truth.json")
    scorer = COCOeval(coco, coco.loadRes(str(tmp_path / "out/coco_results.json")), "keypoints")
    scorer.params.imgIds = [1, 2, 3]
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    assert scorer.stats[1] == 1  # the AP at a keypoint similarity of 0.5


def test_a_rerun_leaves_nothing_of_the_last_and_all_of_the_users(tmp_path):
    long_name = "n" * 251 + ".png"
    for name in ("a.png", "day/b.png", long_name):
        write_image(tmp_path / "in" / name, PHOTO)
    assert len(estimate(tmp_path / "in", *QUICK, "--coco")[0]) == 3
    assert len(list_images(tmp_path / "out/overlays")) == 3
    (tmp_path / "in/day/b.png").unlink()
    (tmp_path / "in" / long_name).write_text("now damaged")
    write_image(tmp_path / "out/overlays/mine.jpg", PHOTO)
    for name in (
        ".77.poses.json",
        ".77.coco_results.json",
        "overlays/.77.a.png.jpg",
    ):  # as a kill leaves them
        (tmp_path / "out" / name).write_text("half")
    estimate(tmp_path / "in", *QUICK, ok=False)
    assert files_in(tmp_path / "out") == ["overlays/a.png.jpg", "overlays/mine.jpg", "poses.json"]
    assert not (tmp_path / "out/overlays/day").exists()


@pytest.mark.parametrize(
    "name", ["poses.json", "coco_results.json", "coco_images.json", "overlays/a.png.jpg"]
)
def test_a_users_own_file_is_never_replaced(tmp_path, name):
    write_image(tmp_path / "in/a.png", PHOTO)
    write_text(tmp_path / "out" / name, '[{"file_name": "mine"}]')
    printed = estimate(tmp_path / "in", *QUICK, "--coco", ok=False)[1]
    assert f"{name}: posebox did not write it" in printed
    assert files_in(tmp_path / "out") == [name]
    assert "mine" in (tmp_path / "out" / name).read_text()


def test_our_outputs_are_never_photos_wherever_they_are(tmp_path):
    folder = tmp_path / "in"
    write_image(folder / "a.png", PHOTO)
    (folder / "notes.txt").touch()
    estimate(folder, *QUICK, out="in/first")
    shutil.copy(folder / "first/overlays/a.png.jpg", folder / "renamed.jpg")
    write_image(folder / "older/overlays/b.png.jpg", PHOTO)  # as release 0.1 wrote them
    shutil.copy(ROOT / "tests/samples/1/poses.json", folder / "older")
    write_image(folder / "results/market/fast/runs/eval-0123456789ab/best.jpg", PHOTO)
    shutil.copy(ROOT / "tests/samples/1/stage.json", folder / "results/market/fast/runs/eval-0123456789ab")
    write_image(folder / "overlays/mine.png.jpg", PHOTO)
    entries, printed = estimate(folder, *QUICK)
    assert [entry["file_name"] for entry in entries] == ["a.png", "overlays/mine.png.jpg"]
    assert "4 output(s) of posebox's own" in printed
    assert "3 file(s) whose suffix is not an image's: poses.json, notes.txt" in printed
    estimate(folder / "a.png", *QUICK, out="older")
    assert files_in(folder / "older") == ["overlays/a.png.jpg", "poses.json"]


def test_score_pose_redraws_only_a_plot_and_refuses_shares_of_the_image(tmp_path):
    demo.write_pose_set(tmp_path / "lsp", 2, np.random.default_rng(0))
    people = lsp.read(tmp_path / "lsp").test
    for name, scale in (("pixels.json", 1), ("shares.json", 1000)):
        poses = [(np.c_[person.joints / scale, np.ones(14)], 0) for person in people]
        write_poses(tmp_path / name, people, lsp.JOINTS, poses)
    options = ["--data", tmp_path / "lsp", "--json", "--plot"]
    for _ in range(2):
        command("score-pose", "lsp", tmp_path / "pixels.json", *options, tmp_path / "plot.png")
    printed = command("score-pose", "lsp", tmp_path / "pixels.json", *options, people[0].image, ok=False)
    assert "posebox did not write it" in printed
    printed = command(
        "score-pose", "lsp", tmp_path / "shares.json", *options, tmp_path / "plot.png", ok=False
    )
    assert "must be in pixels" in printed


@needs_shared
@pytest.mark.parametrize("scale, canvas", [(5, (900, 1100)), (2, (1200, 1700)), (0.45, (150, 200))])
def test_it_finds_the_scale_and_knows_an_empty_scene(model, scale, canvas):
    """The people are about 150 pixels tall. Their photos are pasted into a scene."""
    people = [lsp.read(SHARED / "data/lsp").train[i] for i in (0, 1, 4, 7)]
    scene = cv2.resize(read_image(list_images(SHARED / "data/inria")[0]), canvas[::-1])
    poses, factors = [], []
    for person in people:
        pixels, factor = rescale(read_image(person.image), scale)
        photo, pixels = scene.copy(), pixels[: canvas[0] - 40, : canvas[1] - 70]
        photo[40 : 40 + len(pixels), 70 : 70 + pixels.shape[1]] = pixels
        poses += model.poses(photo)
        factors.append([factor])
    found = scale_points(
        np.array([pose.keypoints[:, :2] for pose in poses]) - (70, 40), 1 / np.array(factors)
    )
    assert LSP.strict_pcp(found, np.array([person.joints for person in people]))["mean"] > 70
    assert model.main_pose(scene).score < model.threshold < np.median([pose.score for pose in poses])


@pytest.mark.parametrize(
    "image, phrase", [(PHOTO.astype("f4"), "uint8"), (PHOTO[..., 0], "x 3"), ("no such.jpg", "no such.jpg")]
)
def test_the_api_refuses_what_is_no_image(model, image, phrase):
    with pytest.raises(PoseboxError, match=phrase):
        model([image])


def test_a_stopped_run_carries_on_and_two_processes_give_what_one_does(tmp_path, monkeypatch):
    for index in range(40):
        write_image(tmp_path / f"in/{index:02d}.png", figure_photo(index, 110, (64, 128))[0])
    options, real, seen = ["--model", "pedestrian", "--no-overlays"], PhotoEstimator.estimate, []
    whole = estimate(tmp_path / "in", *options, out="whole")[0]

    def counting(*arguments):
        seen.append(1)
        if len(seen) == 36:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(PhotoEstimator, "estimate", counting)
    assert estimate(tmp_path / "in", *options, ok=False)[0] is None
    before = len(seen)
    assert estimate(tmp_path / "in", *options)[0] == whole
    assert len(seen) - before == 8

    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    run(
        *launcher,
        "-m",
        "posebox.tools.cli",
        "estimate",
        tmp_path / "in",
        "--out",
        tmp_path / "shared",
        *options,
    )
    shared = json.loads((tmp_path / "shared/poses.json").read_text())
    np.testing.assert_allclose(
        *([each["keypoints"] for each in poses] for poses in (shared, whole)), atol=1e-3
    )
