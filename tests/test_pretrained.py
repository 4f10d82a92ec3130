"""Imported ImageNet weights compute, in both streams, what they were trained to compute."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.numpy import load_file

from helpers import ENGINES, ROOT, random_weights, relative_error
from posebox import Net, PoseboxError
from posebox.engines.analysis.check import Checker
from posebox.formats import pretrained
from posebox.formats.netspec import Transform
from posebox.formats.recipe import Recipe
from posebox.formats.weights import read_weights, write_weights


def fusion_net(name, stages=()):
    recipe = Recipe.read(ROOT / f"prototxt/reid/{name}_solver.prototxt", stages)
    deploy = recipe.deploy
    plan = Checker(deploy).check("TEST")
    shapes = {node.layer.name: [p.shape for p in node.params] for node in plan.nodes if node.params}
    images = np.random.default_rng(0).integers(256, size=(2, *plan.shapes["pixels"][2:], 3), dtype=np.uint8)
    return deploy, shapes, Transform.of(recipe.data_layer), images


def both_streams(deploy, weights, engine, transform, images, blob):
    with Net(deploy, weights, engine) as net:
        pixels = transform(np.concatenate(images, axis=2)[None])
        blobs = net.forward([f"img_{blob}", f"pb_{blob}"], pixels=pixels, confidence=np.zeros((1, 14, 1, 1)))
        assert net.fresh == ["conf_fc", "fc", "img_fc", "pb_fc"]
    return np.concatenate(list(blobs.values())).reshape(2, -1)


def hub_resnet(tensors, images):
    """A ResNet as the hub's models are defined: RGB from 0 to 1, standardised, and strides on the 3x3."""
    t = {name: torch.tensor(array) for name, array in tensors.items()}

    def unit(x, conv, norm, stride=1):
        x = F.conv2d(x, t[f"{conv}.weight"], stride=stride, padding=t[f"{conv}.weight"].shape[2] // 2)
        return F.batch_norm(
            x, *(t[f"{norm}.{each}"] for each in ("running_mean", "running_var", "weight", "bias"))
        )

    x = torch.tensor((images[..., ::-1] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float()
    x = F.max_pool2d(unit(x.permute(0, 3, 1, 2), "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in sorted({name[:8] for name in t if name.startswith("layer")}):
        stride, depth = (
            1 + (block in ("layer2.0", "layer3.0", "layer4.0")),
            2 + (f"{block}.conv3.weight" in t),
        )
        y = x
        for i in range(1, depth + 1):
            y = unit(
                y.relu() if i > 1 else y,
                f"{block}.conv{i}",
                f"{block}.bn{i}",
                stride if i == depth - 1 else 1,
            )
        if f"{block}.downsample.0.weight" in t:
            x = unit(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = (x + y).relu()
    return x.mean((2, 3)).numpy()


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name, stages", [("resnet18", ()), ("resnet50", ("hub",))])
def test_the_hubs_resnets(engine, name, stages):
    try:
        tensors = load_file(pretrained.hub_file(f"timm/{name}.tv_in1k"))
    except PoseboxError as error:
        pytest.skip(str(error))
    deploy, shapes, transform, images = fusion_net(name, stages)
    weights = pretrained.into_streams(pretrained.from_hub(tensors, transform), shapes, name)
    found = both_streams(deploy, weights, engine, transform, images, "pool5")
    assert relative_error(found, hub_resnet(tensors, images)) < 1e-4


def he_resnet50(w, images):
    """He's net: BGR less the mean pixel, an unpadded pooling that rounds up, and strides on the first 1x1."""

    def unit(x, conv, suffix, stride=1):
        x = F.conv2d(x, *w[conv], stride=stride, padding=w[conv][0].shape[2] // 2)
        mean, variance, count = w[f"bn{suffix}"]
        return F.batch_norm(x, mean / count, variance / count, *w[f"scale{suffix}"])

    x = torch.tensor(images - [103.06, 115.90, 123.15]).float().permute(0, 3, 1, 2)
    x = F.max_pool2d(unit(x, "conv1", "_conv1", 2).relu(), 3, 2, ceil_mode=True)
    for block in (
        f"{stage}{letter}" for stage, n in zip("2345", (3, 4, 6, 3), strict=True) for letter in "abcdef"[:n]
    ):
        stride, y = 1 + (block in ("3a", "4a", "5a")), x
        for part in "abc":
            y = unit(
                y.relu(), f"res{block}_branch2{part}", f"{block}_branch2{part}", stride if part == "a" else 1
            )
        x = (y + (unit(x, f"res{block}_branch1", f"{block}_branch1", stride) if "a" in block else x)).relu()
    return x.mean((2, 3)).numpy()


def bvlc_alexnet(w, images):
    """BVLC's net: normalisation before pooling, and two groups in the second, fourth and fifth convolutions."""
    x = torch.tensor(images - [104, 117, 123]).float().permute(0, 3, 1, 2)
    for i, stride, pad, groups in ((1, 4, 0, 1), (2, 1, 2, 2), (3, 1, 1, 1), (4, 1, 1, 2), (5, 1, 1, 2)):
        x = F.conv2d(x, *w[f"conv{i}"], stride, pad, groups=groups).relu()
        x = F.local_response_norm(x, 5) if i < 3 else x
        x = F.max_pool2d(x, 3, 2) if i in (1, 2, 5) else x
    return F.linear(F.linear(x.flatten(1), *w["fc6"]).relu(), *w["fc7"]).relu().numpy()


@pytest.mark.parametrize(
    "name, blob, reference", [("resnet50", "pool5", he_resnet50), ("alexnet", "fc7", bvlc_alexnet)]
)
def test_a_users_caffemodel(tmp_path, name, blob, reference):
    deploy, shapes, transform, images = fusion_net(name)
    trunk = {name[4:]: each for name, each in shapes.items() if name.startswith("img_") and name != "img_fc"}
    source = random_weights(trunk | {"fc1000": [(1000, 9)]})
    write_weights(tmp_path / "source.caffemodel", source)
    weights = pretrained.into_streams(read_weights(tmp_path / "source.caffemodel"), shapes, name)
    expected = reference({k: [*map(torch.tensor, arrays)] for k, arrays in source.items()}, images)
    assert relative_error(both_streams(deploy, weights, "torch", transform, images, blob), expected) < 1e-4


def test_weights_that_do_not_fit_stop_the_import():
    shapes = {"img_conv1": [(2, 3)]}
    with pytest.raises(PoseboxError, match=r"vgg.caffemodel: none of its layers"):
        pretrained.into_streams({"conv1_1": [np.zeros((2, 3))]}, shapes, "vgg.caffemodel")
    with pytest.raises(PoseboxError, match=r"layer 'img_conv1' has shapes \[\(4, 3\)\], the net needs"):
        pretrained.into_streams({"conv1": [np.zeros((4, 3))]}, shapes, "other.caffemodel")
