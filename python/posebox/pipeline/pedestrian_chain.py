"""The chain of the pose model for pedestrians' boxes, which learns from another model's joints."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from posebox.datasets import market, market_joints
from posebox.datasets.records import Person, PoseSet
from posebox.formats.files import digest, digest_files
from posebox.formats.images import Size, read_image
from posebox.parallel import batched, thread_map
from posebox.pipeline.pose_chain import PoseChain
from posebox.pipeline.stage import Facts, Stage
from posebox.pose import agreement, dense, metrics
from posebox.pose.crops import CropSampler, FrameSampler
from posebox.pose.estimator import PoseEstimator
from posebox.pose.photos import Photo
from posebox.pose.skeleton import FULL_BODY
from posebox.reid.embedder import BATCH
from posebox.reid.joints import crop_poses

KEPT = 0.6  # of each query's height, to see what confidence the joints below it get


class PedestrianChain(PoseChain):
    """Market-1501's training crops teach it, and its queries measure it."""

    skeleton, protocol = FULL_BODY, metrics.LSP

    def read(self) -> PoseSet:
        crops = market.read(self.source.require(*self.where(self.source)))
        return market_joints.read(market_joints.SOURCE.require(*self.where(market_joints.SOURCE)), crops)

    @property
    def frame(self) -> Size:
        return self.settings.frame.width, self.settings.frame.height

    @cached_property
    def sizes(self) -> np.ndarray:
        """A box gives its person's scale, whatever the length of their limbs."""
        scale = self.frame[1] / len(read_image(self.data.train[0].image))
        return np.full(len(self.joints), self.person_size / scale)

    @cached_property
    def photos(self) -> list[Photo]:
        return [Photo.stretched(read_image(person.image), self.frame) for person in self.data.train]

    def sampler(self) -> Callable[..., CropSampler]:
        sizes = dense.input_sizes(self.recipe.train)
        least = np.add(self.frame, dense.margin(sizes[dense.IMAGE][0] // sizes[dense.PART_TARGETS][0]))
        if (least > sizes[dense.IMAGE]).any():
            self.recipe.net.fail(f"its image must be at least {least[1]} x {least[0]}, to hold the frame")
        return partial(FrameSampler, frame=self.settings.frame)

    def _find(self, estimator: PoseEstimator, kept: float) -> np.ndarray:
        """The queries' keypoints, when only the top `kept` of each crop is shown."""

        def find(people: list[Person]) -> np.ndarray:
            crops = [read_image(person.image) for person in people]
            return crop_poses(estimator, (1.0,), [crop[: round(kept * len(crop))] for crop in crops])

        return np.concatenate([*thread_map(find, batched(self.data.test, BATCH))])

    @cached_property
    def test_poses(self) -> Stage:
        """The joints of the queries, whole and with their legs cut off."""
        (model, fingerprint, reads), images = (
            self.scored,
            digest_files(person.image for person in self.data.test),
        )

        def build(folder: Path) -> Facts:
            estimator = PoseEstimator(model, self.engine)
            np.save(folder / "keypoints.npy", [self._find(estimator, kept) for kept in (1, KEPT)])
            return {}

        return self.stage("test_poses", build, *reads, model=fingerprint, images=images, engine=self.engine)

    @cached_property
    def eval(self) -> Stage:
        people, truth, caveat = self.test_set

        def build(folder: Path) -> Facts:
            whole, cut = np.load(self.test_poses.folder / "keypoints.npy")
            hits = agreement.head_hits(whole, truth)
            bottom = KEPT * np.array([len(read_image(person.image)) for person in people])
            scores = {
                "pckh": agreement.pckh(hits),
                "constant_pckh": agreement.pckh(agreement.head_hits(self.joints.mean(0), truth)),
                "by_confidence": agreement.by_confidence(whole, truth),
                "cut_off": agreement.by_visibility(cut[..., 2], truth[..., 1] > bottom[:, None]),
            }
            self.draw_examples(folder, people, whole[..., :2], hits.mean(1))
            self.draw_types(folder, people, whole[..., :2])
            self.write_result(folder, caveat, self.test_poses, images=len(people), scores=scores)
            return {}

        return self.stage("eval", build, self.test_poses, truth=digest(truth.tolist()))
