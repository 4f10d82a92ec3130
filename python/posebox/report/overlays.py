"""`posebox estimate`'s work: each photo's poses, written out and drawn over it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from posebox.chunks import Arrays, in_chunks, job
from posebox.engines.launch import rank
from posebox.errors import PoseboxError
from posebox.formats.files import stamps, write_json_list
from posebox.formats.images import as_image, write_image
from posebox.formats.model import digest_model
from posebox.parallel import thread_map
from posebox.pose.coco import write_coco
from posebox.pose.estimator import PoseEstimator
from posebox.pose.predictions import pose_entry
from posebox.report.pictures import draw_overlay

POSES, OVERLAYS = "poses.json", "overlays"
CHUNK = 32


@dataclass
class Tally:
    """What became of the images."""

    poses: int = 0
    nobody: int = 0  # of those, the ones under the model's threshold
    errors: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Estimation:
    """With `boxes`, only the images that have some are looked at."""

    estimator: PoseEstimator
    images: Mapping[str, Path]
    folder: Path
    boxes: Mapping[str, list[list[float]]] | None = None
    overlays: bool = True

    def _one(self, name: str) -> str:
        """An image's entries and errors, as JSON. A bad image or box costs only itself."""
        model, entries, errors, drawn = self.estimator, [], [], []
        try:
            image = as_image(self.images[name])
        except PoseboxError as error:
            return json.dumps([[], [str(error)]])
        for box in self.boxes[name] if self.boxes else [[]]:
            try:
                focus = model.focus_on(box, image) if box else None
            except PoseboxError as error:
                errors.append(f"{self.images[name]}: {error}")
                continue
            pose = model.estimate(image, focus)
            entries.append(pose_entry(name, box or None, model.joint_names, pose, model.threshold))
            drawn += [pose.keypoints] * entries[-1]["found"]
        if self.overlays:
            write_image(self.folder / OVERLAYS / f"{name}.jpg", draw_overlay(image, drawn, model.skeleton))
        return json.dumps([entries, errors])

    def _work(self, names: Sequence[str]) -> Arrays:
        return {"images": [*thread_map(self._one, names)]}

    def run(self, coco: bool = False) -> Tally:
        """Write poses.json and the overlays. If it is stopped, the same call carries on."""
        names = [name for name in self.images if not self.boxes or name in self.boxes]
        model = [digest_model(self.estimator.folder), self.estimator.engine]
        inputs = [model, names, stamps(self.images[name] for name in names), self.boxes, self.overlays]

        def entries(tally: Tally, pieces: Iterator[Arrays]) -> Iterator[dict[str, Any]]:
            for piece in pieces:
                for found, errors in map(json.loads, piece["images"]):
                    tally.errors += errors
                    tally.poses += len(found)
                    tally.nobody += sum(not entry["found"] for entry in found)
                    yield from found

        with job(self.folder / POSES, inputs) as scratch:
            pieces, tally = partial(in_chunks, scratch, "photos", names, self._work, CHUNK), Tally()
            found = pieces()
            if not rank():
                write_json_list(self.folder / POSES, entries(tally, found))
            if coco and not rank():
                write_coco(self.folder, list(self.images), entries(Tally(), pieces()))
        return tally
