"""`people` beside YOLOX-nano, and `body` beside MoveNet and MediaPipe, on the test splits in data/."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import samples
from measure import ROOT, Row, Standing
from peer_cases import FROM_COCO, MEDIAPIPE_HEAVY, MOVENET, YOLOX, Contender, Timing, against

from posebox import PoseEstimator
from posebox.datasets import everyday, lsp
from posebox.datasets.records import Scene
from posebox.formats.joints import BODY
from posebox.parallel import thread_map
from posebox.people.evaluation import LEAST_SCORE, Truth, average_precisions
from posebox.pipeline import body_scoring, people
from posebox.pipeline.request import Request
from posebox.pipeline.run import Run
from posebox.pose.body.evaluation import EXAMS, LSP
from posebox.pose.evaluation import labels_of

# How far our AP50 may fall short of YOLOX-nano's.
SHORTFALLS = {"inria": 2, "PETS09-S2L1": 2, "MOT16-11": 6, "stanford40": 6}
MOST_FALSE_SCENES = 2  # percent
LEAST_LSP = 82


def _run_of(benchmark: str, scratch: Path) -> Run:
    return Run(Request(benchmark, "fast", output=scratch, data=ROOT / "data"))


def _ap50(contender: Contender, scenes: list[Scene], scratch: Path) -> float:
    eager = replace(contender, options=contender.options | {"threshold": LEAST_SCORE}, warm_up=1)
    found = [
        boxes[boxes[:, 4] > 0] for boxes in eager.run([scene.image for scene in scenes], scratch).answers
    ]
    return average_precisions(found, [Truth(scene.boxes, scene.doubtful) for scene in scenes])["AP50"]


def _false_scenes(detector: str, scenes: list[Scene]) -> Iterator[Row | Standing]:
    if scenes:
        estimator = PoseEstimator(samples.model("body"), detector=detector)
        share = 100 * np.mean([*thread_map(lambda scene: bool(estimator.people(scene.image)), scenes)])
        yield Standing("empty scenes", "posebox `people` and `body`", 0, {"% with a person": float(share)})
        row = Row("`people` and `body`", "API", f"{len(scenes)} empty scenes", 0, 0)
        yield row.needs(f"under {MOST_FALSE_SCENES}% with a person", bool(share < MOST_FALSE_SCENES))


def people_peers(scratch: Path) -> Iterator[Row | Standing]:
    """The times are on Stanford 40's photos, at each model's usual threshold."""
    detector = samples.model("people")
    if not samples.data_set(everyday.SOURCE) or not YOLOX.is_present():
        return
    sets = people.test_sets(_run_of("people", scratch))
    yield from _false_scenes(detector, sets.pop(people.EMPTY, []))
    files = [scene.image for scene in sets.get("stanford40") or next(iter(sets.values()))]
    timings = []
    scores = []
    for contender in (Contender("posebox `people`", "posebox_people", {"model": detector}), YOLOX):
        timings.append(contender.run(files, scratch))
        scores.append({name: _ap50(contender, scenes, scratch) for name, scenes in sets.items()})
        yield Standing("people, AP50", contender.name, 1000 * timings[-1].cpu / len(files), scores[-1])
    row = against("`people`", len(files), timings[0], YOLOX.name, timings[1])
    row.needs("at most twice its time", timings[0].cpu <= 2 * timings[1].cpu)
    for name in SHORTFALLS.keys() & sets.keys():
        row.needs(
            f"within {SHORTFALLS[name]} on {name}", scores[0][name] >= scores[1][name] - SHORTFALLS[name]
        )
    yield row


def body_peers(scratch: Path) -> Iterator[Row | Standing]:
    """Each is given the same boxes. The times are on the first set."""
    if not samples.data_set(lsp.SOURCE):
        return
    sets = body_scoring.test_sets(_run_of("body", scratch))
    ours = Contender("posebox `body`", "posebox_body", {"model": samples.model("body")})
    timings: dict[str, Timing] = {}
    scores: dict[str, dict[str, float]] = {}
    count = len(next(iter(sets.values())))
    for contender in filter(Contender.is_present, (ours, MOVENET, MEDIAPIPE_HEAVY)):
        own = scores[contender.name] = {}
        for name, tested in sets.items():
            timing = contender.run([(person.image, person.box) for person in tested], scratch)
            timings.setdefault(contender.name, timing)
            joints = timing.answers if timing.answers.shape[1] == len(BODY) else timing.answers[:, FROM_COCO]
            own[name] = EXAMS[name].score(joints, labels_of(tested))
        yield Standing(
            "pose in a box, strict PCP", contender.name, 1000 * timings[contender.name].cpu / count, own
        )
    if MOVENET.name in timings:
        row = against("`body`", count, timings[ours.name], MOVENET.name, timings[MOVENET.name])
        row.needs("at most twice its time", timings[ours.name].cpu <= 2 * timings[MOVENET.name].cpu)
        is_ahead = all(scores[ours.name][name] >= each[name] for each in scores.values() for name in sets)
        row.needs("ahead of both on every set", is_ahead)
        yield row.needs(f"{LEAST_LSP} on LSP", scores[ours.name].get(LSP, LEAST_LSP) >= LEAST_LSP)
