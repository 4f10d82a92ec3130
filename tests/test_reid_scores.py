"""CMC, mAP and `posebox score-reid`."""

import json
import re

import h5py
import numpy as np
import pytest
from scipy.io import loadmat, savemat

from helpers import ROOT, SHARED, command, needs_shared
from posebox import PoseboxError
from posebox.datasets import market
from posebox.datasets.records import Crop, ReidSet
from posebox.reid import distances, metrics
from posebox.reid.embedder import to_descriptor
from posebox.reid.feature_files import read_labels
from posebox.reid.features import write_features
from posebox.reid.metrics import Labelled


def walk_the_list(distances, identity, camera, gallery):
    """The first match's rank and both APs, by walking down the whole sorted gallery."""
    seen, precisions = [], [1.0]
    for i in sorted(range(len(distances)), key=distances.__getitem__):
        same = gallery.identities[i] == identity
        if gallery.identities[i] != -1 and not (same and gallery.cameras[i] == camera):
            seen.append(same)
            precisions.append(sum(seen) / len(seen))
    hits = [rank for rank, hit in enumerate(seen, 1) if hit]
    return (
        hits[0],
        np.mean([(precisions[r - 1] + precisions[r]) / 2 for r in hits]),
        np.mean([precisions[r] for r in hits]),
    )


@pytest.mark.parametrize("seed", range(5))
def test_scores_equal_a_walk_down_the_sorted_gallery(seed, monkeypatch):
    monkeypatch.setattr(distances, "_BLOCK_DISTANCES", 1000)
    monkeypatch.setattr(distances, "_LEAST_ROWS", 1)
    rng = np.random.default_rng(seed)
    query, gallery = (  # whole numbers, so that there are ties
        Labelled(rng.integers(4, size=(n, 3)).astype("f4"), rng.integers(low, 8, n), rng.integers(3, size=n))
        for n, low in ((20, 1), (150, -1))
    )
    rows = zip(query.features, query.identities, query.cameras, strict=True)
    first, trapezoid, step = np.array(
        [walk_the_list(np.square(gallery.features - x).sum(1), i, c, gallery) for x, i, c in rows]
    ).T
    expected = {f"rank{r}": first <= r for r in (1, 5, 10, 20)} | {"map": trapezoid, "map_step": step}
    assert metrics.score_ranks(metrics.rank_queries(query, gallery)) == pytest.approx(
        {k: 100 * v.mean() for k, v in expected.items()}
    )


@needs_shared
def test_market_has_the_published_number_of_good_matches():
    def column(name):
        return next(
            v for k, v in loadmat(SHARED / f"reference/reid/{name}.mat").items() if k[0] != "_"
        ).ravel()

    gallery = Labelled(None, column("testID"), column("testCam"))
    queries = zip(column("queryID"), column("queryCam"), strict=True)
    assert sum(metrics.good_and_junk(*query, gallery)[0].sum() for query in queries) == 49649


def test_good_and_junk_matches_are_those_of_gt_query():
    root = market.SOURCE.find(None, ROOT / "data", ROOT / "output/market/shared")
    if root is None:
        pytest.skip("Market-1501 is not in data/")
    data = market.read(root)
    gallery = Labelled(None, *np.array([(crop.identity, crop.camera) for crop in data.gallery]).T)
    for crop in data.query:
        good, junk = metrics.good_and_junk(crop.identity, crop.camera, gallery)
        for name, mask in (("good", good), ("junk", junk & (gallery.identities != -1))):
            listed = loadmat(root / "gt_query" / f"{crop.image.name.split('.')[0]}_{name}.mat")[
                f"{name}_index"
            ]
            assert sorted(listed[listed > 0] - 1) == np.flatnonzero(mask).tolist(), crop.image  # 0 means none


@pytest.fixture
def files(tmp_path):
    """Once junk is gone, the matches rank second and third."""
    names = ["0001_c1", "-1_c2", "0002_c2", "0001_c2", "0001_c3", "0000_c2"]
    write_features(tmp_path / "q.h5", ["0001_c1s1.jpg"], np.zeros((1, 1)), "model")
    write_features(tmp_path / "g.h5", [f"{name}s1.jpg" for name in names], np.arange(6.0)[:, None], "model")
    return tmp_path / "q.h5", tmp_path / "g.h5"


def test_the_command_prints_both_aps_with_their_names(files):
    scores = scores_of(*files)
    trapezoid, step = (0 + 1 / 2 + 1 / 2 + 2 / 3) / 4, (1 / 2 + 2 / 3) / 2
    cmc = {"rank1": 0, "rank5": 100, "rank10": 100, "rank20": 100}
    assert scores == pytest.approx(cmc | {"map": 100 * trapezoid, "map_step": 100 * step})
    assert re.search(r"mAP \(trapezoid\) \| +mAP \(step\) \|", command("score-reid", *files))


@pytest.mark.parametrize(
    "name, features, model, message",
    [
        ("0001_c1", [np.nan], "model", "q.h5: the features of 0001_c1 are not finite"),
        ("0001_c1", [0, 0], "model", "q.h5 is 2 wide and .*g.h5 is 1 wide"),
        ("0001_c1", [0], "other", "come from different models"),
        ("0002_c2", [0], "model", "1 of 1 queries have no match"),
        ("0000_c1", [0], "model", "0000, which in Market-1501's names marks a distractor"),
        ("alice", [0], "model", "q.h5: 'alice' does not start with an identity"),
    ],
)
def test_faults_are_named(files, name, features, model, message):
    write_features(files[0], [name], np.array([features]), model)
    assert re.search(message, command("score-reid", *files, ok=False))


