"""Prototxt, caffemodels, LMDBs and experiment files."""

import json

import h5py
import numpy as np
import pytest

from helpers import ENGINES, ROOT, needs_caffe, run, worst_error
from posebox import Net, PoseboxError
from posebox.engines.caffe_install import caffe_command
from posebox.formats import netspec
from posebox.formats.database import Database, database_size, decode_datum, encode_datum, write_database
from posebox.formats.files import read_record, replacing
from posebox.formats.prototxt import dump, parse, read_prototxt
from posebox.formats.recipe import Recipe
from posebox.formats.schema import message_class
from posebox.formats.upgrade import upgrade
from posebox.formats.weights import read_weights, write_weights
from posebox.pipeline.experiment import PoseExperiment, read_experiment

OLD_NET = """
input: "x" input_dim: 2 input_dim: 3 input_dim: 4 input_dim: 4
layers { name: "c" type: CONVOLUTION bottom: "x" top: "c" blobs_lr: 1 blobs_lr: 2 weight_decay: 1 weight_decay: 0
         convolution_param { num_output: 2 kernel_size: 3 } }
layers { name: "r" type: RELU bottom: "c" top: "c" }
layers { name: "a/f" type: INNER_PRODUCT bottom: "c" top: "f" inner_product_param { num_output: 5 } }
"""
SHAPES = {"a/f": [(5, 8), (5,)], "c": [(2, 3, 3, 3), (2,)]}
WEIGHTS = {k: [np.random.default_rng(0).random(s, "f4") for s in shapes] for k, shapes in SHAPES.items()}
SOLVER = ROOT / "prototxt/pose/small_solver.prototxt"


def test_every_spelling_of_the_text_format_gives_one_message(tmp_path):
    plain = 'a: 1 a: 16 b { c: "x#y\\n" d: true } e: MAX f: -0.5'
    odd = "\ufeffa: [1, 0x10] # note\r\nb: < c: 'x#' \"y\\012\"; d: True >,\r\ne:MAX f: -.5f"
    (tmp_path / "odd").write_bytes(odd.encode())
    assert dump(read_prototxt(tmp_path / "odd")) == dump(parse(plain)) == dump(parse(dump(parse(plain))))


@pytest.mark.parametrize(
    "text, message",
    [
        ("a {\n b: 1\n", "f:3: expected a field or the '}' that closes line 1"),
        ('a: 1\nb: "open\n', "f:2: expected a value"),
        ("a 1", "f:1: expected ':' or '{' after 'a'"),
        ("a: 0,5", "f:1: expected a field, found '5'"),
        ("a {" * 99, "nested more than 50 deep"),
    ],
)
def test_a_syntax_error_gives_its_line(text, message):
    with pytest.raises(PoseboxError, match=message):
        parse(text, "f")


@pytest.mark.parametrize("seed", range(40))
def test_a_damaged_net_runs_or_is_refused_clearly(seed):
    rng, words = np.random.default_rng(seed), dump(upgrade(parse(OLD_NET))).split()
    for _ in range(15):
        damaged = list(words)
        damaged[rng.integers(len(words))] = rng.choice([*words, "0", "-1", "1.5", '""', "{ }", ""])
        try:
            net = Net(parse(" ".join(damaged), "f"))
            outputs = net.forward(**{name: np.ones(net.blob_shapes[name]) for name in net.inputs})
            assert {name: each.shape for name, each in outputs.items()}.items() <= net.blob_shapes.items()
        except PoseboxError as error:
            assert str(error).startswith("f:")


@needs_caffe
def test_stage_rules_select_what_caffe_selects(tmp_path):
    """Our engines both get a net that is already filtered, so this one goes to Caffe with its rules."""
    from posebox.engines.pycaffe import CaffeNetwork

    rng, layers = np.random.default_rng(0), []
    clauses = [
        "phase: TEST",
        'stage: "a"',
        'stage: "b"',
        'not_stage: "a"',
        'not_stage: "c"',
        "min_level: 2",
        "max_level: 1",
    ]
    for i in range(100):
        kind = rng.choice(["include", "exclude"])
        rules = [
            " ".join(rng.choice(clauses, rng.integers(3), replace=False)) for _ in range(rng.integers(3))
        ]
        rules = "".join(
            f"{kind} {{ {rule.replace('TEST', rng.choice(['TEST', 'TRAIN']))} }}" for rule in rules
        )
        layers.append(
            f'layer {{ name: "l{i}" type: "Input" top: "l{i}" input_param {{ shape {{ dim: 1 }} }} {rules} }}'
        )
    net = parse("".join(layers))
    caffe = CaffeNetwork(net)
    assert [layer.get("name") for layer in netspec.select(net, "TEST").all("layer")] == caffe.inputs
    caffe.close()


