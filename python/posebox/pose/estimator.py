"""From an image to its best pose, over a pyramid."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import count, islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from posebox.errors import reading
from posebox.formats import model as model_files
from posebox.formats.images import ImageLike, as_image, rescale, scale_points
from posebox.formats.netspec import Transform
from posebox.formats.prototxt import read_prototxt
from posebox.formats.weights import read_weights
from posebox.parallel import thread_map
from posebox.pose.decoder import Decoder
from posebox.pose.graph import Graph
from posebox.pose.score_maps import PartScorer
from posebox.pose.settings import Search
from posebox.pose.skeleton import Skeleton
from posebox.settings import load_settings


class Pose(NamedTuple):
    """One person, in 0-based pixels of the image given."""

    keypoints: np.ndarray  # joints x (x, y, confidence); the confidence is p(c = joint | patch) of Eq. 5
    score: float  # F of Eq. 3


def pyramid(search: Search, short_side: int, patch_side: int) -> list[float]:
    """The factors that an image is resized by: at least one, and none that leaves less than a patch."""
    scales = (search.first_scale * 2 ** (-level / search.levels_per_octave) for level in count())
    fitting = takewhile(lambda scale: scale * short_side >= patch_side, scales)
    return list(islice(fitting, search.levels or None)) or [search.first_scale]


def describe(graph: Graph, transform: Transform, search: Search, person_height: float) -> dict[str, Any]:
    """The part of a model's record that PoseEstimator reads."""
    return {
        "transform": asdict(transform),
        "search": asdict(search),
        "person_height": person_height,
        "skeleton": asdict(graph.skeleton),
        "centres": graph.centres.tolist(),
        "weights": graph.weights.tolist(),
    }


class PoseEstimator:
    """Finds one person's joints in each image. Images are paths, or height x width x 3 BGR uint8 arrays."""

    def __init__(self, model: str | Path, engine: str = "torch") -> None:
        folder, record = model_files.find_model(Path(model), "pose")
        with reading(folder / model_files.RECORD, "a pose model", KeyError, TypeError):
            tree = record["skeleton"]
            skeleton = Skeleton(
                tuple(tree["joints"]), tuple(map(tuple, tree["parts"])), tuple(tree["parents"])
            )
            graph = Graph(skeleton, np.array(record["centres"]), np.array(record["weights"]))
            self.decoder = Decoder(graph)
            self.search = load_settings(Search, record["search"], folder)
            self.person_height: float = record["person_height"]  # of an upright person, in the net's pixels
            transform = Transform(**record["transform"])
        self.skeleton, self.joint_names = skeleton, skeleton.joints
        self.scorer = PartScorer(
            read_prototxt(folder / model_files.NET),
            read_weights(folder / model_files.WEIGHTS),
            transform,
            skeleton,
            graph.centres.shape[1],
            engine,
            self.search.windowed,
        )

    def estimate(self, image: ImageLike, scales: Sequence[float] | None = None) -> Pose:
        """The best pose over the model's pyramid, or over the given factors."""
        pixels, best = as_image(image), None
        for scale in scales or pyramid(self.search, min(pixels.shape[:2]), self.scorer.patch.side):
            level, factors = rescale(pixels, scale)
            maps = self.scorer(level)
            subtree = self.decoder.subtree_scores(maps)
            if best is None or subtree[0].max() > best[0]:
                best = float(subtree[0].max()), maps, subtree, factors
        assert best is not None
        score, maps, subtree, factors = best
        parts = self.skeleton.joint_parts
        cells = self.decoder.backtrack(maps, subtree, int(subtree[0].argmax())).cells[parts]
        confidence = np.exp(np.minimum(maps.unary[parts, cells[:, 1], cells[:, 0]], 0))
        return Pose(
            np.column_stack([scale_points(self.scorer.to_pixels(cells), 1 / factors), confidence]), score
        )

    def estimate_all(self, images: Iterable[ImageLike]) -> Iterator[Pose]:
        """The pose of each image in turn; one image is decoded while the net runs on the next."""
        return thread_map(self.estimate, images)

    def __call__(self, images: Iterable[ImageLike]) -> np.ndarray:
        """The keypoints of several images: N x joints x (x, y, confidence)."""
        keypoints = [pose.keypoints for pose in self.estimate_all(images)]
        return np.array(keypoints).reshape(-1, len(self.joint_names), 3)
