"""The first half of the re-identification chain: from labelled crops to a trained fusion net."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

import numpy as np

from posebox.datasets import market
from posebox.datasets.records import Crop, ReidSet
from posebox.errors import PoseboxError
from posebox.formats import netspec
from posebox.formats.database import database_size, encode_datum, write_database
from posebox.formats.files import digest_files, require_space
from posebox.formats.images import read_image, write_image
from posebox.formats.model import digest_model, find_model
from posebox.formats.prototxt import Message
from posebox.formats.recipe import Recipe
from posebox.parallel import thread_map
from posebox.pose.estimator import PoseEstimator
from posebox.progress import track
from posebox.reid.triplets import TripletMaker, crop_pose, mirror_confidence, stored_size, training_order
from posebox.report.pictures import draw_triplet, sheet
from posebox.stages.chain import Chain
from posebox.stages.experiment import ReidExperiment
from posebox.stages.stage import Facts, Stage

SHOWN = 32  # crops in the picture of PoseBoxes


class ReidTraining(Chain[ReidExperiment]):
    """weights, and train_poses -> triplets; both -> net"""

    kind, task = ReidExperiment, "reid"

    @cached_property
    def data(self) -> ReidSet:
        """The labelled crops."""
        data = market.read(self.source.require(*self.where(self.source)))
        return data.limited(self.request.limit, self.seed) if self.request.limit else data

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

    @cached_property
    def transform(self) -> netspec.Transform:
        readers = netspec.layers_of(self.recipe.train, "Data")
        if len({layer.child("data_param").get("batch_size") for layer in readers}) > 1:
            readers[-1].fail("the Data layers need the same batch_size, or their samples drift apart")
        return netspec.Transform.of(self.recipe.data_layer)

    @cached_property
    def maker(self) -> TripletMaker:
        """What turns a crop and its pose into the net's inputs."""
        size = stored_size(self.deploy, self.recipe.data_layer, self.settings.resize)
        return TripletMaker(size, self.settings.posebox, self.seed)

    @cached_property
    def pose_model(self) -> Path:
        """The folder of the pose model that the experiment names. It is never trained from here."""
        name = self.settings.poses.model
        if not (self.request.experiments / f"{name}.toml").exists():
            return find_model(Path(name), "pose")[0]
        if not (self.request.output / name / "model").exists():
            command = "make {}-train EXP={}".format(*name.split("/", 1))
            raise PoseboxError(f"{self.file}: its pose model, {name}, is not trained yet. Run: {command}")
        return find_model(self.request.output / name, "pose")[0]

    def poses(self, name: str, crops: list[Crop], model: Path, fill: tuple[float, ...]) -> Stage:
        """The stage that finds the joints of some crops. The engines agree, so either's serve both."""

        def build(folder: Path) -> Facts:
            estimator = PoseEstimator(model, self.engine)
            found = thread_map(lambda crop: crop_pose(estimator, read_image(crop.image), fill), crops)
            np.save(folder / "keypoints.npy", np.array(list(track(found, "poses", len(crops)))))
            return {"crops": len(crops), "engine": self.engine}

        images = digest_files(crop.image for crop in crops)
        return self.stage(name, build, shared=True, images=images, model=digest_model(model), fill=fill)

    @cached_property
    def train_poses(self) -> Stage:
        """The joints of the training crops."""
        return self.poses("train_poses", self.data.train, self.pose_model, self.settings.poses.fill)

    @property
    def sample_count(self) -> int:
        """Each crop both ways, but no more than the schedule will read."""
        return min(2 * len(self.data.train), self.recipe.iterations * self.recipe.batch)

    @property
    def database_bytes(self) -> int:
        return database_size(self.sample_count, 6 * self.maker.size[0] * self.maker.size[1])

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
        maker = asdict(self.maker)
        return self.stage(
            "triplets",
            self._write_triplets,
            self.train_poses,
            shared=True,
            maker=maker,
            samples=self.sample_count,
        )

    @cached_property
    def net(self) -> Stage:
        _ = (
            self.settings.weights and self.weights
        )  # a missing caffemodel is named before a missing pose model
        return self.training(self.triplets)
