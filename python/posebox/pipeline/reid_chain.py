"""The second half of the re-identification chain: the model's folder, its descriptors and their scores."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from posebox.chunks import Arrays, in_chunks, joined
from posebox.datasets.records import Crop
from posebox.engines.launch import rank
from posebox.errors import PoseboxError
from posebox.formats import netspec
from posebox.formats.files import digest, read_record
from posebox.formats.images import short_names, write_image
from posebox.formats.model import find_model
from posebox.formats.prototxt import dump
from posebox.pipeline.reid_training import ReidTraining
from posebox.pipeline.stage import Facts, Stage
from posebox.reid import embedder, metric_learning, metrics
from posebox.reid.features import read_features, require_matches, write_features
from posebox.reid.joints import FILE, MODEL, JointSource
from posebox.reid.metrics import Labelled
from posebox.reid.protocols import pool_queries
from posebox.reid.reranking import reranked_rows
from posebox.report.pictures import draw_rank_lists
from posebox.report.results import RESULT

SHOWN = 6  # of the best queries, and of the worst
Ranks = dict[str, list[np.ndarray]]  # for each row of the table, each query's ranks of its true matches


class ReidChain(ReidTraining):
    """... -> net -> model, and test_poses; both -> features -> eval -> ablations"""

    def _batch_norm_mode(self) -> str:
        layers = netspec.layers_of(self.recipe.train, "BatchNorm")
        frozen = {layer.child("batch_norm_param").get("use_global_stats", False) for layer in layers}
        return " and ".join(sorted("frozen" if each else "batch statistics" for each in frozen)) or "none"

    def _pack(self, folder: Path) -> Facts:
        source, settings = self.joint_source, self.settings
        record = embedder.describe(
            self.maker, self.transform, settings.descriptors, settings.relu, settings.flip
        )
        poses = find_model(source.files[0].parent)[1].get("training", {}) if source.kind == MODEL else {}
        self.pack(
            folder,
            self.deploy,
            self.data.caveat,
            record | source.pack(folder),
            epochs=round(self.recipe.iterations * self.recipe.batch / len(self.data.train), 2),
            batch_norm=self._batch_norm_mode(),
            pose_model={name: poses.get(name) for name in ("experiment", "iterations", "caveat")},
            people=self.people,
        )
        return {}

    @property
    def people(self) -> str:
        """Which of the set's people it trains on, where there is a choice."""
        return ""

    @cached_property
    def model(self) -> Stage:
        deploy = digest(dump(self.deploy, canonical=True))
        read_out = {name: getattr(self.settings, name) for name in ("descriptors", "relu", "flip")}
        return self.stage("model", self._pack, self.net, deploy=deploy, read_out=read_out)

    @cached_property
    def scored_joints(self) -> JointSource:
        """The joints come from where the net's did in training."""
        if not self.request.model:
            return self.joint_source
        source = JointSource.packed(*find_model(self.request.model, self.task))
        return self.joint_source if source.kind == FILE == self.joint_source.kind else source

    @cached_property
    def test_poses(self) -> Stage:
        """The joints of the queries and the gallery."""
        return self.poses("test_poses", self.data.query + self.data.gallery, self.scored_joints)

    def extraction(self, name: str, splits: dict[str, list[Crop]], poses: Stage | None = None) -> Stage:
        """The stage that writes a features file for each of some splits, and each descriptor."""
        crops = [crop for each in splits.values() for crop in each]
        joints = poses or self.poses(name.replace("features", "poses"), crops, self.scored_joints)

        def build(folder: Path) -> Facts:
            model, keypoints = (
                embedder.Embedder(self.scored[0], self.engine),
                np.load(joints.folder / "keypoints.npy"),
            )

            def work(rows: Sequence[int]) -> Arrays:
                batches = [*model.batches([crops[i].image for i in rows], keypoints[rows], model.descriptors)]
                return {
                    blob: np.concatenate([batch[blob] for batch in batches]) for blob in model.descriptors
                }

            found, start = joined(in_chunks(folder, "features", range(len(crops)), work)), 0
            for split, each in splits.items() if not rank() else ():
                names, rows = (
                    short_names([crop.image for crop in each]),
                    slice(start, start := start + len(each)),
                )
                for blob, features in found.items():
                    path = folder / f"{split}-{blob.replace('/', '-')}.h5"
                    write_features(path, names, features[rows], model.stamp(blob))
            return {"descriptors": model.descriptors}

        _, model, reads = self.scored
        inputs = {"model": model, "engine": self.engine, "splits": [*map(len, splits.values())]}
        return Stage(name, inputs, (*reads, joints), build, self.home, collective=True)

    @cached_property
    def features(self) -> Stage:
        """Those of the queries and the gallery."""
        return self.extraction(
            "features", {"query": self.data.query, "gallery": self.data.gallery}, self.test_poses
        )

    def labelled(self, stage: Stage, split: str, crops: list[Crop], blob: str = "") -> Labelled:
        """A split's features; by default, the model's own descriptor."""
        path = stage.folder / f"{split}-{(blob or stage.facts['descriptors'][0]).replace('/', '-')}.h5"
        return Labelled(read_features(path)[1], *np.array([(c.identity, c.camera) for c in crops]).T)

    def pair(self, blob: str = "") -> tuple[Labelled, Labelled]:
        """The queries' features and the gallery's."""
        return (
            self.labelled(self.features, "query", self.data.query, blob),
            self.labelled(self.features, "gallery", self.data.gallery, blob),
        )

    def rank(
        self, query: Labelled, gallery: Labelled, rows: Iterable[np.ndarray] | None = None
    ) -> list[np.ndarray]:
        """The set's protocol, on Euclidean distances or on these rows of others."""
        return require_matches(metrics.rank_queries(query, gallery, rows), self.source.title)

    @cached_property
    def extras(self) -> dict[str, Stage | None]:
        """The further rows that were asked for, and the features that each needs."""
        extras: dict[str, Stage | None] = dict.fromkeys(self.wanted_extras)
        if "kissme" in extras:
            extras["kissme"] = self.extraction("train_features", {"train": self.data.train})
        if "multi-query" in extras:
            if not self.data.query_boxes:
                raise PoseboxError(f"{self.source.title}: multi-query needs Market-1501's gt_bbox folder")
            extras["multi-query"] = self.extraction("box_features", {"boxes": self.data.query_boxes})
        return extras

    def _with_kissme(self, stage: Stage, query: Labelled, gallery: Labelled) -> tuple[Labelled, Labelled]:
        train = self.labelled(stage, "train", self.data.train)
        pairs = metric_learning.cross_camera_pairs(
            train.identities, train.cameras, np.random.default_rng(self.seed)
        )
        if not all(each.size for each in pairs):
            raise PoseboxError(f"{self.source.title}: KISSME needs training people whom two cameras saw")
        projection = metric_learning.kissme(train.features, *pairs)
        return replace(query, features=query.features @ projection), replace(
            gallery, features=gallery.features @ projection
        )

    def ranks(self) -> tuple[Ranks, dict[str, int]]:
        """Every row's ranks, and the descriptors' widths."""
        ranks, widths, blobs = {}, {}, self.features.facts["descriptors"]
        for blob in blobs:
            query, gallery = self.pair(blob)
            ranks[blob], widths[blob] = self.rank(query, gallery), query.features.shape[1]
        query, gallery = self.pair()
        if stage := self.extras.get("kissme"):
            ranks[f"{blobs[0]}, KISSME"] = self.rank(*self._with_kissme(stage, query, gallery))
        if stage := self.extras.get("multi-query"):
            boxes = self.labelled(stage, "boxes", self.data.query_boxes)
            ranks[f"{blobs[0]}, multi-query"] = self.rank(pool_queries(query, boxes), gallery)
        if "re-ranking" in self.extras:
            ranks[f"{blobs[0]}, re-ranked"] = self.rank(
                query, gallery, reranked_rows(query.features, gallery.features)
            )
        return ranks, widths

    def _draw(self, folder: Path) -> None:
        query, gallery = self.pair()
        quality = [metrics.average_precisions(each)[0] for each in metrics.rank_queries(query, gallery)]
        order, images = np.argsort(quality, kind="stable"), [crop.image for crop in self.data.gallery]
        for name, rows in (("best", order[::-1]), ("worst", order)):
            rows = rows[np.sort(np.unique(query.identities[rows], return_index=True)[1])][
                :SHOWN
            ]  # one a person
            chosen = Labelled(query.features[rows], query.identities[rows], query.cameras[rows])
            picture = draw_rank_lists([self.data.query[i].image for i in rows], images, chosen, gallery)
            write_image(folder / f"{name}.png", picture)

    def score(self, folder: Path, ranks: Ranks, widths: dict[str, int], **protocol: object) -> Facts:
        """Write the result and its pictures."""
        scores = {row: {"width": widths.get(row), **metrics.score_ranks(each)} for row, each in ranks.items()}
        self._draw(folder)
        self.write_result(
            folder,
            self.data.caveat,
            self.test_poses,
            self.features,
            queries=len(self.data.query),
            gallery=len(self.data.gallery),
            scores=scores,
            cmc={row: metrics.cmc_curve(each) for row, each in ranks.items()},
            **protocol,
        )
        return {}

    @property
    def scoring(self) -> tuple[tuple[Stage, ...], Facts]:
        """The stages that the scores read, and their other inputs."""
        crops = self.data.train * ("kissme" in self.extras) + self.data.query + self.data.gallery
        inputs = {"extras": sorted(self.extras), "labels": digest([(c.identity, c.camera) for c in crops])}
        return (self.features, *filter(None, self.extras.values())), inputs | {"seed": self.seed}

    @cached_property
    def eval(self) -> Stage:
        reads, inputs = self.scoring
        return Stage("eval", inputs, reads, lambda folder: self.score(folder, *self.ranks()), self.home)

    def sibling(self, experiment: str) -> Self:
        """Another experiment's chain, on the same request."""
        return type(self)(replace(self.request, exp=experiment), self.source)

    @cached_property
    def ablations(self) -> Stage:
        """This experiment beside those that it lists."""
        if not self.settings.ablations:
            raise PoseboxError(f"{self.file}: it lists no ablations; light and paper do")
        names = dict.fromkeys((self.request.exp, *self.settings.ablations))
        stages = {name: self.sibling(name).eval for name in names}

        def build(folder: Path) -> Facts:
            runs = {name: read_record(stage.folder / RESULT, "a result") for name, stage in stages.items()}
            self.write_result(folder, self.data.caveat, runs=runs)
            return {}

        return self.stage("ablations", build, *stages.values(), runs={n: s.key for n, s in stages.items()})
