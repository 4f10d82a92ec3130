"""The torch engine's fillers draw from the distributions that Caffe's do."""

import numpy as np
import pytest
from scipy.stats import ks_2samp

from helpers import needs_caffe, open_solver

pytestmark = needs_caffe
FILLERS = [
    "",
    "value: 0.3",
    'type: "uniform" min: -2 max: 5',
    'type: "gaussian" mean: 1 std: 0.2',
    'type: "gaussian" sparse: 10',
    'type: "positive_unitball"',
    'type: "bilinear"',
    *(
        f'type: "{kind}" variance_norm: {n}'
        for kind in ("xavier", "msra")
        for n in ("FAN_IN", "FAN_OUT", "AVERAGE")
    ),
]


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    net = 'layer { name: "x" type: "Input" top: "x" input_param { shape { dim: [1, 30, 5, 5] } } }'
    for i, filler in enumerate(FILLERS):
        for side in (4, 5):
            own = f"num_output: 60 kernel_size: {side} weight_filler {{ {filler} }}"
            net += f'layer {{ name: "{i}/{side}" type: "Convolution" bottom: "x" top: "{i}/{side}" convolution_param {{ {own} }} }}'
    weights = []
    for engine in ("caffe", "torch"):
        with open_solver(
            engine, tmp_path_factory.mktemp(engine), net, 'lr_policy: "fixed" random_seed: 0'
        ) as solver:
            weights.append(solver.get_weights())
    return weights


@pytest.mark.parametrize("filler", FILLERS)
@pytest.mark.parametrize("side", [4, 5])
def test_a_filler(filled, filler, side):
    caffe, torch = (weights[f"{FILLERS.index(filler)}/{side}"][0] for weights in filled)
    if filler in ("", "value: 0.3", 'type: "bilinear"'):
        np.testing.assert_allclose(torch, caffe, atol=1e-6)
    else:
        assert ks_2samp(torch.ravel(), caffe.ravel()).statistic < 0.02
