"""Scoring a re-identification model: test_poses -> features -> eval."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from posebox.chunks import Arrays, in_chunks, joined
from posebox.datasets.records import Crop, ReidSet
from posebox.engines.machine import hardware
from posebox.formats.images import short_names, write_image
from posebox.pipeline import price
from posebox.pipeline.inputs import KEYPOINTS
from posebox.pipeline.joints import poses_step
from posebox.pipeline.run import GivenModel, Run
from posebox.pipeline.scoring import Label, save_result
from posebox.pipeline.step import Facts, Step
from posebox.reid import metrics
from posebox.reid.embedder import Embedder
from posebox.reid.evaluation import Trial, Verdict, viper_images
from posebox.reid.features import features_of, read_features, write_features
from posebox.reid.joints import JointSource
from posebox.report.pictures import draw_rank_lists

SHOWN = 6  # of the best queries, and of the worst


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


def features_step(
    run: Run, prefix: str, model: GivenModel | Step, joints: JointSource, lists: dict[str, list[Crop]]
) -> Step:
    """The descriptors of some lists of crops, after their joints."""
    crops = [crop for each in lists.values() for crop in each]
    step = run.step(
        f"{prefix}_features".removeprefix("test_"),
        _extract_features,
        aids={"device": run.request.device},
        model=model,
        poses=poses_step(run, f"{prefix}_poses", crops, joints, run.request.precision),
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


def evaluate_features(
    folder: Path,
    splits: list[tuple[ReidSet, list[Step]]],
    evaluate: Callable[[Sequence[Trial]], Verdict],
    extras: tuple[str, ...],
    fuse: tuple[Path, ...],
    label: Label,
) -> Facts:
    """Score each split's data on its steps' features. The first of those has the queries and the gallery."""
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
