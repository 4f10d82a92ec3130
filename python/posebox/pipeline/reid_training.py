"""The first half of the re-identification chain: from labelled crops to a trained fusion net."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from msgspec import to_builtins

from posebox.chunks import Arrays, in_chunks, joined
from posebox.datasets import market
from posebox.datasets.records import Crop, ReidSet
from posebox.engines.feeding import Feed
from posebox.engines.launch import rank
from posebox.errors import PoseboxError
from posebox.formats import netspec
from posebox.formats.database import database_size, encode_datum, write_database
from posebox.formats.files import digest, digest_files, require_space
from posebox.formats.images import read_image, write_image
from posebox.formats.model import files, find_model
from posebox.formats.pretrained import STREAMS
from posebox.formats.prototxt import Message
from posebox.formats.recipe import Recipe
from posebox.parallel import batched, thread_map
from posebox.pipeline.chain import Chain
from posebox.pipeline.experiment import ReidExperiment
from posebox.pipeline.stage import Facts, Stage
from posebox.progress import track
from posebox.reid import sampler
from posebox.reid.embedder import BATCH
from posebox.reid.joint_files import read_joints
from posebox.reid.joints import CPM, FILE, MODEL, JointSource
from posebox.reid.triplets import (
    CONFIDENCE,
    PIXELS,
    TripletMaker,
    mirror_confidence,
    stored_size,
    training_order,
)
from posebox.report.pictures import draw_triplet, sheet

SHOWN = 32  # crops in the picture of PoseBoxes


class ReidTraining(Chain[ReidExperiment]):
    """weights, and train_poses -> triplets; both -> net. A fed net needs no triplets."""

    kind, task = ReidExperiment, "reid"

    def read(self) -> ReidSet:
        """The whole set."""
        return market.read(self.source.require(*self.where(self.source)), "multi-query" in self.wanted_extras)

    @property
    def wanted_extras(self) -> tuple[str, ...]:
        """The rows to score besides the descriptors' own."""
        return self.settings.extras if self.request.extras is None else self.request.extras

    @cached_property
    def data(self) -> ReidSet:
        """The labelled crops."""
        return self.read().limited(self.request.limit, self.seed) if self.request.limit else self.read()

    @cached_property
    def labels(self) -> np.ndarray:
        """Each training crop's class."""
        return np.unique([crop.identity for crop in self.data.train], return_inverse=True)[1]

    @cached_property
    def sized(self) -> Recipe:
        return self.recipe.with_classes(int(self.labels.max()) + 1)

    @cached_property
    def deploy(self) -> Message:
        deploy = self.sized.deploy()
        blobs = {top for layer in deploy.all("layer") for top in layer.all("top")}
        if not self.settings.descriptors or set(self.settings.descriptors) - blobs:
            raise PoseboxError(f"{self.file}: descriptors must name blobs of {deploy.file}")
        return deploy

    @property
    def origins(self) -> dict[str, str]:
        own = self.settings.posebox_weights
        return super().origins | ({STREAMS[1]: own} if own else {})

    @cached_property
    def is_fed(self) -> bool:
        """Whether the net trains on fresh samples through Input layers, and not on LMDBs."""
        return PIXELS in netspec.input_shapes(self.recipe.train)

    @cached_property
    def transform(self) -> netspec.Transform:
        if self.is_fed:
            return sampler.TRANSFORM
        readers = netspec.layers_of(self.recipe.train, "Data")
        if len({layer.child("data_param").get("batch_size") for layer in readers}) > 1:
            readers[-1].fail("the Data layers need the same batch_size, or their samples drift apart")
        return netspec.Transform.of(self.recipe.data_layer)

    @cached_property
    def maker(self) -> TripletMaker:
        """What turns a crop and its pose into the net's inputs."""
        size = stored_size(self.deploy, None if self.is_fed else self.recipe.data_layer, self.settings.resize)
        return TripletMaker(size, self.settings.posebox, self.seed)

    def _pose_model(self) -> Path:
        name = self.settings.poses.model
        if not self.request.experiment_file(*name.rpartition("/")[::2]).exists():
            return find_model(Path(name), "pose")[0]
        if not (self.request.output / name / "model").exists():
            command = "make {}-train EXP={}".format(*name.split("/", 1))
            raise PoseboxError(f"{self.file}: its pose model, {name}, is not trained yet. Run: {command}")
        return find_model(self.request.output / name, "pose")[0]

    @cached_property
    def joint_source(self) -> JointSource:
        """The one that the experiment names. A pose model is never trained from here."""
        poses = self.settings.poses
        if poses.file:
            return JointSource(FILE, [Path(poses.file)])
        if bool(poses.cpm_net) != bool(poses.cpm_weights):
            raise PoseboxError(f"{self.file}: a CPM needs both poses.cpm_net and poses.cpm_weights")
        if poses.cpm_net:
            return JointSource(CPM, [Path(poses.cpm_net), Path(poses.cpm_weights)])
        return JointSource(MODEL, files(self._pose_model()), poses.fill)

    def poses(self, name: str, crops: list[Crop], source: JointSource) -> Stage:
        """The stage that finds the joints of some crops. The engines agree, so either's serve both."""
        images = [crop.image for crop in crops]

        def build(folder: Path) -> Facts:
            if source.kind == FILE:
                found = {"keypoints": read_joints(source.files[0], images)}
            else:
                find = source.open(self.engine)

                def work(paths: Sequence[Path]) -> Arrays:
                    batches = thread_map(lambda each: find([*map(read_image, each)]), batched(paths, BATCH))
                    return {"keypoints": np.concatenate([*batches])}

                found = joined(in_chunks(folder, "poses", images, work))
            if not rank():
                np.save(folder / "keypoints.npy", found["keypoints"])
            return {"crops": len(crops), "engine": self.engine}

        inputs = {"images": digest_files(images), "model": source.fingerprint, "fill": source.fill}
        return Stage(name, inputs, (), build, self.home, shared=True, collective=True)

    @cached_property
    def train_poses(self) -> Stage:
        """The joints of the training crops."""
        return self.poses("train_poses", self.data.train, self.joint_source)

    @property
    def sample_count(self) -> int:
        """Each crop both ways, but no more than the schedule will read."""
        return min(2 * len(self.data.train), self.recipe.iterations * self.recipe.batch)

    @property
    def database_bytes(self) -> int:
        return (
            0
            if self.is_fed
            else database_size(self.sample_count, 6 * self.maker.size[0] * self.maker.size[1])
        )

    def _write_triplets(self, folder: Path) -> Facts:
        require_space(folder, self.database_bytes, "the LMDB of images and PoseBoxes")
        crops, keypoints = self.data.train, np.load(self.train_poses.folder / "keypoints.npy")
        order = training_order(len(crops), self.sample_count, np.random.default_rng(self.seed))

        def encode(sample: tuple[int, bool]) -> tuple[bytes, bytes]:
            index, mirrored = sample
            pixels, confidence = self.maker(read_image(crops[index].image), keypoints[index])
            if mirrored:
                pixels, confidence = pixels[:, ::-1], mirror_confidence(confidence)
            label = int(self.labels[index])
            return encode_datum(pixels.transpose(2, 0, 1), label), encode_datum(
                confidence[:, None, None], label
            )

        confidences: list[bytes] = []

        def pixel_datums() -> Iterator[bytes]:
            for pixels, confidence in track(thread_map(encode, order), "triplets", len(order)):
                confidences.append(confidence)
                yield pixels

        write_database(folder / "pixels_lmdb", pixel_datums())
        write_database(folder / "confidence_lmdb", confidences)
        shown = [(read_image(crops[i].image), keypoints[i]) for i, _ in order[:SHOWN]]
        drawn = [draw_triplet(image, pose, self.maker(image, pose)[0][..., 3:]) for image, pose in shown]
        write_image(folder / "poseboxes.png", sheet(drawn, columns=8))
        return {"samples": len(order)}

    @cached_property
    def triplets(self) -> Stage:
        """The two LMDBs, in the same order."""
        if self.is_fed:
            raise PoseboxError(f"{self.file}: its net is fed fresh samples, so it has no LMDBs")
        maker = to_builtins(self.maker)
        return self.stage(
            "triplets",
            self._write_triplets,
            self.train_poses,
            shared=True,
            maker=maker,
            labels=digest(self.labels.tolist()),
            samples=self.sample_count,
        )

    def feed(self) -> Feed:
        """A fed net's samples."""
        shapes, (width, height) = netspec.input_shapes(self.recipe.train), self.maker.size
        rows = self.recipe.batch
        given = {PIXELS: (rows, 6, height, width), CONFIDENCE: (rows, 14, 1, 1), sampler.LABEL: (rows,)}
        if not shapes.items() <= given.items():
            self.recipe.net.fail(f"to train as it is deployed, its inputs must be among {given}")
        images, keypoints = (
            [crop.image for crop in self.data.train],
            self.train_poses.folder / "keypoints.npy",
        )
        sample = sampler.TripletSampler(
            images, np.load(keypoints), self.labels, self.maker, self.settings.jitter, list(shapes)
        )
        return Feed(sample, rows)

    @cached_property
    def net(self) -> Stage:
        if not self.is_fed:
            return self.training(self.triplets)
        inputs = {"maker": to_builtins(self.maker), "jitter": to_builtins(self.settings.jitter)}
        return self.training(self.train_poses, self.feed, labels=digest(self.labels.tolist()), **inputs)