@pytest.mark.parametrize("engine", ENGINES)
def test_the_old_dialects_of_nets_and_caffemodels(tmp_path, engine):
    saved = message_class("NetParameter")()
    for name, arrays in WEIGHTS.items():
        layer = saved.layers.add(name=name)
        for array in arrays:
            sizes = dict(
                zip(("num", "channels", "height", "width"), (1, 1, 1, *array.shape)[-4:], strict=True)
            )
            layer.blobs.add(**sizes, double_data=[array.astype("<f8").tobytes()])
    (tmp_path / "old.caffemodel").write_bytes(saved.SerializeToString())
    (tmp_path / "old.prototxt").write_text(OLD_NET)
    with Net(tmp_path / "old.prototxt", tmp_path / "old.caffemodel", engine) as net:
        (kernels, bias), (matrix, offset) = WEIGHTS["c"], WEIGHTS["a/f"]
        expected = matrix @ np.repeat(kernels.sum((1, 2, 3)) + bias, 4) + offset
        np.testing.assert_allclose(
            net.forward(x=np.ones((7, 3, 4, 4)))["f"], np.tile(expected, (7, 1)), rtol=1e-5
        )
        assert worst_error(dict(sorted(net.params.items())), WEIGHTS)[0] == 0
    assert "param { lr_mult: 2 decay_mult: 0 }" in dump(upgrade(parse(OLD_NET)))


@pytest.mark.parametrize("name", ["w.caffemodel", "w.caffemodel.h5"])
def test_weights_come_back_whole_or_not_at_all(tmp_path, name):
    write_weights(tmp_path / name, WEIGHTS)
    assert h5py.is_hdf5(tmp_path / name) == name.endswith("h5")
    assert worst_error(read_weights(tmp_path / name), WEIGHTS)[0] == 0
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-9])
    with pytest.raises(PoseboxError, match=f"{name}: cannot be read as a caffemodel"):
        read_weights(tmp_path / name)


@needs_caffe
def test_stock_caffe_loads_compressed_weights(tmp_path):
    matrix = np.random.default_rng(0).normal(0, 0.02, (200, 100)).astype(np.float32)
    write_weights(tmp_path / "w.caffemodel.h5", {"fc": [matrix, matrix[:, 0]]}, error=0.03)
    (tmp_path / "net").write_text(
        'input: "x" input_shape { dim: [1, 100] }'
        'layer { name: "fc" type: "InnerProduct" bottom: "x" top: "y" inner_product_param { num_output: 200 } }'
    )
    script = f"import caffe; print(caffe.Net('{tmp_path}/net', 1, weights='{tmp_path}/w.caffemodel.h5').params['fc'][0].data.tolist())"
    loaded = np.array(json.loads(run(*caffe_command(), "-c", script).stdout), np.float32)
    np.testing.assert_allclose(loaded, read_weights(tmp_path / "w.caffemodel.h5")["fc"][0], atol=1e-7)
    assert (loaded - matrix).std() < 0.03 * matrix.std()
    assert (tmp_path / "w.caffemodel.h5").stat().st_size < matrix.nbytes / 2.5


def test_an_lmdb_keeps_its_order_grows_and_is_the_size_foretold(tmp_path):
    write_database(
        tmp_path / "db", (encode_datum(np.full((3, 100, 100), i % 256, "u1"), i) for i in range(3000))
    )
    database = Database.open(tmp_path / "db")
    assert [decode_datum(database[i])[1] for i in range(len(database))] == list(range(3000))
    size = (tmp_path / "db/data.mdb").stat().st_size
    assert size == pytest.approx(database_size(3000, 30000), rel=0.01)
    del database
    with (tmp_path / "db/data.mdb").open("r+b") as file:
        file.truncate(size // 2)
    with pytest.raises(PoseboxError, match="db: cannot be read as an LMDB: it is cut short"):
        Database.open(tmp_path / "db")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "file") as partial:
        partial.write_text("new")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_record_from_a_later_release_is_refused(tmp_path):
    (tmp_path / "r.json").write_text('{"version": 99}')
    with pytest.raises(PoseboxError, match="format version 99 is newer"):
        read_record(tmp_path / "r.json", "a record")


def test_a_shorter_schedule_keeps_its_shape():
    recipe = Recipe.read(ROOT / "prototxt/pose/paper36_solver.prototxt").lasting(600)
    assert (recipe.iterations, recipe.full_iterations, recipe.solver.get("stepsize")) == (600, 60000, 200)


@pytest.mark.parametrize(
    "line, message",
    [
        ("[types]\ncuont = 3", "no setting 'types.cuont'. Did you mean 'count'?"),
        ("[types]\ncount = 0", "types.count must be a whole number from 1 to 40, not 0"),
        ('seed = "1"', "seed must be a whole number"),
        ('base = "e"', "it is its own base"),
        ("seed = ", "cannot be read as an experiment.*line 2"),
    ],
)
def test_a_fault_in_an_experiment_is_named(tmp_path, line, message):
    (tmp_path / "e.toml").write_text(f'solver = "s"\n{line}\n')
    with pytest.raises(PoseboxError, match=f"e.toml: .*{message}"):
        read_experiment(PoseExperiment, tmp_path / "e.toml", tmp_path)
