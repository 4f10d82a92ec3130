"""A trained model like `body`, from people's boxes to their joints."""

from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path

import numpy as np

from posebox.engines.net import Net
from posebox.engines.runtime import Runtime, choose_runtime
from posebox.errors import PoseboxError
from posebox.formats import model as model_files
from posebox.people.boxes import to_corners
from posebox.pose.body.framing import Framing
from posebox.pose.body.maps import ABSENT_HEAD, BodyMaps
from posebox.pose.body.record import read_body_model
from posebox.pose.body.tree import TREE
from posebox.pose.decoder import NOT_FINITE
from posebox.pose.dense import IMAGE, PARTS, TYPES
from posebox.pose.search import Pose

BATCH = 8
HEADS = (PARTS, ABSENT_HEAD, TYPES)
SCORED_JOINTS = 6  # a pose's score is the mean of its highest confidences, so that a half-seen person is sure


def pose_score(keypoints: np.ndarray) -> float:
    """From 0 for nobody to 1."""
    return float(np.sort(keypoints[:, 2])[-SCORED_JOINTS:].mean())


class BodyFinder:
    """Runs the net once on each person, and decodes its maps."""

    skeleton = TREE
    sides = "person"

    def __init__(
        self,
        model: str | Path,
        engine: str | Runtime | None = None,
        device: str | None = None,
        precision: str | None = None,
    ) -> None:
        self.folder, self.record = read_body_model(Path(model))
        runtime = choose_runtime(self.folder, engine, device, precision)
        self.engine = runtime.engine
        self.precision = runtime.precision
        self.threshold = self.record.threshold
        deploy = model_files.read_net(self.folder)
        self.net = Net(deploy, model_files.weights_file(self.folder), runtime).require_weights()
        shapes = [self.net.blob_shapes.get(name, (0, 0))[1:] for name in (IMAGE, *HEADS)]
        self.side, fine, _, coarse = (shape[-1] for shape in shapes)
        parts = len(TREE.parts)
        types = len(TREE.edges) * len(self.record.centres[0])
        wanted = [(3, self.side, self.side), (parts, fine, fine), (parts,), (types, coarse, coarse)]
        if shapes != wanted or fine % coarse:
            deploy.fail(f"its image and its heads {', '.join(HEADS)} do not fit its model.json")
        self.graph = self.record.graph(coarse)

    def maps(self, crops: Sequence[np.ndarray]) -> list[BodyMaps]:
        """Of a batch of crops."""
        heads = self.net.forward(HEADS, **{IMAGE: self.record.transform(np.array(crops))})
        if not np.isfinite(heads[PARTS].sum() + heads[ABSENT_HEAD].sum()):
            raise PoseboxError(NOT_FINITE)
        return [BodyMaps.of(*row) for row in zip(*heads.values(), strict=True)]

    def look(self, image: np.ndarray, boxes: np.ndarray) -> Iterator[tuple[Framing, BodyMaps]]:
        """The crop of each box of left, top, right and bottom, and what the net makes of it."""
        # The net has learnt from the boxes of what can be seen.
        shown = boxes.clip(0, np.tile(image.shape[1::-1], 2))
        for framings in batched((Framing.of(box, self.side) for box in shown), BATCH):
            yield from zip(framings, self.maps([each.cut(image) for each in framings]), strict=True)

    def __call__(self, image: np.ndarray, boxes: np.ndarray) -> list[Pose]:
        """The pose in each such box."""
        found = (framing.restore(maps.keypoints(self.graph)) for framing, maps in self.look(image, boxes))
        return [Pose(keypoints, pose_score(keypoints)) for keypoints in found]

    def in_boxes(self, image: np.ndarray, boxes: np.ndarray) -> list[Pose]:
        """The same for rows of x, y, width and height."""
        return self(image, to_corners(boxes))
