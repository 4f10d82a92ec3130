"""Damaged, oversized and strangers' files: one message with the file and the cause, and no harm done."""

import io
import json
import shutil
import struct
import sys
import tarfile
import zipfile
import zlib

import numpy as np
import pytest

from helpers import ENGINES, ROOT, command, figure_photo, run
from posebox import PoseboxError
from posebox.datasets import demo, lsp, source
from posebox.formats.images import write_image
from posebox.reid.features import write_features

SAMPLES = ROOT / "tests/samples/1"


@pytest.fixture
def photo(tmp_path):
    write_image(tmp_path / "photo.png", figure_photo()[0])
    return tmp_path / "photo.png"


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def change(path, **values):
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


DAMAGE = {
    "weights cut": ("weights.caffemodel", cut, "cannot be read as a caffemodel"),
    "weights gone": ("weights.caffemodel", lambda path: path.unlink(), "No such file"),
    "net cut": ("net.prototxt", cut, "net.prototxt:"),
    "net wider": ("net.prototxt", lambda path: edit(path, "num_output: ", "num_output: 1"), "has shapes"),
    "record cut": ("model.json", cut, "model.json: cannot be read"),
    "record later": ("model.json", lambda path: change(path, version=2), "newer than this posebox reads"),
    "record short": ("model.json", lambda path: change(path, weights=[1, 2]), "model.json: cannot be read"),
    "record no tree": (
        "model.json",
        lambda path: change(path, centres=[[[0, 0]]]),
        "model.json: cannot be read",
    ),
    "record no size": (
        "model.json",
        lambda path: change(path, person_height=-1),
        "model.json: person_height must be a number from 8",
    ),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_model_is_named(tmp_path, photo, kind):
    model, (name, damage, phrase) = shutil.copytree(SAMPLES / "reid/pose", tmp_path / "model"), DAMAGE[kind]
    damage(model / name)
    printed = command("estimate", photo, "--model", model, "--out", tmp_path / "out", ok=False)
    assert phrase in printed
    assert str(model) in printed


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "layer",
    [
        'layer { name: "x" type: "Python" top: "x" python_param { module: "os" layer: "abort" } }',
        'layer { name: "x" type: "ReLU" type: "HDF5Output" bottom: "data" bottom: "data" hdf5_output_param { file_name: "{out}" } }',
        'layers { name: "x" type: HDF5_OUTPUT bottom: "data" bottom: "data" hdf5_output_param { file_name: "{out}" } }',
    ],
)
def test_a_strangers_model_runs_no_code_and_writes_no_file(tmp_path, photo, engine, layer):
    model = shutil.copytree(SAMPLES / "reid/pose", tmp_path / "model")
    with (model / "net.prototxt").open("w" if layer.startswith("layers") else "a") as file:
        file.write(layer.replace("{out}", str(tmp_path / "written")))
    printed = command(
        "estimate", photo, "--model", model, "--engine", engine, "--out", tmp_path / "out", ok=False
    )
    assert "set POSEBOX_TRUST=1" in printed
    assert not (tmp_path / "written").exists()


def test_features_that_are_cut_or_not_finite(tmp_path):
    names, files = ["0001_c1.jpg", "0001_c2.jpg"], [tmp_path / "q.h5", tmp_path / "g.h5"]
    write_features(files[0], names, np.eye(2), "")
    write_features(files[1], names, np.array([[1, 0], [np.nan, 0]]), "")
    assert "g.h5: the features of 0001_c2.jpg are not finite" in command("score-reid", *files, ok=False)
    cut(files[1])
    assert "g.h5: cannot be read as HDF5" in command("score-reid", *files, ok=False)


def test_a_bad_image_stops_a_benchmark(tmp_path):
    demo.write_pose_set(tmp_path / "lsp", 6, np.random.default_rng(0))
    cut(tmp_path / "lsp/images/im0005.jpg")
    options = [
        "--data",
        tmp_path,
        "--output",
        tmp_path,
        "--model",
        SAMPLES / "reid/pose",
        "--engine",
        "torch",
    ]
    assert "im0005.jpg: cannot be read" in command("evaluate-model", "lsp", *options, ok=False)
    assert not list(tmp_path.rglob("result.json"))


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_an_archive_writes_nothing_outside_its_folder(tmp_path, kind):
    archive, scratch = tmp_path / f"set.{kind}", tmp_path / "a/b"
    names = ["../../escaped", str(tmp_path / "escaped"), "up/escaped"]
    if kind == "zip":
        with zipfile.ZipFile(archive, "w") as file:
            for name in names:
                file.writestr(name, "x")
        lsp.SOURCE.find(archive, tmp_path, scratch)
    else:
        with tarfile.open(archive, "w") as file:
            link = tarfile.TarInfo("up")
            link.type, link.linkname = tarfile.SYMTYPE, "../.."
            for member in (link, *map(tarfile.TarInfo, names[::-1])):
                file.addfile(member, io.BytesIO())
        with pytest.raises(PoseboxError, match=r"set\.tar: .*outside"):
            lsp.SOURCE.find(archive, tmp_path, scratch)
    assert all(
        path.relative_to(scratch).parts[0].startswith("unpacked") for path in tmp_path.rglob("escaped")
    )


def test_an_archive_past_the_limit_is_not_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MAX_UNPACKED_BYTES", 10**6)
    with zipfile.ZipFile(tmp_path / "set.zip", "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("zeros", bytes(2 * 10**6))
    with pytest.raises(PoseboxError, match="unpacks to more than"):
        lsp.SOURCE.find(tmp_path / "set.zip", tmp_path, tmp_path)
    assert not list(tmp_path.rglob("zeros"))


def test_what_is_past_a_limit_is_refused_under_a_cap_on_memory(tmp_path):
    def capped(*arguments):
        limits = 'ulimit -d 2000000 && ulimit -t 60 && exec "$@"'
        return run(
            "sh", "-c", limits, "sh", sys.executable, "-m", "posebox.tools.cli", *arguments, ok=False
        ).stderr

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 30_000, 30_000, 8, 2, 0, 0, 0))
    (tmp_path / "huge.png").write_bytes(
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(99))) + chunk(b"IEND", b"")
    )
    assert "more than 268,435,456 pixels" in capped(
        "estimate", tmp_path / "huge.png", "--out", tmp_path, "--model", "pedestrian"
    )
    source_layer = 'layer { name: "in" type: "Input" top: "x" input_param { shape { dim: 1 dim: %d } } }\n'
    wide = 'layer { name: "fc%d" type: "InnerProduct" bottom: "x" top: "y%d" inner_product_param { num_output: 40000 } }\n'
    for text, phrase in (
        ("# more\n" * 10**6, "at most 4 MB"),
        ("a { " * 10**4, "nested more than 50"),
        (source_layer % 2**32, "at most 2,147,483,647 values"),
        (source_layer % 40000 + "".join(wide % (i, i) for i in range(30)), "more than 128 GB"),
    ):
        (tmp_path / "net.prototxt").write_text(text)
        assert phrase in capped("check-net", tmp_path / "net.prototxt")
