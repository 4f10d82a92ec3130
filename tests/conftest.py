import numpy as np
import pytest

from posebox.formats.database import encode_datum, write_database


@pytest.fixture(scope="session")
def lmdb_path(tmp_path_factory):
    """37 random 3 x 8 x 8 images in 4 classes, so that batches wrap round in the middle."""
    path, rng = tmp_path_factory.mktemp("data") / "lmdb", np.random.default_rng(0)
    write_database(
        path, [encode_datum(rng.integers(256, size=(3, 8, 8), dtype="u1"), i % 4) for i in range(37)]
    )
    return path


@pytest.fixture(scope="session")
def smooth_net(lmdb_path):
    """A small net with no kinks, and with shared, frozen and unreached parameters."""
    return f"""
    layer {{ name: "data" type: "Data" top: "data" top: "label" transform_param {{ mean_value: 128 scale: 0.01 }}
            data_param {{ source: "{lmdb_path}" backend: LMDB batch_size: 6 }} }}
    layer {{ name: "conv" type: "Convolution" bottom: "data" top: "conv" param {{ lr_mult: 0.5 decay_mult: 2 }}
            convolution_param {{ num_output: 5 kernel_size: 3 bias_term: false weight_filler {{ type: "msra" }} }} }}
    layer {{ name: "bn" type: "BatchNorm" bottom: "conv" top: "conv" }}
    layer {{ name: "scale" type: "Scale" bottom: "conv" top: "conv" scale_param {{ bias_term: true }}
            param {{ }} param {{ lr_mult: 2 decay_mult: 0 }} }}
    layer {{ name: "tanh" type: "TanH" bottom: "conv" top: "conv" }}
    layer {{ name: "frozen" type: "InnerProduct" bottom: "conv" top: "a" param {{ lr_mult: 0 }}
            inner_product_param {{ num_output: 4 weight_filler {{ type: "xavier" }} }} }}
    layer {{ name: "first" type: "InnerProduct" bottom: "a" top: "b" param {{ name: "twice" }}
            inner_product_param {{ num_output: 4 weight_filler {{ type: "xavier" }} }} }}
    layer {{ name: "second" type: "InnerProduct" bottom: "b" top: "c" param {{ name: "twice" lr_mult: 3 }}
            inner_product_param {{ num_output: 4 }} }}
    layer {{ name: "unreached" type: "InnerProduct" bottom: "a" top: "d" inner_product_param {{ num_output: 2 }} }}
    layer {{ name: "silence" type: "Silence" bottom: "d" }}
    layer {{ name: "loss" type: "SoftmaxWithLoss" bottom: "c" bottom: "label" top: "loss" }}
    layer {{ name: "pull" type: "EuclideanLoss" bottom: "a" bottom: "b" top: "pull" loss_weight: 0.1
            propagate_down: false propagate_down: true }}
    layer {{ name: "accuracy" type: "Accuracy" bottom: "c" bottom: "label" top: "accuracy" include {{ phase: TEST }} }}
    """


@pytest.fixture(scope="session")
def noisy_net(smooth_net):
    """The same with random crops, flips and dropout."""
    dropout = 'layer { name: "drop" type: "Dropout" bottom: "conv" top: "conv" }\nlayer { name: "frozen"'
    net = smooth_net.replace("scale: 0.01", "scale: 0.01 crop_size: 6 mirror: true")
    return net.replace('layer { name: "frozen"', dropout)
