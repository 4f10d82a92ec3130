"""Scoring a model like `body`, on each benchmark that is there."""

from pathlib import Path

import numpy as np

from posebox.datasets import lsp
from posebox.datasets.records import Person, sample
from posebox.engines.machine import hardware
from posebox.formats.images import read_image
from posebox.formats.results import Scores
from posebox.parallel import thread_map
from posebox.pipeline.mixes import find_root, limit_caveat, require_some
from posebox.pipeline.run import GivenModel, Run
from posebox.pipeline.scoring import Label, save_result, timing
from posebox.pipeline.step import Facts, Step
from posebox.pose.body.evaluation import EXAMS, LEGS, LSP, observer_centric_pcp, read_lsp, waist_row
from posebox.pose.body.finder import BodyFinder
from posebox.pose.evaluation import labels_of
from posebox.progress import track

WITH_GRAPH = "Strict PCP of the limbs"
UNARY_ALONE = "The same by the unary terms alone"


def _with_and_without_graph(finder: BodyFinder, people: list[Person], label: str) -> np.ndarray:
    """2 x people x joints x 2, from one pass of the net."""

    def find(person: Person) -> list[np.ndarray]:
        ((framing, maps),) = finder.look(read_image(person.image), np.array([person.box]))
        return [framing.restore(maps.keypoints(graph))[:, :2] for graph in (finder.graph, None)]

    return np.array([*track(thread_map(find, people), label, len(people))]).swapaxes(0, 1)


def _cut_at_the_waist(finder: BodyFinder, people: list[Person]) -> dict[str, float]:
    def absent(person: Person) -> np.ndarray:
        (pose,) = finder(read_image(person.image)[: waist_row(person)], np.array([person.box]))
        return pose.keypoints[LEGS, 2] == 0

    upright = [person for person in people if waist_row(person)]
    flags = [*track(thread_map(absent, upright), "cut at the waist", len(upright))]
    return {
        "photos": len(upright),
        "knees and ankles absent, %": 100 * float(np.sum(flags) / max(1, np.size(flags))),
    }


def _evaluate(
    folder: Path,
    model: GivenModel | Step,
    sets: dict[str, list[Person]],
    label: Label,
    engine: str,
    precision: str,
    device: str | None,
) -> Facts:
    scores: Scores = {WITH_GRAPH: {}, UNARY_ALONE: {}}
    with timing(engine, precision, hardware(engine, device)) as facts:
        finder = BodyFinder(model.folder, engine, device, precision)
        for name, people in sets.items():
            found = _with_and_without_graph(finder, people, name)
            for title, joints in zip((WITH_GRAPH, UNARY_ALONE), found, strict=True):
                scores[title][name] = EXAMS[name].score(joints, labels_of(people))
            if name == LSP:
                scores["LSP, observer-centric, trained on more data"] = observer_centric_pcp(found[0], people)
                scores["LSP, cut at the waist"] = _cut_at_the_waist(finder, people)
    save_result(folder, label, model, [], {"eval": facts}, images=sum(map(len, sets.values())), scores=scores)
    return {}


def test_sets(run: Run) -> dict[str, list[Person]]:
    """The test people of each benchmark that is there."""
    own = run.benchmark.source
    if own.generated:
        sets = {LSP: read_lsp(own.require(None, run.request.data, run.shared))}
    else:
        roots = {name: find_root(run, exam.source) for name, exam in EXAMS.items()}
        sets = {name: EXAMS[name].read(root) for name, root in roots.items() if root}
    require_some(run, sets, lsp.SOURCE)
    return {
        name: sample(each, run.request.limit or len(each), run.settings.seed) for name, each in sets.items()
    }


def scoring_step(run: Run, model: GivenModel | Step) -> Step:
    """The scores on all of those."""
    return run.step(
        "eval",
        _evaluate,
        aids={"device": run.request.device},
        model=model,
        sets=test_sets(run),
        label=Label.of(run, limit_caveat(run)),
        engine=run.scoring_engine,
        precision=run.request.precision,
    )
