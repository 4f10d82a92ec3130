"""CUHK03, VIPeR and a user's own crops, through Make, on generated files of the real structure."""

import json
import re
import shutil

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from helpers import ROOT, command, make, write_cpm
from posebox import Embedder, PoseboxError
from posebox.datasets import cuhk03, demo, lsp, market, own_crops
from posebox.datasets.figures import random_pose
from posebox.formats.images import read_image, write_image
from posebox.reid.features import read_features, write_features

PEOPLE = (9, 5, 4, 3, 3)  # for each pair of cameras


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Generated pedestrians, and experiments that use the demo's net with the shipped pose model."""
    root = tmp_path_factory.mktemp("sets")
    demo.write_reid_set(root / "market", 48, np.random.default_rng(0))
    for name in ("market", "cuhk03", "own-reid"):
        (root / "experiments" / name).mkdir(parents=True)
        (root / "experiments" / name / "paper.toml").write_text(
            f'solver = "{ROOT}/prototxt/demo/reid_solver.prototxt"\nengine = "torch"\n'
        )
    return root


def run(site, target, settings="", name="paper", by_make=False, ok=True, **variables):
    """Make a target, with an experiment of these settings. Gives the result and what was printed."""
    folder, _, stage = target.rpartition("-")
    if settings:
        (site / f"experiments/{folder}/{name}.toml").write_text(f'base = "paper"\n{settings}')
    places = {"DATA": site, "OUTPUT": site / "output", "EXPERIMENTS": site / "experiments"}
    variables = places | {"EXP": name, "ITERS": 8} | variables
    if by_make:
        printed = make(target, **variables).stdout
    else:
        options = (f"--{key.lower()}={value}" for key, value in variables.items())
        printed = command(
            {"eval": "evaluate-model", "ablations": "ablate-model"}[stage], folder, *options, ok=ok
        )
    path = site / f"output/{folder}/{name or 'given'}/{stage}/result.json"
    return json.loads(path.read_text()) if path.exists() else None, printed


@pytest.fixture(scope="module")
def cuhk(site):
    """cuhk-03.mat as MATLAB's v7.3 lays it out, and the images that went into it, by their published names."""
    crops, images = iter(market.read(site / "market").train), {}
    (site / "cuhk03").mkdir()
    with h5py.File(site / "cuhk03/cuhk-03.mat", "w", userblock_size=512) as file:

        def refer(array, dtype=None):
            return file.create_dataset(
                f"#refs#/{len(file.require_group('#refs#'))}", data=array, dtype=dtype
            ).ref

        pairs = []
        for pair, count in enumerate(PEOPLE, 1):
            slots = np.full((10, count), refer(np.zeros(2, "u8")), object)
            for person in range(count):
                for slot in (0, 5, 1, 6, 2, 7):
                    image = read_image(next(crops).image)[: 128 - slot]
                    images[f"{pair}_{person + 1:03d}_{slot // 5 + 1}_{slot + 1:02d}.png"] = image
                    slots[slot, person] = refer(image[..., ::-1].T)
            pairs.append(refer(slots, h5py.ref_dtype))
        tests = [refer(np.array([[1, 1, 2, 3], [1 + i % 8, 9, 1 + i % 5, 2]], float)) for i in range(20)]
        for name, references in (("detected", pairs), ("labeled", pairs), ("testsets", tests)):
            file.create_dataset(name, data=[references], dtype=h5py.ref_dtype)
    rows = np.arange(1, len(images) + 1).reshape(-1, 6)
    lists = {"train_idx": rows[:14], "query_idx": rows[14:, :2], "gallery_idx": rows[14:, 2:]}
    savemat(
        site / "cuhk03/cuhk03_new_protocol_config_labeled.mat",
        {name: each.reshape(-1, 1) for name, each in lists.items()}
        | {"filelist": np.array([*images], object)[:, None]},
    )
    return images


def test_cuhk03s_images_and_splits_are_read_as_written(site, cuhk, tmp_path):
    data = cuhk03.Cuhk03.read(site / "cuhk03", "detected", tmp_path)
    assert {c.image.name: read_image(c.image).tobytes() for c in data.crops} == {
        n: i.tobytes() for n, i in cuhk.items()
    }
    split = data.classic(2)
    train, test = ({crop.identity for crop in each} for each in (split.train, split.query))
    assert test == {1002, 1009, 2002, 3002} == {crop.identity for crop in split.gallery}
    assert (len(train), train & test, max(train) < 4000) == (18 - 4 - 4, set(), True)


def test_each_cuhk03_split_is_scored_by_its_own_model(site, cuhk):
    result, printed = run(site, "cuhk03-eval", by_make=True, SPLITS=2, EXTRAS="kissme")
    assert result["protocol"] == "detected, single shot, 2 of 20 splits"
    assert "where CUHK03 has 1467" in printed
    alone = run(site, "cuhk03-eval", EXTRAS="kissme")[0]["scores"]["pie"]["map"]
    second = run(site, "cuhk03-eval", "seed = 0", "again", SPLITS=2, EXTRAS="kissme")[0]["scores"]
    assert second["pie"] == result["scores"]["pie"]
    assert result["scores"]["pie"]["map"] != alone  # the second split's queries count too
    second = site / "output/cuhk03/paper/split-2/model"
    assert "it has seen the test people" in run(site, "cuhk03-eval", name="", MODEL=second, ok=False)[1]


def test_cuhk03s_newer_protocol(site, cuhk):
    result, _ = run(site, "cuhk03-eval", '[split]\nboxes = "labeled"\nprotocol = "767/700"', "newer")
    assert (result["protocol"], result["queries"], result["gallery"]) == ("labeled, 767/700", 20, 40)


