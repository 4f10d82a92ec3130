"""`posebox estimate` and PoseEstimator, with the shipped models, on files as people have them."""

import json
import sys

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from helpers import SHARED, command, figure_photo, needs_shared, run
from posebox import PoseboxError, PoseEstimator
from posebox.datasets import lsp
from posebox.formats.boxes import read_boxes
from posebox.formats.images import list_images, read_image, rescale, scale_points, write_image
from posebox.pose.metrics import LSP

PHOTO, JOINTS = figure_photo()


@pytest.fixture(scope="module")
def model():
    return PoseEstimator()


def estimate(folder, *options, out="out", ok=True):
    printed = command("estimate", folder, "--out", folder.parent / out, *options, ok=ok)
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


def test_boxes_match_names_however_stored_and_doubt_a_point_for_thousands(tmp_path):
    path, name = tmp_path / "boxes.csv", "Zoe\N{COMBINING DIAERESIS} 1.jpg"
    path.write_text("file_name;x;y;width;height\nZoë\N{NO-BREAK SPACE}1.jpg;1.5;2;3;1.400\n")
    assert read_boxes(path, [name]) == {name: [[1.5, 2, 3, 1.4]]}
    path.write_text(path.read_text().replace("1.5", "1,5"))
    with pytest.raises(PoseboxError, match=r"boxes\.csv:2: .* decimals or thousands"):
        read_boxes(path, [name])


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
    assert model.estimate(scene).score < model.threshold < np.median([pose.score for pose in poses])


@pytest.mark.parametrize(
    "image, phrase", [(PHOTO.astype("f4"), "uint8"), (PHOTO[..., 0], "x 3"), ("no such.jpg", "no such.jpg")]
)
def test_the_api_refuses_what_is_no_image(model, image, phrase):
    with pytest.raises(PoseboxError, match=phrase):
        model([image])


def test_a_stopped_run_carries_on_and_two_processes_give_what_one_does(tmp_path, monkeypatch):
    for index in range(40):
        write_image(tmp_path / f"in/{index:02d}.png", figure_photo(index, 110, (64, 128))[0])
    options, real, seen = ["--model", "pedestrian", "--no-overlays"], PoseEstimator.estimate, []
    whole = estimate(tmp_path / "in", *options, out="whole")[0]

    def counting(*arguments):
        seen.append(1)
        if len(seen) == 36:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(PoseEstimator, "estimate", counting)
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
