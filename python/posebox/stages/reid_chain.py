"""The second half of the re-identification chain: the model's folder, its descriptors and their scores."""

from functools import cached_property
from pathlib import Path

import numpy as np

from posebox.formats import model as model_files
from posebox.formats import netspec
from posebox.formats.files import digest
from posebox.formats.images import read_image, write_image
from posebox.formats.prototxt import dump
from posebox.progress import track
from posebox.reid import embedder, metrics
from posebox.reid.features import read_pair, score_pair, write_features
from posebox.report.pictures import draw_rank_list, sheet
from posebox.stages.reid_training import ReidTraining
from posebox.stages.stage import Facts, Stage

SHOWN_QUERIES, SHOWN_RANKS = 12, 10


class ReidChain(ReidTraining):
    """... -> net -> model, and test_poses; both -> features -> eval"""

    def _batch_norm_mode(self) -> str:
        layers = netspec.layers_of(self.recipe.train, "BatchNorm")
        frozen = {layer.child("batch_norm_param").get("use_global_stats", False) for layer in layers}
        return " and ".join(sorted("frozen" if each else "batch statistics" for each in frozen)) or "none"

    def _pack(self, folder: Path) -> Facts:
        for file in model_files.files(self.pose_model):
            model_files.link_or_copy(file, folder / embedder.POSE_MODEL / file.name)
        record = embedder.describe(
            self.maker, self.transform, self.settings.poses.fill, self.settings.descriptors
        )
        epochs = round(self.recipe.iterations * self.recipe.batch / len(self.data.train), 2)
        poses = model_files.find_model(self.pose_model, "pose")[1].get("training", {})
        self.pack(
            folder,
            self.deploy,
            self.data.caveat,
            record,
            epochs=epochs,
            batch_norm=self._batch_norm_mode(),
            pose_model={name: poses.get(name) for name in ("experiment", "iterations", "caveat")},
        )
        return {}

    @cached_property
    def model(self) -> Stage:
        deploy = digest(dump(self.deploy, canonical=True))
        return self.stage("model", self._pack, self.net, deploy=deploy, descriptors=self.settings.descriptors)

    @cached_property
    def test_poses(self) -> Stage:
        """The joints of the queries and the gallery, from the pose model that the net was trained with."""
        crops = self.data.query + self.data.gallery
        if not self.request.model:
            return self.poses("test_poses", crops, self.pose_model, self.settings.poses.fill)
        folder, record = model_files.find_model(self.request.model, self.task)
        return self.poses("test_poses", crops, folder / embedder.POSE_MODEL, tuple(record["fill"]))

    def _extract(self, folder: Path) -> Facts:
        model = embedder.Embedder(self.scored[0], self.engine)
        fingerprint = model_files.digest_model(model.folder)
        keypoints = np.split(np.load(self.test_poses.folder / "keypoints.npy"), [len(self.data.query)])
        for split, poses in zip(("query", "gallery"), keypoints, strict=True):
            images = [crop.image for crop in getattr(self.data, split)]
            batches = list(track(model.batches(images, poses), split, -(-len(images) // embedder.BATCH)))
            for name in model.descriptors:
                features = np.concatenate([batch.pop(name) for batch in batches])
                names = [image.name for image in images]
                write_features(folder / f"{split}-{name}.h5", names, features, f"{fingerprint}/{name}")
        return {"descriptors": model.descriptors}

    @cached_property
    def features(self) -> Stage:
        """One features file for each split and descriptor."""
        _, model, reads = self.scored
        return self.stage("features", self._extract, *reads, self.test_poses, model=model, engine=self.engine)

    def _draw_rank_lists(self, query: metrics.Labelled, gallery: metrics.Labelled) -> np.ndarray:
        shown = np.unique(np.linspace(0, len(query.features) - 1, SHOWN_QUERIES).astype(int))
        rows = []
        for index, distances in zip(
            shown, metrics.distance_rows(query.features[shown], gallery.features), strict=True
        ):
            good, junk = metrics.good_and_junk(query.identities[index], query.cameras[index], gallery)
            order = np.argsort(distances, kind="stable")
            top = order[~junk[order]][:SHOWN_RANKS]
            found = [read_image(self.data.gallery[i].image) for i in top]
            rows.append(draw_rank_list(read_image(self.data.query[index].image), found, good[top]))
        return sheet(rows, columns=2)

    def _score(self, folder: Path) -> Facts:
        scores: Facts = {}
        for name in self.features.facts["descriptors"]:
            files = [self.features.folder / f"{split}-{name}.h5" for split in ("query", "gallery")]
            query, gallery = read_pair(files[0], files[1])
            if not scores:
                write_image(folder / "rank_lists.png", self._draw_rank_lists(query, gallery))
            scores[name] = {"width": query.features.shape[1], **score_pair(query, gallery, files[0])}
        counts = {"queries": len(self.data.query), "gallery": len(self.data.gallery)}
        self.write_result(folder, self.data.caveat, self.test_poses, self.features, **counts, scores=scores)
        return {}

    @cached_property
    def eval(self) -> Stage:
        return self.stage("eval", self._score, self.features)