def test_viper_trains_on_market_and_fuses_any_features(site):
    rng, names = np.random.default_rng(0), []
    for index, crop in enumerate(market.read(site / "market").query):
        names.append(f"cam_{'ab'[crop.camera - 1]}/{index // 2:03d}_90.bmp")
        write_image(site / "viper" / names[-1], read_image(crop.image))
    write_features(site / "mine.h5", names[::-1], rng.random((len(names), 9)), "")
    result, _ = run(site, "viper-eval", by_make=True, FUSE=site / "mine.h5")
    assert result["training"]["experiment"] == "market/paper"
    assert result["scores"]["LOMO alone, XQDA"]["rank1"] > 25  # three times chance
    assert result["scores"]["pie + LOMO + mine.h5, Mirror and MFA"]["rank1"] > 30


def test_ablations_and_extra_rows(site):
    shutil.copytree(site / "market/query", site / "market/gt_bbox")
    (site / "experiments/market/bare.toml").write_text('base = "paper"\nstages = ["no-confidence"]')
    result, printed = run(site, "market-ablations", 'ablations = ["bare"]', "all", EXTRAS="all")
    full, bare = (result["runs"][name]["scores"] for name in ("all", "bare"))
    assert full["pie"]["width"] - bare["pie"]["width"] == 14
    assert full["pie, multi-query"]["map"] == pytest.approx(full["pie"]["map"])  # a query's one box is itself
    assert all(row in printed for row in ("bare", "KISSME", "re-ranked"))
    options = [
        "--model",
        site / "output/market/all",
        "--extras=all",
        "--data",
        site,
        "--output",
        site / "new",
    ]
    steps = "test_poses features train_poses train_features box_poses box_features"
    assert command("plan-stages", "market", "eval", *options).endswith(f"\n{steps} eval\n")


@pytest.mark.parametrize("kind", ["cpm", "file"])
def test_own_crops_train_with_other_joints(site, kind):
    crops, root = market.read(site / "market").train[:48], site / f"my {kind} people"
    paths = [root / f"person {c.identity}" / f"door {c.camera}" / f"{i % 6}.jpg" for i, c in enumerate(crops)]
    for crop, path in zip(crops, paths, strict=True):
        write_image(path, read_image(crop.image))
    pose = np.c_[random_pose(np.random.default_rng(0), 0.1) * 100 + (32, 64), np.ones(14)]
    entries = [{"file_name": str(p), "joint_names": lsp.JOINTS, "keypoints": [*pose.ravel()]} for p in paths]
    (site / "joints.json").write_text(json.dumps(entries))
    poses = {
        "cpm": 'cpm_net = "{}"\ncpm_weights = "{}"'.format(*write_cpm(site)),
        "file": 'file = "../../joints.json"',
    }
    result, _ = run(site, "own-reid-eval", f"[poses]\n{poses[kind]}", kind, CROPS=root)
    assert (result["queries"], result["gallery"]) == (4, 12)
    names, features, _ = read_features(site / f"output/own-reid/{kind}/features/query-pie.h5")
    model = Embedder(site / f"output/own-reid/{kind}")
    np.testing.assert_allclose(
        model(root / names[0], [pose] if kind == "file" else None)[0], features[0], atol=1e-5
    )
    if kind == "file":
        with pytest.raises(PoseboxError, match="joints from a file"):
            model(paths)


def test_a_csv_and_folders_give_the_same_set(site, tmp_path):
    crops = market.read(site / "market").train[:60]
    lines = ["Path;Person;Camera"]
    for crop in crops:
        name = f"{crop.identity:04d}/{crop.camera}/{crop.image.name}"
        write_image(tmp_path / name, read_image(crop.image))
        lines.append(f"{name};{crop.identity};{crop.camera}".replace("/", "\\"))
    (tmp_path / "set.csv").write_text("\r\n".join(lines), "utf-8-sig")
    by_folder, by_table = (own_crops.read(each, 0.3) for each in (tmp_path, tmp_path / "set.csv"))
    assert [c.image for c in by_folder.query] == [c.image for c in by_table.query]
    assert not {c.identity for c in by_table.train} & {c.identity for c in by_table.gallery}
    assert len(by_table.train) + len(by_table.gallery) == 60


def test_an_edited_experiment_reuses_the_poses_and_is_set_beside_its_parent(site):
    run(site, "market-eval")
    options = ["market/paper", "mine", "--experiments", site / "experiments"]
    assert "make market-eval EXP=mine" in command("new-experiment", *options)
    assert "already there" in command("new-experiment", *options, ok=False)
    assert "== net" not in run(site, "market-eval", name="mine")[1]  # unedited, it borrows its parent's

    net = site / "experiments/market/mine/net.prototxt"
    net.write_text(net.read_text().replace("num_output: 14", "num_output: 20"))
    _, printed = run(site, "market-eval", name="mine")
    assert re.findall(r"== (\w+)", printed) == ["net", "model", "features", "eval"]
    page = (site / "output/market/mine/eval/index.html").read_text()
    assert all(f"{name}, 8 of" in text for name in ("mine", "paper") for text in (printed, page))
    assert page.count("data:image/") == 4  # CMC and loss; the best and the worst

    both = [site / "output/market" / name for name in ("mine", "paper")]
    assert command("compare", *both, "--out", site / "both.html").count("(pie)") == 2
    assert "cannot share a table" in command(
        "compare", both[0], ROOT / "experiments/results/lsp-fast.json", ok=False
    )
