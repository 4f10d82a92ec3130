"""Starting weights: ImageNet's in each stream, and a trained model's on a user's own set."""

import json
import re
import shutil

import numpy as np
import pytest

from helpers import ROOT, command, plan_steps
from posebox import PoseboxError
from posebox.datasets import demo, lsp, market
from posebox.formats.results import read_result
from posebox.formats.weights import read_weights, write_weights
from posebox.resources import MODELS

MARKET = read_weights(MODELS / "market/weights.caffemodel.h5")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    demo.write_reid_set(root / "market", 16, np.random.default_rng(0))
    demo.write_pose_set(root / "lsp", 8, np.random.default_rng(0))
    for crop in market.read(root / "market").train:
        target = (
            root
            / "people"
            / f"person {crop.identity}"
            / f"cam {crop.camera}"
            / f"{crop.image.name[10:16]}.jpg"
        )
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(crop.image, target)
    return root


def imported(folder, data, benchmark, settings):
    """The weights that an experiment starts from, and the layers that stay fresh."""
    (folder / "e.toml").write_text(settings)
    step = plan_steps(benchmark, "e", data=data, output=folder, beside=folder, engine="torch")["weights"]
    step.run()
    return read_weights(step.folder / "initial.caffemodel"), step.facts["fresh"]


def trunk(folder, prefix):
    """A stream of the shipped model, as a caffemodel of that trunk alone."""
    layers = {
        n.removeprefix(prefix): w
        for n, w in MARKET.items()
        if re.match(rf"{prefix}(conv|res|bn[_\d]|scale[_\d])", n)
    }
    write_weights(folder / f"{prefix}.caffemodel", {n: w for n, w in layers.items() if "wide" not in n})
    return folder / f"{prefix}.caffemodel"


def test_a_model_starts_every_stream(data, tmp_path):
    weights, fresh = imported(tmp_path, data, "market", 'base = "fast"\nweights = "market"')
    np.testing.assert_equal(weights, MARKET)
    assert fresh == ["fc", "img_fc1", "img_fc2", "img_fc3", "img_fc4", "pb_fc1", "pb_fc2"]


def test_each_stream_takes_its_own_trunk_and_only_a_whole_one(data, tmp_path):
    deep, shallow = trunk(tmp_path, "img_"), trunk(tmp_path, "pb_")
    weights, fresh = imported(
        tmp_path, data, "market", f'base = "fast"\nweights = "{deep}"\nposebox_weights = "{shallow}"'
    )
    np.testing.assert_equal(weights, {name: MARKET[name] for name in weights})
    assert {"img_res4f_branch2b", "pb_res4b_branch2b"} <= set(weights)
    assert {"img_wide", "pb_wide", "conf_fc"} <= set(fresh)

    weights, _ = imported(
        tmp_path, data, "market", f'base = "fast"\nweights = ""\nposebox_weights = "{shallow}"'
    )
    assert {name[:3] for name in weights} == {"pb_"}
    with pytest.raises(
        PoseboxError, match="fills only part of this trunk, and has nothing for img_res2c_branch2a"
    ):
        imported(tmp_path, data, "market", f'base = "fast"\nweights = "{shallow}"\nposebox_weights = ""')


def own_pose_set(folder, data, joints):
    rows = [",".join(["file_name", *(f"{joint}_{axis}" for joint in joints for axis in "xy")])]
    for person in lsp.read(data / "lsp").train:
        points = person.joints[: len(joints)].ravel()
        rows.append(",".join([str(person.image), *map(str, points)]))
    (folder / "train.csv").write_text("\n".join(rows[:4]))
    (folder / "test.csv").write_text("\n".join([rows[0], rows[4]]))


def test_a_pose_models_heads_start_fresh_on_another_skeleton(data, tmp_path):
    own_pose_set(tmp_path, data, ["nose", "tail"])
    labels = "[data]\ntrain = 'train.csv'\ntest = 'test.csv'\n[skeleton]\nlimbs = [{start='nose', end='tail'}]\npairs = []"
    weights, fresh = imported(tmp_path, data, "own", f"base = 'fast'\n{labels}")
    assert fresh == ["parts", "types"]
    np.testing.assert_equal(weights["mix4"], read_weights(MODELS / "lsp/weights.caffemodel.h5")["mix4"])
    assert imported(tmp_path, data, "lsp", "base = 'fast'\nweights = 'lsp'")[1] == ["types"]


def test_the_template_for_an_own_pose_set_works_outside_the_checkout(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "make own-eval EXP=arms" in command("new-experiment", "own", "arms")
    file = tmp_path / "experiments/own/arms.toml"
    own_pose_set(
        file.parent,
        data,
        ["head_top", "neck", "right_shoulder", "right_elbow", "left_shoulder", "left_elbow"],
    )
    for base in ("fast", "../lsp/fast", "lsp/fast"):
        text = re.sub(
            "base = .*", f'base = "{base}"\nweights = "lsp"', re.sub("weights = .*", "", file.read_text())
        )
        file.write_text(text.replace(".json", ".csv"))
        steps = plan_steps("own", "arms")
        assert steps["net"].inputs["recipe"].iterations == (300 if base == "fast" else 7000)


def test_own_crops_start_from_the_shipped_model_and_show_the_score_before_and_after(data, tmp_path):
    options = ["own-reid", "--crops", data / "people", "--output", tmp_path]
    steps = plan_steps("own-reid", "fast", paths={"CROPS": data / "people"}, overrides=("epochs=100",))
    assert steps["net"].inputs["recipe"].iterations == round(100 * len(steps["model"].inputs["crops"]) / 48)

    solver = (ROOT / "prototxt/reid/tuning_solver.prototxt").read_text()
    (tmp_path / "solver.prototxt").write_text(solver)
    (tmp_path / "fast.prototxt").write_text(
        (ROOT / "prototxt/reid/fast.prototxt").read_text().replace("dim: 48", "dim: 4")
    )
    (tmp_path / "fast.toml").write_text('base = "own-reid/fast"\nsolver = "solver.prototxt"')
    printed = command("evaluate-model", *options, "--exp", tmp_path / "fast.toml", "--iters=2")
    assert re.findall(r"^\| (.*?) \(pie\)", printed, re.MULTILINE)[0] == "shipped market"
    assert "Difference from shipped market" in printed
    result = read_result(tmp_path / "own-reid/fast/eval/result.json")
    assert (result.partial, result.training.start) == ("", "the model market/fast")

    model = tmp_path / "own-reid/fast/model"
    assert "person" not in json.loads((model / "model.json").read_text())["training"]["images"]
    printed = command("evaluate-model", *options, "--model", model, "--set=split.held_out=0.7")
    assert re.search(r"the model has trained on \d+ of the test people", printed)
