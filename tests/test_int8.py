"""Int8: its arithmetic, calibration, the choice of a precision, and the cache of graphs."""

import shutil

import numpy as np
import pytest
from test_onnx import SMALL, draw_weights, input_layer, layer

from helpers import ROOT, figure_photo, relative_error
from posebox import Embedder, Net, PoseboxError, PoseEstimator
from posebox.datasets.records import Crop, Person
from posebox.engines.onnx import cache
from posebox.engines.onnx.int8 import round_kernels
from posebox.engines.onnx.observer import Observer
from posebox.engines.runtime import Runtime, choose_runtime
from posebox.formats.calibration import CALIBRATION, Check, read_calibration, write_calibration
from posebox.formats.images import write_image
from posebox.formats.model import NET, digest_model
from posebox.formats.prototxt import parse
from posebox.pose import calibration as pose_calibration
from posebox.reid import calibration as reid_calibration
from posebox.resources import MODELS


@pytest.fixture
def sample(tmp_path):
    """A tiny model of the first release, which has no ranges."""
    return shutil.copytree(ROOT / "tests/samples/1/reid", tmp_path / "model")


def in_int8(net, weights, **inputs):
    """The net's outputs in float32, and in int8 with the ranges of those inputs."""
    observer = Observer()
    exact = Net(net, weights, observer).forward(**inputs)
    return exact, Net(net, weights, Runtime("onnx", ranges=observer.measured())).forward(**inputs)


@pytest.mark.parametrize("seed", range(4))
def test_int8_is_near_float32_and_is_not_float32(seed):
    rng, net = np.random.default_rng(seed), parse(SMALL, "net")
    weights = draw_weights(Net(net, engine="onnx").param_shapes, rng)
    exact, rounded = in_int8(net, weights, image=rng.normal(size=(1, 3, 21, 18)))
    assert 1e-4 < relative_error(rounded["rows"], exact["rows"]) < 0.05


def test_the_largest_products_do_not_saturate():
    """Every byte is 255 and every weight the largest. Weights of 127 would lose half, on a CPU without VNNI."""
    settings = "convolution_param { num_output: 16 kernel_size: 3 bias_term: false }"
    text = input_layer("x", (1, 32, 5, 5)) + layer("a", "Convolution", ["x"], settings=settings)
    net = parse(text + layer("b", "Convolution", ["a"], settings=settings), "net")
    weights = {"a": [np.ones((16, 32, 3, 3), "f4")], "b": [np.ones((16, 16, 3, 3), "f4")]}
    _, rounded = in_int8(net, weights, x=np.ones((1, 32, 5, 5)))
    np.testing.assert_allclose(rounded["b"], 32 * 9 * 16 * 9, rtol=1e-3)


def test_a_windows_rounding_errors_cancel():
    kernels = np.random.default_rng(0).uniform(-63, 63, (8, 4, 3, 5)).astype("f4")
    errors = round_kernels(kernels) - kernels
    assert np.abs(errors).max() <= 1 and np.abs(errors.sum((2, 3))).max() <= 0.501


@pytest.mark.parametrize("model", ["people", "body", "lsp", "flic", "pedestrian", "market", "market/pose"])
def test_the_shipped_ranges_are_those_of_the_shipped_weights(model):
    assert read_calibration(MODELS / model).ranges


def test_the_shipped_models_agree_in_both_precisions():
    photos = [figure_photo(seed)[0] for seed in range(2)]
    quick, exact = (PoseEstimator("lsp", precision=precision) for precision in ("int8", "float32"))
    assert (quick.precision, exact.precision) == ("int8", "float32")
    assert np.median(np.abs(quick(photos) - exact(photos))[..., :2]) < 2
    crops = [figure_photo(seed, 110, (64, 128))[0] for seed in range(4)]
    quick, exact = (Embedder(precision=precision) for precision in ("int8", "float32"))
    distances = np.linalg.norm(quick(crops)[:, None] - exact(crops), axis=2)
    assert 0 < distances.diagonal().max() < distances[~np.eye(4, dtype=bool)].min() / 2
    assert quick.stamp() == exact.stamp()


