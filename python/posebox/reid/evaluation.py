"""How each re-identification benchmark is scored. An evaluator takes features, and runs no model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from posebox.datasets.records import Crop, ReidSet
from posebox.errors import PoseboxError
from posebox.formats.images import read_image
from posebox.parallel import thread_map
from posebox.progress import track
from posebox.reid import protocols
from posebox.reid.features import require_matches
from posebox.reid.lomo import lomo
from posebox.reid.metric_learning import cross_camera_pairs, kissme, xqda
from posebox.reid.metrics import Labelled, rank_queries
from posebox.reid.mirror import chi_square_kernel, mirror_mfa
from posebox.reid.reranking import reranked_rows

Ranks = dict[str, list[np.ndarray]]  # for each row of the table, each query's ranks of its true matches
CUHK03_SPLITS = 20


@dataclass(frozen=True)
class Trial:
    """One model's features of one split of a set, and the further rows that are wanted of them."""

    data: ReidSet
    # By descriptor, the model's own first, and then by the name of a list of crops in `data`.
    features: Mapping[str, Mapping[str, np.ndarray]]
    extras: Sequence[str] = ()
    seed: int = 0
    others: Mapping[str, np.ndarray] = field(default_factory=dict)  # of the queries and gallery, to fuse

    @property
    def descriptor(self) -> str:
        """The model's own."""
        return next(iter(self.features))

    def labelled(self, crops: str, descriptor: str = "") -> Labelled:
        """The features of a list of crops, with their identities and cameras."""
        listed: list[Crop] = getattr(self.data, crops)
        identities, cameras = np.array([(crop.identity, crop.camera) for crop in listed]).T
        return Labelled(self.features[descriptor or self.descriptor][crops], identities, cameras)


class Verdict(NamedTuple):
    """Every row's ranks, and the name of the protocol if the set has several."""

    ranks: Ranks
    protocol: str = ""


def _kissme_projection(trial: Trial) -> np.ndarray:
    train = trial.labelled("train")
    pairs = cross_camera_pairs(train.identities, train.cameras, np.random.default_rng(trial.seed))
    if not all(each.size for each in pairs):
        raise PoseboxError("KISSME needs training people whom two cameras saw")
    return kissme(train.features, *pairs)


def _rank_rows(trial: Trial) -> Ranks:
    def rank(
        query: Labelled, gallery: Labelled, rows: Iterable[np.ndarray] | None = None
    ) -> list[np.ndarray]:
        if trial.data.single_shot:
            return protocols.single_shot_ranks(query, gallery, rows)
        return require_matches(rank_queries(query, gallery, rows), "the test split")

    ranks = {
        name: rank(trial.labelled("query", name), trial.labelled("gallery", name)) for name in trial.features
    }
    query = trial.labelled("query")
    gallery = trial.labelled("gallery")
    unseen = query.cameras == trial.data.unseen_camera
    if trial.data.unseen_camera and unseen.any():
        ranks[f"{trial.descriptor}, unseen camera"] = [*compress(ranks[trial.descriptor], unseen)]
    if "kissme" in trial.extras:
        projection = _kissme_projection(trial)
        projected = [replace(each, features=each.features @ projection) for each in (query, gallery)]
        ranks[f"{trial.descriptor}, KISSME"] = rank(projected[0], projected[1])
    if "multi-query" in trial.extras:
        pooled = protocols.pool_queries(query, trial.labelled("query_boxes"))
        ranks[f"{trial.descriptor}, multi-query"] = rank(pooled, gallery)
    if "re-ranking" in trial.extras:
        rows = reranked_rows(query.features, gallery.features)
        ranks[f"{trial.descriptor}, re-ranked"] = rank(query, gallery, rows)
    return ranks


def evaluate_market(trials: Sequence[Trial]) -> Verdict:
    """Each query against the whole gallery, less its junk."""
    return Verdict(_rank_rows(trials[0]))


def evaluate_cuhk03(trials: Sequence[Trial]) -> Verdict:
    """The queries of every split together, each scored by its own split's model."""
    splits = [_rank_rows(trial) for trial in trials]
    ranks = {row: [query for split in splits for query in split[row]] for row in splits[0]}
    data = trials[0].data
    if not data.single_shot:
        return Verdict(ranks, data.variant)
    return Verdict(ranks, f"{data.variant}, single shot, {len(trials)} of {CUHK03_SPLITS} splits")


def _rank_mirrored(*kernels: np.ndarray) -> list[np.ndarray]:
    """Descriptors are fused by concatenation, which adds their kernels."""
    kernel = np.mean(kernels, 0)
    people = len(kernel) // 2
    in_second = np.arange(len(kernel)) >= people

    def learn(train: np.ndarray) -> np.ndarray:
        return mirror_mfa(kernel, in_second, np.r_[train, train + people], np.tile(train, 2))

    return protocols.viper_ranks(learn, people)


def _rank_unlearnt(features: np.ndarray) -> list[np.ndarray]:
    return protocols.viper_ranks(lambda _: features, len(features) // 2)


def _rank_by_xqda(features: np.ndarray) -> list[np.ndarray]:
    first, second = np.split(features, 2)
    return protocols.viper_ranks(
        lambda train: features @ xqda(first[train], second[train]).astype("f4"), len(first)
    )


def viper_images(data: ReidSet) -> list[Path]:
    """Camera A's and then camera B's, which is the order of a Trial's `others`."""
    return [crop.image for crop in data.query + data.gallery]


def evaluate_viper(trials: Sequence[Trial]) -> Verdict:
    """In each split half the people teach a metric. Query N and gallery crop N must show the same person."""
    trial = trials[0]
    images = viper_images(trial.data)
    own = {name: np.vstack([each["query"], each["gallery"]]) for name, each in trial.features.items()}
    handmade = np.array(
        [*track(thread_map(lambda path: lomo(read_image(path)), images), "LOMO", len(images))]
    )
    kernels = [*thread_map(chi_square_kernel, [own[trial.descriptor], handmade, *trial.others.values()])]
    ranks = {name: _rank_unlearnt(features) for name, features in own.items()}
    ranks[f"{trial.descriptor}, Mirror and MFA"] = _rank_mirrored(kernels[0])
    ranks[f"{trial.descriptor} + LOMO, Mirror and MFA"] = _rank_mirrored(*kernels[:2])
    ranks["LOMO alone, Mirror and MFA"] = _rank_mirrored(kernels[1])
    ranks["LOMO alone, XQDA"] = _rank_by_xqda(handmade)
    if trial.others:
        fused = " + ".join([trial.descriptor, "LOMO", *trial.others])
        ranks[f"{fused}, Mirror and MFA"] = _rank_mirrored(*kernels)
    return Verdict(ranks, f"{protocols.VIPER_SPLITS} splits")


PROTOCOLS: dict[str, Callable[[Sequence[Trial]], Verdict]] = {
    "market": evaluate_market,
    "cuhk03": evaluate_cuhk03,
    "viper": evaluate_viper,
}
