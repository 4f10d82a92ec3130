"""A gallery that release 0.1 wrote with its `market`, once another model has taken that name."""

import csv
import shutil

import numpy as np
import pytest

from helpers import ROOT, command, figure_photo
from posebox import Embedder
from posebox.formats.images import write_image
from posebox.reid import migration
from posebox.reid.features import open_features, read_features, write_features

SUCCESSOR = ROOT / "tests/demo_models/reid"
NEW = ["--model", SUCCESSOR, "--precision", "float32"]
NAMES = ["a/one.png", "three.png", "two.png"]
RELEASED = (ROOT / "tests/released_market/gallery.h5").read_bytes()


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(migration, "SHIPPED", SUCCESSOR)
    return shutil.copytree(ROOT / "tests/released_market", tmp_path / "site")


def search(site, *options, ok=True):
    arguments = [site / "crops/two.png", "--gallery", site / "gallery.h5", "--out", site / "found"]
    return command("search", *arguments, *options, ok=ok)


def test_search_embeds_the_recorded_crops_again_with_their_joints_and_keeps_the_old_file(site):
    (site / "gallery.h5").chmod(0o640)
    (site / "gallery.old.h5").write_text("mine")
    assert "The old file is kept as" in search(site, *NEW)

    assert (site / "gallery.old.h5").read_text() == "mine"
    assert (site / "gallery.old.old.h5").read_bytes() == RELEASED
    assert {path.stat().st_mode & 0o777 for path in (site / "gallery.h5", site / "gallery.old.old.h5")} == {
        0o640
    }
    with open_features(site / "gallery.old.old.h5") as old:
        keypoints = old["keypoints"][()]
    names, features, stamp = read_features(site / "gallery.h5")
    embedder = Embedder(SUCCESSOR, precision="float32")
    assert (names, stamp) == (NAMES, embedder.stamp())
    np.testing.assert_allclose(features, embedder([site / "crops" / n for n in names], keypoints), atol=1e-5)
    with (site / "found/ranks.csv").open(encoding="utf-8-sig") as file:
        assert sorted(row["gallery"] for row in csv.DictReader(file)) == NAMES
    assert "old file" not in search(site, *NEW)


def test_embed_follows_moved_crops_and_adds_new_ones(site):
    moved = (site / "crops").rename(site / "moved")
    write_image(moved / "new.png", figure_photo(5, 110, (64, 128))[0])
    printed = command("embed", moved, "--out", site / "gallery.h5", *NEW)
    assert "1 crop(s) embedded; 3 were there already" in printed
    assert "3 of its 3 file(s)" in printed
    assert read_features(site / "gallery.h5")[0] == [*NAMES, "new.png"]


def test_a_lost_crop_is_dropped_only_on_request(site):
    (site / "crops/three.png").unlink()
    printed = search(site, *NEW, ok=False)
    assert "gallery.h5" in printed and "three.png" in printed and "git archive" in printed
    assert [path.read_bytes() for path in site.glob("*.h5")] == [RELEASED]

    assert "2 of its 3 file(s)" in command("embed", "--out", site / "gallery.h5", "--prune", *NEW)
    assert read_features(site / "gallery.h5")[0] == ["a/one.png", "two.png"]
    assert (site / "gallery.old.h5").read_bytes() == RELEASED


def test_without_its_crops_it_is_left_whole_and_can_be_scored(site):
    shutil.rmtree(site / "crops")
    assert "git archive" in command("embed", "--out", site / "gallery.h5", "--prune", *NEW, ok=False)
    assert [path.read_bytes() for path in site.glob("*.h5")] == [RELEASED]

    features = read_features(site / "gallery.h5")[1]
    write_features(site / "query.h5", ["q.png"], features[1:2], migration.EARLIER_STAMPS[1])
    rows = ["name,person,camera", "q.png,2,1", *(f"{name},{n},2" for n, name in enumerate(NAMES, 1))]
    (site / "labels.csv").write_text("\n".join(rows))
    files = [site / "query.h5", site / "gallery.h5", "--labels", site / "labels.csv"]
    assert "100.00" in command("score-reid", *files, "--model", SUCCESSOR)


def test_any_other_model_leaves_it_alone(site):
    assert "another model" in search(site, "--model", ROOT / "tests/samples/1/reid", ok=False)
    assert [path.read_bytes() for path in site.glob("*.h5")] == [RELEASED]


def test_a_photos_people_keep_their_rows_beside_a_crops(site, monkeypatch):
    earlier = ROOT / "tests/samples/1/reid"
    monkeypatch.setattr(migration, "EARLIER_STAMPS", (Embedder(earlier).stamp(),))
    write_image(site / "crops/b.png", np.hstack([figure_photo(seed, 260, (240, 320))[0] for seed in (1, 2)]))
    detector = ["--detector", ROOT / "tests/demo_models/people"]
    command("embed", site / "crops", "--out", site / "mixed.h5", "--model", earlier, *detector)
    command("embed", site / "crops", "--out", site / "fresh.h5", *NEW, *detector)

    printed = command("embed", site / "crops", "--out", site / "mixed.h5", *NEW, *detector)
    assert "4 were there already" in printed
    (names, features, _), (fresh_names, fresh, _) = (
        read_features(site / f) for f in ("mixed.h5", "fresh.h5")
    )
    assert sorted(names) == sorted(fresh_names) and "b.png" in names
    of_photo = [each[np.array(rows) == "b.png"] for rows, each in ((names, features), (fresh_names, fresh))]
    np.testing.assert_allclose(*of_photo, atol=1e-5)
