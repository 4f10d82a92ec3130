"""`posebox check-net`, and what the torch engine refuses."""

import pytest

from helpers import ROOT, open_solver, posebox
from posebox import Net, PoseboxError
from posebox.engines.analysis.check import Checker
from posebox.formats.prototxt import parse

NET = """layer { name: "in" type: "Input" top: "data" top: "label" input_param { shape { dim: [2, 3, 8, 8] } shape { dim: 2 } } }
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
        convolution_param { num_output: 4 kernel_size: 3 weight_filler { type: "msra" } } }
layer { name: "norm" type: "BatchNorm" bottom: "conv" top: "conv" }
layer { name: "fc" type: "InnerProduct" bottom: "conv" top: "fc"
        inner_product_param { num_output: 3 weight_filler { type: "xavier" } } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" }
"""


def check(text, **options):
    checker = Checker(parse(text, "net"), **options)
    checker.check_all()
    return list(checker.warnings)


def test_the_table_counts_parameters_and_multiply_adds(tmp_path):
    (tmp_path / "net").write_text(NET)
    rows = [
        [cell.strip() for cell in line.split("|")[1:-1]]
        for line in posebox("check-net", tmp_path / "net").stdout.splitlines()
    ]
    assert ["conv", "Convolution", "conv [2 x 4 x 6 x 6]", "112", f"{2 * 36 * 108:,}"] in rows
    assert ["total, for one batch", "", "", str(112 + 9 + 435), f"{2 * (36 * 108 + 432):,}"] in rows


def test_a_shipped_net_is_checked_without_its_data():
    net = ROOT / "prototxt/pose/paper36.prototxt"
    assert "fc8 [512 x 6227]" in posebox("check-net", net).stdout
    assert (
        "layer 'fc8': it scores 6227 classes, and the labels need num_output: 9699"
        in posebox("check-net", net, "--classes", 9699, ok=False).stderr
    )


@pytest.mark.parametrize(
    "old, new, message",
    [
        (
            "kernel_size",
            "kernal_size",
            "net:3: layer 'conv': .* no field 'kernal_size'. Did you mean 'kernel_size'",
        ),
        ('"BatchNorm"', '"Batchnorm"', "net:4: layer 'norm': .*Did you mean 'BatchNorm'"),
        (
            'bottom: "fc"',
            'bottom: "fc1"',
            "net:7: layer 'loss': no earlier layer makes its bottom 'fc1'. Did you mean 'fc'",
        ),
        (
            '"BatchNorm" bottom: "conv"',
            '"Eltwise" bottom: "conv" bottom: "data"',
            "net:4: .*conv is 2 x 4 x 6 x 6 and data is 2 x 3 x 8 x 8",
        ),
        ("kernel_size: 3", "kernel_size: 9", "net:2: layer 'conv': its 9 x 9 kernel does not fit"),
        ("num_output: 4", 'num_output: "4"', "net:3: layer 'conv': num_output must be a whole number"),
        ("num_output: 4", "num_output: 4 num_output: 5", "num_output is given twice"),
        ('"msra"', '"mrsa"', "no filler 'mrsa'. Did you mean 'msra'"),
        ('top: "fc"', 'top: "data"', "its top 'data' is already made"),
    ],
)
def test_an_error_gives_the_file_line_and_layer(old, new, message):
    with pytest.raises(PoseboxError, match=message):
        check(NET.replace(old, new))


def test_the_labels_in_the_data_give_the_right_width(smooth_net):
    assert check(smooth_net.replace("num_output: 2", "num_output: 2 weight_filler { value: 1 }")) == []
    with pytest.raises(
        PoseboxError, match=r"layer 'second': it scores 3 classes, and the labels need num_output: 4"
    ):
        check(smooth_net.replace("num_output: 4", "num_output: 3"))


def test_warnings():
    assert check(NET) == []
    unfilled = NET.replace('weight_filler { type: "msra" }', "")
    assert check(unfilled) == [
        "net:2: layer 'conv': its weights start all zero, unless a caffemodel fills them"
    ]
    assert check(unfilled, loaded=["conv"]) == []
    (warning,) = check(NET.replace('"BatchNorm"', '"BatchNorm" batch_norm_param { use_global_stats: false }'))
    assert warning.startswith("net:4: layer 'norm': it uses batch statistics at test time")


def test_a_forks_names_pass_only_under_the_users_own_caffe():
    text = NET.replace('"BatchNorm"', '"Fancy" fancy_param { }')
    assert "Shapes after it are not checked" in check(text, fork=True)[0]
    with pytest.raises(PoseboxError, match="CAFFE_PYTHON"):
        check(text, engine="torch", fork=True)


@pytest.mark.parametrize(
    "new, name",
    [
        ('"MVN"', "the MVN layer"),
        ('"Pooling" pooling_param { pool: STOCHASTIC kernel_size: 1 }', "pool: STOCHASTIC"),
        ('"ReLU" dropout_param { }', "dropout_param on a ReLU layer"),
    ],
)
def test_torch_refuses_by_name_what_only_caffe_runs(new, name):
    text = NET.replace('"BatchNorm"', new)
    with pytest.raises(
        PoseboxError, match=f"net:4: layer 'norm': .* do not implement {name}.*; use the caffe engine"
    ):
        Net(parse(text, "net"), engine="torch")
    assert name in check(text)[0]


@pytest.mark.parametrize(
    "settings, message",
    [
        ('lr_policy: "fixed" type: "RMSProp"', "the RMSProp solver; use the caffe engine"),
        ('lr_policy: "fixed" snapshot_diff: true', "snapshot_diff; use the caffe engine"),
        ('lr_policy: "ploy"', "Did you mean 'poly'"),
        ('lr_policy: "step"', "stepsize must be above 0"),
        ("base_rl: 1", "Did you mean 'base_lr'"),
    ],
)
def test_a_solvers_faults(tmp_path, settings, message):
    with pytest.raises(PoseboxError, match=f"solver.prototxt.*{message}"):
        open_solver("torch", tmp_path, NET, settings)
