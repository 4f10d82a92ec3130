"""What `posebox estimate` makes of one video: tracks that carry their poses, and its overlay."""

from pathlib import Path

import numpy as np

from posebox.apps.poses_of import Poser, Poses
from posebox.errors import PoseboxError
from posebox.formats.video import Frame
from posebox.people.boxes import to_sized
from posebox.people.tracks import Tracks
from posebox.pose.everyone import people_in_boxes
from posebox.pose.people import believed
from posebox.reid.embedder import Embedder
from posebox.reid.following import Follower
from posebox.reid.looking import FrameBoxes
from posebox.report.overlay_videos import write_overlay_video
from posebox.report.overlays import overlay_path


def follow_poses(poser: Poser, name: str, scratch: Path) -> tuple[Poses, Tracks | None]:
    """The entries are left to `Poser.video_entries`. The work so far is kept in `scratch`."""
    model = poser.estimator
    boxes = FrameBoxes(poser.boxes[name] if poser.boxes else model.detector)

    def find(frame: Frame) -> np.ndarray:
        people = people_in_boxes(model.model, frame.pixels, to_sized(boxes(frame)))
        if not poser.boxes:
            people = believed(people, model.threshold)
        return np.reshape([person.as_row() for person in people], (-1, 6 + 3 * len(model.joint_names)))

    embedder = Embedder(engine=model.engine, device=model.device)
    follower = Follower(find, boxes.sure, embedder, poser.rate, boxes.allowed)
    try:
        followed, fault = follower(poser.files[name], scratch)
    except PoseboxError as error:
        return Poses(name, [], [], [str(error)], False), None
    if poser.overlays:
        path = overlay_path(poser.overlays, name)
        write_overlay_video(path, poser.files[name], followed.tracks, poser.rate, model.skeleton)
    return Poses(name, [], [], [fault] if fault else [], poser.overlays is not None), followed.tracks
