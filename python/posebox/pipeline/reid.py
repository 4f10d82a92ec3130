"""The second paper: train_poses -> triplets, weights -> net -> model; test_poses -> features -> eval."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from msgspec import structs

from posebox.chunks import Arrays, in_chunks, joined
from posebox.datasets.records import Crop, ReidSet, sample
from posebox.datasets.registry import Benchmark
from posebox.engines.machine import hardware
from posebox.errors import PoseboxError
from posebox.formats import model as model_files
from posebox.formats import netspec
from posebox.formats.images import read_image, short_names, write_image
from posebox.formats.prototxt import Message
from posebox.formats.results import Training
from posebox.parallel import batched, thread_map
from posebox.pipeline import price
from posebox.pipeline.inputs import KEYPOINTS, fusion_input
from posebox.pipeline.run import GivenModel, Run, training_of
from posebox.pipeline.scoring import Label, save_result
from posebox.pipeline.step import Facts, Step
from posebox.pipeline.training import inherited_images, net_step, planned_training, record_training
from posebox.pipeline.weights import read_recipe, weights_step
from posebox.reid import metrics
from posebox.reid.calibration import calibrate_reid
from posebox.reid.embedder import BATCH, Embedder
from posebox.reid.evaluation import PROTOCOLS, Trial, Verdict, viper_images
from posebox.reid.features import features_of, read_features, write_features
from posebox.reid.joint_files import read_joints
from posebox.reid.joints import CPM, FILE, MODEL, JointSource
from posebox.reid.record import ReidRecord, read_reid_model
from posebox.report.pictures import draw_rank_lists

SHOWN = 6  # of the best queries, and of the worst
LEAST_VIPER_PEOPLE = 8


def wanted_extras(run: Run) -> tuple[str, ...]:
    """The rows to score besides the descriptors' own. VIPeR has rows of its own."""
    extras = run.settings.extras if run.request.extras is None else run.request.extras
    return () if run.benchmark.protocol == "viper" else tuple(sorted(extras))


def read_data(run: Run) -> ReidSet:
    """The labelled crops."""
    data: ReidSet = run.read(multi_query="multi-query" in wanted_extras(run))
    limit = run.request.limit
    seed = run.settings.seed
    if run.given and data.people and training_of(run.given).people not in ("", data.people):
        raise PoseboxError(
            f"{run.request.model}: it was trained on {training_of(run.given).people}, so it has seen "
            f"the test people of {data.people}. Each split needs its own model: give EXP, and not MODEL"
        )
    if run.benchmark.protocol != "viper":
        return data.limited(limit, seed) if limit else data
    if not limit or limit >= len(data.query):
        return data
    query, gallery = (
        sample(each, max(LEAST_VIPER_PEOPLE, limit), seed) for each in (data.query, data.gallery)
    )
    return ReidSet([], query, gallery, f"LIMIT={limit}")


def _joint_source(run: Run) -> JointSource:
    """The one that the experiment names. A pose model is never trained from here."""
    poses = run.settings.poses
    if poses.file:
        return JointSource(FILE, [Path(poses.file)])
    if bool(poses.cpm_net) != bool(poses.cpm_weights):
        raise PoseboxError(f"{run.file}: a CPM needs both poses.cpm_net and poses.cpm_weights")
    if poses.cpm_net:
        return JointSource(CPM, [Path(poses.cpm_net), Path(poses.cpm_weights)])
    path = Path(poses.model)
    benchmark, _, experiment = poses.model.rpartition("/")
    if run.request.experiment_file(benchmark, experiment).exists():
        path = run.request.output / poses.model
        if not (path / "model").exists():
            command = f"make {benchmark}-train EXP={experiment}"
            raise PoseboxError(
                f"{run.file}: its pose model, {poses.model}, is not trained yet. Run: {command}"
            )
    return JointSource(MODEL, model_files.files(model_files.find_model(path, "pose")[0]), poses.fill)


def _find_joints(
    folder: Path, images: list[Path], source: JointSource, precision: str, engine: str, device: str | None
) -> Facts:
    """Its `engine` is an aid: the engines agree to within rounding, so either's joints serve both."""
    if source.kind == FILE:
        found = {"keypoints": read_joints(source.files[0], images)}
    else:
        find = source.open(engine, device, precision)

        def work(paths: Sequence[Path]) -> Arrays:
            batches = thread_map(lambda each: find([*map(read_image, each)]), batched(paths, BATCH))
            return {"keypoints": np.concatenate([*batches])}

        found = joined(in_chunks(folder, "poses", images, work))
    if found:
        np.save(folder / KEYPOINTS, found["keypoints"])
    return {"crops": len(images), "engine": engine}


