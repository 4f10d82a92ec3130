"""The docs and the shipped models say what is so."""

import hashlib
import json
import re
from dataclasses import fields, is_dataclass
from typing import get_type_hints

import cv2
import numpy as np
import pytest

from helpers import ENGINES, ROOT, SHARED, needs_shared
from posebox import PoseEstimator
from posebox.datasets import lsp
from posebox.formats.images import read_image, scale_points
from posebox.pose.metrics import LSP
from posebox.report.pages import fill_tables
from posebox.stages.experiment import PoseExperiment, ReidExperiment

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("models/*/README.md")])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_tables_are_those_of_the_result_files_and_links_lead_somewhere(page):
    text = page.read_text()
    assert fill_tables(page, ROOT / "experiments/results") == text, "run: posebox tabulate-results PAGE"
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        headings = re.findall(r"^#+ (.*)", (page.parent / name if name else page).read_text(), re.MULTILINE)
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("kind", [PoseExperiment, ReidExperiment])
def test_every_setting_is_documented(kind):
    text = (ROOT / "docs/experiments.md").read_text()
    for name, hint in get_type_hints(kind).items():
        for setting in [f"{name}.{each.name}" for each in fields(hint)] if is_dataclass(hint) else [name]:
            assert f"`{setting}`" in text or f"\n{setting.rpartition('.')[2]} = " in text, setting


@pytest.mark.parametrize("name", ["lsp", "flic"])
def test_a_card_has_its_files_checksum_and_score(name):
    card = (ROOT / f"models/{name}/README.md").read_text()
    result = json.loads((ROOT / f"experiments/results/{name}-fast.json").read_text())
    assert hashlib.sha256((ROOT / f"models/{name}/weights.caffemodel.h5").read_bytes()).hexdigest() in card
    assert f"{result['scores']['pcp']['mean']:.1f}" in card
    assert result["training"] == json.loads((ROOT / f"models/{name}/model.json").read_text())["training"]


@needs_shared
@pytest.mark.parametrize("engine", ENGINES)
def test_the_shipped_model_finds_people(engine):
    people = lsp.read(SHARED / "data/lsp").test[:12]
    found = PoseEstimator(engine=engine)([person.image for person in people])
    assert LSP.strict_pcp(found[..., :2], np.array([person.joints for person in people]))["mean"] > 70


@needs_shared
def test_it_finds_their_scale_in_a_large_photo():
    people = lsp.read(SHARED / "data/lsp").test[:4]
    wide = [
        cv2.copyMakeBorder(read_image(person.image), 0, 60, 0, 200, cv2.BORDER_REPLICATE) for person in people
    ]
    found = PoseEstimator()([cv2.resize(image, None, fx=5, fy=5) for image in wide])
    assert (
        LSP.strict_pcp(scale_points(found[..., :2], 1 / 5), np.array([person.joints for person in people]))[
            "mean"
        ]
        > 70
    )
