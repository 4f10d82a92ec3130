"""What `posebox estimate` makes of one file: its entries of poses.json, and a photo's overlay."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from posebox.apps.estimator import PoseEstimator
from posebox.errors import PoseboxError
from posebox.formats.boxes import GivenBox, require_in_image
from posebox.formats.images import as_image
from posebox.people.tracks import Tracks
from posebox.pose.everyone import people_in_boxes
from posebox.pose.people import FoundPerson
from posebox.pose.predictions import pose_entry
from posebox.report.overlays import draw_people, overlay_path, overlay_scale, write_overlay


class Poses(NamedTuple):
    """What became of one file."""

    name: str
    entries: list[dict[str, Any]]  # of poses.json
    category_ids: list[Any]  # COCO's, one for each entry of a photo
    errors: list[str]
    is_drawn: bool


@dataclass(frozen=True)
class Poser:
    """The files to look at, and how."""

    estimator: PoseEstimator
    files: Mapping[str, Path]
    boxes: Mapping[str, Sequence[GivenBox]]  # empty if people are to be found
    overlays: Path | None
    rate: float

    def _entry(self, name: str, person: FoundPerson) -> dict[str, Any]:
        model = self.estimator
        box = [value if self.boxes else round(value, 2) for value in person.box] or None
        entry = pose_entry(name, box, model.joint_names, (person.keypoints, person.score), model.threshold)
        if box:
            entry["box_score"] = person.box_score and round(person.box_score, 4)
        return entry | {"sides": model.sides, "precision": model.precision}

    def _in_given_boxes(self, name: str, image: np.ndarray, poses: Poses) -> list[FoundPerson]:
        boxes = []
        for given in self.boxes[name]:
            box = given.in_pixels(image.shape[1], image.shape[0])
            try:
                require_in_image(box, image)
            except PoseboxError as error:
                poses.errors.append(f"{self.files[name]}: {error}")
                continue
            boxes.append(box if given.score is None else [*box, given.score])
            poses.category_ids.append(given.category_id)
        return people_in_boxes(self.estimator.model, image, boxes)

    def photo(self, name: str) -> Poses:
        """A bad photo or box costs only itself."""
        model = self.estimator
        try:
            image = as_image(self.files[name])
        except PoseboxError as error:
            return Poses(name, [], [], [str(error)], False)
        poses = Poses(name, [], [], [], self.overlays is not None)
        if self.boxes:
            people = self._in_given_boxes(name, image, poses)
        elif model.finds_everyone:
            people = model.people(image)
            poses.category_ids.extend([1] * len(people))
        else:
            people = [FoundPerson((), None, *model.main_pose(image))]
            poses.category_ids.append(1)
        poses.entries.extend(self._entry(name, person) for person in people)
        if self.overlays:
            found = [person for person in people if person.score >= model.threshold]
            overlay = draw_people(image, found, model.skeleton, overlay_scale(image))
            write_overlay(overlay_path(self.overlays, name), overlay)
        return poses

    def video_entries(self, name: str, tracks: Tracks) -> Iterator[dict[str, Any]]:
        """One for each person in each frame that was looked at."""
        for track, frame, time, row in zip(
            tracks.tracks, tracks.frames, tracks.times, tracks.values, strict=True
        ):
            moment = {"frame": int(frame), "time": float(time), "track": int(track)}
            yield self._entry(name, FoundPerson.of_row(row)) | moment
