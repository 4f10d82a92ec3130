"""A step's name covers all that decides its output, and nothing else."""

import json
import shutil
import sys

import h5py
import numpy as np
import pytest

from helpers import ROOT, plan_steps, run
from posebox.datasets import demo, lsp
from posebox.formats import pretrained
from posebox.formats.database import encode_datum, write_database
from posebox.formats.images import write_image
from posebox.pipeline import code
from posebox.pipeline.step import Step
from posebox.resources import MODELS


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    demo.write_reid_set(root / "market", 8, np.random.default_rng(0))
    demo.write_pose_set(root / "demo-pose", 12, np.random.default_rng(0))
    return root


def keys(folder, data, benchmark="market", settings="", **request):
    """Each step's key, for an experiment on one of the demo's nets."""
    solver = f'solver = "{ROOT}/prototxt/demo/reid_solver.prototxt"' if "solver" not in settings else ""
    first = 'base = "demo-pose/tiny"' if benchmark in ("demo-pose", "own") else solver
    (folder / "e.toml").write_text(f"{first}\n{settings}")
    request = {"engine": "torch", "data": data, "output": folder, "beside": folder} | request
    return {name: step.key for name, step in plan_steps(benchmark, "e", **request).items()}


def changed(before, after):
    return [name for name in before if before[name] != after[name]]


@pytest.fixture
def source(tmp_path, monkeypatch):
    """A copy of the package's source, from which code is fingerprinted. Gives a function that edits it."""
    copy = tmp_path / "posebox"
    shutil.copytree(code.PACKAGE, copy, ignore=shutil.ignore_patterns("models", "__pycache__", "prototxt"))
    monkeypatch.setattr(code, "PACKAGE", copy)

    def edit(file, old, new):
        text = (copy / file).read_text()
        assert old in text
        (copy / file).write_text(text.replace(old, new, 1))
        code.forget_source()

    code.forget_source()
    yield edit
    code.forget_source()


def test_an_edit_to_the_code_renames_the_steps_that_run_it(data, tmp_path, source):
    reid, pose = keys(tmp_path, data), keys(tmp_path, data, "demo-pose")
    source(
        "reid/box.py",
        "def make_posebox(",
        "# A comment.\ndef unused() -> int:\n    return 1\n\n\ndef make_posebox(\n",
    )
    source("reid/box.py", '"""', '"""Reworded. ')
    source("reid/variation.py", "rng.uniform(0.02, 0.3)", "rng.uniform(0.02, 0.4)")  # this net reads LMDBs
    source("formats/weights.py", "none of its layers", "not one of its layers")
    source("reid/lomo.py", "import numpy as np", "import numpy as np\n\nprint()")  # only VIPeR's rows use it
    assert keys(tmp_path, data) == reid

    source("reid/box.py", "368", "369")
    source("reid/box.py", "def make_posebox(", "def make_posebox(*_, ")
    source("reid/box.py", "def make_posebox(*_, ", "@staticmethod\ndef make_posebox(")
    assert changed(reid, keys(tmp_path, data)) == ["triplets", "net", "model", "features", "eval"]
    assert keys(tmp_path, data, "demo-pose") == pose

    source("pose/metrics.py", "0.5 * distance", "0.6 * distance")
    assert changed(pose, keys(tmp_path, data, "demo-pose"))[-2:] == ["eval", "ablations"]
    assert keys(tmp_path, data, "demo-pose")["ssvm"] == pose["ssvm"]
    on_caffe = keys(tmp_path, data, "demo-pose", engine="caffe")
    source("engines/pytorch/updates.py", "spec.gamma**iteration", "spec.gamma**-iteration")
    assert changed(pose, keys(tmp_path, data, "demo-pose"))[0] == "net"
    assert keys(tmp_path, data, "demo-pose", engine="caffe") == on_caffe


PROBE = """
import json, sys, threading
from pathlib import Path
from posebox.pipeline import code
from posebox.pipeline.plan import Plan
from posebox.pipeline.request import Request

called, missed = set(), []
def note(frame, event, _):
    if frame.f_code.co_name == "__annotate__":  # Python's own, which evaluates annotations
        return
    if event == "call" and frame.f_code.co_flags & 1:  # a function, and not a module's or a class's body
        called.add((frame.f_globals.get("__name__", ""), frame.f_code.co_qualname.partition(".<")[0]))

for benchmark, exp in (("demo-pose", "tiny"), ("market", "e")):
    data, folder = map(Path, sys.argv[1:])
    for step in Plan.of(Request(benchmark, exp, data=data, output=folder, beside=folder, engine="torch", iters=2), "eval").pending:
        step.aids |= {name: lambda *_: None for name in ("before", "on_snapshot", "draw") if name in step.aids}
        reached = code.reached_names(step.stamp.roots)
        step.folder.mkdir(parents=True)
        called.clear()
        sys.setprofile(note), threading.setprofile(note)
        step.run()
        sys.setprofile(None), threading.setprofile(None)
        own = {each for each in called if each[0].startswith("posebox.") and each[0] not in code.PLUMBING}
        if "engine" not in step.inputs:  # the engines agree, so the one that ran is not in its name
            own = {each for each in own if not each[0].startswith(("posebox.engines", "posebox.formats"))}
        missed += [f"{step.name}: {module}.{name}" for module, name in own - reached if "<" not in name and name != "__create_fn__"]
print(json.dumps(missed))
"""


