"""The model.json of a model like `body`."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Struct

from posebox.errors import PoseboxError
from posebox.formats import model as model_files
from posebox.formats.netspec import Transform
from posebox.pose.body.decoder import BodyGraph
from posebox.pose.body.tree import TREE
from posebox.settings import at_least, between, load_settings

TASK = "body"
NotNegative = Annotated[float, at_least(0)]


class Balance(Struct, frozen=True):
    """The graph's four weights, beside unary terms of weight 1."""

    idpr: NotNegative = 0.3
    stiffness: NotNegative = 0.2  # at 1, a spring's term is the log-density of its type's Gaussian
    absence: Annotated[float, between(-100, 100)] = -3.5
    gap: NotNegative = 2


class BodyRecord(Struct, frozen=True, kw_only=True, tag_field="task", tag=TASK):
    """All of the model but its net and the net's weights."""

    transform: Transform
    # edges x T x (x, y): each type's mean relative position and its standard deviation, as shares of the crop
    centres: list[list[tuple[float, float]]]
    spreads: list[list[tuple[NotNegative, NotNegative]]]
    balance: Balance = Balance()
    threshold: float = 0  # a pose that scores less is probably of nobody
    validation: dict[str, float] = {}  # its scores on held-out training photos
    losses: dict[str, Any] = {}
    training: dict[str, Any] = {}

    def graph(self, side: int) -> BodyGraph:
        """The graphical model, on a grid of so many cells each way."""
        # Rounding both ends of an edge to their cells adds a sixth of a cell to its variance.
        variances = np.square(np.multiply(self.spreads, side)) + 1 / 6
        balance = self.balance
        springs = balance.stiffness / (2 * variances)
        centres = np.multiply(self.centres, side)
        return BodyGraph(TREE, side, centres, springs, balance.idpr, balance.absence, balance.gap)


def read_body_model(path: Path) -> tuple[Path, BodyRecord]:
    """The folder and record of such a model, given as `find_model` takes it."""
    folder, table = model_files.find_model(path, TASK)
    file = folder / model_files.RECORD
    record = load_settings(BodyRecord, table, file, "field")
    counts = {len(types) for types in (*record.centres, *record.spreads)}
    if not len(record.centres) == len(record.spreads) == len(TREE.edges) or len(counts) != 1 or 0 in counts:
        raise PoseboxError(
            f"{file}: its centres and spreads do not fit the {len(TREE.edges)} edges of its tree"
        )
    return folder, record
