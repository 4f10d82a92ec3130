"""The first half of the pose chain: from labelled photos to a trained net."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from msgspec import to_builtins

from posebox.datasets import inria
from posebox.datasets.records import PoseSet, sample
from posebox.engines.feeding import Feed
from posebox.errors import PoseboxError
from posebox.formats import netspec
from posebox.formats.database import database_size
from posebox.formats.files import digest, digest_files, require_space
from posebox.formats.images import Size
from posebox.formats.recipe import Recipe
from posebox.pipeline.chain import Chain
from posebox.pipeline.experiment import PoseExperiment
from posebox.pipeline.stage import Facts, Stage
from posebox.pose import dense
from posebox.pose.crops import CropSampler
from posebox.pose.patches import PatchSampler, patch_count, write_patches
from posebox.pose.photos import Photo, read_people, read_scene
from posebox.pose.relations import assign_types, learn_types
from posebox.pose.skeleton import Skeleton
from posebox.pose.sliding import PatchNet
from posebox.pose.views import Views, hold_out, make_views, person_sizes

SPLITS = ("train", "val")
MAX_SCENES = 1500  # a larger folder of person-free images is sampled
VALIDATION_SCENES = 0.41  # the share of them that the net never trains on: 500 of INRIA's 1218


class PoseTraining(Chain[PoseExperiment]):
    """types -> patches -> net; or for a dense net, weights and types -> net"""

    kind, task = PoseExperiment, "pose"

    @property
    def frame(self) -> Size | None:
        """The size that every image is stretched to, if the set's images are tight boxes."""
        return None

    @property
    @abstractmethod
    def skeleton(self) -> Skeleton:
        """The set's tree."""

    @abstractmethod
    def read(self) -> PoseSet:
        """The whole set."""

    def rng(self, purpose: str) -> np.random.Generator:
        """A generator of its own for each purpose, so that one stage's draws never move another's."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    @cached_property
    def data(self) -> PoseSet:
        """The labelled people."""
        return self.read().limited(self.request.limit, self.seed) if self.request.limit else self.read()

    @cached_property
    def joints(self) -> np.ndarray:
        """The training people's labels."""
        if len({person.image for person in self.data.train}) < 2:
            raise PoseboxError(f"{self.source.title}: training needs at least two photos; check LIMIT")
        return np.array([person.joints for person in self.data.train])

    @cached_property
    def sizes(self) -> np.ndarray:
        """The size of each training person."""
        return person_sizes(self.skeleton, self.joints, self.settings.augmentation.min_radius)

    @cached_property
    def views(self) -> dict[str, Views]:
        """The augmented training and validation views; no photo is in both."""
        settings, rng, joints = self.settings.augmentation, self.rng("views"), self.joints
        numbers: dict[Path, int] = {}
        photos = [numbers.setdefault(person.image, len(numbers)) for person in self.data.train]
        people = [
            np.flatnonzero(np.isin(photos, each)) for each in hold_out(len(numbers), settings.validation, rng)
        ]
        return {
            s: make_views(self.skeleton, joints, each, settings, rng)
            for s, each in zip(SPLITS, people, strict=True)
        }

    @cached_property
    def scenes(self) -> dict[str, list[Path]]:
        """The person-free images for training and for validation; none, if none are given or needed."""
        root = (
            None if self.source.generated or self.is_dense else inria.SOURCE.find(*self.where(inria.SOURCE))
        )
        paths = sample(inria.read(root), self.request.limit or MAX_SCENES, self.seed) if root else []
        chosen = hold_out(len(paths), VALIDATION_SCENES, self.rng("scenes"))
        return {split: [paths[i] for i in each] for split, each in zip(SPLITS, chosen, strict=True)}

    @cached_property
    def is_dense(self) -> bool:
        """Whether the net trains on whole people, and not on patches."""
        return dense.is_dense(self.recipe.net)

    @cached_property
    def sized(self) -> Recipe:
        if self.is_dense:
            return replace(
                self.recipe, net=dense.fit_heads(self.recipe.net, self.skeleton, self.settings.types.count)
            )
        return self.recipe.with_classes(self.skeleton.class_starts(self.settings.types.count)[-1])

    @cached_property
    def side(self) -> int:
        """The side of a patch, in the net's pixels."""
        return PatchNet.of(self.deploy).side

    @cached_property
    def transform(self) -> netspec.Transform:
        if self.is_dense:
            return dense.TRANSFORM
        if "crop_size" in self.recipe.data_layer.child("transform_param"):
            self.recipe.data_layer.fail("patches are cut to the deployed input's size; use patches.shift")
        return netspec.Transform.of(self.recipe.data_layer)

    @cached_property
    def person_size(self) -> float:
        """A person's 2s + 1, in the net's pixels."""
        return self.settings.crops.person_size if self.is_dense else self.side / self.settings.patches.context

    @cached_property
    def photos(self) -> list[Photo]:
        """The training photos, each at the scale that gives its person that size."""
        return read_people(self.data.train, self.sizes, self.person_size)

    @cached_property
    def images(self) -> str:
        """The fingerprint of the training photos."""
        return digest_files(person.image for person in self.data.train)

    @cached_property
    def types(self) -> Stage:
        """k-means on each directed edge."""

        def build(folder: Path) -> Facts:
            offsets = self.views["train"].offsets(self.skeleton, self.sizes)
            np.save(folder / "centres.npy", learn_types(offsets, self.settings.types, self.rng("types")))
            return {"views": len(offsets)}

        settings = [to_builtins(self.settings.augmentation), to_builtins(self.settings.types)]
        labels = digest([to_builtins(self.skeleton), self.joints.tolist()])
        return self.stage("types", build, shared=True, labels=labels, settings=settings, seed=self.seed)

    @property
    def centres(self) -> np.ndarray:
        """The learnt types, in person sizes."""
        return np.load(self.types.folder / "centres.npy")

    def _labels(self, split: str, centres: np.ndarray) -> np.ndarray:
        types = assign_types(self.views[split].offsets(self.skeleton, self.sizes), centres)
        return self.skeleton.classes(types, centres.shape[1])

    @cached_property
    def patch_counts(self) -> dict[str, int]:
        """All the patches that the views give, but no more than the schedule will read."""
        if self.is_dense:
            return {}
        read = {"train": self.recipe.iterations * self.recipe.batch, "val": self.recipe.test_samples}
        one_type = np.zeros((len(self.skeleton.edges), 1, 2))
        labelled = {split: int((self._labels(split, one_type) >= 0).sum()) for split in SPLITS if read[split]}
        return {
            split: min(read[split], patch_count(n, self.settings.patches)) for split, n in labelled.items()
        }

    @property
    def database_bytes(self) -> int:
        return 0 if self.is_dense else database_size(sum(self.patch_counts.values()), 3 * self.side**2)

    def _write_patches(self, folder: Path) -> Facts:
        require_space(folder, self.database_bytes, "the patch LMDB")
        for split, count in self.patch_counts.items():
            labels, scenes = (
                self._labels(split, self.centres),
                [read_scene(path) for path in self.scenes[split]],
            )
            sampler = PatchSampler(
                self.photos,
                self.views[split],
                labels,
                scenes,
                self.side,
                self.settings.patches,
                self.rng(split),
            )
            write_patches(folder / f"{split}_lmdb", sampler, count)
        return {"patches": self.patch_counts, "person_free_images": sum(map(len, self.scenes.values()))}

    @cached_property
    def patches(self) -> Stage:
        """The shuffled LMDBs."""
        if self.is_dense:
            raise PoseboxError(f"{self.file}: its net is dense, and trains on fresh crops; it has no patches")
        return self.stage(
            "patches",
            self._write_patches,
            self.types,
            shared=True,
            images=self.images,
            scenes=digest_files(path for split in SPLITS for path in self.scenes[split]),
            settings=to_builtins(self.settings.patches),
            side=self.side,
            counts=self.patch_counts,
        )

    def sampler(self) -> Callable[..., CropSampler]:
        """What cuts this set's crops."""
        return CropSampler

    def feed(self) -> Feed:
        """A dense net's crops."""
        people, settings = np.unique(self.views["train"].photo), self.settings
        photos = [self.photos[i] for i in people]
        joints = np.array([self.photos[i].locate(self.joints[i]) for i in people])
        sizes = dense.input_sizes(self.recipe.train)
        sampler = self.sampler()(
            self.skeleton,
            photos,
            joints,
            self.centres,
            sizes,
            settings.augmentation,
            settings.crops,
            self.seed,
        )
        return Feed(sampler, self.recipe.batch)

    @cached_property
    def net(self) -> Stage:
        if self.is_dense:
            crops = to_builtins(self.settings.crops) | (
                to_builtins(self.settings.frame) if self.frame else {}
            )
            return self.training(self.types, self.feed, images=self.images, crops=crops)
        return self.training(self.patches)