def test_every_function_that_a_step_calls_is_in_its_fingerprint(data, tmp_path):
    """The profiler sees what really runs, which reading the syntax must not miss."""
    keys(tmp_path, data, settings="[poses]\nmodel = 'pedestrian'")
    missed = json.loads(run(sys.executable, "-c", PROBE, data, tmp_path).stdout.splitlines()[-1])
    harmless = (".place", ".fail", ".require", ".mismatch", ".show", ".close")  # messages, and tidying up
    missed = [each for each in missed if not each.endswith(harmless)]
    assert not missed, "\n".join(sorted(missed))


def test_a_step_cannot_take_what_has_no_fingerprint(tmp_path):
    hidden = 1
    for build, inputs in ((lambda folder: {"n": hidden}, {}), (changed, {"thing": object()})):
        with pytest.raises(TypeError, match="a step cannot take"):
            Step("step", tmp_path, build, inputs).key  # noqa: B018


def test_every_change_names_a_new_model_and_a_move_names_the_same(data, tmp_path):
    def key(*arguments, data=data, **request):
        return keys(tmp_path, data, *arguments, **request)["model"]

    moved = shutil.copytree(data / "market", tmp_path / "a place/market").parent
    assert key(data=moved) == key() == key("market", "seed = 0\nparent = 'paper'\n[posebox]\narm_width = 20")
    first, second = sorted((moved / "market/bounding_box_train").iterdir())[:2]
    first.write_bytes(second.read_bytes())
    found = [
        key(),
        key(data=moved),
        key(iters=9),
        key(engine="caffe"),
        key(overrides=("seed=1",)),
        key("market", "[posebox]\ntype = 3"),
        key("market", '[poses]\nmodel = "lsp"'),
        key("demo-pose"),
        key("demo-pose", "[types]\ncount = 3"),
    ]
    assert len(set(found)) == len(found)


def test_an_own_sets_training_boxes_count(data, tmp_path):
    def key(width):
        header = "file_name,a_x,a_y,b_x,b_y,x,y,width,height\n"
        rows = [f"{p.image},1,2,30,40,0,0,{width},50\n" for p in lsp.read(data / "demo-pose").train]
        (tmp_path / "train.csv").write_text(header + "".join(rows[:4]))
        (tmp_path / "test.csv").write_text(header + rows[-1].replace(f",{width},50", ",40,50"))
        own = "[data]\ntrain = 'train.csv'\ntest = 'test.csv'\n[skeleton]\nlimbs = [{start='a', end='b'}]\npairs = []"
        return keys(tmp_path, data, "own", own)["model"]

    assert key(40) == key(40) != key(60)


@pytest.mark.parametrize("kind", ["ImageData", "HDF5Data", "Data"])
def test_the_files_of_an_added_data_layer_count(data, tmp_path, kind):
    def key(value):
        pixels = np.full((3, 8, 8), value, "u1")
        write_image(tmp_path / "a.png", pixels.T)
        with h5py.File(tmp_path / "a.h5", "w") as file:
            file["more"] = pixels[None]
        shutil.rmtree(tmp_path / "lmdb", ignore_errors=True)
        write_database(tmp_path / "lmdb", [encode_datum(pixels, 0)])
        return keys(tmp_path, data, settings="solver = 'solver.prototxt'")["net"]

    (tmp_path / "images.txt").write_text(f"{tmp_path}/a.png 0\n")
    (tmp_path / "files.txt").write_text(f"{tmp_path}/a.h5\n")
    param = {
        "ImageData": f'top: "unread" image_data_param {{ source: "{tmp_path}/images.txt"',
        "HDF5Data": f'hdf5_data_param {{ source: "{tmp_path}/files.txt"',
        "Data": f'data_param {{ source: "{tmp_path}/lmdb" backend: LMDB',
    }[kind]
    layers = f"""
        layer {{ name: "more" type: "{kind}" top: "more" {param} batch_size: 32 }} exclude {{ stage: "deploy" }} }}
        layer {{ name: "pull" type: "Reduction" bottom: "more" top: "pull" loss_weight: 1 exclude {{ stage: "deploy" }} }}"""
    (tmp_path / "reid.prototxt").write_text((ROOT / "prototxt/demo/reid.prototxt").read_text() + layers)
    shutil.copy(ROOT / "prototxt/demo/reid_solver.prototxt", tmp_path / "solver.prototxt")
    assert key(1) == key(1) != key(2)


def test_a_given_models_pose_folder_counts(data, tmp_path):
    model = shutil.copytree(MODELS / "market", tmp_path / "model")
    before = keys(tmp_path, data, model=model)
    record = json.loads((model / "pose/model.json").read_text())
    record["weights"][0] *= 2
    (model / "pose/model.json").write_text(json.dumps(record))
    assert changed(before, keys(tmp_path, data, model=model)) == ["test_poses", "features", "eval"]


def test_the_hubs_revision_counts(data, tmp_path, monkeypatch):
    def key(revision):
        file = tmp_path / revision / "model.safetensors"
        file.parent.mkdir(exist_ok=True)
        file.write_text(revision)
        monkeypatch.setattr(pretrained, "hub_file", lambda _: file)
        return keys(tmp_path, data, settings="weights = 'hub:some/net'")["net"]

    assert key("1a") == key("1a") != key("2b")
