"""What differs from one re-identification set's chain to the next."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from posebox.datasets import market, own_crops, viper
from posebox.datasets.cuhk03 import Cuhk03
from posebox.datasets.records import ReidSet, sample
from posebox.datasets.source import Source
from posebox.errors import PoseboxError
from posebox.formats.files import digest_files
from posebox.formats.images import read_image
from posebox.formats.model import find_model
from posebox.parallel import thread_map
from posebox.pipeline.reid_chain import Ranks, ReidChain
from posebox.pipeline.request import Request
from posebox.pipeline.stage import Facts, Stage
from posebox.progress import track
from posebox.reid import protocols
from posebox.reid.features import features_of
from posebox.reid.lomo import lomo
from posebox.reid.metric_learning import xqda
from posebox.reid.metrics import Labelled
from posebox.reid.mirror import chi_square_kernel, mirror_mfa


class OwnReidChain(ReidChain):
    """The crops that CROPS names."""

    def read(self) -> ReidSet:
        if not (path := self.request.paths.get(self.source.variable)):
            raise PoseboxError(
                "set CROPS to a folder with a folder for each person, or a CSV of path, person, camera"
            )
        return own_crops.read(path, self.settings.split.held_out)


class Cuhk03Chain(ReidChain):
    """Each split of the classic protocol is a chain of its own. The first one's eval scores them all."""

    def __init__(self, request: Request, source: Source, split: int = 1) -> None:
        super().__init__(request, source)
        self.split, self.classic = split, self.settings.split.protocol == "classic"
        if split > 1:
            self.home /= f"split-{split}"
        if request.splits > 1 and not self.classic:
            raise PoseboxError(f"{self.file}: the 767/700 protocol has one split; leave SPLITS out")

    @cached_property
    def whole(self) -> Cuhk03:
        """Every crop."""
        where = self.where(self.source)
        return Cuhk03.read(self.source.require(*where), self.settings.split.boxes, where[2])

    @property
    def people(self) -> str:
        return f"CUHK03's split {self.split}" if self.classic else "CUHK03's 767"

    def read(self) -> ReidSet:
        seen = find_model(self.request.model, self.task)[1].get("training", {}) if self.request.model else {}
        if seen.get("people") not in (None, "", self.people):
            raise PoseboxError(
                f"{self.request.model}: it was trained on {seen['people']}, "
                f"so it has seen the test people of {self.people}. "
                "Each split needs its own model: give EXP, and not MODEL"
            )
        return self.whole.classic(self.split) if self.classic else self.whole.newer()

    @cached_property
    def splits(self) -> list["Cuhk03Chain"]:
        """This chain, and those of the later splits."""
        later = [Cuhk03Chain(self.request, self.source, n) for n in range(2, self.request.splits + 1)]
        for chain in later:
            chain.whole = self.whole
        return [self, *later]

    def goals(self, name: str) -> list[Stage]:
        return [getattr(chain, name) for chain in ([self] if name in ("eval", "ablations") else self.splits)]

    def rank(
        self, query: Labelled, gallery: Labelled, rows: Iterable[np.ndarray] | None = None
    ) -> list[np.ndarray]:
        every = super().rank if not self.classic else protocols.single_shot_ranks
        return every(query, gallery, rows)

    def _score_splits(self, folder: Path) -> Facts:
        found = [chain.ranks() for chain in self.splits]
        ranks = {row: [each for split, _ in found for each in split[row]] for row in found[0][0]}
        how = f"single shot, {len(found)} of 20 splits" if self.classic else "767/700"
        return self.score(folder, ranks, found[0][1], protocol=f"{self.settings.split.boxes}, {how}")

    @cached_property
    def eval(self) -> Stage:
        reads = tuple(stage for chain in self.splits for stage in chain.scoring[0])
        inputs = self.scoring[1] | {"reads": [stage.key for stage in reads], "classic": self.classic}
        return Stage("eval", inputs, reads, self._score_splits, self.home)


class ViperChain(ReidChain):
    """VIPeR trains no net: an experiment is Market-1501's, and only the metric is learnt here."""

    trained_on = "market"

    @cached_property
    def data(self) -> ReidSet:
        data, limit = viper.read(self.source.require(*self.where(self.source))), self.request.limit
        if not limit:
            return data
        query, gallery = (sample(each, max(8, limit), self.seed) for each in (data.query, data.gallery))
        return ReidSet([], query, gallery, f"LIMIT={limit}")

    @cached_property
    def model(self) -> Stage:
        return ReidChain(replace(self.request, set=self.trained_on), market.SOURCE).model

    def _rank(self, learn: protocols.Learner) -> list[np.ndarray]:
        return protocols.viper_ranks(learn, len(self.data.query))

    def _mirror(self, *kernels: np.ndarray) -> list[np.ndarray]:
        """Descriptors are fused by concatenation, which adds their kernels."""
        people, kernel = len(self.data.query), np.mean(kernels, 0)
        in_second = np.arange(2 * people) >= people
        return self._rank(
            lambda train: mirror_mfa(kernel, in_second, np.r_[train, train + people], np.tile(train, 2))
        )

    def ranks(self) -> tuple[Ranks, dict[str, int]]:
        images = [crop.image for crop in self.data.query + self.data.gallery]
        others = {path.name: features_of(path, images) for path in self.request.fuse}
        blobs = self.features.facts["descriptors"]
        own = {blob: np.vstack([split.features for split in self.pair(blob)]) for blob in blobs}
        ranks = {blob: self._rank(partial(lambda rows, _: rows, features)) for blob, features in own.items()}
        handmade = np.array(
            [*track(thread_map(lambda path: lomo(read_image(path)), images), "LOMO", len(images))]
        )
        kernel, lomo_kernel, *more = thread_map(
            chi_square_kernel, [own[blobs[0]], handmade, *others.values()]
        )
        first, second = np.split(handmade, 2)
        ranks |= {
            f"{blobs[0]}, Mirror and MFA": self._mirror(kernel),
            f"{blobs[0]} + LOMO, Mirror and MFA": self._mirror(kernel, lomo_kernel),
            "LOMO alone, Mirror and MFA": self._mirror(lomo_kernel),
            "LOMO alone, XQDA": self._rank(
                lambda train: handmade @ xqda(first[train], second[train]).astype("f4")
            ),
        }
        if others:
            ranks[f"{' + '.join([blobs[0], 'LOMO', *others])}, Mirror and MFA"] = self._mirror(
                kernel, lomo_kernel, *more
            )
        return ranks, {blob: features.shape[1] for blob, features in own.items()}

    @cached_property
    def eval(self) -> Stage:
        def build(folder: Path) -> Facts:
            return self.score(folder, *self.ranks(), protocol=f"{protocols.VIPER_SPLITS} splits")

        return self.stage("eval", build, self.features, fused=digest_files(self.request.fuse))
