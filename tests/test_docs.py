"""The docs and the shipped models say what is so."""

import hashlib
import json
import re
from typing import get_type_hints

import numpy as np
import pytest
from msgspec import convert

from helpers import ENGINES, ROOT, SHARED, figure_photo, needs_caffe, needs_shared, run
from posebox import Embedder, PoseEstimator
from posebox.datasets import lsp
from posebox.engines.caffe_install import caffe_command
from posebox.formats.results import Training
from posebox.formats.weights import read_weights
from posebox.pipeline.experiment import BodyExperiment, PeopleExperiment, PoseExperiment, ReidExperiment
from posebox.pipeline.run import GivenModel, training_of
from posebox.pose.metrics import LSP
from posebox.report.pages import fill_tables

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("models/*/README.md")])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_tables_are_those_of_the_result_files_and_links_lead_somewhere(page):
    text = page.read_text()
    assert fill_tables(page, ROOT / "experiments/results") == text, "run: posebox tabulate-results PAGE"
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
        assert target.exists()
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("kind", [PoseExperiment, BodyExperiment, PeopleExperiment, ReidExperiment])
def test_every_setting_is_documented(kind):
    text = (ROOT / "docs/experiments.md").read_text()
    for name, hint in get_type_hints(kind).items():
        for setting in [f"{name}.{each}" for each in getattr(hint, "__struct_fields__", ())] or [name]:
            assert f"`{setting}`" in text or f"\n{setting.rpartition('.')[2]} = " in text, setting


@pytest.mark.parametrize(
    "name, group, score",
    [
        ("people", "AP50", "INRIA"),
        ("body", "Strict PCP of the limbs", "LSP"),
        ("lsp", "pcp", "mean"),
        ("flic", "pcp", "mean"),
        ("pedestrian", "pckh", "mean"),
        ("market", "pie", "map"),
    ],
)
def test_a_card_has_its_files_checksum_and_score(name, group, score):
    card = (ROOT / f"models/{name}/README.md").read_text()
    experiment = "fine" if name == "body" else "fast"
    result = json.loads((ROOT / f"experiments/results/{name}-{experiment}.json").read_text())
    assert hashlib.sha256((ROOT / f"models/{name}/weights.caffemodel.h5").read_bytes()).hexdigest() in card
    assert f"{result['scores'][group][score]:.1f}" in card
    assert convert(result["training"], Training) == training_of(GivenModel(ROOT / "models" / name))


@needs_caffe
def test_stock_caffe_runs_the_shipped_market_model():
    crops = [figure_photo(seed, 110, (64, 128))[0] for seed in range(2)]
    np.testing.assert_allclose(
        Embedder(engine="caffe")(crops), Embedder(precision="float32")(crops), atol=1e-3
    )
    script = "import caffe, sys; print(caffe.Net(sys.argv[1], sys.argv[2], caffe.TEST).params['conf_fc'][0].data.sum())"
    files = [ROOT / "models/market" / name for name in ("net.prototxt", "weights.caffemodel.h5")]
    loaded = float(run(*caffe_command(), "-c", script, *files).stdout)
    assert loaded == pytest.approx(read_weights(files[1])["conf_fc"][0].sum(), abs=1e-4)


@needs_shared
@pytest.mark.parametrize("engine", ENGINES)
def test_the_shipped_model_finds_people(engine):
    people = lsp.read(SHARED / "data/lsp").test[:12]
    found = PoseEstimator("lsp", engine)([person.image for person in people])
    assert LSP.strict_pcp(found[..., :2], np.array([person.joints for person in people]))["mean"] > 70
