"""The first half of the pose chain: from labelled photos to a trained patch net."""

from dataclasses import asdict
from functools import cached_property
from pathlib import Path

import numpy as np

from posebox.datasets import inria, lsp
from posebox.datasets.records import PoseSet, sample
from posebox.errors import PoseboxError
from posebox.formats.database import database_size, encode_datum, write_database
from posebox.formats.files import digest, digest_files, require_space
from posebox.formats.netspec import Transform
from posebox.pose.patches import PatchSampler, patch_count
from posebox.pose.photos import Photo, read_people, read_scene
from posebox.pose.relations import assign_types, learn_types
from posebox.pose.skeleton import FULL_BODY
from posebox.pose.sliding import PatchNet
from posebox.pose.views import Views, hold_out, make_views, person_sizes
from posebox.progress import track
from posebox.stages.chain import Chain
from posebox.stages.experiment import PoseExperiment
from posebox.stages.stage import Facts, Stage

SPLITS = ("train", "val")
MAX_SCENES = 1500  # a larger folder of person-free images is sampled
VALIDATION_SCENES = 0.41  # the share of them that the net never trains on: 500 of INRIA's 1218


class PoseTraining(Chain[PoseExperiment]):
    """types -> patches -> net"""

    kind, task = PoseExperiment, "pose"
    skeleton = FULL_BODY

    def rng(self, purpose: str) -> np.random.Generator:
        """A generator of its own for each purpose, so that one stage's draws never move another's."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    @cached_property
    def data(self) -> PoseSet:
        """The labelled people."""
        data = lsp.read(self.source.require(*self.where(self.source)))
        data = data.limited(self.request.limit, self.seed) if self.request.limit else data
        if len(data.train) < 2:
            raise PoseboxError(f"{self.source.title}: training needs at least two photos; check LIMIT")
        return data

    @cached_property
    def joints(self) -> np.ndarray:
        """The training photos' labels."""
        return np.array([person.joints for person in self.data.train])

    @cached_property
    def sizes(self) -> np.ndarray:
        """The size of each training photo's person."""
        return person_sizes(self.skeleton, self.joints, self.settings.augmentation.min_radius)

    @cached_property
    def views(self) -> dict[str, Views]:
        """The augmented training and validation views; no photo is in both."""
        settings, rng = self.settings.augmentation, self.rng("views")
        photos = hold_out(len(self.joints), settings.validation, rng)
        views = [make_views(self.skeleton, self.joints, each, settings, rng) for each in photos]
        return dict(zip(SPLITS, views, strict=True))

    @cached_property
    def scenes(self) -> dict[str, list[Path]]:
        """The person-free images for training and for validation; none, if none are given."""
        root = inria.SOURCE.find(*self.where(inria.SOURCE)) if self.source is lsp.SOURCE else None
        paths = sample(inria.read(root), self.request.limit or MAX_SCENES, self.seed) if root else []
        chosen = hold_out(len(paths), VALIDATION_SCENES, self.rng("scenes"))
        return {split: [paths[i] for i in each] for split, each in zip(SPLITS, chosen, strict=True)}

    @cached_property
    def classes(self) -> int:
        """The size of Eq. 4's space."""
        return self.skeleton.class_starts(self.settings.types.count)[-1]

    @cached_property
    def side(self) -> int:
        """The side of a patch, in the net's pixels."""
        return PatchNet.of(self.recipe.deploy(self.classes)).side

    @cached_property
    def transform(self) -> Transform:
        """What the net expects done to pixels."""
        if "crop_size" in self.recipe.data_layer.child("transform_param"):
            self.recipe.data_layer.fail("patches are cut to the deployed input's size; use patches.shift")
        return Transform.of(self.recipe.data_layer)

    @cached_property
    def person_size(self) -> float:
        """A person's 2s + 1, in the net's pixels."""
        return self.side / self.settings.patches.context

    @cached_property
    def photos(self) -> list[Photo]:
        """The training photos, each at the scale that gives its person that size."""
        return read_people([person.image for person in self.data.train], self.person_size / self.sizes)

    @cached_property
    def types(self) -> Stage:
        """k-means on each directed edge."""

        def build(folder: Path) -> Facts:
            offsets = self.views["train"].offsets(self.skeleton, self.sizes)
            np.save(folder / "centres.npy", learn_types(offsets, self.settings.types, self.rng("types")))
            return {"views": len(offsets)}

        settings = [asdict(self.settings.augmentation), asdict(self.settings.types)]
        labels = digest(self.joints.tolist())
        return self.stage("types", build, shared=True, labels=labels, settings=settings, seed=self.seed)

    @property
    def centres(self) -> np.ndarray:
        """The learnt types, in person sizes."""
        return np.load(self.types.folder / "centres.npy")

    @cached_property
    def patch_counts(self) -> dict[str, int]:
        """All the patches that the views give, but no more than the schedule will read."""
        read = {"train": self.recipe.iterations * self.recipe.batch, "val": self.recipe.test_samples}
        parts, settings = len(self.skeleton.parts), self.settings.patches
        return {s: min(read[s], patch_count(len(self.views[s]) * parts, settings)) for s in SPLITS if read[s]}

    @property
    def database_bytes(self) -> int:
        return database_size(sum(self.patch_counts.values()), 3 * self.side**2)

    def _write_patches(self, folder: Path) -> Facts:
        require_space(folder, self.database_bytes, "the patch LMDB")
        for split, count in self.patch_counts.items():
            views = self.views[split]
            types = assign_types(views.offsets(self.skeleton, self.sizes), self.centres)
            labels = self.skeleton.classes(types, self.settings.types.count)
            scenes = [read_scene(path) for path in self.scenes[split]]
            sampler = PatchSampler(
                self.photos, views, labels, scenes, self.side, self.settings.patches, self.rng(split)
            )
            patches = track(sampler.sample(count), f"{split} patches", count)
            write_database(folder / f"{split}_lmdb", (encode_datum(*patch) for patch in patches))
        return {"patches": self.patch_counts, "person_free_images": sum(map(len, self.scenes.values()))}

    @cached_property
    def patches(self) -> Stage:
        """The shuffled LMDBs."""
        return self.stage(
            "patches",
            self._write_patches,
            self.types,
            shared=True,
            images=digest_files(person.image for person in self.data.train),
            scenes=digest_files(path for split in SPLITS for path in self.scenes[split]),
            settings=asdict(self.settings.patches),
            side=self.side,
            counts=self.patch_counts,
        )

    @cached_property
    def net(self) -> Stage:
        """The patch classifier."""
        _ = self.transform  # refuse now what could not be deployed afterwards
        return self.training(self.patches)
