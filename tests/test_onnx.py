"""The onnx engine against real Caffe, on the cases that the torch engine is held to."""

import os

import numpy as np
import pytest

from helpers import needs_caffe, relative_error
from layer_cases import CASES, Draw
from posebox import Net, PoseboxError
from posebox.engines.onnx.layers import FUNCTIONS
from posebox.formats.prototxt import parse

SEED = int(os.environ.get("LAYER_SEED", 0))
DRAWS = 24
DEPLOYABLE = [kind for kind in CASES if not kind.endswith(("Loss", "Accuracy"))]


def layer(name, kind, bottoms=(), tops=None, settings=""):
    wiring = [f'bottom: "{blob}"' for blob in bottoms] + [
        f'top: "{blob}"' for blob in ([name] if tops is None else tops)
    ]
    return f'layer {{ name: "{name}" type: "{kind}" {" ".join(wiring)} {settings} }}\n'


def input_layer(name, shape):
    return layer(name, "Input", settings=f"input_param {{ shape {{ dim: {[*shape]} }} }}")


def draw_weights(shapes, rng):
    """BatchNorm, the one layer with three blobs, needs positive ones."""
    return {
        name: [
            (rng.uniform(0.1, 2, shape) if len(blobs) == 3 else rng.normal(size=shape)).astype("f4")
            for shape in blobs
        ]
        for name, blobs in shapes.items()
    }


def on_both(text, *batches):
    """For each batch of inputs, the outputs on Caffe and on onnx, with the same random weights."""
    net = parse(text, "net")
    weights = draw_weights(Net(net, engine="onnx").param_shapes, np.random.default_rng(SEED)) or None
    with Net(net, weights, "caffe") as caffe, Net(net, weights, "onnx") as onnx:
        assert (onnx.outputs, onnx.param_shapes) == (caffe.outputs, caffe.param_shapes)
        return [(caffe.forward(**inputs), onnx.forward(**inputs)) for inputs in batches]


@pytest.fixture(scope="module")
def outputs():
    """The cases, all in one net, and its outputs on each engine."""
    text, inputs, cases = "", {}, {}
    for number, (kind, make_case) in enumerate(CASES.items()):
        for index in range(DRAWS if kind in DEPLOYABLE else 0):
            name = f"{kind}/{index}"
            case = cases[name] = make_case(Draw([SEED, number, index]))
            bottoms = {f"{name}/bottom{i}": array for i, array in enumerate(case.bottoms)}
            text += "".join(input_layer(blob, array.shape) for blob, array in bottoms.items())
            text += layer(name, kind, bottoms, [f"{name}/top{i}" for i in range(case.tops)], case.settings)
            inputs |= bottoms
    return cases, *on_both(text, inputs)[0]


def test_it_has_every_deployable_layer():
    assert set(FUNCTIONS) == set(DEPLOYABLE)


@needs_caffe
@pytest.mark.parametrize("kind", DEPLOYABLE)
def test_outputs_match_caffe(outputs, kind):
    cases, caffe, onnx = outputs
    names = [name for name in caffe if name.startswith(f"{kind}/")]
    assert bool(names) == (kind != "Silence")
    errors = {name: relative_error(onnx[name], caffe[name]) for name in names}
    wrong = [
        f"{name} is off by {error:.2g}: {cases[name.rpartition('/')[0]].settings}"
        for name, error in errors.items()
        if not error <= 1e-4
    ]
    assert not wrong, "\n".join(wrong)


def normalised(name):
    return layer(f"{name}_bn", "BatchNorm", [name], [name]) + layer(
        f"{name}_scale", "Scale", [name], [name], "scale_param { bias_term: true }"
    )


# Every rewriting of the graph has work to do here, and `side` is read both before and after its BatchNorm.
SMALL = (
    input_layer("image", (1, 3, 16, 16))
    + layer(
        "a", "Convolution", ["image"], settings="convolution_param { num_output: 16 kernel_size: 3 pad: 1 }"
    )
    + normalised("a")
    + layer("a_relu", "ReLU", ["a"], ["a"])
    + layer("max", "Pooling", ["a"], settings="pooling_param { pool: MAX kernel_size: 3 stride: 2 pad: 1 }")
    + layer(
        "up",
        "Deconvolution",
        ["max"],
        settings="convolution_param { num_output: 16 kernel_size: 2 stride: 2 }",
    )
    + normalised("up")
    + layer("cut", "Crop", ["up", "a"])
    + layer("side", "Convolution", ["a"], settings="convolution_param { num_output: 16 kernel_size: 1 }")
    + layer("side_bn", "BatchNorm", ["side"])
    + layer("sum", "Eltwise", ["side", "side_bn", "cut"])
    + layer("sum_relu", "ReLU", ["sum"], ["sum"])
    + layer(
        "mean", "Pooling", ["sum"], settings="pooling_param { pool: AVE kernel_size: 3 stride: 2 pad: 1 }"
    )
    + layer("head", "Convolution", ["mean"], settings="convolution_param { num_output: 4 kernel_size: 1 }")
    + layer("rows", "Flatten", ["head"], settings="flatten_param { axis: 1 end_axis: 2 }")
)


@needs_caffe
def test_one_graph_matches_caffe_at_every_size():
    rng = np.random.default_rng(SEED)
    batches = [
        {"image": rng.normal(size=(rng.integers(1, 4), 3, *rng.integers(3, 20, 2)))} for _ in range(20)
    ]
    for caffe, onnx in on_both(SMALL, *batches):
        assert relative_error(onnx["rows"], caffe["rows"]) < 1e-4


@pytest.mark.parametrize(
    ("text", "inputs", "cause"),
    [
        (layer("data", "Data", settings='data_param { source: "x" batch_size: 1 }'), {}, "reads no data"),
        (
            input_layer("a", (2, 3)) + layer("loss", "EuclideanLoss", ["a", "a"]),
            {"a": np.ones((2, 3))},
            "no EuclideanLoss",
        ),
        (SMALL, {"image": np.ones((1, 4, 8, 8))}, "its weights do not fit image of 1 x 4 x 8 x 8"),
    ],
    ids=["data", "loss", "channels"],
)
def test_what_it_cannot_run_is_refused_by_layer(text, inputs, cause):
    with pytest.raises(PoseboxError, match=f"net:[0-9]+.*{cause}"):
        Net(parse(text, "net"), engine="onnx").forward(**inputs)


@pytest.mark.parametrize("method", ["MAX", "AVE"])
def test_rounding_down_drops_only_the_last_windows(method):
    """The packaged Caffe has no round_mode, so the result of rounding up, which it has checked, is the oracle."""
    window = f"pool: {method} kernel_size: 3 stride: 2 pad: 1"
    text = input_layer("x", (1, 2, 8, 7)) + layer(
        "ceil", "Pooling", ["x"], settings=f"pooling_param {{ {window} }}"
    )
    text += layer("floor", "Pooling", ["x"], settings=f"pooling_param {{ {window} round_mode: FLOOR }}")
    tops = Net(parse(text, "net"), engine="onnx").forward(
        x=np.random.default_rng(0).normal(size=(1, 2, 8, 7))
    )
    assert tops["ceil"].shape == (1, 2, 5, 4)
    np.testing.assert_allclose(tops["floor"], tops["ceil"][:, :, :4], rtol=1e-6)
