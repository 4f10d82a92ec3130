"""ReLU6 as four layers, and the compiled loops that train depthwise nets, against real Caffe."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from helpers import ROOT, needs_caffe, open_solver, random_weights, relative_error, worst_error
from posebox import Net
from posebox.engines.analysis.check import Checker
from posebox.engines.analysis.clamps import join_clamps
from posebox.engines.onnx.observer import Observer
from posebox.engines.pytorch import fused, loops
from posebox.engines.runtime import Runtime
from posebox.formats import netspec
from posebox.formats.prototxt import dump, parse
from posebox.formats.upgrade import read_net


def clamp(blob, top, second=6):
    power = 'layer {{ name: "{0}{1}" type: "Power" bottom: "{2}" top: "{3}" power_param {{ scale: -1 shift: {4} }} }}'
    relu = 'layer {{ name: "{0}{1}" type: "ReLU" bottom: "{2}" top: "{2}" }}'
    layers = [
        power.format(top, 1, blob, "room", 6),
        relu.format(top, 2, "room"),
        power.format(top, 3, "room", top, second),
        relu.format(top, 4, top),
    ]
    return "\n".join(layers)


def block(name, bottom, settings):
    return f"""
    layer {{ name: "{name}" type: "Convolution" bottom: "{bottom}" top: "{name}"
            convolution_param {{ num_output: 19 bias_term: false {settings} }} }}
    layer {{ name: "{name}_bn" type: "BatchNorm" bottom: "{name}" top: "{name}" }}
    layer {{ name: "{name}_scale" type: "Scale" bottom: "{name}" top: "{name}" scale_param {{ bias_term: true }} }}
    """


INPUT = 'layer { name: "x" type: "Input" top: "x" input_param { shape { dim: 3 dim: 5 dim: 13 dim: 10 } } }'


def depthwise_net(window):
    return "\n".join(
        [
            INPUT,
            block("wide", "x", "kernel_size: 1"),
            clamp("wide", "a"),
            block("mixed", "a", f"group: 19 {window}"),
            'layer { name: "relu" type: "ReLU" bottom: "mixed" top: "mixed" }',
            block("last", "mixed", "kernel_size: 1"),
        ]
    )


def lively(shapes):
    """With gains large enough that a good share of the values pass 6."""
    weights = random_weights(shapes)
    weights["wide_scale"][0] *= 7
    return weights


@needs_caffe
@pytest.mark.parametrize(
    "window", ["kernel_size: 3 pad: 1", "kernel_size: 5 pad: 2 stride: 2", "kernel_size: 3"]
)
def test_a_step_on_the_compiled_loops_is_caffes(tmp_path, monkeypatch, window):
    monkeypatch.setattr(fused, "LEAST_VALUES", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    used = set()
    for name in ("depthwise_gradients", "normalisation_gradients"):
        loop = getattr(loops, name)
        monkeypatch.setattr(loops, name, lambda *given, name=name, loop=loop: used.add(name) or loop(*given))
    net = (
        depthwise_net(window)
        + 'layer { name: "loss" type: "TanH" bottom: "last" top: "loss" loss_weight: 1 }'
    )
    batch = {"x": np.random.default_rng(0).normal(3, 1, (3, 5, 13, 10)).astype("f4")}
    moved = {}
    for engine in ("caffe", "torch"):
        with open_solver(engine, tmp_path / engine, net, 'base_lr: 1 lr_policy: "fixed"') as solver:
            before = lively(solver.param_shapes)
            solver.set_weights(before)
            solver.step(1, iter([batch]))
            after = solver.get_weights()
        moved[engine] = {n: [a - b for a, b in zip(after[n], before[n], strict=True)] for n in before}
    assert len(used) == 2
    assert worst_error(moved["torch"], moved["caffe"])[0] < 2e-3


def by_the_loops(x, kernels, gain, bias):
    with torch.autocast("cpu", torch.bfloat16):
        mixed = fused.Depthwise.apply(x, kernels, 2, 1)
    return fused.BatchNorm.apply(mixed, gain, bias, 1e-5, (0, 6))[0]


def by_pytorch(x, kernels, gain, bias):
    mixed = F.conv2d(x.float(), kernels, None, 2, 1, groups=len(kernels)).to(x.dtype).float()
    return F.batch_norm(mixed, None, None, gain, bias, training=True).clamp(0, 6)


@pytest.mark.parametrize("seed", range(3))
def test_in_bfloat16_the_loops_give_pytorchs_values_and_gradients(seed):
    torch.manual_seed(seed)
    x = torch.randn(3, 19, 13, 10).bfloat16()
    weights = [torch.randn(19, 1, 3, 3).bfloat16().float(), 3 * torch.randn(19), torch.randn(19)]
    top = torch.randn(3, 19, 7, 5).bfloat16()
    found = []
    for layers in (by_the_loops, by_pytorch):
        given = [each.clone().requires_grad_() for each in (x, *weights)]
        y = layers(*given)
        y.backward(top.to(y.dtype))
        found.append([each.detach().float().numpy() for each in (y, *(each.grad for each in given))])
    for ours, theirs in zip(*found, strict=True):
        assert relative_error(ours, theirs) < 0.01  # bfloat16 has 8 bits


@pytest.mark.parametrize("engine", ["torch", "onnx"])
def test_the_four_layers_hold_values_between_0_and_6(engine):
    x = np.linspace(-9, 9, 3 * 5 * 13 * 10).reshape(3, 5, 13, 10)
    net = Net(parse(INPUT + clamp("x", "y")), engine=engine)
    np.testing.assert_allclose(net.forward(["y"], x=x)["y"], x.clip(0, 6), atol=1e-5)
    both = net.forward(["room", "y"], x=x)  # they cannot be joined if an inner blob is wanted
    np.testing.assert_allclose(both["room"], np.maximum(6 - x, 0), atol=1e-5)


def test_layers_that_only_look_like_a_clamp_are_left_apart():
    def count(text):
        return len(join_clamps(Checker(parse(INPUT + text)).check("TEST").nodes[1:], ["y"]))

    assert count(clamp("x", "y")) == 1
    assert count(clamp("x", "y", second=5)) == 4
    assert count(clamp("x", "y") + 'layer { name: "z" type: "TanH" bottom: "x" top: "z" }') == 5


def test_a_clamped_net_in_int8_stays_close():
    net = parse(depthwise_net("kernel_size: 3 pad: 1"))
    weights = lively(Net(net, engine="onnx").param_shapes)
    x = np.random.default_rng(0).normal(size=(3, 5, 13, 10))
    observer = Observer()
    exact = Net(net, weights, observer).forward(x=x)["last"]
    assert max(high for name, (_, high) in observer.measured().items() if name.startswith("a4")) == 6
    rounded = Net(net, weights, Runtime("onnx", "cpu", observer.measured())).forward(x=x)["last"]
    assert 0 < np.abs(rounded - exact).mean() < 0.03 * np.abs(exact).mean()


@needs_caffe
@pytest.mark.parametrize("name", ["pose/body", "people/people"])
def test_the_losses_of_people_and_body_are_caffes(tmp_path, name):
    net = netspec.select(read_net(ROOT / f"prototxt/{name}.prototxt"), "TRAIN")
    shapes = netspec.input_shapes(net)
    text = dump(net).replace(f"{{ dim: {shapes['image'][0]} ", "{ dim: 1 ")
    rng = np.random.default_rng(0)
    batch = {blob: rng.random((1, *shape[1:])).astype("f4") for blob, shape in shapes.items()}
    found = []
    for engine in ("caffe", "torch"):
        with open_solver(engine, tmp_path / engine, text, 'base_lr: 0.01 lr_policy: "fixed"') as solver:
            solver.set_weights(random_weights(solver.param_shapes))
            found.append(solver.step(1, iter([batch])))
    assert len(found[0]) == 2
    assert relative_error([found[1][loss] for loss in found[0]], [*found[0].values()]) < 1e-3
