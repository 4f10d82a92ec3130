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
    assert sorted(names) == sorted([*NAMES, "new.png", "more/new.png"])
    paths = [(tmp_path if name.startswith("more") else gallery) / name for name in names]
    np.testing.assert_allclose(features, Embedder()(paths), atol=1e-3)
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


SMALL = ["--model", ROOT / "tests/samples/1/reid"]


def search(query, gallery, out, ok=True):
    """Each match's status by its name, and the page."""
    command("search", query, "--gallery", gallery, "--out", out, *SMALL, ok=ok)
    with (out / "ranks.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == len({row["gallery"] for row in rows})
    return {row["gallery"]: row.get("status", "") for row in rows}, Page(out / "index.html")


@pytest.fixture
def crops(tmp_path):
    """Four crops, and their gallery in g.h5."""
    for seed, name in enumerate("abcd"):
        write_image(tmp_path / f"crops/{name}.png", crop(seed))
    command("embed", tmp_path / "crops", "--out", tmp_path / "g.h5", *SMALL)
    return tmp_path / "crops"


def rows_of(path):
    names, features, _ = read_features(path)
    assert len(set(names)) == len(names)
    return dict(zip(names, features.tolist(), strict=True))


def test_a_moved_or_linked_crop_keeps_its_one_row(crops, tmp_path):
    before = rows_of(tmp_path / "g.h5")
    (crops / "sub").mkdir()
    (crops / "a.png").rename(crops / "sub/e.png")
    (crops / "b.png").rename(crops / "a.png")
    (crops / "c.png").rename(crops / "d.png")  # over another
    (crops / "link").symlink_to("sub")
    (crops / "z.png").hardlink_to(crops / "a.png")
    assert "0 crop(s) embedded; 3 were there already, of which 3 had moved" in command(
        "embed", crops, "--out", tmp_path / "g.h5", *SMALL
    )
    assert rows_of(tmp_path / "g.h5") == {
        "sub/e.png": before["a.png"], "a.png": before["b.png"], "d.png": before["c.png"]
    }  # fmt: skip
    assert search(crops / "a.png", crops, tmp_path / "out")[0] == {"a.png": "", "d.png": "", "sub/e.png": ""}


def test_a_match_that_is_gone_or_changed_is_marked_until_it_is_pruned(crops, tmp_path):
    before = rows_of(tmp_path / "g.h5")
    write_image(crops / "b.png", crop(9))
    (crops / "c.png").unlink()
    statuses, page = search(crops / "a.png", tmp_path / "g.h5", tmp_path / "out")
    assert statuses == {"a.png": "", "b.png": "changed", "c.png": "gone", "d.png": ""}
    assert len(page.sources) == 3
    assert {"The image is gone.", "The image has changed since it was embedded."} <= set(page.text)

    (crops / "b.png").write_text("damaged")
    command("embed", crops, "--out", tmp_path / "g.h5", *SMALL, ok=False)
    assert rows_of(tmp_path / "g.h5") == before
    assert "2 dropped" in command("embed", "--prune", "--out", tmp_path / "g.h5", *SMALL)
    assert rows_of(tmp_path / "g.h5") == {name: before[name] for name in ("a.png", "d.png")}


def test_a_linked_gallery_stays_a_link_and_finds_its_crops(crops, tmp_path):
    link = tmp_path / "far/away/link.h5"
    link.parent.mkdir(parents=True)
    link.symlink_to(tmp_path / "g.h5")
    link.chmod(0o600)
    write_image(crops / "two\rlines.png", crop(7))
    command("embed", crops, "--out", link, *SMALL)
    assert link.is_symlink() and link.stat().st_mode & 0o777 == 0o600
    statuses, _ = search(crops / "a.png", tmp_path / "g.h5", tmp_path / "out")
    assert statuses == dict.fromkeys(["a.png", "b.png", "c.png", "d.png", "two\rlines.png"], "")


@pytest.mark.parametrize("name", ["index.html", "ranks.csv"])
def test_search_replaces_no_file_of_the_users(tmp_path, name):
    (tmp_path / name).write_text("<!doctype html><title>Mine</title>")
    query = ROOT / "tests/samples/1/crop.png"
    printed = command("search", query, "--gallery", query, "--out", tmp_path, *SMALL, ok=False)
    assert f"{name}: posebox did not write it" in printed
    assert [path.read_text() for path in tmp_path.iterdir()] == ["<!doctype html><title>Mine</title>"]


def test_what_release_0_1_wrote_is_searched_added_to_and_pruned(tmp_path):
    """That release gave one.png two rows for a linked folder, and named more/two.png by its absolute path."""
    site = shutil.copytree(ROOT / "tests/released_gallery", tmp_path / "site")
    old_names, old_features, old_stamp = read_features(site / "gallery.h5")
    assert old_names == ["a/one.png", "link/one.png", "two.png", "/tmp/site/more/two.png"]
    statuses, page = search(site / "more/two.png", site / "gallery.h5", site / "found")
    assert list(statuses.items())[:1] == [("more/two.png", "")]
    assert len(page.sources) == 5 and "/tmp/" not in "".join(page.text)

    write_image(site / "crops/three.png", crop(5))
    (site / "crops/two.png").unlink()
    printed = command("embed", site / "crops", "--out", site / "gallery.h5", "--prune", *SMALL)
    assert "1 crop(s) embedded; 1 were there already; 1 dropped" in printed
    names, features, stamp = read_features(site / "gallery.h5")
    assert names == ["a/one.png", "more/two.png", "three.png"]
    np.testing.assert_array_equal(features[:2], old_features[[0, 3]])

    for name, camera, model in (("q.h5", 1, stamp), ("g.h5", 2, old_stamp)):
        write_features(tmp_path / name, [f"0001_c{camera}.jpg"], features[:1], model)
    assert "100.00" in command("score-reid", tmp_path / "q.h5", tmp_path / "g.h5", *SMALL)


@pytest.mark.parametrize("block, count", [(7, 3), (7, 20), (64, 200), (1000, 5)])
def test_searching_in_blocks_equals_one_stable_sort(tmp_path, monkeypatch, block, count):
    monkeypatch.setattr(nearest, "BLOCK_VALUES", 4 * block)
    queries, rows = (
        np.random.default_rng(n).integers(3, size=(n, 4)).astype("f4") for n in (19, 101)
    )  # many ties
    write_features(tmp_path / "g.h5", [*map(str, range(len(rows)))], rows, "")
    found, distances, mean = nearest.nearest(queries, tmp_path / "g.h5", count)
    np.testing.assert_allclose(mean, rows.mean(0), atol=1e-6)
    np.testing.assert_array_equal(found, np.argsort(cdist(queries, rows), kind="stable")[:, :count])
    np.testing.assert_allclose(distances, np.sort(cdist(queries, rows))[:, :count], atol=1e-6)
