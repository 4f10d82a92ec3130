"""Scoring a pose model: test_poses -> eval, and the ablations of its graph."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from posebox.chunks import Arrays, in_chunks, joined
from posebox.datasets.records import Person, PoseSet
from posebox.engines.machine import hardware
from posebox.engines.runtime import Runtime
from posebox.errors import PoseboxError
from posebox.formats.images import read_image, write_image
from posebox.parallel import thread_map
from posebox.pipeline.inputs import KEYPOINTS
from posebox.pipeline.run import GivenModel, Run
from posebox.pipeline.scoring import Label, save_result
from posebox.pipeline.step import Facts, Step
from posebox.pose.decoder import Decoder
from posebox.pose.estimator import PhotoEstimator
from posebox.pose.evaluation import PoseProtocol
from posebox.pose.graph import Graph
from posebox.pose.photos import Photo
from posebox.pose.predictions import write_poses
from posebox.pose.record import read_pose_model
from posebox.pose.search import Pose, best_pose
from posebox.progress import track
from posebox.report.pictures import draw_skeleton, draw_types, sheet

SHOWN = 12  # of the best test images, and of the worst


def _find_poses(
    folder: Path,
    model: GivenModel | Step,
    people: list[Person],
    joints: tuple[str, ...],
    views: tuple[float, ...],
    engine: str,
    precision: str,
    device: str | None,
) -> Facts:
    estimator = PhotoEstimator(model.folder, engine, device, precision)
    if missing := [joint for joint in joints if joint not in estimator.joint_names]:
        raise PoseboxError(f"{model.folder}: this set needs a model that finds the {missing[0]}")

    def find(person: Person) -> list[Pose]:
        image = read_image(person.image)
        return [estimator.estimate(image[: round(share * len(image))], person.focus) for share in views]

    def work(some: Sequence[Person]) -> Arrays:
        found = [*thread_map(find, some)]
        return {
            "keypoints": [[pose.keypoints for pose in poses] for poses in found],
            "scores": [poses[0].score for poses in found],
        }

    if found := joined(in_chunks(folder, "test poses", people, work, size=32)):
        keypoints = found["keypoints"].swapaxes(0, 1)
        poses = zip(keypoints[0], found["scores"], strict=True)
        write_poses(folder / "poses.json", people, estimator.joint_names, poses, estimator.threshold)
        np.save(folder / KEYPOINTS, keypoints[:, :, [*map(estimator.joint_names.index, joints)]])
    return {"engine": engine, "precision": estimator.precision, "hardware": hardware(engine, device)}


def _draw_examples(
    folder: Path, protocol: PoseProtocol, people: list[Person], estimate: np.ndarray, errors: np.ndarray
) -> None:
    order = np.argsort(-errors, kind="stable")
    for name, rows in (("best", order[::-1]), ("worst", order)):
        drawn = []
        for index in rows[:SHOWN]:
            person = people[index]
            photo = Photo.of(read_image(person.image), 1, person.focus.window if person.focus else None)
            drawn.append(draw_skeleton(photo.pixels, photo.locate(estimate[index]), protocol.sticks))
        write_image(
            folder / f"{name}.png", sheet(drawn, columns=SHOWN if protocol.tight_boxes else SHOWN // 2)
        )


def _evaluate(
    folder: Path, model: GivenModel | Step, poses: Step, protocol: PoseProtocol, data: PoseSet, label: Label
) -> Facts:
    keypoints = np.load(poses.folder / KEYPOINTS)
    verdict = protocol.evaluate(protocol.sticks, data, keypoints)
    estimate = keypoints[0, ..., :2]
    _draw_examples(folder, protocol, data.test, estimate, verdict.errors)
    images = [person.image for person in data.test]
    record = read_pose_model(model.folder)[1]
    if record.skeleton.joints == protocol.sticks.joints:  # a picture like the paper's Figure 1
        write_image(
            folder / "types.png", draw_types(images, estimate, record.skeleton, np.array(record.centres))
        )
    people = ([image] for image in images)
    save_result(
        folder, label, model, people, {poses.name: poses.facts}, images=len(images), scores=verdict.scores
    )
    return {}


def scoring_steps(
    run: Run, protocol: PoseProtocol, data: PoseSet, model: GivenModel | Step
) -> dict[str, Step]:
    """The poses of the test split, and their scores."""
    poses = run.step(
        "test_poses",
        _find_poses,
        aids={"device": run.request.device},
        model=model,
        people=[Person(person.image, np.empty(0), person.box, person.focus) for person in data.test],
        joints=protocol.sticks.joints,
        views=protocol.views,
        engine=run.scoring_engine,
        precision=run.request.precision,
    )
    # Only the pedestrians' evaluator looks at the training labels, for its constant pose.
    labels = data if protocol.tight_boxes else PoseSet([], data.test)
    label = Label.of(run, data.caveat)
    result = run.step(
        "eval", _evaluate, model=model, poses=poses, protocol=protocol, data=labels, label=label
    )
    return {"test_poses": poses, "eval": result}


def _ablate(
    folder: Path,
    model: Step,
    graphs: Callable[[Runtime], dict[str, Graph]],
    protocol: PoseProtocol,
    data: PoseSet,
    label: Label,
    engine: str,
    device: str | None,
) -> Facts:
    start = time.perf_counter()
    named = graphs(Runtime(engine, device))
    estimator = PhotoEstimator(model.folder, engine, device, "float32")
    named["Full Model"] = estimator.decoder.graph
    decoders = [Decoder(graph) for graph in named.values()]

    def find(person: Person) -> list[np.ndarray]:
        levels = list(estimator.levels(person.image, person.focus))  # the net runs once for all the graphs
        return [
            best_pose(each, estimator.scorer, levels, estimator.search.refine).keypoints for each in decoders
        ]

    found = np.array([*track(thread_map(find, data.test), "test poses", len(data.test))]).swapaxes(0, 1)
    rows = {
        name: protocol.evaluate(protocol.sticks, data, keypoints[None]).scores["pcp"]
        for name, keypoints in zip(named, found, strict=True)
    }
    facts: Facts = {"engine": engine, "precision": "float32", "hardware": hardware(engine, device)}
    facts["seconds"] = round(time.perf_counter() - start, 1)
    people = ([person.image] for person in data.test)
    save_result(folder, label, model, people, {"ablations": facts}, images=len(data.test), ablations=rows)
    return {}


def ablations_step(run: Run, result: Step, graphs: Callable[[Runtime], dict[str, Graph]]) -> Step:
    """The paper's Table 4: the model's own graph and others, on the score maps of the one net."""
    inputs = {name: result.inputs[name] for name in ("model", "protocol", "data", "label")}
    aids = {"device": run.request.device}
    return run.step("ablations", _ablate, aids, graphs=graphs, engine=run.scoring_engine, **inputs)
