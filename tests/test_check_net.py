"""`posebox check-net`, and what the torch engine refuses."""

import cv2
import numpy as np
import pytest

from helpers import ENGINES, ROOT, command, needs_caffe, open_solver, relative_error
from posebox import Net, PoseboxError
from posebox.engines.analysis.check import Checker
from posebox.formats.database import Datum, write_database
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
        for line in command("check-net", tmp_path / "net").splitlines()
    ]
    assert ["conv", "Convolution", "conv [2 x 4 x 6 x 6]", "112", f"{2 * 36 * 108:,}"] in rows
    assert ["total, for one batch", "", "", str(112 + 9 + 435), f"{2 * (36 * 108 + 432):,}"] in rows


def test_a_shipped_net_is_checked_without_its_data():
    net = ROOT / "prototxt/pose/paper36.prototxt"
    assert "fc8 [512 x 6227]" in command("check-net", net)
    assert "layer 'fc8': it scores 6227 classes, and the labels need num_output: 9699" in command(
        "check-net", net, "--classes", 9699, ok=False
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
    with pytest.raises(PoseboxError, match="needs the caffe engine"):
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
    assert "use the caffe engine" not in check(text)[0]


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


def write(folder, **files):
    for name, text in files.items():
        (folder / name).write_text(text)


@pytest.mark.parametrize(
    "engine, own, ok, words",
    [
        ("caffe", "", False, "(If another Caffe has it, that needs CAFFE_PYTHON.)"),
        ("torch", "", False, "(If another Caffe has it, that needs the caffe engine and CAFFE_PYTHON.)"),
        ("torch", "python", False, "(If another Caffe has it, that needs the caffe engine.)"),
        ("caffe", "python", True, "Caffe 1.0 has no layer type 'MyLayer'. Shapes after it are not checked."),
    ],
)
def test_only_advice_that_was_not_followed_is_given(tmp_path, monkeypatch, engine, own, ok, words):
    monkeypatch.setenv("CAFFE_PYTHON", own)
    write(tmp_path, net=NET.replace('"BatchNorm"', '"MyLayer"'))
    assert words in command("check-net", tmp_path / "net", "--engine", engine, ok=ok)


def test_what_bvlc_added_after_1_0_is_not_called_a_forks():
    pooling = '"Pooling" pooling_param { kernel_size: 3 stride: 2 round_mode: FLOOR }'
    text = NET.replace('"BatchNorm"', pooling)
    assert Checker(parse(text)).check("TRAIN").shapes["conv"] == (2, 4, 2, 2)
    assert "BVLC added round_mode after 1.0" in check(text)[0]
    assert check(text, engine="torch") == check(text, fork=True) == []
    with pytest.raises(PoseboxError, match=r"BVLC added the Swish layer after Caffe 1\.0"):
        check(NET.replace('"BatchNorm"', '"Swish"'))


@needs_caffe
@pytest.mark.parametrize("method", ["MAX", "AVE"])
@pytest.mark.parametrize("engine", ["torch", "onnx"])
def test_rounding_down_drops_the_last_row_and_column_of_caffes_pooling(engine, method):
    text = f"""layer {{ name: "x" type: "Input" top: "x" input_param {{ shape {{ dim: [1, 2, 8, 10] }} }} }}
    layer {{ name: "y" type: "Pooling" bottom: "x" top: "y" pooling_param {{ pool: {method} kernel_size: 3 stride: 2 pad: 1 @ }} }}"""
    x = np.random.default_rng(0).normal(size=(1, 2, 8, 10))
    with Net(parse(text.replace("@", "")), engine="caffe") as caffe:
        expected = caffe.forward(x=x)["y"][:, :, :-1, :-1]
    found = Net(parse(text.replace("@", "round_mode: FLOOR")), engine=engine).forward(x=x)["y"]
    assert relative_error(found, expected) < 1e-6


def test_input_replaces_a_stated_shape_or_the_datas(tmp_path, smooth_net):
    old = 'input: "image" input_dim: [5, 3, 1, 1] layer { name: "r" type: "ReLU" bottom: "image" top: "r" }'
    write(tmp_path, old=old, lmdb=smooth_net)
    assert "r [5 x 3 x 40 x 30]" in command("check-net", tmp_path / "old", "--input", "image=3,40,30")
    assert "r [7 x 3 x 40 x 30]" in command("check-net", tmp_path / "old", "--input", "image=7,3,40,30")
    assert "conv [6 x 5 x 18 x 18]" in command("check-net", tmp_path / "lmdb", "--input", "data=3,20,20")
    printed = command("check-net", tmp_path / "old", "--input", "data=3,40,30", ok=False)
    assert "it has no input 'data'; its inputs are: image" in printed


@pytest.mark.parametrize(
    "fields, checked",
    [
        ('net: "net"', "TRAIN"),
        ('net: "models/mine/net" test_iter: 1 test_interval: 1', "TRAIN, TEST"),  # from Caffe's own folder
        (
            'train_net: "net" test_net: ["net", "net"] test_iter: [1, 1] test_interval: 1',
            "TRAIN, TEST, TEST #1",
        ),
        (f"net_param {{ {NET} }}", "TRAIN"),
    ],
)
def test_a_solver_is_checked_with_its_nets(tmp_path, fields, checked):
    folder = tmp_path / "models/mine"
    folder.mkdir(parents=True)
    write(folder, net=NET, solver=f'{fields} lr_policy: "fixed"', bad=f'{fields} lr_policy: "fxied"')
    printed = command("check-net", folder / "solver")
    assert "fc [2 x 3]" in printed
    assert f"Checked: {checked}. No errors." in printed
    assert "Did you mean 'fixed'" in command("check-net", folder / "bad", ok=False)


def test_a_solvers_stages_apply_and_a_solver_is_not_a_net(tmp_path):
    staged = NET + 'layer { name: "extra" type: "Nonsense" bottom: "fc" top: "z" include { stage: "on" } }'
    solver = 'net: "net" lr_policy: "fixed"'
    write(tmp_path, net=staged, off=solver, on=f'{solver} train_state {{ stage: "on" }}', lost='net: "gone"')
    assert "No errors" in command("check-net", tmp_path / "off")
    assert "no layer type 'Nonsense'" in command("check-net", tmp_path / "on", ok=False)
    assert "this solver's net, gone, is neither" in command("check-net", tmp_path / "lost", ok=False)
    with pytest.raises(PoseboxError, match="off: this is a solver, and a net is needed; its net is net"):
        Net(tmp_path / "off")


def test_global_statistics_that_were_never_filled(tmp_path):
    frozen = NET.replace('"BatchNorm"', '"BatchNorm" batch_norm_param { use_global_stats: true }')
    (warning,) = check(frozen)
    assert warning.startswith("net:4: layer 'norm': it uses global statistics that training never fills")
    assert check(frozen, loaded=["norm"]) == []
    with open_solver("torch", tmp_path, NET, 'lr_policy: "fixed"') as solver:
        solver.snapshot()
        solver.step(1)
        solver.snapshot()
    untrained, trained = (
        command("check-net", tmp_path / "net.prototxt", "--weights", tmp_path / f"s_iter_{i}.caffemodel")
        for i in (0, 1)
    )
    assert "the global statistics of norm were never filled" in untrained
    assert "warning" not in trained


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("kind, suffix", [("BINARYPROTO", ""), ("HDF5", ".h5")])
def test_a_solver_state_given_as_weights_is_called_that(tmp_path, engine, kind, suffix):
    with open_solver(engine, tmp_path, NET, f'lr_policy: "fixed" snapshot_format: {kind}') as solver:
        solver.snapshot()
    with pytest.raises(
        PoseboxError, match=f"this is a solver state.* they are in s_iter_0.caffemodel{suffix}$"
    ):
        Net(tmp_path / "net.prototxt", tmp_path / f"s_iter_0.solverstate{suffix}")


@pytest.mark.parametrize("suffix, warns", [(".JPG", True), (".png", False)])
def test_a_net_that_reads_jpegs_is_told_that_engines_differ(tmp_path, suffix, warns):
    content = cv2.imencode(suffix, np.zeros((4, 4, 3), np.uint8))[1].tobytes()
    (tmp_path / f"a{suffix}").write_bytes(content)
    write(tmp_path, listing=f"{tmp_path}/a{suffix} 0")
    write_database(tmp_path / "lmdb", [Datum(data=content, encoded=True).SerializeToString()])
    for source in (
        f'"ImageData" image_data_param {{ source: "{tmp_path}/listing" }}',
        f'"Data" data_param {{ source: "{tmp_path}/lmdb" backend: LMDB batch_size: 1 }}',
    ):
        warnings = check(f'layer {{ name: "d" top: "data" top: "label" type: {source} }}')
        assert ["it reads JPEGs" in each for each in warnings] == ([True] if warns else [])
