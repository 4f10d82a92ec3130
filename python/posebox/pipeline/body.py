"""The training of `body`: types -> weights -> net -> model."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from msgspec import structs

from posebox.datasets.mixing import without_unlabelled_joints
from posebox.datasets.records import Mixture, Subject
from posebox.datasets.registry import Benchmark
from posebox.engines.runtime import FLOAT32, Runtime
from posebox.formats import netspec
from posebox.formats.calibration import CALIBRATION_SAMPLES
from posebox.formats.colours import IMAGENET
from posebox.formats.images import read_image
from posebox.formats.model import save_model, save_record
from posebox.formats.prototxt import Message
from posebox.formats.recipe import Recipe
from posebox.formats.results import Training
from posebox.parallel import thread_map
from posebox.pipeline.body_scoring import scoring_step
from posebox.pipeline.inputs import CENTRES, TrainingInput, scheduled
from posebox.pipeline.mixes import check_in_int8, limit_caveat, read_mix
from posebox.pipeline.run import Run
from posebox.pipeline.step import Facts, Step
from posebox.pipeline.training import inherited_images, net_step, planned_training, record_training
from posebox.pipeline.weights import read_recipe, weights_step
from posebox.pose import dense
from posebox.pose.body.finder import HEADS, BodyFinder
from posebox.pose.body.fitting import fit_balance, type_spreads
from posebox.pose.body.metrics import mean_oks
from posebox.pose.body.record import BodyRecord
from posebox.pose.body.sampler import Cropper, SubjectSampler
from posebox.pose.body.settings import Variation
from posebox.pose.body.tree import TREE
from posebox.pose.body.views import draw_view
from posebox.pose.relations import learn_types
from posebox.pose.search import Pose
from posebox.pose.settings import Types
from posebox.pose.training_people import generator
from posebox.progress import track

OFFSETS = "offsets.npy"
VIEWS = 12_000  # on which the types are learnt
MISSED = 2  # the percentage of held-out people whose poses score under the model's threshold
_ANY_SIDE = 256


def _learn_types(
    folder: Path, subjects: Mixture[Subject], variation: Variation, settings: Types, seed: int
) -> Facts:
    rng = generator(seed, "types")
    count = min(VIEWS, 50 * len(subjects))
    views = (draw_view(subjects.draw(rng), None, _ANY_SIDE, variation, rng) for _ in range(count))
    offsets = TREE.offsets(np.array([view.parts for view in views])) / _ANY_SIDE
    np.save(folder / OFFSETS, offsets.astype(np.float32))
    is_labelled = np.isfinite(offsets[..., 0]).sum(0) >= 2 * settings.count
    centres = np.zeros((len(TREE.edges), settings.count, 2))
    centres[is_labelled] = learn_types(offsets[:, is_labelled], settings, rng)
    np.save(folder / CENTRES, centres)
    return {"views": count}


def _sizes(recipe: Recipe) -> tuple[int, int, int]:
    """Along a side: the crop's pixels, the joints' cells and the types' cells."""
    shapes = netspec.input_shapes(recipe.train)
    side, states, type_cells = (
        (shapes.get(name) or (1,))[-1] for name in (dense.IMAGE, dense.PART_TARGETS, dense.TYPE_TARGETS)
    )
    part_cells = math.isqrt(states - 1)
    wanted = {
        dense.IMAGE: (recipe.batch, 3, side, side),
        dense.PART_TARGETS: (recipe.batch, len(TREE.parts), part_cells**2 + 1),
        dense.TYPE_TARGETS: (recipe.batch, len(TREE.edges), type_cells, type_cells),
    }
    if shapes != wanted or part_cells % type_cells:
        recipe.net.fail(f"its inputs must be like {wanted}, with a whole number of joints' cells in a type's")
    return side, part_cells, type_cells


def _open_sampler(
    subjects: Mixture[Subject], types: Step, sizes: tuple[int, int, int], variation: Variation, seed: int
) -> SubjectSampler:
    side, part_cells, type_cells = sizes
    centres = np.load(types.folder / CENTRES)
    return SubjectSampler(Cropper(subjects, side, variation), centres, part_cells, type_cells, seed)


