"""The benchmarks' own parts. No test here times anything."""

import sys

import pytest

from helpers import ROOT, make, run
from posebox.engines.analysis.check import Checker
from posebox.engines.interface import gpu_name
from posebox.formats.upgrade import read_net


@pytest.mark.parametrize("name, stages", [("resnet18", []), ("resnet50", ["hub"])])
def test_the_hand_written_peer_is_the_same_net(monkeypatch, name, stages):
    monkeypatch.syspath_prepend(ROOT / "bench")
    from by_hand import Fusion

    plan = Checker(read_net(ROOT / f"prototxt/reid/{name}.prototxt"), stages).check("TRAIN")
    assert sorted(tuple(p.shape) for p in Fusion(name).parameters()) == sorted(
        p.shape for p in plan.params if p.lr_mult
    )


def test_the_gpu_check_can_be_rehearsed_on_the_cpu():
    printed = run(
        sys.executable, "bench/check_gpu.py", "--device", "CPU", "--nets", "small", "--steps", 1
    ).stdout
    assert printed.splitlines()[-1].endswith("yes |")


@pytest.mark.skipif(bool(gpu_name()), reason="there is a GPU")
def test_the_gpu_check_never_passes_without_a_gpu():
    assert "finds no GPU" in make("gpu-check", ok=False).stderr