def scores_of(*arguments):
    return json.loads(command("score-reid", *arguments, "--json"))


def save_v73(path, variables):
    """As MATLAB does: transposed, and with text as numbers that a cell array refers to."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in variables.items():
            if isinstance(values, list):
                cells = [
                    file.create_dataset(f"#refs#/{name}{i}", data=np.array([[*map(ord, text)]], "u2").T)
                    for i, text in enumerate(values)
                ]
                for cell in cells:
                    cell.attrs["MATLAB_class"] = np.bytes_("char")
                file.create_dataset(name, data=[[cell.ref for cell in cells]], dtype=h5py.ref_dtype)
                file[name].attrs["MATLAB_class"] = np.bytes_("cell")
            else:
                file[name] = np.atleast_2d(values).T


def test_other_tools_features_score_as_ours_do(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    both = {}
    lines = ["name,person,camera"]
    for role, count in (("query", 6), ("gallery", 30)):
        people = np.arange(count) % 6 + 1
        cameras = np.arange(count) // 6 % 3 + 1
        features = rng.normal(size=(count, 4)) + people[:, None]
        names = [
            f"{p:04d}_c{c}s1_{role}{i}.jpg" for i, (p, c) in enumerate(zip(people, cameras, strict=True))
        ]
        both |= {f"{role}_f": features, f"{role}_label": people, f"{role}_cam": cameras}
        lines += [f"{name},{p},{c}" for name, p, c in zip(names, people, cameras, strict=True)]
        write_features(tmp_path / f"{role}.h5", names, features, "")
        np.save(f"{role}.npy", features)
        np.savez(f"{role}-named.npz", features=features, names=[f"crops/{name}" for name in names])
        np.savez(f"{role}-from0.npz", feats=features, pids=people - 1, camids=cameras - 1)
        order = rng.permutation(count)
        np.savez(
            f"{role}-text.npz",
            X=features[order],
            y=[f"p{p}" for p in people[order]],
            cams=cameras[order].astype(str),
        )
        savemat(f"{role}-columns.mat", {"feat": features.T, "names": np.array(names, object)})
        savemat(f"{role}-chars.mat", {"features": features, "names": names})
        save_v73(f"{role}-v73.mat", {"features": features, "names": names})
        (tmp_path / f"{role}.txt").write_text("\r\n".join(names) + "\r\n")
    savemat("both.mat", both)
    np.savez("both.npz", **both)
    (tmp_path / "labels.csv").write_text("\n".join(lines))

    expected = scores_of("query.h5", "gallery.h5")
    assert 20 < expected["map"] < 99
    for kind in ("named.npz", "from0.npz", "text.npz", "columns.mat", "chars.mat", "v73.mat"):
        assert scores_of(f"query-{kind}", f"gallery-{kind}") == pytest.approx(expected), kind
    for arguments in (
        ["both.mat", "both.mat"],
        ["both.npz"],
        ["query.npy", "gallery.npy", "--names", "query.txt", "gallery.txt"],
        ["query.npy", "gallery.npy", "--labels", "labels.csv"],
        ["query-named.npz", "gallery-named.npz", "--labels", "labels.csv"],
    ):
        assert scores_of(*arguments) == pytest.approx(expected), arguments
    assert "--names" in command("score-reid", "query.npy", "gallery.npy", ok=False)
    assert "name the gallery's file too" in command("score-reid", "query-named.npz", ok=False)
    np.save("pickled.npy", {"features": 1})
    assert "Python objects" in command("score-reid", "pickled.npy", "gallery.npy", ok=False)


def test_labels_as_a_spreadsheet_saves_them(tmp_path):
    (tmp_path / "clean.csv").write_text("name,person,camera\na.jpg,007,1\nb.jpg,007,2\nc.jpg,-1,2\n")
    saved = "\ufeffLabels;;\r\n\r\nCamera;Name;Person\r\n1;a.jpg;7\r\n2;b.jpg; 007\r\n;;\r\n2;c.jpg;-1,0\r\n"
    (tmp_path / "saved.csv").write_bytes(saved.encode())
    labels = read_labels(tmp_path / "clean.csv")
    assert labels["a.jpg"][0] == labels["b.jpg"][0] != labels["c.jpg"][0] == -1
    assert read_labels(tmp_path / "saved.csv") == labels
    (tmp_path / "odd.csv").write_text("name,person,camera\na.jpg,7,1\nb.jpg,#REF!,2\n")
    with pytest.raises(PoseboxError, match=r"odd.csv:3: the person '#REF!' is not a number"):
        read_labels(tmp_path / "odd.csv")


def test_a_descriptor_is_rectified_and_then_of_unit_length():
    np.testing.assert_allclose(
        to_descriptor(np.array([[3.0, -9, 4], [-1, -1, 0]])), [[0.6, 0, 0.8], [0, 0, 0]]
    )


def test_a_small_limit_keeps_several_people_and_each_querys_match():
    crops = [Crop(ROOT / f"{person}_{i}", person, i % 3) for person in range(-1, 30) for i in range(20)]
    data = ReidSet(crops[40:], crops[40::7], crops).limited(16, seed=0)
    assert (len(data.train), len({crop.identity for crop in data.train})) == (16, 4)
    assert data.query
    assert all(
        any(g.identity == q.identity and g.camera != q.camera for g in data.gallery) for q in data.query
    )
