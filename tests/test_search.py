"""`posebox embed`, `posebox search` and Embedder, with the shipped model."""

import csv
import json
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from helpers import ROOT, command, figure_photo
from posebox import Embedder
from posebox.formats.images import write_image
from posebox.reid import nearest
from posebox.reid.features import read_features, write_features

NAMES = ["a/1.png", "b/1.png", "=cmd|' calc'!A0.png", '<script>alert("x")<script>.png', "Zoë, 2.png"]


def crop(seed):
    return figure_photo(seed, 110, (64, 128))[0]


@pytest.fixture
def gallery(tmp_path):
    for seed, name in enumerate(NAMES):
        write_image(tmp_path / "gallery" / name, crop(seed))
    return tmp_path / "gallery"


def test_a_file_grows_by_only_what_is_new_or_changed(gallery, tmp_path):
    out = tmp_path / "g.h5"
    assert "5 crop(s) embedded" in command("embed", gallery, "--out", out)
    write_image(gallery / "new.png", crop(8))
    write_image(gallery / "a/1.png", crop(9))
    (gallery / "empty.png").touch()
    printed = command("embed", gallery, "--out", out, ok=False)
    assert "2 crop(s) embedded; 4 were there already" in printed
    assert "empty.png: cannot be read" in printed
    write_image(tmp_path / "more/new.png", crop(10))
    command("embed", tmp_path / "more", "--out", out)

    names, features, _ = read_features(out)
    assert sorted(names) == sorted([*NAMES, "new.png", str(tmp_path / "more/new.png")])
    np.testing.assert_allclose(features, Embedder()([gallery / name for name in names]), atol=1e-3)
    np.testing.assert_allclose(np.linalg.norm(features, axis=1), 1, atol=1e-5)
    (gallery / "empty.png").unlink()
    assert "0 crop(s) embedded" in command("embed", shutil.move(gallery, tmp_path / "moved"), "--out", out)


def test_two_models_features_are_never_mixed(gallery, tmp_path):
    other = shutil.copytree(ROOT / "models/market", tmp_path / "other")
    (other / "model.json").write_text(
        json.dumps(json.loads((other / "model.json").read_text()) | {"seed": 5})
    )
    command("embed", gallery, "--out", tmp_path / "g.h5", "--model", other)
    before = (tmp_path / "g.h5").read_bytes()
    for arguments in (
        ["embed", gallery, "--out", tmp_path / "g.h5"],
        ["search", gallery, "--gallery", tmp_path / "g.h5", "--out", tmp_path / "out"],
    ):
        assert "g.h5: its features come from another model" in command(*arguments, ok=False)
    assert (tmp_path / "g.h5").read_bytes() == before
    (tmp_path / "notes.h5").write_text("mine")
    assert "notes.h5" in command("embed", gallery, "--out", tmp_path / "notes.h5", ok=False)
    assert (tmp_path / "notes.h5").read_text() == "mine"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.sources = set(), [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text.append(data)


def test_search_finds_the_person_and_keeps_names_as_text(gallery, tmp_path):
    write_image(tmp_path / "query.png", crop(2)[3:, :-2])
    search = ["search", tmp_path / "query.png", "--gallery", gallery, "--out", tmp_path / "out"]

    def ranked():
        command(*search)
        with (tmp_path / "out/ranks.csv").open(encoding="utf-8-sig") as file:
            return [row["gallery"] for row in csv.DictReader(file)]

    first, *others = ranked()
    assert (first, set(others)) == (f"./{NAMES[2]}", {"a/1.png", "b/1.png", f"./{NAMES[3]}", NAMES[4]})
    page = Page(tmp_path / "out/index.html")
    assert "script" not in page.tags
    assert set(NAMES) <= set(page.text)
    assert [source[:11] for source in page.sources] == ["data:image/"] * 6
    (gallery / NAMES[2]).unlink()
    assert ranked() == others


@pytest.mark.parametrize("block, count", [(7, 3), (7, 20), (64, 200), (1000, 5)])
def test_searching_in_blocks_equals_one_stable_sort(tmp_path, monkeypatch, block, count):
    monkeypatch.setattr(nearest, "BLOCK_VALUES", 4 * block)
    queries, rows = (
        np.random.default_rng(n).integers(3, size=(n, 4)).astype("f4") for n in (19, 101)
    )  # many ties
    for name, features in (("q.h5", queries), ("g.h5", rows)):
        write_features(tmp_path / name, [*map(str, range(len(features)))], features, "")
    found, distances = nearest.nearest(tmp_path / "q.h5", tmp_path / "g.h5", count)
    np.testing.assert_array_equal(found, np.argsort(cdist(queries, rows), kind="stable")[:, :count])
    np.testing.assert_allclose(distances, np.sort(cdist(queries, rows))[:, :count], atol=1e-6)
