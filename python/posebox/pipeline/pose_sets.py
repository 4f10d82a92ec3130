"""What differs from one pose set's chain to the next."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from posebox.datasets import buffy, flic, lsp, own
from posebox.datasets.records import Person, PoseSet, sample
from posebox.errors import PoseboxError, reading
from posebox.formats.model import find_model
from posebox.pipeline.pose_chain import PoseChain
from posebox.pipeline.stage import Facts, Stage
from posebox.pose import metrics
from posebox.pose.settings import UNSTATED
from posebox.pose.skeleton import FULL_BODY, UPPER_BODY, Skeleton
from posebox.pose.stickmen import score_sticks, to_sticks


class LspChain(PoseChain):
    """LSP, and its extended set if the experiment asks."""

    skeleton, protocol = FULL_BODY, metrics.LSP

    def read(self) -> PoseSet:
        person_centric = self.settings.data.person_centric
        if self.request.model:  # a model is scored on the kind of labels that it learnt
            learnt = find_model(self.request.model, self.task)[1].get("training", {}).get("settings", {})
            person_centric = learnt.get("data", {}).get("person_centric", False)
        data = lsp.read(self.source.require(*self.where(self.source)), person_centric)
        if self.settings.data.extended and not self.request.model:
            more = lsp.read_extended(lsp.EXTENDED.require(*self.where(lsp.EXTENDED)), person_centric)
            return replace(data, train=data.train + more)
        return data


class FlicChain(PoseChain):
    """FLIC."""

    skeleton, protocol = UPPER_BODY, metrics.FLIC

    def read(self) -> PoseSet:
        return flic.read(self.source.require(*self.where(self.source)))


class BuffyChain(PoseChain):
    """Buffy has no training of its own: an experiment is FLIC's, and its model is used untouched."""

    skeleton, protocol, trained_on = UPPER_BODY, metrics.FLIC, "flic"

    def read(self) -> PoseSet:
        raise PoseboxError(f"Buffy is for evaluation only. Run: make flic-train EXP={self.request.exp}")

    @cached_property
    def model(self) -> Stage:
        return FlicChain(replace(self.request, set=self.trained_on), flic.SOURCE).model

    @cached_property
    def test_set(self) -> tuple[list[Person], np.ndarray, str]:
        data, limit = buffy.read(self.source.require(*self.where(self.source)))[0], self.request.limit
        chosen = sample(list(range(len(data.people))), limit or len(data.people), self.seed)
        return (
            [data.people[i] for i in chosen],
            data.sticks[chosen],
            f"LIMIT={limit}" if limit else data.caveat,
        )

    def errors(self, estimate: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return super().errors(*(sticks.reshape(len(truth), -1, 2) for sticks in (to_sticks(estimate), truth)))

    def score(self, estimate: np.ndarray, truth: np.ndarray) -> Facts:
        return score_sticks(to_sticks(estimate), truth)


class OwnChain(PoseChain):
    """The labels and the skeleton that the experiment file names."""

    @cached_property
    def skeleton(self) -> Skeleton:
        tree = self.settings.skeleton
        if not tree.limbs or tree.pairs == UNSTATED:
            raise PoseboxError(f"{self.file}: your own set needs skeleton.limbs and skeleton.pairs")
        with reading(self.file, "a skeleton"):
            return Skeleton.grow(tree.limbs, tree.pairs)

    @cached_property
    def protocol(self) -> metrics.Protocol:
        return metrics.Protocol.of(self.skeleton.joints, self.settings.skeleton.limbs)

    def read(self) -> PoseSet:
        data = self.settings.data
        if not (data.train and data.test):
            raise PoseboxError(f"{self.file}: your own set needs the files data.train and data.test")
        files = [Path(data.train), Path(data.test)]
        train, test = (
            own.read(file, Path(data.images or file.parent), self.skeleton.joints) for file in files
        )
        seen = len({person.image for person in train} & {person.image for person in test})
        return PoseSet(train, test, f"{seen} test images are also in the training set" if seen else "")
