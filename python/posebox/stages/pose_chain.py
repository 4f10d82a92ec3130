"""The second half of the pose chain: the S-SVM, the model's folder and its score."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from posebox.formats.files import digest, digest_files
from posebox.formats.images import read_image, write_image
from posebox.formats.prototxt import Message, dump
from posebox.formats.weights import read_weights
from posebox.parallel import thread_map
from posebox.pose import metrics
from posebox.pose.estimator import PoseEstimator, describe
from posebox.pose.graph import Graph
from posebox.pose.mining import Examples, learn_weights
from posebox.pose.photos import read_scene
from posebox.pose.predictions import read_predictions, write_poses
from posebox.pose.score_maps import PartScorer, ScoreMaps
from posebox.progress import track
from posebox.report.pictures import draw_skeleton, sheet
from posebox.stages.pose_training import PoseTraining
from posebox.stages.stage import Facts, Stage

SHOWN = 24  # test images in the picture of skeletons


class PoseChain(PoseTraining):
    """... -> net -> ssvm -> model -> test_poses -> eval"""

    @cached_property
    def deploy(self) -> Message:
        """The net that runs on new images."""
        return self.recipe.deploy(self.classes)

    def examples(self) -> tuple[Examples, Graph]:
        """The validation views under the trained net, and the graph before the S-SVM."""
        weights = read_weights(self.net.folder / self.net.facts["weights"])
        count = self.settings.types.count
        scorer = PartScorer(self.deploy, weights, self.transform, self.skeleton, count, self.engine)
        graph = Graph.starting(self.skeleton, self.centres * self.person_size / scorer.stride)
        return Examples(scorer, self.photos, self.views["val"], self.person_size), graph

    def _negatives(self, examples: Examples, count: int) -> Iterator[ScoreMaps]:
        scenes, share = self.scenes["val"], self.settings.ssvm.negatives_from_photos

        def draw(rng: np.random.Generator) -> ScoreMaps:
            if scenes and rng.random() >= share:
                return examples.scene(read_scene(scenes[rng.integers(len(scenes))]), rng)
            return examples.misplaced(int(rng.integers(len(examples.views))))

        return thread_map(draw, self.rng("negatives").spawn(count))

    def _fit_ssvm(self, folder: Path) -> Facts:
        settings, limit = self.settings.ssvm, self.request.limit
        examples, graph = self.examples()
        views = self.rng("positives").permutation(len(examples.views))[: settings.positives][:limit]
        count = min(settings.negative_images, limit or settings.negative_images)
        phis = thread_map(partial(examples.latent if settings.latent else examples.annotated, graph), views)
        positives = list(track(phis, "positives", len(views)))
        negatives = track(self._negatives(examples, count), "mining", count)
        graph, mined = learn_weights(graph, positives, negatives, count, settings)
        np.savez(folder / "graph.npz", centres=graph.centres, weights=graph.weights)
        floored = np.mean(graph.weights[graph.must_be_positive()] <= settings.floor)
        return {"positives": len(views), "negatives": mined, "share_at_floor": round(float(floored), 3)}

    @cached_property
    def ssvm(self) -> Stage:
        """The weights w, learnt on the validation photos."""
        deploy = digest(dump(self.deploy, canonical=True))
        return self.stage(
            "ssvm", self._fit_ssvm, self.net, deploy=deploy, settings=asdict(self.settings.ssvm)
        )

    def _pack(self, folder: Path) -> Facts:
        with np.load(self.ssvm.folder / "graph.npz") as saved:
            graph = Graph(self.skeleton, saved["centres"], saved["weights"])
        # Most people in photos bend a little, so the upper quartile is the height of one who stands.
        height = np.percentile(np.ptp(self.joints[..., 1], axis=1) / self.sizes, 75) * self.person_size
        record = describe(graph, self.transform, self.settings.search, round(float(height), 1))
        self.pack(
            folder, self.deploy, self.data.caveat, record, ssvm=self.ssvm.facts, patches=self.patch_counts
        )
        return {}

    @cached_property
    def model(self) -> Stage:
        return self.stage("model", self._pack, self.ssvm, search=asdict(self.settings.search))

    @cached_property
    def test_poses(self) -> Stage:
        """poses.json for the test split."""
        (model, fingerprint, reads), images = self.scored, [person.image for person in self.data.test]

        def build(folder: Path) -> Facts:
            estimator = PoseEstimator(model, self.engine)
            poses = list(track(estimator.estimate_all(images), "test poses", len(images)))
            write_poses(folder / "poses.json", [image.name for image in images], estimator.joint_names, poses)
            return {}

        return self.stage(
            "test_poses", build, *reads, model=fingerprint, images=digest_files(images), engine=self.engine
        )

    @cached_property
    def eval(self) -> Stage:
        images = [person.image for person in self.data.test]
        truth = np.array([person.joints for person in self.data.test])

        def build(folder: Path) -> Facts:
            names = [image.name for image in images]
            estimate = read_predictions(self.test_poses.folder / "poses.json", names, self.skeleton.joints)
            drawn = [
                draw_skeleton(read_image(image), pose)
                for image, pose in zip(images[:SHOWN], estimate, strict=False)
            ]
            write_image(folder / "skeletons.png", sheet(drawn, columns=8))
            scores = metrics.score_poses(estimate, truth)
            self.write_result(folder, self.data.caveat, self.test_poses, images=len(images), scores=scores)
            return {}

        return self.stage("eval", build, self.test_poses, truth=digest(truth.tolist()))
