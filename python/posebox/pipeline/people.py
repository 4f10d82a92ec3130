"""The detector: weights -> net -> model -> eval."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from msgspec import structs

from posebox.datasets import everyday, footage, inria, inria_people
from posebox.datasets.records import Mixture, Scene, sample
from posebox.datasets.registry import Benchmark
from posebox.engines.machine import hardware
from posebox.engines.runtime import Runtime
from posebox.formats import netspec
from posebox.formats.calibration import CALIBRATION_SAMPLES
from posebox.formats.colours import IMAGENET
from posebox.formats.images import read_image
from posebox.formats.model import save_model, save_record
from posebox.formats.prototxt import Message
from posebox.formats.results import Scores, Training
from posebox.parallel import thread_map
from posebox.people import heads
from posebox.people.detector import Detector
from posebox.people.evaluation import LEAST_SCORE, Truth, average_precisions, share_with_people
from posebox.people.record import PeopleRecord
from posebox.people.sampler import MosaicSampler
from posebox.people.settings import Detection
from posebox.pipeline.inputs import TrainingInput, scheduled
from posebox.pipeline.mixes import check_in_int8, find_root, limit_caveat, read_mix, read_sets, require_some
from posebox.pipeline.run import GivenModel, Run
from posebox.pipeline.scoring import Label, save_result, timing
from posebox.pipeline.step import Facts, Step
from posebox.pipeline.training import inherited_images, net_step, planned_training, record_training
from posebox.pipeline.weights import read_recipe, weights_step
from posebox.progress import track

EMPTY = "empty"
_TITLES = {"inria": "INRIA", "stanford40": "Stanford 40"}
Sets = dict[str, list[Scene]]


def _open_sampler(sampler: MosaicSampler) -> MosaicSampler:
    return sampler


def _mosaic_input(run: Run, scenes: Mixture[Scene]) -> TrainingInput:
    recipe = scheduled(run, replace(read_recipe(run), outputs=(heads.SCORES, heads.SIDES)), len(scenes))
    strides = heads.head_strides(recipe.train)
    shapes = netspec.input_shapes(recipe.train)
    rows, _, height, width = shapes[heads.IMAGE] if len(shapes.get(heads.IMAGE, ())) == 4 else (1, 3, 1, 1)
    cells = len(heads.Cells.over((width, height), strides).strides)
    wanted = {
        heads.IMAGE: (rows, 3, height, width),
        heads.SCORE_TARGETS: (rows, 1, cells),
        heads.SIDE_TARGETS: (rows, 4, cells),
        heads.SIDE_WEIGHTS: (rows, 4, cells),
    }
    if shapes != wanted:
        recipe.net.fail(f"with these heads, the inputs that train a detector must be {wanted}")
    sampler = MosaicSampler(scenes, (width, height), strides, run.settings.mosaics, run.settings.seed)
    return TrainingInput(recipe, IMAGENET, (), sampler=partial(_open_sampler, sampler))


def _find_all(detector: Detector, scenes: list[Scene], label: str) -> list[np.ndarray]:
    found = thread_map(lambda scene: detector.find(read_image(scene.image)), scenes)
    return list(track(found, label, len(scenes)))


def _score(detector: Detector, sets: Sets) -> Scores:
    scores: Scores = {"AP50": {}, "AP": {}}
    for name, scenes in sets.items():
        found = _find_all(detector, scenes, name)
        if name == EMPTY:
            share = share_with_people(found, detector.settings.threshold)
            scores["Empty scenes"] = {"with a box, %": share}
            continue
        truths = [Truth(scene.boxes, scene.doubtful) for scene in scenes]
        for measure, value in average_precisions(found, truths).items():
            scores[measure][_TITLES.get(name, name)] = value
    return scores


def calibrate(folder: Path, scenes: Mixture[Scene], validation: Sets) -> dict[str, float]:
    """Write a model's int8.json, and give its float32 score on the held-out photos."""
    rng = np.random.default_rng(0)
    peopled = [scene for name, held_out in validation.items() if name != EMPTY for scene in held_out]

    def watch(runtime: Runtime) -> None:
        _find_all(Detector(folder, runtime), [scenes.draw(rng) for _ in range(CALIBRATION_SAMPLES)], "ranges")

    def score(runtime: Runtime) -> dict[str, float]:
        scores = _score(Detector(folder, runtime, threshold=LEAST_SCORE), {"held out": peopled})
        return {"AP50": scores["AP50"]["held out"]}

    return check_in_int8(folder, watch, score, len(peopled))


def _pack_model(
    folder: Path,
    net: Step,
    deploy: Message,
    detection: Detection,
    scenes: Mixture[Scene],
    validation: Sets,
    planned: Training,
    inherited: str,
) -> Facts:
    record = PeopleRecord(
        transform=IMAGENET, detection=detection, **record_training(planned, net, [], inherited)
    )
    save_model(folder, deploy, net.folder / net.facts["weights"], record)
    save_record(folder, structs.replace(record, validation=calibrate(folder, scenes, validation)))
    return {}


def _evaluate(
    folder: Path,
    model: GivenModel | Step,
    sets: Sets,
    label: Label,
    engine: str,
    precision: str,
    device: str | None,
) -> Facts:
    with timing(engine, precision, hardware(engine, device)) as facts:
        scores = _score(Detector(model.folder, engine, device, precision, LEAST_SCORE), sets)
    save_result(folder, label, model, [], {"eval": facts}, images=sum(map(len, sets.values())), scores=scores)
    return {}


def test_sets(run: Run) -> Sets:
    """The test photos of each set that is there."""
    if run.benchmark.source.generated:
        return {name: splits.test for name, splits in read_sets(run, []).items()}
    sources = {"inria": inria_people.SOURCE, "stanford40": everyday.SOURCE, EMPTY: inria.SOURCE}
    present = [name for name, source in sources.items() if find_root(run, source)]
    sets = {name: splits.test for name, splits in read_sets(run, present).items()}
    root = find_root(run, footage.SOURCE)
    for each in footage.read(root) if root else ():
        frames = footage.as_scenes(each, run.shared).test
        sets[each.video.stem] = sample(frames, run.request.limit or len(frames), run.settings.seed)
    require_some(run, set(sets) - {EMPTY}, everyday.SOURCE)
    return sets


def _training_steps(run: Run) -> dict[str, Step]:
    scenes, validation = read_mix(run)
    source = _mosaic_input(run, scenes)
    weights = weights_step(run, source)
    trained = net_step(run, source, weights)
    model = run.step(
        "model",
        _pack_model,
        net=trained,
        deploy=source.recipe.deploy,
        detection=run.settings.detection,
        scenes=scenes,
        validation=validation,
        planned=planned_training(run, source, limit_caveat(run)),
        inherited=inherited_images(run),
    )
    return {step.name: step for step in (weights, trained, model) if step}


def steps(run: Run, benchmark: Benchmark) -> dict[str, Step]:
    """Every step of a run by its name: those that train, unless a model is given, and the one that scores."""
    found = {} if run.given else _training_steps(run)
    found["eval"] = run.step(
        "eval",
        _evaluate,
        aids={"device": run.request.device},
        model=run.given or found["model"],
        sets=test_sets(run),
        label=Label.of(run, limit_caveat(run)),
        engine=run.scoring_engine,
        precision=run.request.precision,
    )
    return found