def _poses_step(run: Run, name: str, crops: list[Crop], source: JointSource, precision: str) -> Step:
    images = [crop.image for crop in crops]
    aids = {"engine": run.scoring_engine, "device": run.request.device}
    cost = partial(price.of_joints, run, source, images)
    return run.step(
        name, _find_joints, aids, cost, shared=True, images=images, source=source, precision=precision
    )


def _pack_model(
    folder: Path,
    net: Step,
    deploy: Message,
    record: ReidRecord,
    poses: Step,
    crops: list[Crop],
    source: JointSource,
    planned: Training,
    inherited: str,
) -> Facts:
    record = structs.replace(
        record, **record_training(planned, net, (crop.image for crop in crops), inherited)
    )
    source.pack(folder)
    model_files.save_model(folder, deploy, net.folder / net.facts["weights"], record)
    calibrate_reid(folder, crops, np.load(poses.folder / KEYPOINTS))
    return {}


def _batch_norm_mode(net: Message) -> str:
    layers = netspec.layers_of(net, "BatchNorm")
    frozen = {layer.child("batch_norm_param").get("use_global_stats", False) for layer in layers}
    return " and ".join(sorted("frozen" if each else "batch statistics" for each in frozen)) or "none"


def _training_steps(run: Run, data: ReidSet) -> dict[str, Step]:
    settings = run.settings
    joints = _joint_source(run)
    poses = _poses_step(run, "train_poses", data.train, joints, "float32")
    source, maker = fusion_input(run, read_recipe(run), data.train, poses)
    recipe = source.recipe
    weights = weights_step(run, source)
    net = net_step(run, source, weights)
    teacher = training_of(GivenModel(joints.files[0].parent)) if joints.kind == MODEL else None
    planned = structs.replace(
        planned_training(run, source, data.caveat),
        epochs=round(recipe.iterations * recipe.batch / len(data.train), 2),
        batch_norm=_batch_norm_mode(recipe.train),
        pose_model={name: getattr(teacher, name, None) for name in ("experiment", "iterations", "caveat")},
        people=data.people,
    )
    record = ReidRecord(
        size=maker.size,
        box=maker.box,
        seed=maker.seed,
        transform=source.transform,
        descriptors=settings.descriptors,
        relu=settings.relu,
        flip=settings.flip,
        joints=joints.kind,
        fill=tuple(joints.fill),
    )
    model = run.step(
        "model",
        _pack_model,
        net=net,
        deploy=recipe.deploy,
        record=record,
        poses=poses,
        crops=data.train,
        source=joints,
        planned=planned,
        inherited=inherited_images(run),
    )
    return {step.name: step for step in (weights, poses, source.databases, net, model) if step}


def _features_file(folder: Path, crops: str, descriptor: str) -> Path:
    return folder / f"{crops}-{descriptor.replace('/', '-')}.h5"


def _extract_features(
    folder: Path,
    model: GivenModel | Step,
    poses: Step,
    names: dict[str, list[str]],
    engine: str,
    precision: str,
    device: str | None,
) -> Facts:
    """`names` are those of the images of `poses`, in some lists that each get their own files."""
    embedder = Embedder(model.folder, engine, device, precision)
    images = poses.inputs["images"]
    keypoints = np.load(poses.folder / KEYPOINTS)

    def work(rows: Sequence[int]) -> Arrays:
        batches = [*embedder.batches([images[row] for row in rows], keypoints[rows], embedder.descriptors)]
        return {name: np.concatenate([batch[name] for batch in batches]) for name in embedder.descriptors}

    ends = np.cumsum([*map(len, names.values())])
    for descriptor, features in joined(in_chunks(folder, "features", range(len(images)), work)).items():
        for crops, rows in zip(names, np.split(features, ends[:-1]), strict=True):
            write_features(
                _features_file(folder, crops, descriptor), names[crops], rows, embedder.stamp(descriptor)
            )
    facts = {"engine": engine, "precision": embedder.precision, "hardware": hardware(engine, device)}
    return facts | {"descriptors": embedder.descriptors}


def _features_step(
    run: Run, prefix: str, model: GivenModel | Step, joints: JointSource, lists: dict[str, list[Crop]]
) -> Step:
    crops = [crop for each in lists.values() for crop in each]
    step = run.step(
        f"{prefix}_features".removeprefix("test_"),
        _extract_features,
        aids={"device": run.request.device},
        model=model,
        poses=_poses_step(run, f"{prefix}_poses", crops, joints, run.request.precision),
        names={name: short_names([crop.image for crop in each]) for name, each in lists.items()},
        engine=run.scoring_engine,
        precision=run.request.precision,
    )
    if isinstance(model, Step):
        step.price = partial(price.of_features, run, model.inputs["net"], len(crops))
    return step


