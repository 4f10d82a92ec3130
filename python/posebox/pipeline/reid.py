"""The second paper's training: train_poses -> triplets, and weights -> net -> model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import structs

from posebox.datasets.records import Crop, ReidSet, sample
from posebox.datasets.registry import Benchmark
from posebox.errors import PoseboxError
from posebox.formats import model as model_files
from posebox.formats import netspec
from posebox.formats.prototxt import Message
from posebox.formats.results import Training
from posebox.pipeline.inputs import KEYPOINTS
from posebox.pipeline.joints import find_joint_source, poses_step
from posebox.pipeline.reid_inputs import fusion_input
from posebox.pipeline.reid_scoring import evaluate_features, features_step
from posebox.pipeline.run import GivenModel, Run, training_of
from posebox.pipeline.scoring import Label
from posebox.pipeline.step import Facts, Step
from posebox.pipeline.training import inherited_images, net_step, planned_training, record_training
from posebox.pipeline.weights import read_recipe, weights_step
from posebox.reid.calibration import calibrate_reid, measure_threshold, threshold_crops
from posebox.reid.evaluation import PROTOCOLS
from posebox.reid.fusion_inputs import CONFIDENCE
from posebox.reid.joints import CONSTANT, FILE, MODEL, JointSource
from posebox.reid.record import ReidRecord, read_reid_model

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
        split = run.settings.split
        if split.validation:
            data = data.for_validation(split.validation)
        if split.unseen_camera:
            data = data.without_camera(split.unseen_camera)
        return data.limited(limit, seed) if limit else data
    if not limit or limit >= len(data.query):
        return data
    query, gallery = (
        sample(each, max(LEAST_VIPER_PEOPLE, limit), seed) for each in (data.query, data.gallery)
    )
    return ReidSet([], query, gallery, f"LIMIT={limit}")


def _pack_model(
    folder: Path,
    net: Step,
    deploy: Message,
    record: ReidRecord,
    poses: Step,
    crops: list[Crop],
    strangers: list[Crop],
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
    measure_threshold(folder, strangers)
    return {}


def _batch_norm_mode(net: Message) -> str:
    layers = netspec.layers_of(net, "BatchNorm")
    frozen = {layer.child("batch_norm_param").get("use_global_stats", False) for layer in layers}
    return " and ".join(sorted("frozen" if each else "batch statistics" for each in frozen)) or "none"


def _training_steps(run: Run, data: ReidSet) -> dict[str, Step]:
    settings = run.settings
    joints = find_joint_source(run)
    poses = poses_step(run, "train_poses", data.train, joints, "float32")
    source, maker = fusion_input(run, read_recipe(run), data.train, poses)
    recipe = source.recipe
    weights = weights_step(run, source)
    net = net_step(run, source, weights)
    pose_model = training_of(GivenModel(joints.files[0].parent)) if joints.kind == MODEL else None
    planned = structs.replace(
        planned_training(run, source, data.caveat),
        epochs=round(recipe.iterations * recipe.batch / len(data.train), 2),
        batch_norm=_batch_norm_mode(recipe.train),
        pose_model={name: getattr(pose_model, name, None) for name in ("experiment", "iterations", "caveat")},
        people=data.people,
    )
    if not maker.box and CONFIDENCE not in netspec.input_shapes(recipe.deploy):
        joints = JointSource(CONSTANT, [])  # the trained net reads nothing that they decide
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
        strangers=threshold_crops(data.gallery),
        source=joints,
        planned=planned,
        inherited=inherited_images(run),
    )
    return {step.name: step for step in (weights, poses, source.databases, net, model) if step}


def _split_steps(run: Run) -> tuple[dict[str, Step], tuple[ReidSet, list[Step]]]:
    """One split's steps up to its features, and what its evaluation reads."""
    data = read_data(run)
    found: dict[str, Step] = {}
    if run.given:
        model: GivenModel | Step = run.given
        joints = JointSource.of_model(*read_reid_model(run.given.folder))
        if joints.kind == FILE and run.settings.poses.file:  # a file of joints is not kept with a model
            joints = find_joint_source(run)
        elif joints.kind == FILE:
            raise PoseboxError(
                f"{run.given.folder}: it was trained on joints from a file, so it needs poses.file"
            )
    else:
        found = _training_steps(run.trainer, read_data(run.trainer) if run.benchmark.trained_on else data)
        model = found["model"]
        joints = model.inputs["source"]
    extractions = [features_step(run, "test", model, joints, {"query": data.query, "gallery": data.gallery})]
    extras = wanted_extras(run)
    if "kissme" in extras:
        extractions.append(features_step(run, "train", model, joints, {"train": data.train}))
    if "multi-query" in extras:
        if not data.query_boxes:
            raise PoseboxError(
                f"{run.benchmark.source.title}: multi-query needs Market-1501's gt_bbox folder"
            )
        extractions.append(features_step(run, "box", model, joints, {"query_boxes": data.query_boxes}))
    found |= {"test_poses": extractions[0].inputs["poses"], "features": extractions[0]}
    return found, (data if "kissme" in extras else replace(data, train=[]), extractions)


def steps(run: Run, benchmark: Benchmark) -> dict[str, Step]:
    """Every step of a run by its name. Of several splits they are the first's, but `eval` reads all."""
    splits = [_split_steps(each) for each in run.splits]
    found, (data, _) = splits[0]
    result = run.step(
        "eval",
        evaluate_features,
        splits=[read for _, read in splits],
        evaluate=PROTOCOLS[benchmark.protocol],
        extras=wanted_extras(run),
        fuse=run.request.fuse if benchmark.protocol == "viper" else (),
        label=Label.of(run, data.caveat),
    )
    return found | {"eval": result}
