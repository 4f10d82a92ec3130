"""The benchmarks' own parts. No test here times anything."""

import pytest
import torch

from helpers import ROOT, make
from posebox.engines.analysis.check import Checker
from posebox.engines.devices import gpu_name
from posebox.engines.pytorch import layers, updates
from posebox.formats.netspec import input_shapes
from posebox.formats.upgrade import read_net


@pytest.mark.parametrize("name, stages", [("resnet18", []), ("resnet50", ["hub"])])
def test_the_hand_written_peer_is_the_same_net(monkeypatch, name, stages):
    monkeypatch.syspath_prepend(ROOT / "bench")
    from by_hand import Fusion

    plan = Checker(read_net(ROOT / f"prototxt/reid/{name}.prototxt"), stages).check("TRAIN")
    assert sorted(tuple(p.shape) for p in Fusion(name).parameters()) == sorted(
        p.shape for p in plan.params if p.lr_mult
    )


def _wrong_outputs(patch):
    patch.setitem(layers.FUNCTIONS, "Softmax", lambda call, x: (1.1 * x).softmax(1))


def _wrong_gradient(patch):
    right = layers.FUNCTIONS["Convolution"]

    def convolution(call, x):
        return right(call, x.detach() + 0.8 * (x - x.detach()))  # the same values

    patch.setitem(layers.FUNCTIONS, "Convolution", convolution)


def _wrong_adam(patch):
    patch.setattr(updates.Updater, "_adam", updates.Updater._sgd)


def _wrong_in_bfloat16(patch):
    right = layers.FUNCTIONS["InnerProduct"]

    def inner_product(call, x):
        return right(call, x) * (2 if torch.is_autocast_enabled("cpu") else 1)

    patch.setitem(layers.FUNCTIONS, "InnerProduct", inner_product)


@pytest.mark.parametrize(
    "fault, found",
    [
        (lambda patch: None, []),
        (_wrong_outputs, ["outputs"]),
        (_wrong_gradient, ["SGD", "Adam"]),
        (_wrong_adam, ["Adam"]),
        (_wrong_in_bfloat16, ["mixed"]),
    ],
)
def test_the_gpu_check_finds_a_device_that_computes_wrongly(monkeypatch, fault, found):
    """The CPU stands in for the GPU, with a fault that it has only when it is called cuda."""
    monkeypatch.syspath_prepend(ROOT / "bench")
    import check_gpu
    from workloads import Workload

    def on_faulty_cuda(function):
        def wrapped(workload, given, device, *args, **options):
            with monkeypatch.context() as patch:
                if device == "cuda":
                    fault(patch)
                return function(workload, given, "cpu", *args, **options)

        return wrapped

    for name in ("_step", "_outputs", "_later_steps"):
        monkeypatch.setattr(check_gpu, name, on_faulty_cuda(getattr(check_gpu, name)))
    errors = check_gpu.compare(Workload("demo", "demo/pose"), None, "cuda", mixed=True)
    assert check_gpu.disagreements(errors) == found


@pytest.mark.parametrize("name", ["fast", "light"])
def test_the_gpu_checks_samplers_fill_their_nets_inputs(tmp_path, monkeypatch, name):
    monkeypatch.syspath_prepend(ROOT / "bench")
    from samplers import real_feed
    from workloads import WORKLOADS

    recipe = WORKLOADS[name].recipe
    batch = next(real_feed(recipe, tmp_path).batches(recipe.solver, 0))
    assert {blob: array.shape for blob, array in batch.items()} == input_shapes(recipe.train)


@pytest.mark.skipif(bool(gpu_name()), reason="there is a GPU")
def test_the_gpu_check_never_passes_without_a_gpu():
    assert "finds no GPU" in make("gpu-check", ok=False).stderr
