"""Editing a net, as a user does: every row is what its name says, and no finished training is lost."""

import json
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from helpers import ROOT, command, plan_steps
from posebox.datasets import demo
from posebox.engines.timing import Speed
from posebox.formats.results import read_result
from posebox.formats.weights import read_weights
from posebox.pipeline import choice, keep, options, plan, price, step
from posebox.report import curves


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    demo.write_reid_set(root / "market", 12, np.random.default_rng(0))
    demo.write_pose_set(root / "lsp", 12, np.random.default_rng(0))
    return root


class Site:
    """A copy of the project's experiments and nets."""

    def __init__(self, root, data):
        self.root, self.data, self.output = root, data, root / "output"
        for name in ("experiments", "prototxt"):
            shutil.copytree(ROOT / name, root / name, ignore=shutil.ignore_patterns("results"))
        self.net = root / "prototxt/demo/reid.prototxt"
        self.solver = root / "prototxt/demo/reid_solver.prototxt"

    def shrink(self):
        """Make `market/paper` six steps of the demo's small net."""
        self.solver.write_text(re.sub(r"max_iter: \d+", "max_iter: 6", self.solver.read_text()))
        self.write("paper", 'solver = "../../prototxt/demo/reid_solver.prototxt"\nengine = "torch"')
        return self

    def write(self, name, text):
        (self.root / f"experiments/market/{name}.toml").write_text(text)

    def edit(self, file, old, new):
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))

    def __call__(self, *arguments, tool="evaluate-model", benchmark="market", ok=True):
        places = ["--data", self.data, "--output", self.output, "--experiments", self.root / "experiments"]
        return command(tool, benchmark, *arguments, *places, ok=ok)

    def result(self, experiment="paper", name="eval"):
        return read_result(self.output / "market" / experiment / name / "result.json")


@pytest.fixture(scope="module")
def trained(tmp_path_factory, data):
    site = Site(tmp_path_factory.mktemp("trained"), data).shrink()
    site("--exp=paper")
    return site


@pytest.fixture
def site(tmp_path, data, trained):
    """One whose `paper` has been trained and scored."""
    site = Site(tmp_path, data).shrink()
    shutil.copytree(trained.output, site.output, symlinks=True)
    return site


def rows(printed):
    return re.findall(r"^\| (.*?)(?:, PARTIAL)?(?: #\d)? \(pie\) ", printed, re.MULTILINE)


def test_the_shipped_prototxts_are_marked():
    marks = json.loads(choice.SHIPPED_PROTOTXT.read_text())
    files = {f"{f.parent.name}/{f.name}": f for f in ROOT.glob("prototxt/*/*.prototxt")}
    assert marks == {n: choice.fingerprint_prototxt(f) for n, f in files.items()}, "run: posebox mark-shipped"


@pytest.mark.parametrize("benchmark, net", [("market", "reid/light"), ("lsp", "pose/small")])
def test_the_shipped_model_is_called_so_and_never_stands_in_for_an_edit(tmp_path, data, benchmark, net):
    site = Site(tmp_path, data)
    file = tmp_path / f"prototxt/{net}.prototxt"
    file.write_text(f"# A comment is no edit.\n{file.read_text()}")
    assert f"| shipped {benchmark}" in site("--limit=8", benchmark=benchmark)
    folder = site.output / benchmark / "given/eval"
    assert read_result(folder / "result.json").shipped
    assert f"shipped {benchmark}" in (folder / "index.html").read_text()
    assert f"make {benchmark}-eval EXP=paper ITERS=5" in site("--iters=5", benchmark=benchmark, ok=False)

    site.edit(file, "num_output: 64", "num_output: 65")
    refusal = site(benchmark=benchmark, ok=False)
    assert f"{file.name} has been edited" in refusal
    assert f"make {benchmark}-eval EXP={file.stem}\n" in refusal
    assert "Up to date" in site("--limit=8", f"--model={benchmark}", benchmark=benchmark)
    solver = file.with_stem(f"{file.stem}_solver")
    solver.write_text(f"{solver.read_text()}}}")
    assert f"{solver.name}:" in site(benchmark=benchmark, ok=False)


def test_without_exp_the_users_model_is_scored_only_while_it_is_of_the_net_as_it_is(site):
    assert "Up to date" in site()
    site("--iters=4", tool="train-model")
    assert rows(site()) == ["paper"]  # its own schedule's model is still there
    site("--set=seed=1", "--iters=4", tool="train-model")
    shutil.rmtree(
        site.output
        / "market/paper"
        / min((site.output / "market/paper/runs").glob("net-*"), key=lambda p: p.stat().st_mtime)
    )
    assert rows(site()) == ["paper, seed=1, 4 of 6 iterations"]
    site.edit(site.net, "num_output: 14", "num_output: 20")
    assert "make market-eval EXP=paper\n" in site(ok=False)


