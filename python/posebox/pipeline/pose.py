"""The first paper's training: types -> patches or weights -> net -> ssvm -> model."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from msgspec import structs

from posebox.datasets import inria
from posebox.datasets.records import PoseSet, sample
from posebox.datasets.registry import Benchmark
from posebox.engines.runtime import Runtime
from posebox.errors import PoseboxError, reading
from posebox.formats.model import save_model, save_record
from posebox.formats.netspec import Transform
from posebox.formats.prototxt import Message
from posebox.formats.results import Training
from posebox.formats.weights import read_weights
from posebox.parallel import thread_map
from posebox.pipeline import pose_scoring, price
from posebox.pipeline.inputs import CENTRES, crop_input, patch_input, size_patch_net
from posebox.pipeline.run import Run, training_of
from posebox.pipeline.step import Facts, Step
from posebox.pipeline.training import inherited_images, net_step, planned_training, record_training
from posebox.pipeline.weights import read_recipe, weights_step
from posebox.pose import ablations, dense
from posebox.pose.calibration import calibrate_pose
from posebox.pose.estimator import PhotoEstimator, open_scorer
from posebox.pose.evaluation import PROTOCOLS, PoseProtocol, own_protocol
from posebox.pose.fitting import fit_graph
from posebox.pose.graph import Graph
from posebox.pose.mining import Examples
from posebox.pose.record import PoseRecord, Thresholds
from posebox.pose.relations import learn_types
from posebox.pose.settings import UNSTATED, Search, Ssvm, Types
from posebox.pose.sliding import PatchNet
from posebox.pose.training_people import SPLITS, TrainingPeople, generator
from posebox.pose.views import hold_out
from posebox.progress import track

MAX_SCENES = 1500  # a larger folder of person-free images is sampled
VALIDATION_SCENES = 0.41  # the share of them that the net never trains on: 500 of INRIA's 1218
CALIBRATED = 200  # validation people, at most, whose scores set the thresholds


def find_protocol(run: Run) -> PoseProtocol:
    """The benchmark's own, or that of the skeleton in a user's experiment."""
    if run.benchmark.protocol in PROTOCOLS:
        return PROTOCOLS[run.benchmark.protocol]
    settings = run.settings
    if not settings.skeleton.limbs or settings.skeleton.pairs == UNSTATED:
        raise PoseboxError(
            f"{run.file}: your own set needs skeleton.limbs and skeleton.pairs. "
            f"For a file to fill in, run: posebox new-experiment {run.benchmark.name} NAME"
        )
    if run.benchmark.is_own and not (settings.data.train and settings.data.test):
        raise PoseboxError(f"{run.file}: your own set needs the files data.train and data.test")
    with reading(run.file, "a skeleton"):
        return own_protocol(settings.skeleton)


def read_data(run: Run, protocol: PoseProtocol) -> PoseSet:
    """The labelled people. A given model is scored on the kind of labels that it learnt."""
    settings = run.settings
    if run.given:
        person_centric = training_of(run.given).settings.get("data", {}).get("person_centric", False)
        labels = structs.replace(settings.data, person_centric=person_centric, extended=False)
        settings = structs.replace(settings, data=labels)
    data: PoseSet = run.read(settings=settings, joints=protocol.skeleton.joints)
    return data.limited(run.request.limit, settings.seed) if run.request.limit else data


def _find_scenes(run: Run, limit: int | None) -> dict[str, list[Path]]:
    """The person-free images for training and for validation. There are none unless they are given."""
    request = run.request
    root = inria.SOURCE.find(request.paths.get(inria.SOURCE.variable), request.data, run.shared)
    paths = sample(inria.read(root), limit or MAX_SCENES, run.settings.seed) if root else []
    chosen = hold_out(len(paths), VALIDATION_SCENES, generator(run.settings.seed, "scenes"))
    return {split: [paths[index] for index in each] for split, each in zip(SPLITS, chosen, strict=True)}


def _learn_types(folder: Path, people: TrainingPeople, settings: Types) -> Facts:
    offsets = people.offsets("train")
    np.save(folder / CENTRES, learn_types(offsets, settings, generator(people.seed, "types")))
    return {"views": len(offsets)}


@dataclass(frozen=True)
class Fitting:
    """A trained net, and the held-out photos on which a graph's weights are fitted to it."""

    net: Step
    deploy: Message
    transform: Transform
    people: TrainingPeople
    person_size: float  # a person's 2s + 1, in the net's pixels
    scenes: list[Path]
    settings: Ssvm
    limit: int | None

    @property
    def weights_file(self) -> Path:
        return self.net.folder / self.net.facts["weights"]

    @cached_property
    def centres(self) -> np.ndarray:
        """The types that the net learnt, in person sizes."""
        return np.load(self.net.folder / CENTRES)

    def open(self, runtime: Runtime) -> tuple[Examples, Graph]:
        """The validation views under the net, and the graph before the S-SVM."""
        people = self.people
        weights = read_weights(self.weights_file)
        scorer = open_scorer(
            self.deploy, weights, self.transform, people.skeleton, self.centres.shape[1], runtime
        )
        photos = people.read_photos(self.person_size)
        images = [person.image for person in people.people]
        examples = Examples(scorer, photos, people.views["val"], self.person_size, people.frame, images)
        cells = self.centres * self.person_size / scorer.stride
        return examples, Graph.starting(people.skeleton, cells, self.settings.idpr, self.settings.stiffness)

    def fit(self, start: Graph, examples: Examples) -> tuple[Graph, Facts]:
        """Run the S-SVM."""
        return fit_graph(start, examples, self.scenes, self.settings, self.people.seed, self.limit)


