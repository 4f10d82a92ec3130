"""How a net gets its samples, and the first paper's two: an LMDB of patches, or fresh crops."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from posebox.formats import netspec
from posebox.formats.colours import IMAGENET
from posebox.formats.database import database_size
from posebox.formats.files import require_space
from posebox.formats.recipe import Recipe
from posebox.parallel import thread_map
from posebox.pipeline import price
from posebox.pipeline.run import Run
from posebox.pipeline.step import Facts, Step
from posebox.pose import dense
from posebox.pose.crops import CropSampler, FrameSampler
from posebox.pose.patches import PatchSampler, patch_count, write_patches
from posebox.pose.photos import read_scene
from posebox.pose.relations import assign_types
from posebox.pose.settings import Crops, Frame, Patches
from posebox.pose.sliding import PatchNet
from posebox.pose.training_people import SPLITS, TrainingPeople, generator

CENTRES, KEYPOINTS = "centres.npy", "keypoints.npy"  # what the types step and a poses step write


@dataclass(frozen=True)
class TrainingInput:
    """A net, and where its samples come from. It has either `databases` or `sampler`."""

    recipe: Recipe  # with its schedule settled, and its heads as wide as the labels
    transform: netspec.Transform  # what is done to pixels before the net sees them
    heads: Sequence[str]  # the layers whose width follows the labels
    databases: Step | None = None  # the step that writes what its Data layers read
    sampler: Callable[[], Callable] | None = None  # makes the function from a number to a fresh sample
    finisher: Callable[[str | None], Callable] | None = None  # makes a Feed's `finish`, for a device
    notes: tuple[str, ...] = ()  # what a reader of the model's scores should know about its samples
    counts: dict[str, int] = field(default_factory=dict)  # of the patches in each LMDB


def scheduled(run: Run, recipe: Recipe, samples: int) -> Recipe:
    """The recipe with the steps that `epochs`, `schedule` and ITERS give for so many samples."""
    settings = run.settings
    if settings.epochs:
        full = max(settings.min_steps, round(settings.epochs * samples / recipe.batch))
        recipe = replace(recipe, full_iterations=full)
    return recipe.lasting(max(1, round((run.request.iters or recipe.full_iterations) * settings.schedule)))


def classifier_names(recipe: Recipe) -> list[str]:
    return [layer.get("name") for layer in netspec.classifiers(recipe.net)]


# ---- Patches, as in the first paper


def _patch_labels(people: TrainingPeople, split: str, centres: np.ndarray) -> np.ndarray:
    return people.skeleton.classes(assign_types(people.offsets(split), centres), centres.shape[1])


def _write_patches(
    folder: Path,
    people: TrainingPeople,
    types: Step,
    scenes: dict[str, list[Path]],
    settings: Patches,
    side: int,
    counts: dict[str, int],
) -> Facts:
    require_space(folder, database_size(sum(counts.values()), 3 * side**2), "the patch LMDB")
    photos = people.read_photos(side / settings.context)
    for split, count in counts.items():
        labels = _patch_labels(people, split, np.load(types.folder / CENTRES))
        backgrounds = [*thread_map(read_scene, scenes[split])]
        rng = generator(people.seed, split)
        patches = PatchSampler(photos, people.views[split], labels, backgrounds, side, settings, rng)
        write_patches(folder / f"{split}_lmdb", patches, count)
    return {"patches": counts, "person_free_images": sum(map(len, scenes.values()))}


def size_patch_net(recipe: Recipe, classes: int) -> Recipe:
    """A patch net's recipe, whose output is its last layer's."""
    recipe = recipe.with_classes(classes)
    PatchNet.of(recipe.deploy)
    return replace(recipe, outputs=(recipe.deploy.all("layer")[-1].get("top"),))


def patch_input(
    run: Run, recipe: Recipe, people: TrainingPeople, types: Step, scenes: dict[str, list[Path]]
) -> TrainingInput:
    """Shuffled LMDBs of all the patches that the views give, but of no more than the schedule will read."""
    settings = run.settings.patches
    if "crop_size" in recipe.data_layer.child("transform_param"):
        recipe.data_layer.fail("patches are cut to the deployed input's size; use patches.shift")
    one_type = np.zeros((len(people.skeleton.edges), 1, 2))
    labelled = {split: int((_patch_labels(people, split, one_type) >= 0).sum()) for split in SPLITS}
    recipe = scheduled(run, recipe, patch_count(labelled["train"], settings))
    read = {"train": recipe.iterations * recipe.batch, "val": recipe.test_samples}
    counts = {
        split: min(read[split], patch_count(labelled[split], settings)) for split in SPLITS if read[split]
    }
    side = PatchNet.of(recipe.deploy).side
    patches = run.step(
        "patches",
        _write_patches,
        price=partial(price.of_patches, people, settings, side, sum(counts.values())),
        shared=True,
        people=people,
        types=types,
        scenes=scenes,
        settings=settings,
        side=side,
        counts=counts,
    )
    notes: tuple[str, ...] = ()
    if not scenes["train"] and settings.background_from_photos < 1 and not run.benchmark.source.generated:
        notes = ("no person-free images were given, so its negatives came from the training photos",)
    transform = netspec.Transform.of(recipe.data_layer)
    return TrainingInput(recipe, transform, classifier_names(recipe), patches, notes=notes, counts=counts)


# ---- Fresh crops of whole people, for a dense net


def _crop_sampler(
    people: TrainingPeople, types: Step, sizes: dict[str, tuple[int, int]], crops: Crops, frame: Frame | None
) -> CropSampler:
    every = people.read_photos(crops.person_size)
    chosen = np.unique(people.views["train"].photo)
    photos = [every[index] for index in chosen]
    joints = np.array([every[index].locate(people.joints[index]) for index in chosen])
    centres = np.load(types.folder / CENTRES)
    common = (people.skeleton, photos, joints, centres, sizes, people.augmentation, crops, people.seed)
    return FrameSampler(*common, frame) if frame else CropSampler(*common)


def crop_input(run: Run, recipe: Recipe, people: TrainingPeople, types: Step) -> TrainingInput:
    """Crops with a target map for each of the two heads."""
    recipe = scheduled(run, recipe, len(people.of_split("train")))
    sizes = dense.input_sizes(recipe.train)
    if people.frame:
        least = np.add(people.frame, dense.margin(sizes[dense.IMAGE][0] // sizes[dense.PART_TARGETS][0]))
        if (least > sizes[dense.IMAGE]).any():
            recipe.net.fail(f"its image must be at least {least[1]} x {least[0]}, to hold the frame")
    frame = run.settings.frame if people.frame else None
    crops = partial(_crop_sampler, people, types, sizes, run.settings.crops, frame)
    return TrainingInput(recipe, IMAGENET, (dense.PARTS, dense.TYPES), sampler=crops)
