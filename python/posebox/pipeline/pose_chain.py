"""The second half of the pose chain: the S-SVM, the model's folder and its scores."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from msgspec import to_builtins

from posebox.chunks import Arrays, in_chunks, joined
from posebox.datasets.records import Person
from posebox.errors import PoseboxError
from posebox.formats.files import digest, digest_files, read_record, write_record
from posebox.formats.images import read_image, write_image
from posebox.formats.model import RECORD, find_model
from posebox.formats.prototxt import dump
from posebox.formats.weights import read_weights
from posebox.parallel import thread_map
from posebox.pipeline.pose_training import PoseTraining
from posebox.pipeline.stage import Facts, Stage
from posebox.pose import ablations
from posebox.pose.decoder import Decoder
from posebox.pose.estimator import PoseEstimator, describe, open_scorer, thresholds
from posebox.pose.fitting import fit_graph
from posebox.pose.graph import Graph
from posebox.pose.metrics import Protocol, distance
from posebox.pose.mining import Examples
from posebox.pose.photos import Photo
from posebox.pose.predictions import read_predictions, write_poses
from posebox.pose.search import best_pose
from posebox.pose.skeleton import Skeleton
from posebox.progress import track
from posebox.report.pictures import draw_skeleton, draw_types, sheet

CALIBRATED = 200  # validation people, at most, whose scores set the thresholds
SHOWN = 12  # of the best test images, and of the worst


class PoseChain(PoseTraining):
    """... -> net -> ssvm -> model -> test_poses -> eval, and model -> ablations"""

    @property
    @abstractmethod
    def protocol(self) -> Protocol:
        """What the set scores."""

    @cached_property
    def examples(self) -> Examples:
        """The validation views under the trained net."""
        weights, count = read_weights(self.net.folder / self.net.facts["weights"]), self.settings.types.count
        scorer = open_scorer(self.deploy, weights, self.transform, self.skeleton, count, self.engine)
        return Examples(scorer, self.photos, self.views["val"], self.person_size, self.frame)

    @property
    def starting_graph(self) -> Graph:
        """The graph before the S-SVM."""
        centres, settings = self.centres * self.person_size / self.examples.scorer.stride, self.settings.ssvm
        return Graph.starting(self.skeleton, centres, settings.idpr, settings.stiffness)

    def fit(self, graph: Graph) -> tuple[Graph, Facts]:
        return fit_graph(
            graph, self.examples, self.scenes["val"], self.settings.ssvm, self.seed, self.request.limit
        )

    @cached_property
    def ssvm(self) -> Stage:
        """The weights w, learnt on the validation photos."""

        def build(folder: Path) -> Facts:
            graph, facts = self.fit(self.starting_graph)
            np.savez(folder / "graph.npz", centres=graph.centres, weights=graph.weights)
            return facts

        deploy = digest(dump(self.deploy, canonical=True))
        return self.stage("ssvm", build, self.net, deploy=deploy, settings=to_builtins(self.settings.ssvm))

    def _pack(self, folder: Path) -> Facts:
        with np.load(self.ssvm.folder / "graph.npz") as saved:
            graph = Graph(self.skeleton, saved["centres"], saved["weights"])
        scales, heights = self.person_size / self.sizes, self.joints[..., 1]
        # Most people in photos bend a little, so the upper quartile is the height of one who stands.
        height = np.percentile((np.nanmax(heights, 1) - np.nanmin(heights, 1)) * scales, 75)
        focus = np.median([person.focus.length if person.focus else 0 for person in self.data.train] * scales)
        record = describe(graph, self.transform, self.settings.search, height, focus, self.frame)
        facts = {"ssvm": self.ssvm.facts, "patches": self.patch_counts}
        self.pack(folder, self.deploy, self.data.caveat, record, **facts)
        estimator = PoseEstimator(folder, self.engine)
        people = [self.data.train[i] for i in np.unique(self.views["val"].photo)[:CALIBRATED]]
        poses = thread_map(lambda person: estimator.estimate(person.image, person.focus), people)
        limits = {"thresholds": thresholds([pose.score for pose in track(poses, "thresholds", len(people))])}
        write_record(folder / RECORD, read_record(folder / RECORD, "a model's record") | limits)
        return limits

    @cached_property
    def model(self) -> Stage:
        return self.stage("model", self._pack, self.ssvm, search=to_builtins(self.settings.search))

    @property
    def test_set(self) -> tuple[list[Person], np.ndarray, str]:
        """The people to score, their labels, and why if so the score is not the benchmark's."""
        return self.data.test, np.array([person.joints for person in self.data.test]), self.data.caveat

    def score(self, estimate: np.ndarray, truth: np.ndarray) -> Facts:
        """The set's scores, for joints in its order."""
        return self.protocol.score(estimate, truth)

    @cached_property
    def test_poses(self) -> Stage:
        """poses.json for the test split."""
        (model, fingerprint, reads), people = self.scored, self.test_set[0]

        def build(folder: Path) -> Facts:
            estimator = PoseEstimator(model, self.engine)
            if missing := [joint for joint in self.protocol.joints if joint not in estimator.joint_names]:
                raise PoseboxError(f"{model}: {self.source.title} needs a model that finds the {missing[0]}")

            def work(some: Sequence[Person]) -> Arrays:
                poses = [*thread_map(lambda person: estimator.estimate(person.image, person.focus), some)]
                return {
                    "keypoints": [pose.keypoints for pose in poses],
                    "scores": [pose.score for pose in poses],
                }

            if found := joined(in_chunks(folder, "test poses", people, work, size=32)):
                poses = zip(found["keypoints"], found["scores"], strict=True)
                write_poses(folder / "poses.json", people, estimator.joint_names, poses, estimator.threshold)
            return {}

        images = [digest_files(person.image for person in people), digest([person.box for person in people])]
        inputs = {"model": fingerprint, "images": images, "engine": self.engine}
        return Stage("test_poses", inputs, tuple(reads), build, self.home, collective=True)

    def draw_types(self, folder: Path, people: list[Person], estimate: np.ndarray) -> None:
        """Write a picture like the paper's Figure 1, if the model's joints are those that were scored."""
        record = find_model(self.scored[0])[1]
        if (skeleton := Skeleton.of(record["skeleton"])).joints == self.protocol.joints:
            images = [person.image for person in people]
            write_image(
                folder / "types.png", draw_types(images, estimate, skeleton, np.array(record["centres"]))
            )

    def draw_examples(
        self, folder: Path, people: list[Person], estimate: np.ndarray, quality: np.ndarray
    ) -> None:
        """Write pictures of the best poses and the worst."""
        order = np.argsort(quality, kind="stable")
        for name, rows in (("best", order[::-1]), ("worst", order)):
            drawn = []
            for index in rows[:SHOWN]:
                person = people[index]
                photo = Photo.of(read_image(person.image), 1, person.focus.window if person.focus else None)
                drawn.append(draw_skeleton(photo.pixels, photo.locate(estimate[index]), self.protocol))
            write_image(folder / f"{name}.png", sheet(drawn, columns=SHOWN if self.frame else SHOWN // 2))

    def errors(self, estimate: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """Each person's mean error, as a share of their size."""
        return np.nanmean(distance(estimate, truth), 1) / distance(
            np.nanmin(truth, 1), np.nanmax(truth, 1)
        ).clip(1)

    @cached_property
    def eval(self) -> Stage:
        people, truth, caveat = self.test_set

        def build(folder: Path) -> Facts:
            estimate = read_predictions(self.test_poses.folder / "poses.json", people, self.protocol.joints)
            self.draw_examples(folder, people, estimate, -self.errors(estimate, truth))
            scores = self.score(estimate, truth)
            self.draw_types(folder, people, estimate)
            self.write_result(folder, caveat, self.test_poses, images=len(people), scores=scores)
            return {}

        return self.stage("eval", build, self.test_poses, truth=digest(truth.tolist()))

    def _ablate(self, folder: Path) -> Facts:
        estimator, start, (people, truth, caveat) = (
            PoseEstimator(self.model.folder, self.engine),
            self.starting_graph,
            self.test_set,
        )
        offsets = (
            self.views["train"].offsets(self.skeleton, self.sizes)
            * self.person_size
            / estimator.scorer.stride
        )
        graphs = {
            "Unary-Only": ablations.unary_only(start, offsets),
            "Pictorial structure": self.fit(ablations.pictorial_structure(start, offsets))[0],
            "No-IDPRs": self.fit(ablations.without_idprs(start, offsets))[0],
            "Full, before the S-SVM": start,
            "Full Model": estimator.decoder.graph,
        }
        decoders = [Decoder(graph) for graph in graphs.values()]

        def estimate(person: Person) -> list[np.ndarray]:
            levels = list(estimator.levels(person.image, person.focus))  # the net runs once for them all
            return [
                best_pose(each, estimator.scorer, levels, estimator.search.refine).keypoints
                for each in decoders
            ]

        found = np.array([*track(thread_map(estimate, people), "test poses", len(people))])[..., :2]
        rows = {name: self.score(found[:, i], truth)["pcp"] for i, name in enumerate(graphs)}
        self.write_result(folder, caveat, images=len(people), ablations=rows)
        return {}

    @cached_property
    def ablations(self) -> Stage:
        """Table 4, from the one net."""
        return replace(
            self.eval,
            name="ablations",
            reads=(self.model,),
            build=self._ablate,
            inputs=self.test_poses.inputs | self.eval.inputs,
        )