def _fit_ssvm(folder: Path, fitting: Fitting, engine: str, device: str | None) -> Facts:
    """Its `engine` is an aid: the engines agree to within rounding."""
    examples, start = fitting.open(Runtime(engine, device))
    graph, facts = fitting.fit(start, examples)
    np.savez(folder / "graph.npz", centres=graph.centres, weights=graph.weights)
    return facts


def _pack_model(
    folder: Path,
    fitting: Fitting,
    ssvm: Step,
    search: Search,
    planned: Training,
    inherited: str,
    engine: str,
    device: str | None,
) -> Facts:
    people = fitting.people
    with np.load(ssvm.folder / "graph.npz") as saved:
        graph = Graph(people.skeleton, saved["centres"], saved["weights"])
    record = PoseRecord.of(
        graph, fitting.transform, search, *people.usual_lengths(fitting.person_size), people.frame
    )
    planned = structs.replace(planned, ssvm=ssvm.facts)
    images = (person.image for person in people.people)
    record = structs.replace(record, **record_training(planned, fitting.net, images, inherited))
    save_model(folder, fitting.deploy, fitting.weights_file, record)

    estimator = PhotoEstimator(folder, engine, device, "float32")
    held_out = people.of_split("val")[:CALIBRATED]
    poses = thread_map(lambda person: estimator.estimate(person.image, person.focus), held_out)
    thresholds = Thresholds.of([pose.score for pose in track(poses, "thresholds", len(held_out))])
    save_record(folder, structs.replace(record, thresholds=thresholds))
    calibrate_pose(folder, people.of_split("train"), people.of_split("val"))
    return {}


def _ablated_graphs(fitting: Fitting, runtime: Runtime) -> dict[str, Graph]:
    """Those of the paper's Table 4, but for the model's own."""
    examples, start = fitting.open(runtime)
    offsets = fitting.people.offsets("train") * fitting.person_size / examples.scorer.stride
    return {
        "Unary-Only": ablations.unary_only(start, offsets),
        "Pictorial structure": fitting.fit(ablations.pictorial_structure(start, offsets), examples)[0],
        "No-IDPRs": fitting.fit(ablations.without_idprs(start, offsets), examples)[0],
        "Full, before the S-SVM": start,
    }


def _training_steps(run: Run, protocol: PoseProtocol, data: PoseSet) -> dict[str, Step]:
    settings = run.settings
    skeleton = protocol.skeleton
    if len({person.image for person in data.train}) < 2:
        raise PoseboxError(f"{run.benchmark.source.title}: training needs at least two photos; check LIMIT")
    limit = run.request.limit if data.caveat.startswith("LIMIT") else None
    people = TrainingPeople(data.train, skeleton, settings.augmentation, settings.seed)
    if protocol.tight_boxes:
        frame = (settings.frame.width, settings.frame.height)
        people = replace(people, frame=frame, size_in_frame=settings.crops.person_size)
    cost = partial(price.of_types, people, settings.types)
    types = run.step("types", _learn_types, price=cost, shared=True, people=people, settings=settings.types)

    recipe = read_recipe(run)
    scenes: dict[str, list[Path]] = {split: [] for split in SPLITS}
    if dense.is_dense(recipe.net):
        net = dense.fit_heads(recipe.net, skeleton, settings.types.count)
        source = crop_input(run, replace(recipe, net=net, outputs=(dense.PARTS, dense.TYPES)), people, types)
        person_size = settings.crops.person_size
    else:
        scenes = scenes if run.benchmark.source.generated else _find_scenes(run, limit)
        recipe = size_patch_net(recipe, skeleton.class_starts(settings.types.count)[-1])
        source = patch_input(run, recipe, people, types, scenes)
        person_size = PatchNet.of(recipe.deploy).side / settings.patches.context

    weights = weights_step(run, source, skeleton)
    trained = net_step(run, source, weights, types)
    deploy = source.recipe.deploy
    fitting = Fitting(
        trained, deploy, source.transform, people, person_size, scenes["val"], settings.ssvm, limit
    )
    aids = {"engine": run.scoring_engine, "device": run.request.device}
    ssvm = run.step("ssvm", _fit_ssvm, aids, partial(price.of_ssvm, run, fitting), fitting=fitting)
    model = run.step(
        "model",
        _pack_model,
        aids,
        lambda: price.of_poses(run, fitting, people.of_split("val")[:CALIBRATED]),
        fitting=fitting,
        ssvm=ssvm,
        search=settings.search,
        planned=planned_training(run, source, data.caveat),
        inherited=inherited_images(run),
    )
    steps = [types, source.databases, weights, trained, ssvm, model]
    return {step.name: step for step in steps if step}


def steps(run: Run, benchmark: Benchmark) -> dict[str, Step]:
    """Every step of a run by its name: those that train, unless a model is given, and those that score."""
    protocol = find_protocol(run)
    data = read_data(run, protocol)
    if run.given:
        return pose_scoring.scoring_steps(run, protocol, data, run.given)
    trainer = run.trainer
    if benchmark.trained_on:
        found = _training_steps(trainer, find_protocol(trainer), read_data(trainer, find_protocol(trainer)))
    else:
        found = _training_steps(run, protocol, data)
    fitting = found["model"].inputs["fitting"]
    found |= pose_scoring.scoring_steps(run, protocol, data, found["model"])
    found["ablations"] = pose_scoring.ablations_step(run, found["eval"], partial(_ablated_graphs, fitting))
    found["test_poses"].price = partial(price.of_poses, run, fitting, data.test * len(protocol.views))
    found["ablations"].price = partial(price.of_ablations, run, fitting, data.test)
    return found
