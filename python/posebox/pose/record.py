"""A pose model's model.json."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from msgspec import Struct

from posebox.errors import reading
from posebox.formats import model as model_files
from posebox.formats.images import Size
from posebox.formats.netspec import Transform
from posebox.pose.graph import Graph
from posebox.pose.settings import Search
from posebox.pose.skeleton import Skeleton
from posebox.settings import at_least, between, load_settings


class Thresholds(Struct, frozen=True, omit_defaults=True):
    """Two marks on a pose's score. Until they are measured, every pose is found and none is sure."""

    found: float = -math.inf  # the score that 95% of validation people reach; below it is probably nobody
    sure: float = math.inf  # the score that 85% of them reach; a pose with it ends the search

    @classmethod
    def of(cls, scores: Sequence[float]) -> Self:
        """From the scores of validation people."""
        found, sure = np.percentile(scores, [5, 15]).round(4).tolist()
        return cls(found, sure)


class PoseRecord(Struct, frozen=True, kw_only=True, tag_field="task", tag="pose"):
    """All of a pose model but its net and the net's weights."""

    transform: Transform
    search: Search
    person_height: Annotated[float, between(8, 4096)]  # of an upright person, in the net's pixels
    focus_length: Annotated[float, at_least(0)]  # the usual Focus.length in those; 0 if its set has none
    frame: Size | None = None  # the width and height that a model for tight boxes stretches each to
    skeleton: Skeleton
    centres: list[list[tuple[float, float]]]  # edges x T: each type's mean relative position, in cells
    weights: list[float]  # the graphical model's
    losses: dict[str, Any] = {}
    training: dict[str, Any] = {}
    thresholds: Thresholds = Thresholds()

    @classmethod
    def of(
        cls,
        graph: Graph,
        transform: Transform,
        search: Search,
        height: float,
        focus: float,
        frame: Size | None = None,
    ) -> Self:
        """The record of a model that has just been fitted."""
        return cls(
            transform=transform,
            search=search,
            person_height=round(float(height), 1),
            focus_length=round(float(focus), 1),
            frame=frame,
            skeleton=graph.skeleton,
            centres=graph.centres.tolist(),
            weights=graph.weights.tolist(),
        )

    def graph(self) -> Graph:
        """The graphical model."""
        return Graph(self.skeleton, np.array(self.centres), np.array(self.weights))


def _check_graph(record: PoseRecord) -> None:
    """The compiled decoder trusts these sizes, and a model may be a stranger's."""
    skeleton = record.skeleton
    parents = skeleton.parents
    is_tree = parents[:1] == (-1,) and all(0 <= parents[child] < child for child in range(1, len(parents)))
    if not is_tree or len(parents) != len(skeleton.parts) or len(parents) < 2:
        raise ValueError("its skeleton is not a tree of its parts")
    if not all((joint, joint, 0) in skeleton.parts for joint in skeleton.joints):
        raise ValueError("one of its skeleton's joints is not among the parts")
    type_counts = {len(types) for types in record.centres}
    if len(record.centres) != len(skeleton.edges) or len(type_counts) != 1 or 0 in type_counts:
        raise ValueError("its centres do not fit its skeleton")
    if len(record.weights) != len(Graph.starting(skeleton, np.array(record.centres)).weights):
        raise ValueError("its weights do not fit its skeleton")


def read_pose_model(path: Path) -> tuple[Path, PoseRecord]:
    """The folder and record of a pose model, given as `find_model` takes it."""
    folder, table = model_files.find_model(path, "pose")
    file = folder / model_files.RECORD
    record = load_settings(PoseRecord, table, file, "field")
    with reading(file, "a pose model"):
        _check_graph(record)
    return folder, record
