"""The commands that users type, from generated data to scores."""

import json
import re
import shutil

import numpy as np
import pytest

from helpers import ENGINES, ROOT, caffe_binary, make, needs_caffe, posebox, run
from posebox import Embedder, PoseEstimator
from posebox.formats.database import Database, decode_datum
from posebox.formats.training_log import read_log
from posebox.reid.features import read_features
from posebox.reid.fusion_inputs import mirror_confidence


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Runs `make demo` once on each engine, and gives its folder and what it printed."""
    runs = {}

    def on(engine):
        if engine not in runs:
            output = tmp_path_factory.mktemp(engine) / "it's an output"
            runs[engine] = output, make("demo", ENGINE=engine, OUTPUT=output).stdout
        return runs[engine]

    return on


def demo_make(output, *targets, **variables):
    return make(
        *targets,
        **{"OUTPUT": output, "DATA": output / "demo-data", "EXP": "tiny", "ENGINE": "torch"} | variables,
    )


def result(folder):
    return json.loads((folder / "eval/result.json").read_text())


@pytest.mark.parametrize("engine", ENGINES)
def test_the_demo_learns_and_names_its_pictures(demo, engine):
    output, printed = demo(engine)
    pose, reid = result(output / "demo-pose/tiny"), result(output / "demo-reid/tiny")
    assert pose["scores"]["pcp"]["mean"] > 85
    assert reid["scores"]["pie"]["rank1"] > 60
    assert result(output / "demo-people/tiny")["scores"]["AP50"]["figures"] > 75
    body = result(output / "demo-body/tiny")["scores"]
    assert body["Strict PCP of the limbs"]["LSP"] > 80
    assert body["LSP, cut at the waist"]["knees and ankles absent, %"] > 90
    assert (output / "demo-video/tracks/walkers.mp4.txt").read_text().count("\n") > 100
    assert "query.png,1,walkers.mp4," in (output / "demo-video/ranks.csv").read_text()
    assert {"settings", "engine", "iterations", "hardware", "seconds"} <= set(pose["training"])
    assert (reid["training"]["engine"], reid["partial"]) == (engine, "the data is generated")
    assert "generated" in printed
    pictures = re.findall(r"  (/.*\.png)", printed)
    assert len(pictures) == 3
    assert all((ROOT / picture).stat().st_size for picture in pictures)
    assert (output / "demo-reid/tiny/net/metrics.csv").exists()


@needs_caffe
@pytest.mark.parametrize("trained, scored", [("caffe", "torch"), ("torch", "caffe")])
def test_a_model_scores_the_same_on_the_other_engine(demo, tmp_path, trained, scored):
    output = demo(trained)[0]
    for name, key in (("demo-pose", "pcp"), ("demo-reid", "pie")):
        demo_make(output, f"{name}-eval", MODEL=output / name / "tiny", ENGINE=scored, OUTPUT=tmp_path)
        other = result(tmp_path / name / "given")
        assert other["evaluation"]["engine"] == scored
        assert other["scores"][key] == pytest.approx(result(output / name / "tiny")["scores"][key], abs=0.1)


def test_every_graph_beats_the_unary_terms_alone(demo):
    output = demo("torch")[0]
    assert "No-IDPRs" in demo_make(output, "demo-pose-ablations").stdout
    rows = json.loads((output / "demo-pose/tiny/ablations/result.json").read_text())["ablations"]
    assert rows["Full Model"] == result(output / "demo-pose/tiny")["scores"]["pcp"]
    assert rows["Unary-Only"]["mean"] + 5 < min(rows[name]["mean"] for name in rows if name != "Unary-Only")


def test_the_api_gives_the_numbers_that_make_wrote(demo):
    output = demo("torch")[0]
    first = json.loads((output / "demo-pose/tiny/test_poses/poses.json").read_text())[0]
    keypoints = PoseEstimator(output / "demo-pose/tiny")(
        [output / "demo-data/demo-pose/images" / first["file_name"]]
    )
    np.testing.assert_allclose(keypoints.ravel(), first["keypoints"], atol=1e-5)
    assert 0 <= keypoints[..., 2].min() <= keypoints[..., 2].max() <= 1
    names, features, _ = read_features(output / "demo-reid/tiny/features/query-pie.h5")
    found = Embedder(output / "demo-reid/tiny")(
        [output / "demo-data/demo-reid/query" / name for name in names[3:6]]
    )
    np.testing.assert_allclose(found, features[3:6], atol=1e-5)


def test_image_posebox_and_confidences_are_mirrored_together(demo):
    folder = demo("torch")[0] / "demo-reid/tiny/triplets"
    pixels, confidences = (Database.open(folder / name) for name in ("pixels_lmdb", "confidence_lmdb"))
    samples = {}
    for i in range(len(pixels)):
        (planes, label), (confidence, same) = decode_datum(pixels[i]), decode_datum(confidences[i])
        assert label == same
        samples[planes.tobytes()] = planes, label, confidence
    for planes, label, confidence in samples.values():
        _, twin_label, twin_confidence = samples[planes[..., ::-1].tobytes()]
        assert twin_label == label
        np.testing.assert_array_equal(twin_confidence, mirror_confidence(confidence))


def test_only_what_follows_an_edit_runs_again(demo, tmp_path):
    output = demo("torch")[0]
    for name in ("experiments", "prototxt"):
        shutil.copytree(ROOT / name, tmp_path / name)
    net, settings = tmp_path / "prototxt/demo/reid.prototxt", tmp_path / "experiments/demo-reid/tiny.toml"

    def pending():
        options = [
            "--output",
            output,
            "--data",
            output / "demo-data",
            "--experiments",
            tmp_path / "experiments",
        ]
        return posebox(
            "plan-stages", "demo-reid", "eval", "--exp", "tiny", "--engine", "torch", *options
        ).stdout.split()

    assert "==" not in demo_make(output, "demo-reid-train", "demo-reid-eval").stderr
    net.write_text("# A comment.\n\n" + net.read_text().replace("{ ", "{\n  "))
    assert pending() == []
    net.write_text(net.read_text().replace("num_output: 14", "num_output: 20"))
    assert pending() == ["net", "model", "features", "eval"]
    settings.write_text(settings.read_text() + "[posebox]\ntype = 1\n")
    assert pending() == ["triplets", "net", "model", "features", "eval"]

    net.write_text(net.read_text().replace("kernel_size", "kernel_sise", 1))
    failed = demo_make(output, "demo-reid-train", EXPERIMENTS=tmp_path / "experiments", ok=False).stderr
    assert re.search(r"reid.prototxt:\d+: layer .* Did you mean 'kernel_size'", failed)
    assert "==" not in failed  # before any stage


@needs_caffe
def test_a_short_partial_run_says_so_and_its_files_run_under_stock_caffe(demo, tmp_path):
    data = demo("torch")[0] / "demo-data"
    printed = demo_make(tmp_path, "demo-pose-eval", DATA=data, ITERS=3, LIMIT=10).stdout
    assert "tiny, 3 of 1200 iterations, PARTIAL" in printed
    assert len(Database.open(tmp_path / "demo-pose/tiny/patches/train_lmdb")) == 3 * 64
    log = run(caffe_binary(), "train", "--solver", tmp_path / "demo-pose/tiny/net/solver.prototxt").stderr
    (tmp_path / "log").write_text(log)
    assert read_log(tmp_path / "log")[0]["loss"] == pytest.approx(np.log(501), abs=0.2)


def test_torchrun_trains_through_make(demo, tmp_path):
    options = "--standalone --local-addr=127.0.0.1 --nproc-per-node=2"
    demo_make(demo("torch")[0], "demo-pose-net", OUTPUT=tmp_path, ITERS=4, LIMIT=10, TORCHRUN=options)
    assert (
        "2 processes"
        in json.loads((tmp_path / "demo-pose/tiny/net/stage.json").read_text())["facts"]["hardware"]
    )


@pytest.mark.parametrize(
    "target, variables, phrases",
    [
        ("lsp-train", {}, ["LSP is not in", "http", "joints.mat", "set LSP"]),
        (
            "market-train",
            {"MARKET": "no where"},
            ["no where: no such folder", "bounding_box_train/", "set MARKET"],
        ),
        ("lsp-train", {"EXP": "smal"}, ["smal.toml: no such experiment", "small"]),
        ("lsp-train", {"ENGINE": "jax"}, ["no engine 'jax'"]),
        ("cuhk03-eval", {}, ["no trained model", "make cuhk03-eval EXP=paper"]),
        ("market-eval", {}, ["Market-1501 is not in", "set MARKET"]),
        ("market-train", {"EXP": "paper-alexnet"}, ["bvlc_alexnet.caffemodel: no such caffemodel", "BVLC"]),
    ],
)
def test_what_is_missing_is_named(demo, tmp_path, target, variables, phrases):
    data = {"MARKET": demo("torch")[0] / "demo-data/demo-reid"} if "alexnet" in str(variables) else {}
    message = make(target, ok=False, OUTPUT=tmp_path, DATA=tmp_path, **variables | data).stderr
    assert all(phrase in message for phrase in phrases), message


def test_the_cost_of_the_papers_schedule_is_said_first(demo, tmp_path):
    data = shutil.make_archive(tmp_path / "my set", "zip", demo("torch")[0] / "demo-data", "demo-pose")
    said = posebox(
        "plan-stages", "lsp", "model", "--lsp", data, "--output", tmp_path, "--data", tmp_path
    ).stderr
    phrases = ("patches", "60000 iterations", "ssvm", "in all", "hours", "GB of disk", "EXP=", "ITERS", "GPU")
    assert all(phrase in said for phrase in phrases), said
