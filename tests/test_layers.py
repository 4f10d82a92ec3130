"""Every layer's outputs and gradients on the torch engine, against real Caffe's.

Each bottom is the parameter of a Bias over zeros, and each top is multiplied by a parameter of its own and
summed into the loss. So one solver step moves the first by the bottom's gradient and the second by the top.
"""

import os

import numpy as np
import pytest

from helpers import needs_caffe, open_solver, relative_error
from layer_cases import CASES, Draw
from posebox.engines.analysis.kinds import KINDS

pytestmark = needs_caffe
SEED = int(os.environ.get("LAYER_SEED", 0))
DRAWS = 24
RATE = 1024  # a large step, so that rounding the weights hides none of it


def case_layers(name, kind, case):
    """One case's part of the net, and the values of its bottoms."""
    lines, weights = [], {}
    for i, array in enumerate(case.bottoms):
        blob, learns = f"{name}/bottom{i}", int(i < len(case.bottoms) - case.fixed)
        weights[blob] = [array.astype(np.float32)]
        lines += [
            f'name: "{blob}z" type: "Input" top: "{blob}z" input_param {{ shape {{ dim: {[*array.shape]} }} }}',
            f'name: "{blob}" type: "Bias" bottom: "{blob}z" top: "{blob}" param {{ lr_mult: {learns} }} '
            "bias_param { axis: 0 num_axes: -1 }",
        ]
    tops = [f"{name}/top{i}" for i in range(case.tops)]
    wiring = [f'bottom: "{blob}"' for blob in weights] + [f'top: "{top}"' for top in tops]
    wiring += ["loss_weight: 0.3"] * kind.endswith("Loss")
    lines.append(f'name: "{name}/own" type: "{kind}" {" ".join(wiring)} {case.settings}')
    for top in tops:
        lines += [
            f'name: "{top}f" type: "Reshape" bottom: "{top}" top: "{top}f" reshape_param {{ shape {{ dim: -1 }} }}',
            f'name: "{top}" type: "Scale" bottom: "{top}f" top: "{top}s" scale_param {{ axis: 0 }} loss_weight: 1',
        ]
    return "".join(f"layer {{ {line} }}\n" for line in lines), weights


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    """The cases, all in one net, and how one step moves each blob on each engine."""
    net, weights, cases, moves = "", {}, {}, {}
    for number, (kind, make_case) in enumerate(CASES.items()):
        for index in range(DRAWS):
            name = f"{kind}/{index}"
            cases[name] = make_case(Draw([SEED, number, index]))
            text, bottoms = case_layers(name, kind, cases[name])
            net, weights = net + text, weights | bottoms
    rng = np.random.default_rng(SEED)
    for engine in ("caffe", "torch"):
        settings = f'base_lr: {RATE} lr_policy: "fixed"'
        with open_solver(engine, tmp_path_factory.mktemp(engine), net, settings) as solver:
            for name, shapes in solver.param_shapes.items():
                arrays = [rng.normal(size=shape).astype(np.float32) for shape in shapes]
                is_statistics = name.startswith("BatchNorm") and name.endswith("own")
                weights.setdefault(name, [np.abs(a) + 0.1 for a in arrays] if is_statistics else arrays)
            solver.set_weights(weights)
            solver.step(1)
            moves[engine] = {
                name: [after - before for after, before in zip(arrays, weights[name], strict=True)]
                for name, arrays in solver.get_weights().items()
            }
    return cases, moves["caffe"], moves["torch"]


def test_every_layer_with_bottoms_has_cases():
    assert set(CASES) == {name for name, kind in KINDS.items() if kind.rule}


@pytest.mark.parametrize("kind", CASES)
def test_outputs_and_gradients_match_caffe(steps, kind):
    cases, caffe, torch = steps
    names = [name for name in caffe if name.startswith(f"{kind}/")]
    assert any(move.any() for name in names for move in caffe[name]) == (kind != "Silence")
    wrong = [
        f"{name}[{index}] is off by {error:.2g}: {cases[name.rpartition('/')[0]].settings}"
        for name in names
        for index, (found, expected) in enumerate(zip(torch[name], caffe[name], strict=True))
        if not (error := relative_error(found, expected)) <= 1e-4
    ]
    assert not wrong, "\n".join(wrong)
