"""The shipped models beside those that a user might pick instead, from file to answer on one core.

PEERS names the folder of those models and their environments. docs/speed.md says how to fill it.
"""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import samples
from measure import Row, Standing, time_command

from posebox.datasets import lsp, market
from posebox.datasets.records import Crop
from posebox.formats.joints import BODY, COCO
from posebox.parallel import cores
from posebox.pose.body.metrics import LIMBS
from posebox.progress import log
from posebox.reid.metrics import Labelled, rank_queries, score_ranks

PHOTOS, PEOPLE = 300, 50  # the first of LSP's test photos, and of Market-1501's test people
FROM_COCO = [COCO.index(joint if joint in COCO else "nose") for joint in BODY]  # no limb ends on the nose
RELEASE = "posebox-0.1"  # the environment of the release before the onnx engine
HEAVY = "mediapipe/lib/*/site-packages/mediapipe/modules/pose_landmark/pose_landmark_heavy.tflite"


@dataclass(frozen=True)
class Timing:
    """One run over some files."""

    cpu: float
    wall: float
    peak_mb: float
    answers: np.ndarray


@dataclass(frozen=True)
class Contender:
    """One of run_model.py's models, and what it needs from the folder of peers."""

    name: str
    model: str
    options: dict[str, Any] = field(default_factory=dict)
    environment: str = ""
    file: str = ""  # given to the model
    also_needs: str = ""
    warm_up: int = 16  # files

    def is_present(self) -> bool:
        """Whether it can be run."""
        folder = os.environ.get("PEERS")
        needs = [each for each in (self.environment, self.file, self.also_needs) if each]
        present = all(folder and any(Path(folder).expanduser().glob(each)) for each in needs)
        if not present:
            log.info("%s is left out: PEERS has no %s", self.name, " and ".join(needs))
        return present

    def run(self, files: Sequence[Any], scratch: Path, core_count: int = 1) -> Timing:
        """In a process of its own, which is held to some cores."""
        folder = Path(os.environ.get("PEERS", "")).expanduser().absolute()
        options = self.options | ({"file": str(folder / self.file)} if self.file else {})
        job = {"model": self.model, "options": options, "cores": core_count, "warm_up": self.warm_up}
        (scratch / "job.json").write_text(json.dumps(job | {"files": files}, default=str))
        python = folder / self.environment / "bin/python" if self.environment else sys.executable
        isolated = ["-I"] if self.environment else []  # or it would find this clone's posebox
        script = [Path(__file__).with_name("run_model.py"), scratch / "job.json", scratch / "answers.npz"]
        limits = [f"OMP_NUM_THREADS={core_count}", "OPENBLAS_NUM_THREADS=1", "CUDA_VISIBLE_DEVICES="]
        limits.append("ORT_DISABLE_TELEMETRY=1")
        _, peak = time_command(["env", *limits, python, *isolated, *script])
        with np.load(scratch / "answers.npz") as saved:
            return Timing(float(saved["cpu"]), float(saved["wall"]), peak, saved["answers"])


# Our decoder changes to its compiled loops after a few dozen images, so its warm-up is longer.
OUR_POSE = Contender("posebox `lsp`", "posebox_pose", {"model": "lsp"}, warm_up=48)
OUR_REID = Contender("posebox `market`", "posebox_reid", {"model": "market"}, warm_up=48)
RELEASED_POSE = Contender("posebox 0.1 `lsp`", "posebox_pose", {"model": "lsp"}, RELEASE)
OSNET = Contender("OSNet x0.25 at 128 x 64", "osnet", file="reid_osnet_x025_market1501.onnx")
YOLOX = Contender("YOLOX-nano", "yolox", file="yolox_nano.onnx")
MOVENET = Contender(
    "MoveNet Lightning, int8", "movenet", {}, "litert", "movenet_single_pose_lightning_ptq.tflite"
)
MEDIAPIPE_HEAVY = Contender(
    "MediaPipe Pose, heavy", "mediapipe", {"complexity": 2}, "mediapipe", also_needs=HEAVY
)
POSE = (
    OUR_POSE,
    Contender("posebox `lsp`, float32", "posebox_pose", {"model": "lsp", "precision": "float32"}),
    RELEASED_POSE,
    MOVENET,
    Contender("MediaPipe Pose, full", "mediapipe", {"complexity": 1}, "mediapipe"),
    MEDIAPIPE_HEAVY,
)
REID = (
    OUR_REID,
    Contender(
        "posebox `market`, float32", "posebox_reid", {"model": "market", "precision": "float32"}, warm_up=48
    ),
    OSNET,
)


