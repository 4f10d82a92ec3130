"""Dropping the layers that reach no loss, Accuracy layer or kept blob."""

import numpy as np
import pytest

from helpers import ROOT, command, needs_caffe, open_solver
from posebox import Net, PoseboxError
from posebox.engines.analysis.plan import check_wiring
from posebox.formats import netspec
from posebox.formats.prototxt import dump, parse
from posebox.formats.upgrade import read_net

NET = """
layer { name: "in" type: "Input" top: "x" top: "label" input_param { shape { dim: [2, 4] } shape { dim: 2 } } }
layer { name: "halves" type: "Slice" bottom: "x" top: "a" top: "b" }
layer { name: "fc_a" type: "InnerProduct" bottom: "a" top: "fc_a" inner_product_param { num_output: 3 } }
layer { name: "fc_b" type: "InnerProduct" bottom: "b" top: "fc_b" inner_product_param { num_output: 3 } }
layer { name: "relu_b" type: "ReLU" bottom: "fc_b" top: "fc_b" }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc_a" bottom: "label" top: "loss" }
"""
STREAM_B = ["fc_b", "relu_b"]


def names(net):
    return [layer.get("name") for layer in net.all("layer")]


@pytest.mark.parametrize(
    "more, keep, dropped",
    [
        ("", (), STREAM_B),
        ("", ("fc_b", "absent"), []),
        ('name: "hush" type: "Silence" bottom: "fc_b"', (), [*STREAM_B, "hush"]),
        ('name: "score" type: "Accuracy" bottom: "fc_b" bottom: "label" top: "score"', (), []),
        ('name: "sum" type: "Reduction" bottom: "fc_b" top: "sum" loss_weight: 2', (), []),
        ('name: "sum" type: "Reduction" bottom: "fc_b" top: "sum" loss_weight: 0', (), [*STREAM_B, "sum"]),
        ('name: "forks" type: "CenterLoss" bottom: "fc_b" bottom: "label" top: "center"', (), []),
        ('name: "orphan" type: "ReLU" bottom: "excluded" top: "orphan"', (), [*STREAM_B, "orphan"]),
    ],
)
def test_what_is_dropped(more, keep, dropped):
    net = parse(NET + (f"layer {{ {more} }}" if more else ""))
    before = dump(net)
    pruned, found = netspec.prune(net, keep)
    assert found == dropped
    assert [name for name in names(pruned) if name != "b_unused"] == [
        n for n in names(net) if n not in dropped
    ]
    assert dump(net) == before
    assert netspec.prune(pruned, keep) == (pruned, [])


@pytest.mark.parametrize(
    "old, new, message",
    [
        ('bottom: "fc_a"', 'bottom: "fca"', "no earlier layer makes its bottom 'fca'. Did you mean 'fc_a'"),
        ('bottom: "b" top: "fc_b"', 'bottom: "b" top: "fc_a"', "its top 'fc_a' is already made"),
    ],
)
def test_a_slip_in_the_wiring_is_not_hidden(old, new, message):
    with pytest.raises(PoseboxError, match=message):
        check_wiring(netspec.prune(parse(NET.replace(old, new)))[0])


@needs_caffe
def test_caffe_trains_a_pruned_net_and_its_only_output_is_the_loss(tmp_path):
    pruned, _ = netspec.prune(parse(NET))
    with open_solver("caffe", tmp_path, dump(pruned), 'base_lr: 1 lr_policy: "fixed"') as solver:
        assert solver.outputs == ["loss"]
        assert solver.step(1)["loss"] == pytest.approx(np.log(3))
        assert solver.step(1)["loss"] < 0.9


@pytest.mark.parametrize("seed", range(20))
def test_a_random_net_loses_just_the_layers_that_cannot_change_a_kept_blob(seed):
    """A layer matters if changing its settings changes the blob."""
    rng = np.random.default_rng(seed)
    blobs = ["x"]
    lines = ['layer { name: "x" type: "Input" top: "x" input_param { shape { dim: 1 } } }']
    for index in range(8):
        first, second = rng.choice(blobs, 2)
        if rng.random() < 0.3:
            wiring = f'type: "Power" bottom: "{first}" top: "{first}" power_param {{ scale: @{index} }}'
        else:
            wiring = f'type: "Eltwise" bottom: "{first}" bottom: "{second}" top: "b{index}" eltwise_param {{ coeff: [1, @{index}] }}'
            blobs.append(f"b{index}")
        lines.append(f'layer {{ name: "l{index}" {wiring} }}')
    kept = str(rng.choice(blobs))

    def variant(changed):
        text = "\n".join(lines)
        for index in range(8):
            text = text.replace(f"@{index}", "3" if index == changed else "2")
        return parse(text)

    def value(net):
        return Net(net, engine="torch").forward([kept], x=[1])[kept].item()

    whole = value(variant(None))
    pruned, dropped = netspec.prune(variant(None), [kept])
    assert value(pruned) == whole
    assert dropped == [f"l{index}" for index in range(8) if value(variant(index)) == whole]


def test_check_net_lists_the_dropped_layers_and_still_checks_them(tmp_path):
    (tmp_path / "net").write_text(NET)
    assert "reach no loss, Accuracy layer or output: fc_b, relu_b\n" in command("check-net", tmp_path / "net")
    assert "Dropped" not in command("check-net", tmp_path / "net", "--keep", "fc_b")
    (tmp_path / "net").write_text(NET.replace('"ReLU"', '"ReLUU"'))
    assert "Did you mean 'ReLU'" in command("check-net", tmp_path / "net", ok=False)


@pytest.mark.parametrize(
    "name",
    ["demo/reid", "reid/alexnet", "reid/resnet18", "reid/resnet50", "reid/fast", "reid/light", "reid/strong"],
)
def test_a_streams_ablation_is_a_rule_on_its_fusion_and_its_losses_alone(name):
    net = read_net(ROOT / f"prototxt/{name}.prototxt")
    for stage, prefix in (("no-image", "img_"), ("no-posebox", "pb_")):
        ruled = {layer.get("name") for layer in net.all("layer") if f'"{stage}"' in dump(layer)}
        assert ruled <= {"visual", f"{prefix}loss", f"{prefix}smoothing"}
        pruned, _ = netspec.prune(netspec.select(net, "TRAIN", [stage]), ["pie"])
        assert [each for each in names(pruned) if each.startswith(prefix)] == [f"{prefix}unused"]


def test_shipped_prototxts_fit_an_editor():
    lines = [line for path in ROOT.glob("prototxt/*/*.prototxt") for line in path.read_text().splitlines()]
    assert max(map(len, lines)) <= 120