def _read_trial(data: ReidSet, extractions: list[Step]) -> Trial:
    """Only the model's own descriptor is needed of the crops that are not queries or the gallery."""
    descriptors = extractions[0].facts["descriptors"]
    features: dict[str, dict[str, np.ndarray]] = {name: {} for name in descriptors}
    for step in extractions:
        for name in descriptors if step is extractions[0] else descriptors[:1]:
            for crops in step.inputs["names"]:
                features[name][crops] = read_features(_features_file(step.folder, crops, name))[1]
    return Trial(data, features)


def _draw_examples(folder: Path, trial: Trial) -> None:
    query = trial.labelled("query")
    gallery = trial.labelled("gallery")
    ranks = metrics.rank_queries(query, gallery)
    order = np.argsort([metrics.average_precisions(each)[0] for each in ranks], kind="stable")
    images = [crop.image for crop in trial.data.gallery]
    for name, rows in (("best", order[::-1]), ("worst", order)):
        first_of_each_person = np.sort(np.unique(query.identities[rows], return_index=True)[1])
        rows = rows[first_of_each_person[:SHOWN]]
        chosen = metrics.Labelled(query.features[rows], query.identities[rows], query.cameras[rows])
        queries = [trial.data.query[row].image for row in rows]
        write_image(folder / f"{name}.png", draw_rank_lists(queries, images, chosen, gallery))


def _evaluate(
    folder: Path,
    splits: list[tuple[ReidSet, list[Step]]],
    evaluate: Callable[[Sequence[Trial]], Verdict],
    extras: tuple[str, ...],
    fuse: tuple[Path, ...],
    label: Label,
) -> Facts:
    data, (features, *_) = splits[0]
    others = {path.name: features_of(path, viper_images(data)) for path in fuse}
    trials = [replace(_read_trial(*split), extras=extras, seed=label.seed, others=others) for split in splits]
    ranks, protocol = evaluate(trials)
    widths = {name: each["query"].shape[1] for name, each in trials[0].features.items()}
    _draw_examples(folder, trials[0])
    people: dict[int, list[Path]] = {}
    for crop in data.query + data.gallery:
        people.setdefault(crop.identity, []).append(crop.image)
    save_result(
        folder,
        label,
        features.inputs["model"],
        people.values(),
        {step.name: step.facts for step in (features.inputs["poses"], features)},
        protocol=protocol,
        queries=len(data.query),
        gallery=len(data.gallery),
        scores={row: {"width": widths.get(row), **metrics.score_ranks(each)} for row, each in ranks.items()},
        cmc={row: metrics.cmc_curve(each) for row, each in ranks.items()},
    )
    return {}


def _split_steps(run: Run) -> tuple[dict[str, Step], tuple[ReidSet, list[Step]]]:
    """One split's steps up to its features, and what its evaluation reads."""
    data = read_data(run)
    found: dict[str, Step] = {}
    if run.given:
        model: GivenModel | Step = run.given
        joints = JointSource.of_model(*read_reid_model(run.given.folder))
        if joints.kind == FILE and run.settings.poses.file:  # a file of joints is not kept with a model
            joints = _joint_source(run)
        elif joints.kind == FILE:
            raise PoseboxError(
                f"{run.given.folder}: it was trained on joints from a file, so it needs poses.file"
            )
    else:
        found = _training_steps(run.trainer, read_data(run.trainer) if run.benchmark.trained_on else data)
        model = found["model"]
        joints = model.inputs["source"]
    extractions = [_features_step(run, "test", model, joints, {"query": data.query, "gallery": data.gallery})]
    extras = wanted_extras(run)
    if "kissme" in extras:
        extractions.append(_features_step(run, "train", model, joints, {"train": data.train}))
    if "multi-query" in extras:
        if not data.query_boxes:
            raise PoseboxError(
                f"{run.benchmark.source.title}: multi-query needs Market-1501's gt_bbox folder"
            )
        extractions.append(_features_step(run, "box", model, joints, {"query_boxes": data.query_boxes}))
    found |= {"test_poses": extractions[0].inputs["poses"], "features": extractions[0]}
    return found, (data if "kissme" in extras else replace(data, train=[]), extractions)


def steps(run: Run, benchmark: Benchmark) -> dict[str, Step]:
    """Every step of a run by its name. Of several splits they are the first's, but `eval` reads all."""
    splits = [_split_steps(each) for each in run.splits]
    found, (data, _) = splits[0]
    result = run.step(
        "eval",
        _evaluate,
        splits=[read for _, read in splits],
        evaluate=PROTOCOLS[benchmark.protocol],
        extras=wanted_extras(run),
        fuse=run.request.fuse if benchmark.protocol == "viper" else (),
        label=Label.of(run, data.caveat),
    )
    return found | {"eval": result}