def test_an_edit_in_place_is_shown_beside_the_run_before_it(site):
    site.edit(site.net, "num_output: 14", "num_output: 20")
    site.edit(site.solver, "momentum: 0.9", "momentum: 0.8")
    assert "has been trained again" not in command("compare", site.output / "market/paper")
    assert "trains again: net: layer conf_fc" in site("--exp=paper", tool="train-model")
    assert "has been trained again" in command("compare", site.output / "market/paper", ok=False)
    for printed in (site("--exp=paper"), site("--exp=paper")):
        assert rows(printed) == ["paper, before", "paper"]
        assert "layer conf_fc: inner_product_param.num_output 14 -> 20" in printed
        assert "solver: momentum 0.9 -> 0.8" in printed
    before, after = site.result(name="eval-before").scores["pie"], site.result().scores["pie"]
    difference = printed.partition("Difference from paper, before")[2].splitlines()[2].split("|")
    assert [float(difference[i]) for i in (2, 7)] == pytest.approx(
        [6, after["map"] - before["map"]], abs=0.006
    )
    assert len(site.result().losses) >= 5  # a short run has a loss curve


def test_a_parents_row_is_that_of_the_parent_as_it_is_now(site):
    site.write("child", 'base = "paper"\nparent = "paper"\nstages = ["no-confidence"]')
    width = site.result().scores["pie"]["width"]
    site.edit(site.net, "num_output: 14", "num_output: 20")
    printed = site("--exp=child")
    assert rows(printed) == ["child"]
    assert "make market-eval EXP=paper" in printed
    site("--exp=paper")
    site.edit(site.net, "num_output: 20", "num_output: 14")
    printed = site("--exp=child")
    assert rows(printed) == ["paper", "child"]
    assert re.search(rf"paper, PARTIAL \(pie\) *\| *{width} ", printed)
    assert "settings: stages [] -> [no-confidence]" in printed


def test_labels_belong_to_the_run_and_not_to_what_it_reuses(site):
    assert "LIMIT" not in site("--exp=paper", "--limit=1000")  # it leaves nothing out
    assert "LIMIT=20" in site("--exp=paper", "--limit=20", "--iters=1")
    assert "LIMIT" not in site("--exp=paper")
    longer = site.solver.with_name("longer.prototxt")
    longer.write_text(
        site.solver.read_text().replace("max_iter: 6", "max_iter: 300").replace('"poly"', '"fixed"')
    )
    shutil.copy(longer, site.solver)
    site.edit(site.solver, "max_iter: 300", "max_iter: 6")
    site("--exp=paper", tool="train-net")
    site.write("long", f'base = "paper"\nsolver = "{longer}"')
    printed = site("--exp=long", "--iters=6")
    assert "== net" not in printed
    assert rows(printed) == ["long, 6 of 300 iterations"]


def test_a_solvers_seed_is_the_recorded_seed(site):
    site.solver.write_text(site.solver.read_text() + "random_seed: 7\n")
    site("--exp=paper")
    assert (site.result().evaluation.seed, site.result().training.settings["seed"]) == (7, 7)
    assert "random_seed: 7" in (site.output / "market/paper/net/solver.prototxt").read_text()
    site.write("other", 'base = "paper"\nseed = 1')
    assert "its seed is 1, and" in site("--exp=other", ok=False)


def test_set_overrides_settings_and_names_the_row(site):
    printed = site("--exp=paper", "--set", "stages=no-confidence posebox.type=1")
    assert rows(printed)[-1] == 'paper, stages=["no-confidence"], posebox.type=1'
    assert site.result().training.settings["posebox"]["type"] == 1
    for text, message in (
        ("posebox.typ=1", "Did you mean 'type'"),
        ("seed=x", "whole number"),
        ("seed", "value"),
    ):
        assert message in site("--exp=paper", "--set", text, ok=False)
    assert "no loss trains" in site(
        "--exp=paper", "--set", "stages=no-stream-losses descriptors=pie,img_fc", ok=False
    )


def test_seeds_give_a_mean_and_a_spread(site):
    printed = site("--exp=paper", "--seeds=3")
    assert printed.count("== net") == 2
    each = [site.result(name).scores["pie"]["map"] for name in ("paper", "paper/seed-1", "paper/seed-2")]
    assert len(set(each)) == 3
    assert rows(printed) == ["paper, mean of 3 seeds"]
    assert f"{np.mean(each):.2f} ± {np.std(each, ddof=1):.2f}" in printed


def test_seeds_that_start_from_the_same_weights_each_get_them(site):
    start = site.output / "market/paper"
    printed = site("--exp=paper", "--seeds=2", "--set", f"weights={start / 'model/weights.caffemodel'}")
    assert printed.count("== net") == 2


def test_a_run_has_one_colour_in_every_plot(site, tmp_path, monkeypatch):
    colours = {}
    styled = curves._style
    monkeypatch.setattr(
        curves, "_style", lambda n, names: colours.setdefault(n, []).append(styled(n, names)) or {}
    )
    result = json.loads((site.output / "market/paper/eval/result.json").read_text())
    for name, first, losses in (
        ("worse", 10, {}),
        ("middle", 20, result["losses"]),
        ("best", 30, result["losses"]),
    ):
        (tmp_path / name).write_text(
            json.dumps(result | {"name": name, "cmc": {"pie": [first] * 20}, "losses": losses})
        )
    command(
        "compare", *(tmp_path / name for name in ("worse", "middle", "best")), "--out", tmp_path / "a.html"
    )
    assert [[style["color"] for style in each] for each in colours.values()] == [
        ["C2"] * 2,
        ["C1"] * 2,
        ["C0"],
    ]


