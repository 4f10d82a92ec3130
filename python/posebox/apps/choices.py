"""How a user of `embed` or `search` wants people to be found, and their files of boxes and joints."""

import os
from argparse import Namespace
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from posebox.errors import PoseboxError
from posebox.formats.boxes import Boxes, read_boxes
from posebox.formats.folders import has_video_suffix
from posebox.limits import MIN_BOX_SCORE, VIDEO_RATE
from posebox.reid.joint_files import match_joints
from posebox.reid.looking import AUTO, Looking


@dataclass(frozen=True)
class Choices:
    """Each field is the option of its name, and `kind` is --as."""

    kind: str | None = None
    detector: Path | None = None
    boxes: Path | None = None
    categories: Sequence[str] = ()
    min_score: float = MIN_BOX_SCORE
    rate: float = VIDEO_RATE
    # The detector's engine, device and precision.
    runtime: Mapping[str, str | None] = field(default_factory=dict)

    @classmethod
    def of(cls, options: Namespace) -> Self:
        """From a command line."""
        runtime = {name: getattr(options, name) for name in ("engine", "device", "precision")}
        return cls(
            options.kind,
            options.detector,
            options.boxes,
            options.category,
            options.min_score,
            options.rate,
            runtime,
        )

    def looking(self, files: Mapping[str, Path]) -> tuple[Looking, Boxes]:
        """How people are found in some files, and what was read of their boxes."""
        given = Boxes()
        by_path = None
        if self.boxes and files:
            given = read_boxes(self.boxes, files, self.categories, self.min_score)
            by_path = {os.path.realpath(files[name]): boxes for name, boxes in given.by_image.items()}
        return Looking(self.kind or AUTO, by_path, self.rate, self.detector, self.runtime), given


def given_joints(
    path: Path | None, images: Iterable[Path], choices: Choices
) -> tuple[dict[Path, np.ndarray], list[str]]:
    """Each crop's joints from another tool's file, if there is one; and notes on that file."""
    crops = list(dict.fromkeys(images))
    if not path or not crops:
        return {}, []
    if choices.boxes or choices.kind == "scenes" or any(map(has_video_suffix, crops)):
        raise PoseboxError(f"{path}: --joints is for crops, and not for scenes, videos or --boxes")
    poses, notes = match_joints(path, crops)
    return dict(zip(crops, poses, strict=True)), notes