def test_early_exit_still_finds_a_small_person():
    photo, joints = figure_photo(1, 60, (200, 210))
    assert (
        np.median(np.linalg.norm(PoseEstimator("lsp", precision="int8")(photo)[0, :, :2] - joints, axis=1))
        < 3
    )


@pytest.mark.parametrize(("int8", "default"), [(79.8, "int8"), (79.6, "float32"), (None, "float32")])
def test_int8_is_the_default_only_after_a_passed_check(sample, int8, default):
    write_calibration(
        sample, {"x": (0, 1)}, int8 and Check("", 100, {"a": 50, "b": 80}, {"a": 51, "b": int8})
    )
    assert choose_runtime(sample, device="cpu").precision == default
    assert (
        choose_runtime(sample, "torch").precision
        == choose_runtime(sample, precision="float32").precision
        == "float32"
    )
    assert choose_runtime(sample, precision="int8").precision == "int8"
    with pytest.raises(PoseboxError, match="only on the onnx engine"):
        choose_runtime(sample, "torch", precision="int8")


def test_ranges_are_dropped_when_the_net_is_edited(sample):
    write_calibration(sample, {"x": (0, 1)}, Check("", 100, {"a": 50}, {"a": 50}))
    (sample / NET).write_text((sample / NET).read_text() + "\n")
    assert choose_runtime(sample).precision == "float32"
    with pytest.raises(PoseboxError, match=CALIBRATION):
        choose_runtime(sample, precision="int8")


def test_calibrating_a_pose_model_checks_it_on_the_held_out_people(tmp_path, monkeypatch):
    folder = shutil.copytree(
        MODELS / "pedestrian", tmp_path / "model", ignore=shutil.ignore_patterns(CALIBRATION)
    )
    people = []
    for seed in range(6):
        image, joints = figure_photo(seed, 110, (64, 128))
        people.append(Person(tmp_path / f"{seed}.png", joints))
        write_image(people[-1].image, image)
    assert pose_calibration.calibrate_pose(folder, people[:3], people[3:]) is None  # too few for a check
    assert PoseEstimator(folder).precision == "float32"
    monkeypatch.setattr(pose_calibration, "LEAST_HELD_OUT", 3)
    check = pose_calibration.calibrate_pose(folder, people[:3], people[3:])
    found = PoseEstimator(folder, precision="int8")([person.image for person in people[3:]])
    truth = np.array([person.joints for person in people[3:]])
    assert check.int8["score"] == pytest.approx(pose_calibration.share_near(found[..., :2], truth), abs=0.01)
    assert check.float32["score"] > 60 and read_calibration(folder).check == check


def test_calibrating_a_descriptor_keeps_its_fingerprint(sample, tmp_path, monkeypatch):
    crops = [Crop(tmp_path / f"{index}.png", 1 + index // 2, index % 2) for index in range(4)]
    for crop in crops:
        write_image(crop.image, figure_photo(crop.identity, 110, (64, 128))[0])
    fingerprint = digest_model(sample)
    monkeypatch.setattr(reid_calibration, "LEAST_HELD_OUT", 4)
    check = reid_calibration.calibrate_reid(sample, crops, np.full((4, 14, 3), 20.0), crops)
    assert check.float32 == check.int8 == {"rank1": 100, "map": 100}  # each crop's match is its copy
    assert read_calibration(sample / "pose").ranges and digest_model(sample) == fingerprint
    assert Embedder(sample, device="cpu").precision == "int8"


def test_the_cache_is_used_bounded_and_mended(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache.cached("key", lambda: b"first") == cache.cached("key", lambda: b"second") == b"first"
    (path,) = tmp_path.rglob("*.graph")
    path.write_bytes(path.read_bytes()[:-1])
    assert cache.cached("key", lambda: b"third") == b"third"
    for key in range(2 * cache.MAX_GRAPHS):
        cache.cached(key, bytes)
    assert len([*tmp_path.rglob("*.graph")]) == cache.MAX_GRAPHS


def test_a_cached_graph_gives_the_same_pose_without_reading_weights(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    crop = figure_photo(0, 110, (64, 128))[0]
    first = PoseEstimator("pedestrian", precision="int8")(crop)
    monkeypatch.setattr("posebox.engines.net.read_weights", None)
    np.testing.assert_array_equal(PoseEstimator("pedestrian", precision="int8")(crop), first)
