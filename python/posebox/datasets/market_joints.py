"""Market-1501's crops with the joints that Zhedong Zheng published for them. They are model-labelled."""

from pathlib import Path

import numpy as np

from posebox.datasets import lsp
from posebox.datasets.records import Crop, Person, PoseSet, ReidSet
from posebox.datasets.source import Source
from posebox.errors import PoseboxError
from posebox.formats.matlab import read_matrix

SOURCE = Source(
    title="the joints of Market-1501",
    variable="MARKET_JOINTS",
    page="https://github.com/layumi/market1501_body_point",
    layout="market1501_14point_train.mat and market1501_14point_query.mat",
    marker="market1501_14point_train.mat",
    names=("market1501_body_point",),
)


def _label(path: Path, crops: list[Crop]) -> list[Person]:
    rows = read_matrix(path, "pp").T
    if rows.shape != (len(crops), 2 * len(lsp.FROM_CPM)):
        raise PoseboxError(f"{path}: pp must be {len(crops)} x 28, one row a crop; it is {rows.shape}")
    joints = lsp.to_observer_centric(rows.reshape(len(rows), 2, -1).mT[:, lsp.FROM_CPM] - 1)
    return [Person(crop.image, np.array(pose)) for crop, pose in zip(crops, joints, strict=True)]


def read(root: Path, crops: ReidSet) -> PoseSet:
    """The training crops to learn from, and the queries to measure on."""
    splits = (("train", crops.train), ("query", crops.query))
    train, test = (_label(root / f"market1501_14point_{name}.mat", each) for name, each in splits)
    return PoseSet(train, test, crops.caveat)