def _limb_scores(answers: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Strict PCP of the eight limbs. The labels' left is the person's own."""
    joints = answers if answers.shape[1] == len(lsp.JOINTS) else answers[:, FROM_COCO[: len(lsp.JOINTS)]]
    as_seen = LIMBS.strict_pcp(lsp.to_observer_centric(joints), lsp.to_observer_centric(labels))
    return {
        "sides as seen": as_seen["mean"],
        "the person's own sides": LIMBS.strict_pcp(joints, labels)["mean"],
    }


def against(stage: str, count: int, ours: Timing, peer: str, theirs: Timing) -> Row:
    return Row(
        stage, "API", f"{count:,} files, CPU time on one core", ours.cpu, ours.peak_mb, peer, theirs.cpu
    )


def pose_peers(scratch: Path) -> Iterator[Row | Standing]:
    """Without LSP, generated photos give the times alone."""
    origin = samples.origin("photos")
    people = lsp.read(origin.parent, person_centric=True).test[:PHOTOS] if origin else []
    files = [person.image for person in people] or samples.images("photos", PHOTOS, scratch)
    labels = np.array([person.joints for person in people])
    timings = {}
    for contender in filter(Contender.is_present, POSE):
        timing = timings[contender.name] = contender.run(files, scratch)
        scores = _limb_scores(timing.answers, labels) if people else {}
        yield Standing("pose", contender.name, 1000 * timing.cpu / len(files), scores)
    if RELEASED_POSE.name in timings:
        ours, released = timings[OUR_POSE.name], timings[RELEASED_POSE.name]
        yield against("`lsp`", len(files), ours, "posebox 0.1", released).needs_ratio(3)


def _labelled(crops: Sequence[Crop], features: np.ndarray) -> Labelled:
    return Labelled(
        features, np.array([crop.identity for crop in crops]), np.array([crop.camera for crop in crops])
    )


def reid_peers(scratch: Path) -> Iterator[Row | Standing]:
    """Without Market-1501, generated crops give the times alone."""
    origin = samples.origin("crops")
    query: list[Crop] = []
    gallery: list[Crop] = []
    if origin:
        crops = market.read(origin.parent)
        people = sorted({crop.identity for crop in crops.query})[:PEOPLE]
        query = [crop for crop in crops.query if crop.identity in people]
        gallery = [crop for crop in crops.gallery if crop.identity in people]
    files = [crop.image for crop in query + gallery] or samples.images("crops", 320, scratch)
    timings = {}
    for contender in filter(Contender.is_present, REID):
        timing = timings[contender.name] = contender.run(files, scratch)
        scores = {}
        if query:
            of_query, of_gallery = np.split(timing.answers, [len(query)])
            found = score_ranks(rank_queries(_labelled(query, of_query), _labelled(gallery, of_gallery)))
            scores = {"rank-1": found["rank1"], "mAP": found["map"]}
        yield Standing("re-identification", contender.name, 1000 * timing.cpu / len(files), scores)
    if OSNET.name in timings:
        ours, osnet = timings[OUR_REID.name], timings[OSNET.name]
        row = against("`market`", len(files), ours, OSNET.name, osnet)
        yield row.needs("at most 20 times its time", ours.cpu <= 20 * osnet.cpu)


def two_cores(scratch: Path) -> Iterator[Row]:
    """By the clock."""
    for contender, kind, count in ((OUR_POSE, "photos", 150), (OUR_REID, "crops", 320)):
        if cores() > 1:
            files = samples.images(kind, count, scratch)
            one, two = (contender.run(files, scratch, core_count) for core_count in (1, 2))
            stage = f"`{contender.options['model']}`, two cores"
            yield Row(
                stage, "API", f"{count} {kind}", two.wall, two.peak_mb, "one core", one.wall
            ).needs_ratio(1.7)