def _subject_input(run: Run, subjects: Mixture[Subject], types: Step) -> TrainingInput:
    settings = run.settings
    recipe = read_recipe(run)
    net = dense.fit_heads(recipe.net, TREE, settings.types.count)
    recipe = scheduled(run, replace(recipe, net=net, outputs=HEADS), len(subjects))
    sampler = partial(_open_sampler, subjects, types, _sizes(recipe), settings.variation, settings.seed)
    return TrainingInput(recipe, IMAGENET, (dense.TYPES,), sampler=sampler)


def _find_poses(finder: BodyFinder, people: list[Subject]) -> list[Pose]:
    poses = thread_map(lambda person: finder(read_image(person.image), np.array([person.box]))[0], people)
    return list(track(poses, "held-out people", len(people)))


def _with_people(sets: dict[str, list[Subject]]) -> dict[str, list[Subject]]:
    return {name: people for name, people in sets.items() if name != "empty"}


def calibrate(
    folder: Path, subjects: Mixture[Subject], validation: dict[str, list[Subject]]
) -> dict[str, float]:
    """Write a model's int8.json, and give its float32 score on the held-out people."""
    rng = np.random.default_rng(0)
    held_out = [person for people in _with_people(validation).values() for person in people]

    def watch(runtime: Runtime) -> None:
        _find_poses(BodyFinder(folder, runtime), [subjects.draw(rng) for _ in range(CALIBRATION_SAMPLES)])

    def score(runtime: Runtime) -> dict[str, float]:
        poses = _find_poses(BodyFinder(folder, runtime), held_out)
        return {"OKS": mean_oks(np.array([pose.keypoints for pose in poses]), held_out)}

    return check_in_int8(folder, watch, score, len(held_out))


def _pack_model(
    folder: Path,
    net: Step,
    types: Step,
    deploy: Message,
    subjects: Mixture[Subject],
    validation: dict[str, list[Subject]],
    planned: Training,
    inherited: str,
    seed: int,
    engine: str,
    device: str | None,
) -> Facts:
    centres = np.load(net.folder / CENTRES)
    spreads = type_spreads(np.load(types.folder / OFFSETS), centres)
    training = record_training(planned, net, [], inherited)
    record = BodyRecord(transform=IMAGENET, centres=centres.tolist(), spreads=spreads.tolist(), **training)
    save_model(folder, deploy, net.folder / net.facts["weights"], record)

    peopled = _with_people(validation)
    held_out = [person for people in peopled.values() for person in people]
    if held_out:
        balance = fit_balance(
            BodyFinder(folder, engine, device, FLOAT32), Mixture(peopled, dict.fromkeys(peopled, 1)), seed
        )
        record = structs.replace(record, balance=balance)
        save_record(folder, record)
        poses = _find_poses(BodyFinder(folder, engine, device, FLOAT32), held_out)
        threshold = float(np.percentile([pose.score for pose in poses], MISSED).round(3))
        record = structs.replace(record, threshold=threshold)
    save_record(folder, structs.replace(record, validation=calibrate(folder, subjects, validation)))
    return {}


def _training_steps(run: Run) -> dict[str, Step]:
    settings = run.settings
    subjects, validation = read_mix(run)
    subjects = without_unlabelled_joints(subjects)
    inputs = {"variation": settings.variation, "settings": settings.types, "seed": settings.seed}
    types = run.step("types", _learn_types, shared=True, subjects=subjects, **inputs)
    source = _subject_input(run, subjects, types)
    weights = weights_step(run, source)
    trained = net_step(run, source, weights, types)
    model = run.step(
        "model",
        _pack_model,
        aids={"engine": run.scoring_engine, "device": run.request.device},
        net=trained,
        types=types,
        deploy=source.recipe.deploy,
        subjects=subjects,
        validation=validation,
        planned=planned_training(run, source, limit_caveat(run)),
        inherited=inherited_images(run),
        seed=settings.seed,
    )
    return {step.name: step for step in (types, weights, trained, model) if step}


def steps(run: Run, benchmark: Benchmark) -> dict[str, Step]:
    """Every step of a run by its name: those that train, unless a model is given, and the one that scores."""
    found = {} if run.given else _training_steps(run)
    return found | {"eval": scoring_step(run, run.given or found["model"])}
