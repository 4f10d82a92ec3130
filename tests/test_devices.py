"""Choosing a device, with made-up cards in place of real ones, and what a step asks of a GPU."""

import os
import sys
from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from helpers import needs_caffe, open_solver, random_weights, run, worst_error
from posebox import Net, PoseboxError
from posebox.engines import devices, machine
from posebox.engines.pytorch import layers
from posebox.formats.prototxt import parse

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device\nCompile with ..."
FULL = "CUDA out of memory. Tried to allocate 2.00 MiB."
CARDS = {  # the compute capability, and what computing on it raises
    "H100": ((9, 0), None),
    "T4": ((7, 5), None),
    "K80": ((3, 7), NO_KERNEL),
    "busy H100": ((9, 0), FULL),
}
RELU = """layer { name: "x" type: "Input" top: "x" input_param { shape { dim: 1 dim: 2 } } }
layer { name: "y" type: "ReLU" bottom: "x" top: "y" }"""


@pytest.fixture
def plug_in(monkeypatch):
    """Gives PyTorch some of CARDS."""

    def forget():
        for function in (devices.gpu_count, devices.probe_gpu, devices._warn_once):
            function.cache_clear()

    def plug_in(*names):
        def ones(size, device):
            fault = CARDS[names[devices.gpu_index(device)]][1]
            if fault:
                raise RuntimeError(fault)
            return torch.zeros(size)

        forget()
        monkeypatch.setattr(devices, "_has_driver", lambda: True)
        monkeypatch.setattr(torch, "ones", ones)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(names))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(names))
        monkeypatch.setattr(torch.cuda, "get_device_name", names.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: CARDS[names[index]][0])

    yield plug_in
    forget()


def launch(monkeypatch, processes, rank):
    for name, value in {"TORCHELASTIC_RUN_ID": 1, "LOCAL_WORLD_SIZE": processes, "LOCAL_RANK": rank}.items():
        monkeypatch.setenv(name, str(value))


@pytest.mark.parametrize(
    "cards, asked, chosen",
    [
        ((), None, "cpu"),
        (("H100",), None, "cuda:0"),
        (("H100",), "cpu", "cpu"),
        (("H100", "T4"), "cuda:1", "cuda:1"),
        (("K80", "T4"), None, "cuda:1"),
        (("K80", "T4"), "cuda", "cuda:1"),
        (("busy H100",), None, "cuda:0"),
    ],
)
def test_the_best_device_that_works_is_chosen(plug_in, cards, asked, chosen):
    plug_in(*cards)
    assert devices.choose_device(asked) == chosen


def test_a_card_without_kernels_gives_the_cpu_and_one_message(plug_in, caplog):
    plug_in("K80")
    assert (devices.choose_device(), devices.gpu_name()) == ("cpu", "")
    assert "K80" not in machine.hardware("torch")
    assert Net(parse(RELU), engine="torch").forward(x=[[-1, 2]])["y"].tolist() == [[0, 2]]
    (message,) = caplog.messages
    assert "cannot compute on K80: CUDA error: no kernel image" in message
    assert "Using the CPU" in message


@pytest.mark.parametrize(
    "cards, asked, message",
    [
        ((), "cuda", "the device cuda cannot be used: PyTorch finds no GPU"),
        (("K80",), "cuda", "the device cuda cannot be used: .* no kernel image"),
        (("H100",), "cuda:1", "there is no cuda:1: the last GPU is cuda:0"),
        (("H100",), "gpu", "there is no device 'gpu'"),
    ],
)
def test_a_device_that_was_asked_for_must_work(plug_in, cards, asked, message):
    plug_in(*cards)
    with pytest.raises(PoseboxError, match=message):
        Net(parse(RELU), engine="torch", device=asked)


@needs_caffe
def test_the_packaged_caffe_does_not_pretend_to_have_a_gpu():
    with pytest.raises(PoseboxError, match="this Caffe has no GPU"):
        Net(parse(RELU), engine="caffe", device="cuda")


def test_bfloat16_is_used_only_where_it_is_native(plug_in, monkeypatch):
    monkeypatch.setattr(machine, "_processor", lambda pattern: None)
    plug_in("T4", "H100")
    assert [machine.has_bfloat16(each) for each in (None, "cuda:1", "cpu")] == [False, True, False]
    assert machine.hardware("torch", "cuda:1").endswith("H100")
    assert "T4" not in machine.hardware("torch", "cpu")


