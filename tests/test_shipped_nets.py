"""The nets in prototxt/: their widths, their ablations, and that both engines compute the same with them."""

from dataclasses import replace

import numpy as np
import pytest

from helpers import ROOT, needs_caffe, open_solver, random_weights, relative_error
from posebox import Net
from posebox.engines.analysis.check import Checker
from posebox.formats import netspec
from posebox.formats.database import encode_datum, write_database
from posebox.formats.prototxt import dump
from posebox.formats.upgrade import read_net
from posebox.pipeline.request import Request
from posebox.pipeline.run import Run
from posebox.pipeline.training import check_net
from posebox.pipeline.weights import read_recipe
from posebox.pose import dense
from posebox.pose.evaluation import PROTOCOLS

NETS = sorted(
    str(p.relative_to(ROOT / "prototxt")) for p in ROOT.glob("prototxt/*/*") if "solver" not in p.name
)
ABLATIONS = {  # how many streams and losses each leaves, and the width of its confidences
    (): (2, 3, 14),
    ("no-image",): (1, 2, 14),
    ("no-posebox",): (1, 2, 14),
    ("no-confidence",): (2, 3, 0),
    ("no-stream-losses",): (2, 1, 14),
    ("no-posebox", "no-confidence", "no-stream-losses"): (1, 1, 0),
    ("no-image", "no-confidence", "no-stream-losses"): (1, 1, 0),
}


@needs_caffe
@pytest.mark.parametrize(
    "name, stages", [*((name, []) for name in NETS), ("reid/resnet50.prototxt", ["hub"])]
)
def test_every_blob_matches_caffe(name, stages):
    path, stages, rng = ROOT / "prototxt" / name, [*stages, "deploy"], np.random.default_rng(0)
    plan = Checker(read_net(path), stages).check("TEST")
    weights = random_weights({n.layer.name: [p.shape for p in n.params] for n in plan.nodes if n.params})
    with Net(path, weights, "caffe", stages) as caffe, Net(path, weights, "torch", stages) as torch:
        assert (torch.inputs, torch.outputs, caffe.fresh) == (caffe.inputs, caffe.outputs, [])
        assert torch.blob_shapes.items() <= caffe.blob_shapes.items()  # Caffe adds Split layers' tops
        inputs = {blob: rng.normal(size=(2, *caffe.blob_shapes[blob][1:])) for blob in caffe.inputs}
        expected, found = (net.forward(list(torch.blob_shapes), **inputs) for net in (caffe, torch))
    assert max((relative_error(found[blob], expected[blob]), blob) for blob in expected)[0] < 1e-4


@pytest.mark.parametrize("name, width", [("alexnet", 4096), ("resnet50", 2048), ("resnet18", 512)])
@pytest.mark.parametrize("stages", ABLATIONS, ids="+".join)
def test_each_ablation_has_its_streams_and_losses(name, width, stages):
    streams, losses, confidences = ABLATIONS[stages]
    plans = Checker(
        read_net(ROOT / f"prototxt/reid/{name}.prototxt"), stages, "torch", keep=("pie", "fc")
    ).check_all()
    train, deploy = plans["TRAIN"], plans["deploy"]
    assert (deploy.shapes["pie"], deploy.shapes["fc"]) == ((1, streams * width + confidences), (1, 751))
    assert [weight for node in train.nodes for weight in node.loss_weights if weight] == [1] * losses
    assert len(train.params) == sum(len(node.params) for node in train.nodes)  # the streams share nothing
    assert all(train.shapes[name] == () for name in train.outputs)  # or Caffe would log every element


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("experiments/*/*.toml")), ids=lambda p: f"{p.parent.name}/{p.stem}"
)
def test_each_experiment_is_sound(path):
    run = Run(Request(path.parent.name, path.stem, ROOT / "experiments"))
    recipe = read_recipe(run)
    if run.benchmark.task == "reid":
        recipe = replace(recipe, outputs=run.settings.descriptors)
    elif dense.is_dense(recipe.net) and run.benchmark.protocol in PROTOCOLS:
        skeleton = PROTOCOLS[run.benchmark.protocol].skeleton
        recipe = replace(recipe, net=dense.fit_heads(recipe.net, skeleton, run.settings.types.count))
    loaded = [layer.get("name") for layer in recipe.deploy.all("layer") if run.settings.weights]
    assert check_net(run.vary(engine="torch"), recipe, loaded) == []


@needs_caffe
def test_a_deep_nets_gradients_are_as_close_as_caffes_own(tmp_path):
    """In float32 they are chaotic, so the yardstick is what Caffe does when its input moves by one ulp."""
    rng = np.random.default_rng(0)
    pixels = rng.uniform(0, 255, (4, 6, 128, 64)).astype(np.float32)
    write_database(tmp_path / "confidence_lmdb", [encode_datum(rng.random((14, 1, 1)), 0) for _ in pixels])
    net = netspec.select(read_net(ROOT / "prototxt/reid/resnet18.prototxt"), "TRAIN")
    text = dump(net).replace("batch_size: 32", "batch_size: 4").replace('source: "', f'source: "{tmp_path}/')

    def gradients(engine, name, images):
        write_database(tmp_path / name, [encode_datum(image, i) for i, image in enumerate(images)])
        settings = 'base_lr: 1024 lr_policy: "fixed"'
        with open_solver(engine, tmp_path / engine, text.replace("pixels_lmdb", name), settings) as solver:
            before = random_weights(solver.param_shapes)
            solver.set_weights(before)
            solver.step(1)
            after = solver.get_weights()
        return np.concatenate(
            [(a - b).ravel() for n in before for a, b in zip(after[n], before[n], strict=True)]
        )

    caffe = gradients("caffe", "exact", pixels)
    nudged = [gradients("caffe", f"nudged{end}", np.nextafter(pixels, end)) for end in (-1, 256)]
    own = max(np.linalg.norm(each - caffe) for each in nudged)
    assert np.linalg.norm(gradients("torch", "same", pixels) - caffe) < 5 * own < 0.2 * np.linalg.norm(caffe)


@needs_caffe
@pytest.mark.parametrize("name", ["fast", "light"])
def test_a_fed_fusion_net_has_three_smoothed_losses_on_both_engines(tmp_path, name):
    net, rng = (
        netspec.select(read_net(ROOT / f"prototxt/reid/{name}.prototxt"), "TRAIN"),
        np.random.default_rng(0),
    )
    shapes = netspec.input_shapes(net)
    batch = {blob: rng.normal(size=(4, *shape[1:])).astype("f4") for blob, shape in shapes.items()}
    batch["label"], text = (
        np.arange(4, dtype="f4"),
        dump(net).replace(f"{{ dim: {shapes['label'][0]} ", "{ dim: 4 "),
    )
    found = []
    for engine in ("caffe", "torch"):
        with open_solver(engine, tmp_path / engine, text, 'base_lr: 0.01 lr_policy: "fixed"') as solver:
            solver.set_weights(random_weights(solver.param_shapes))
            found.append(solver.step(1, iter([batch])))
    assert {p + kind for p in ("", "img_", "pb_") for kind in ("loss", "smoothing")} == set(found[0]) - {
        "accuracy"
    }
    assert found[1] == pytest.approx(found[0], rel=1e-3)
