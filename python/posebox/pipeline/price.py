"""What each step will take, from a small piece of its work that is timed on this machine."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np
from msgspec import structs

from posebox.datasets.records import Crop, Person
from posebox.engines.analysis.check import Checker
from posebox.engines.machine import has_bfloat16
from posebox.engines.net import Net
from posebox.engines.runtime import Runtime
from posebox.engines.timing import Speed, time_solver
from posebox.engines.training import KEPT_SNAPSHOTS
from posebox.formats import netspec
from posebox.formats.database import database_size, encode_datum, write_database
from posebox.formats.files import read_record
from posebox.formats.images import read_image
from posebox.formats.recipe import Recipe
from posebox.parallel import thread_map
from posebox.pipeline.run import Run
from posebox.pipeline.step import Price, Step
from posebox.pose.estimator import open_scorer
from posebox.pose.fitting import count_passes
from posebox.pose.patches import PatchSampler, write_patches
from posebox.pose.photos import Photo
from posebox.pose.relations import learn_types
from posebox.pose.search import pyramid
from posebox.pose.settings import Patches, Types
from posebox.pose.training_people import TrainingPeople, generator
from posebox.reid.embedder import BATCH
from posebox.reid.fusion_inputs import InputMaker
from posebox.reid.joints import FILE, JointSource

if TYPE_CHECKING:
    from posebox.pipeline.pose import Fitting

_FEW = 16  # photos or crops
_WINDOW = 4.6  # the side of the window round a person in which the S-SVM runs the net, in person sizes
_WORTH_ADVICE, _MUCH_FASTER = 1800, 2  # seconds of training; and a ratio


def _seconds(work: Callable[[], object], warm: bool = False) -> float:
    if warm:
        work()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def count_work(recipe: Recipe) -> tuple[int, int]:
    """The multiply-adds of one sample's forward pass, and the number of weights."""
    plan = Checker(recipe.deploy, fork=True).check("TEST")
    rows = next(iter(netspec.input_shapes(recipe.deploy).values()))[0]
    weights = sum(math.prod(param.shape) for param in plan.params)
    return max(1, sum(node.sizes.multiply_adds for node in plan.nodes) // rows), weights


def _speed(run: Run, recipe: Recipe, engine: str, mixed: bool) -> Speed:
    """Ablations of one prototxt are timed once, and scaled by their arithmetic."""
    key = (recipe.net.file, recipe.batch, engine, mixed)
    work = count_work(recipe)[0]
    if key not in run.request.measured:
        samples = {name: shape[1:] for name, shape in netspec.input_shapes(recipe.deploy).items()}
        speed = time_solver(recipe.solver, recipe.train, samples, engine, mixed, run.request.device)
        run.request.measured[key] = (speed, work)
    speed, timed_work = run.request.measured[key]
    return Speed(speed.step_seconds * work / timed_work, speed.forward_seconds * work / timed_work)


def steps_taken(folder: Path) -> tuple[int, float]:
    """The steps that the snapshots in a net's folder hold, and their seconds."""
    path = folder / "snapshots.json"
    saved = read_record(path, "a list of snapshots") if path.exists() else {}
    return max(saved.get("iterations", []), default=0), saved.get("seconds", 0)


def of_training(run: Run, net: Step) -> Price:
    """With advice, if another engine or precision is much faster here."""
    recipe = net.inputs["recipe"]
    can_mix = has_bfloat16(run.request.device)
    chosen = (run.engine, net.inputs["mixed"] and can_mix)
    steps = recipe.iterations - steps_taken(net.folder)[0]
    seconds = steps * _speed(run, recipe, *chosen).step_seconds
    copies = 3 if recipe.solver.get("type") == "Adam" else 2  # the weights, and the solver's history
    disk = 4 * count_work(recipe)[1] * copies * (KEPT_SNAPSHOTS + 1)
    if seconds < _WORTH_ADVICE or chosen == ("torch", can_mix):
        return Price(seconds, disk)
    ratio = seconds / (recipe.iterations * _speed(run, recipe, "torch", can_mix).step_seconds)
    options = "ENGINE=torch" + (' SET="mixed_precision=true"' if can_mix else "")
    return Price(seconds, disk, f"{ratio:.1f} times as fast here: {options}" if ratio >= _MUCH_FASTER else "")


def of_types(people: TrainingPeople, settings: Types) -> Price:
    offsets = people.offsets("train")
    restarts = min(settings.restarts, 2)
    few = structs.replace(settings, restarts=restarts)
    learn_types(offsets[:100, :2], few, generator(0, "types"))  # so that compiling is not timed
    edges = min(offsets.shape[1], 4)
    seconds = _seconds(lambda: learn_types(offsets[:, :edges], few, generator(0, "types")))
    return Price(seconds * offsets.shape[1] / edges * settings.restarts / restarts)


def of_patches(people: TrainingPeople, settings: Patches, side: int, count: int) -> Price:
    few = replace(people, people=people.people[:_FEW])
    views = few.views["train"]
    labels = np.ones(views.parts.shape[:2], int) - 2 * np.isnan(views.parts[..., 0])
    photos = few.read_photos(side / settings.context)
    sampler = PatchSampler(photos, views, labels, [], side, settings, generator(0, "patches"))
    timed = min(count, int((labels > 0).sum()), 10_000)
    with TemporaryDirectory() as scratch:
        seconds = _seconds(lambda: write_patches(Path(scratch, "trial"), sampler, timed))
    return Price(seconds * count / timed, database_size(count, 3 * side**2))


def of_poseboxes(crops: list[Crop], maker: InputMaker, count: int) -> Price:
    keypoints = np.column_stack([np.random.default_rng(0).uniform(0, 64, (14, 2)), np.ones(14)])

    def encode(crop: Crop) -> bytes:
        return encode_datum(maker(read_image(crop.image), keypoints)[0].transpose(2, 0, 1), 0)

    few = crops[: 4 * _FEW]
    encode(few[0])
    with TemporaryDirectory() as scratch:
        seconds = _seconds(lambda: write_database(Path(scratch, "trial"), thread_map(encode, few)))
    return Price(seconds * count / len(few), database_size(count, 6 * math.prod(maker.size)))


def of_joints(run: Run, source: JointSource, images: Sequence[Path]) -> Price:
    if source.kind == FILE:
        return Price(0)
    key = (*source.files, run.scoring_engine)
    if key not in run.request.measured:
        find = source.open(run.scoring_engine, run.request.device)
        crops = [*map(read_image, images[:BATCH])]
        find(crops[:1])
        run.request.measured[key] = _seconds(lambda: find(crops)) / len(crops)
    return Price(run.request.measured[key] * len(images))


def of_features(run: Run, net: Step, crops: int) -> Price:
    speed = _speed(run, net.inputs["recipe"], run.engine, False)
    return Price(speed.forward_seconds * crops * (2 if run.settings.flip else 1))


def _pixel_seconds(run: Run, fitting: "Fitting") -> float:
    key = (fitting.deploy.file, run.scoring_engine)
    if key not in run.request.measured:
        run.request.measured[key] = _time_score_maps(run, fitting)
    return run.request.measured[key]


def _time_score_maps(run: Run, fitting: "Fitting") -> float:
    """The seconds for each pixel of an image, with the net's weights as its fillers give them."""
    runtime = Runtime(run.scoring_engine, run.request.device)
    with Net(fitting.deploy, engine=runtime) as net:
        weights = net.params
    types = run.settings.types.count
    windowed = run.settings.search.windowed
    scorer = open_scorer(
        fitting.deploy, weights, fitting.transform, fitting.people.skeleton, types, runtime, windowed
    )
    side = round(3 * fitting.person_size)
    image = np.random.default_rng(0).integers(256, size=(side, side, 3), dtype=np.uint8)
    return _seconds(lambda: scorer(image), warm=True) / side**2


def of_ssvm(run: Run, fitting: "Fitting") -> Price:
    windows = count_passes(fitting.settings)
    return Price(windows * (_WINDOW * fitting.person_size) ** 2 * _pixel_seconds(run, fitting))


def _searched_pixels(run: Run, fitting: "Fitting", person: Person, usual_focus: float) -> float:
    search = run.settings.search
    if fitting.people.frame:
        return math.prod(fitting.people.frame) * max(1, search.levels)
    size = Photo.cut(read_image(person.image), person.focus.window if person.focus else None)[0].shape[:2]
    if person.focus and search.from_box and usual_focus:
        return math.prod(size) * (usual_focus / person.focus.length) ** 2 * max(1, search.levels)
    return math.prod(size) * sum(scale**2 for scale in pyramid(search, min(size), round(fitting.person_size)))


def of_poses(run: Run, fitting: "Fitting", people: Sequence[Person]) -> Price:
    usual_focus = fitting.people.usual_lengths(fitting.person_size)[1]
    pixels = np.mean([_searched_pixels(run, fitting, person, usual_focus) for person in people[:_FEW]])
    passes = 2 if run.settings.search.flip else 1
    return Price(float(len(people) * pixels * passes * _pixel_seconds(run, fitting)))


def of_ablations(run: Run, fitting: "Fitting", people: Sequence[Person]) -> Price:
    """Two more graphs are fitted, and the net runs over the test photos once more."""
    return Price(2 * of_ssvm(run, fitting).seconds + of_poses(run, fitting, people).seconds)