def test_each_process_needs_a_gpu_of_its_own(plug_in, monkeypatch):
    plug_in("H100", "H100")
    launch(monkeypatch, processes=2, rank=1)
    assert devices.choose_device() == "cuda:1"
    with pytest.raises(PoseboxError, match="2 processes cannot share cuda:0"):
        devices.choose_device("cuda:0")
    launch(monkeypatch, processes=4, rank=0)
    with pytest.raises(PoseboxError, match=r"4 processes and 2 GPU\(s\)"):
        devices.choose_device()
    assert devices.choose_device("cpu") == "cpu"


@pytest.mark.parametrize(
    "fields, asked, device",
    [("", None, None), ("solver_mode: CPU", None, "cpu"), ("solver_mode: CPU", "cuda", "cuda"), ("device_id: 1", None, "cuda:1")],
)  # fmt: skip
def test_the_users_device_comes_before_the_solvers(plug_in, fields, asked, device):
    plug_in("H100", "H100")
    assert devices.solver_device(parse(fields), asked) == device


def test_a_full_gpu_is_explained(tmp_path, monkeypatch, smooth_net):
    def full(call, x):
        raise torch.OutOfMemoryError(FULL)

    monkeypatch.setitem(layers.FUNCTIONS, "TanH", full)
    monkeypatch.setitem(layers.FUNCTIONS, "ReLU", full)
    with pytest.raises(PoseboxError, match="the GPU is out of memory"):
        Net(parse(RELU), engine="torch").forward(x=[[1, 2]])
    with (
        open_solver("torch", tmp_path, smooth_net, 'lr_policy: "fixed"') as solver,
        pytest.raises(PoseboxError, match=r"the GPU is out of memory.*batch_size"),
    ):
        solver.step(1)


def test_without_pytorch_the_cpu_is_chosen_and_a_net_is_checked():
    script = """
import sys
sys.modules["torch"] = None
from posebox.engines import devices
from posebox.tools import cli
devices._has_driver = lambda: True
print(devices.choose_device())
sys.argv = ["posebox", "check-net", "prototxt/demo/reid_solver.prototxt", "--engine", "torch"]
cli.main()"""
    printed = run(sys.executable, "-c", script).stdout
    assert printed.startswith("cpu\n")
    assert printed.endswith("No errors.\n")


def test_the_library_leaves_the_process_as_it_was(tmp_path, monkeypatch, smooth_net):
    def state():
        return dict(os.environ), torch.backends.cudnn.allow_tf32, torch.get_num_threads()

    before = state()
    monkeypatch.setattr("ctypes.CDLL", lambda *_: pytest.fail("it reached for malloc's options"))
    with open_solver("torch", tmp_path, smooth_net, 'lr_policy: "fixed"') as solver:
        solver.get_weights()
    assert state() == before


class Operations(TorchDispatchMode):
    """Records PyTorch's operations, with their arguments."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.calls.append((function.overloadpacket.__name__, args))
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("rule", ["SGD", "Adam"])
def test_a_step_off_the_cpu_never_waits_for_a_value(tmp_path, monkeypatch, noisy_net, rule):
    """The code for a GPU runs here on tensors that deny being on the CPU, and must give the same weights."""
    net = noisy_net.replace('top: "loss"', 'top: "loss" loss_param { ignore_label: 2 }')
    settings = (
        f'type: "{rule}" base_lr: 0.01 lr_policy: "fixed" momentum: 0.9 clip_gradients: 1 random_seed: 0'
    )

    def train(name):
        with open_solver("torch", tmp_path / name, net, settings) as solver:
            solver.set_weights(random_weights(solver.param_shapes))
            with Operations() as seen:
                outputs = solver.step(5)
            counts = Counter(name for name, _ in seen.calls)
            waits = sum(counts[name] for name in ("_local_scalar_dense", "nonzero", "index", "masked_select"))
            return solver.get_weights(), waits - len(outputs)  # the outputs are read once, at the end

    expected, waits_on_cpu = train("cpu")
    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
    found, waits = train("gpu")
    assert waits_on_cpu >= 5
    assert waits == 0
    assert worst_error(found, expected)[0] < 1e-4


def test_pytorch_is_never_asked_to_pad_an_average():
    pooling = '"Pooling" pooling_param { pool: AVE kernel_size: 3 pad: 1 }'
    net = Net(parse(RELU.replace('"ReLU"', pooling).replace("dim: 2", "dim: [2, 3, 3]")), engine="torch")
    with Operations() as seen:
        top = net.forward(x=np.full((1, 2, 3, 3), 9))["y"]
    assert top[0, 0].tolist() == [[4, 6, 4], [6, 9, 6], [4, 6, 4]]
    ((_, _, _, padding, *_),) = (args for name, args in seen.calls if name == "avg_pool2d")
    assert padding == [0, 0]