def test_a_model_is_a_copy_and_holds_no_path(site):
    folder = site.output / "market/paper"
    site("--exp=paper", "--set", f"weights={folder / 'model'} poses.model={ROOT / 'models/pedestrian'}")
    assert (folder / "model/weights.caffemodel").stat().st_nlink == 1
    for file in ("model/model.json", "eval/result.json", "eval/index.html"):
        assert not re.search(f"{site.root.parent}|{ROOT}", (folder / file).read_text())


def with_other_code(monkeypatch, file):
    """As if an upgrade had changed a source file."""
    real = step.code_fingerprints
    monkeypatch.setattr(
        step, "code_fingerprints", lambda r: {f: "new" if f == file else d for f, d in real(r).items()}
    )


def test_an_upgrade_never_silently_trains_again(site, monkeypatch):
    weights = read_weights(site.output / "market/paper/model/weights.caffemodel")
    with_other_code(monkeypatch, "reid/box.py")
    said = site("eval", "--exp=paper", tool="plan-stages")
    assert "its code has changed in reid/box.py" in said
    assert said.endswith("triplets net model features eval\n")
    monkeypatch.setattr(keep, "CHEAP", 0)
    refusal = site("--exp=paper", ok=False)
    assert all(text in refusal for text in ("reid/box.py", "make market-eval EXP=paper KEEP=yes", "KEEP=no"))
    assert "net" in site("eval", "--exp=paper", "--keep=no", tool="plan-stages").split("\n")[-2]
    assert "KEEP" not in site("net", "--exp=paper", "--set=posebox.type=1", tool="plan-stages")

    printed = site("--exp=paper", "--keep=yes")
    assert re.findall(r"== (\w+)", printed) == ["model", "features", "eval"]
    assert "kept from earlier code" in printed
    np.testing.assert_equal(read_weights(site.output / "market/paper/model/weights.caffemodel"), weights)
    assert "Up to date" in site("--exp=paper")


def test_a_paused_run_carries_on_and_so_do_the_first_releases_snapshots(site, monkeypatch):
    request = {"data": site.data, "output": site.output, "engine": "torch", "iters": 3}
    net = plan_steps("lsp", "../demo-pose/tiny", deadline=0, **request)["net"]
    for each in list(net.walk())[:-1]:
        each.run()
    with pytest.raises(Exception, match="Paused at iteration 1"):
        net.run()
    # The first release had other names, no record of an unfinished folder, and no types beside the snapshots.
    old = net.folder.rename(net.folder.with_name("net-0123456789ab"))
    for name in ("begun.json", "centres.npy"):
        (old / name).unlink()
    monkeypatch.setattr(keep, "CHEAP", 0)
    arguments = ["--exp=../demo-pose/tiny", "--engine=torch", "--iters=3"]
    assert "an earlier release trained it" in site(*arguments, tool="train-net", benchmark="lsp", ok=False)
    assert "Resuming at iteration 1" in site(*arguments, "--keep=yes", tool="train-net", benchmark="lsp")
    assert net.done
    assert list(old.glob("snapshot_iter_1.*"))


def test_everything_that_will_run_is_priced(site, monkeypatch):
    site.write("all", 'base = "paper"\nablations = ["long"]\nengine = "caffe"')
    site.write("long", 'base = "paper"\nschedule = 100\nengine = "caffe"')
    monkeypatch.setattr(plan, "WORTH_PRICING", 0)
    monkeypatch.setattr(price, "time_solver", lambda *a: Speed(600 if a[3] == "caffe" else 100, 0))
    said = site("ablations", "--exp=all", tool="plan-stages")
    assert re.search(r"net +101 hours +2 of them", said), said  # 6 and 600 steps of ten minutes
    assert re.search(r"in all +101 hours", said)
    assert "6.0 times as fast here with: make market-ablations EXP=all ENGINE=torch" in said
    assert "lists no ablations" in site("ablations", "--exp=small", tool="plan-stages", ok=False)


def test_reproduce_runs_both_papers_in_pieces(site, monkeypatch):
    (site.root / "experiments/lsp/paper.toml").write_text('base = "demo-pose/tiny"')
    with monkeypatch.context() as hurried:
        hurried.setattr(options, "time", SimpleNamespace(monotonic=lambda: -61))  # the minute has passed
        assert "paused, since MINUTES" in site(
            "--minutes=1", tool="reproduce", benchmark="--iters=3", ok=False
        )
    printed = site("--minutes=60", tool="reproduce", benchmark="--iters=3")
    assert re.findall(r"Result: .*/(\w+)/paper/eval", printed) == ["lsp", "market"]
    assert site.result().training.overrides == ("mixed_precision=true",)
