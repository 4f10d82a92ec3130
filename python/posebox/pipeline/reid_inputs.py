"""How a fusion net gets its samples: from LMDBs of images with their PoseBoxes, or fresh."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from posebox.datasets.records import Crop, sample
from posebox.errors import PoseboxError
from posebox.formats import netspec
from posebox.formats.database import database_size, encode_datum, write_database
from posebox.formats.files import require_space
from posebox.formats.images import read_image, write_image
from posebox.formats.model import find_model
from posebox.formats.recipe import Recipe
from posebox.parallel import thread_map
from posebox.pipeline import price
from posebox.pipeline.inputs import KEYPOINTS, TrainingInput, classifier_names, scheduled
from posebox.pipeline.run import GivenModel, Run
from posebox.pipeline.step import Facts, Step
from posebox.progress import track
from posebox.reid import sampler
from posebox.reid.fusion_inputs import (
    CONFIDENCE,
    PIXELS,
    InputMaker,
    mirror_confidence,
    stored_size,
    training_order,
)
from posebox.reid.record import read_reid_model
from posebox.reid.settings import Jitter
from posebox.reid.teacher import TEACHER, Teacher, main_directions, open_teacher
from posebox.report.pictures import draw_posebox, sheet

SHOWN = 32  # crops in the picture of PoseBoxes
PROJECTION = "projection.npy"
PROJECTED_CROPS = 3000  # from which a teacher's main directions are found


def _classes(crops: Sequence[Crop]) -> np.ndarray:
    return np.unique([crop.identity for crop in crops], return_inverse=True)[1]


def _draw_poseboxes(folder: Path, samples: Sequence[tuple[Path, np.ndarray]], maker: InputMaker) -> None:
    drawn = []
    for path, pose in samples:
        image = read_image(path)
        drawn.append(draw_posebox(image, pose, maker(image, pose)[0][..., 3:]))
    write_image(folder / "poseboxes.png", sheet(drawn, columns=8))


def _write_poseboxes(
    folder: Path, crops: list[Crop], poses: Step, maker: InputMaker, count: int, draw: Callable
) -> Facts:
    require_space(
        folder, database_size(count, 6 * int(np.prod(maker.size))), "the LMDB of images and PoseBoxes"
    )
    keypoints = np.load(poses.folder / KEYPOINTS)
    classes = _classes(crops).tolist()
    order = training_order(len(crops), count, np.random.default_rng(maker.seed))
    confidences: list[bytes] = []

    def encode(sample: tuple[int, bool]) -> tuple[bytes, bytes]:
        index, mirrored = sample
        pixels, confidence = maker(read_image(crops[index].image), keypoints[index])
        if mirrored:
            pixels = pixels[:, ::-1]
            confidence = mirror_confidence(confidence)
        label = classes[index]
        return encode_datum(pixels.transpose(2, 0, 1), label), encode_datum(confidence[:, None, None], label)

    def pixel_datums() -> Iterator[bytes]:
        for pixels, confidence in track(thread_map(encode, order), "PoseBoxes", len(order)):
            confidences.append(confidence)
            yield pixels

    write_database(folder / "pixels_lmdb", pixel_datums())
    write_database(folder / "confidence_lmdb", confidences)
    draw(folder, [(crops[index].image, keypoints[index]) for index, _ in order[:SHOWN]], maker)
    return {"samples": len(order)}


def _find_projection(
    folder: Path, model: GivenModel, crops: list[Crop], poses: Step, width: int, device: str | None
) -> Facts:
    rows = sample(list(range(len(crops))), PROJECTED_CROPS, 0)
    keypoints = np.load(poses.folder / KEYPOINTS)
    features = open_teacher(model.folder, device)([crops[row].image for row in rows], keypoints[rows])
    np.save(folder / PROJECTION, main_directions(features, width))
    return {}


def _teacher_step(
    run: Run, shapes: dict[str, tuple[int, ...]], crops: list[Crop], poses: Step
) -> Step | None:
    """What cuts the teacher's descriptors down to the width of the net's input. None without a teacher."""
    settings = run.settings
    if bool(settings.teacher) != (TEACHER in shapes):
        raise PoseboxError(f"{run.file}: the setting `teacher` and a net's input '{TEACHER}' need each other")
    if settings.jitter.spliced and sampler.LABEL in shapes:
        raise PoseboxError(
            f"{run.file}: jitter.spliced makes people who have no label, and its net reads one"
        )
    if not settings.teacher:
        return None
    model = GivenModel(find_model(Path(settings.teacher).expanduser(), "reid")[0])
    width = shapes[TEACHER][-1]
    aids = {"device": run.request.device}
    return run.step(
        TEACHER, _find_projection, aids, shared=True, model=model, crops=crops, poses=poses, width=width
    )


def _posebox_sampler(
    crops: list[Crop], poses: Step, maker: InputMaker, jitter: Jitter, blobs: list[str], teaching: Step | None
) -> sampler.FusionSampler:
    keypoints = np.load(poses.folder / KEYPOINTS)
    teacher = read_reid_model(teaching.inputs["model"].folder)[1].maker if teaching else None
    images = [crop.image for crop in crops]
    return sampler.FusionSampler(images, keypoints, _classes(crops), maker, jitter, blobs, teacher)


def _teacher(teaching: Step, device: str | None) -> Teacher:
    embedder = open_teacher(teaching.inputs["model"].folder, device)
    return Teacher(embedder, np.load(teaching.folder / PROJECTION))


def fusion_input(
    run: Run, recipe: Recipe, crops: list[Crop], poses: Step
) -> tuple[TrainingInput, InputMaker]:
    """A net with Data layers reads two LMDBs in the same order; one with Input layers gets fresh samples."""
    settings = run.settings
    recipe = replace(recipe.with_classes(int(_classes(crops).max()) + 1), outputs=settings.descriptors)
    recipe = scheduled(run, recipe, len(crops))
    blobs = {top for layer in recipe.deploy.all("layer") for top in layer.all("top")}
    if not settings.descriptors or set(settings.descriptors) - blobs:
        raise PoseboxError(f"{run.file}: descriptors must name blobs of {recipe.net.file}")
    shapes = netspec.input_shapes(recipe.train)
    data_layer = None if PIXELS in shapes else recipe.data_layer
    size = stored_size(recipe.deploy, data_layer, settings.resize)
    has_posebox = netspec.input_shapes(recipe.deploy)[PIXELS][1] == 6
    maker = InputMaker(size, settings.posebox if has_posebox else None, settings.seed)
    teaching = _teacher_step(run, shapes, crops, poses)
    if data_layer is None:
        rows = recipe.batch
        offered = {
            PIXELS: (rows, 3 * maker.streams, *maker.size[::-1]),
            CONFIDENCE: (rows, 14, 1, 1),
            sampler.LABEL: (rows,),
        }
        if teaching:
            offered[TEACHER] = (rows, teaching.inputs["width"])
        if not shapes.items() <= offered.items():
            recipe.net.fail(f"to train as it is deployed, its inputs must be among {offered}")
        fresh = partial(_posebox_sampler, crops, poses, maker, settings.jitter, list(shapes), teaching)
        transform = sampler.transform_for(maker)
        finisher = partial(_teacher, teaching) if teaching else None
        heads = classifier_names(recipe)
        return TrainingInput(recipe, transform, heads, sampler=fresh, finisher=finisher), maker
    readers = netspec.layers_of(recipe.train, "Data")
    if len({layer.child("data_param").get("batch_size") for layer in readers}) > 1:
        readers[-1].fail("the Data layers need the same batch_size, or their samples drift apart")
    count = min(2 * len(crops), recipe.iterations * recipe.batch)  # each crop both ways, if that is read
    databases = run.step(
        "triplets",
        _write_poseboxes,
        aids={"draw": _draw_poseboxes},
        price=partial(price.of_poseboxes, crops, maker, count),
        shared=True,
        crops=crops,
        poses=poses,
        maker=maker,
        count=count,
    )
    return TrainingInput(recipe, netspec.Transform.of(data_layer), classifier_names(recipe), databases), maker
