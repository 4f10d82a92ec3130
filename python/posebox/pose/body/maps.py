"""From the net's three heads to the decoder's terms, and from its cells to joints between cells."""

from typing import NamedTuple, Self

import numpy as np

from posebox.pose.body.decoder import ABSENT, BodyGraph, Terms
from posebox.pose.body.tree import TREE

ABSENT_HEAD = "absent"
LEAST_ABSENCE = 0.01  # the net is never taken to be surer than this that a joint is there
_PULL = 0.035  # as a share of the crop: the reach of the window in which a joint settles on its peak
_NEAR = 0.07  # a confidence is the probability that a joint lies within this share of the crop, each way


class BodyMaps(NamedTuple):
    """One person's."""

    fine: np.ndarray  # parts x rows x columns: the probability that each part is in each of its head's cells
    terms: Terms  # on the coarser grid of the types

    @classmethod
    def of(cls, parts: np.ndarray, absent: np.ndarray, types: np.ndarray) -> Self:
        """From one row of each head."""
        highest = np.maximum(parts.max((1, 2)), absent)
        fine = np.exp(np.maximum(parts - highest[:, None, None], -40))
        absence = np.exp(absent - highest)
        totals = fine.sum((1, 2)) + absence
        fine /= totals[:, None, None]
        side = types.shape[-1]
        blocks = np.repeat(np.eye(side, dtype=np.float32), len(fine[0]) // side, axis=1)
        unary = np.log(blocks @ fine @ blocks.T).reshape(len(fine), -1)
        absence = np.log(np.maximum(absence / totals, LEAST_ABSENCE))
        return cls(fine, Terms(unary, absence, types.reshape(-1, len(TREE.edges), side * side)))

    def unary_cells(self) -> np.ndarray:
        """Each part's state with no graph: absent if that is likelier than not, and else its best cell."""
        return np.where(self.terms.absence > np.log(0.5), ABSENT, self.terms.unary.argmax(1))

    def _mass(self, weights: np.ndarray) -> np.ndarray:
        """parts x (x, y) x cells: the probability under a window, along each axis. So is the window."""
        across, down = weights[:, 0], weights[:, 1]
        by_column = (down[:, None] @ self.fine)[:, 0] * across
        by_row = (self.fine @ across[:, :, None])[:, :, 0] * down
        return np.stack([by_column, by_row], axis=1)

    def keypoints(self, graph: BodyGraph | None) -> np.ndarray:
        """joints x (x, y, confidence), with x and y as shares of the crop.

        An absent joint has a confidence of 0, and lies where it would most likely be if it were there.
        """
        cells = graph.decode(self.terms)[1] if graph else self.unary_cells()
        is_there = cells != ABSENT
        side = round(self.terms.unary.shape[1] ** 0.5)
        rows, columns = np.divmod(np.where(is_there, cells, self.terms.unary.argmax(1)), side)
        points = ((np.column_stack([columns, rows]) + 0.5) / side).astype(np.float32)
        centres = (np.arange(len(self.fine[0]), dtype=np.float32) + 0.5) / len(self.fine[0])
        for _ in range(3):
            exponents = np.square(centres - points[:, :, None]) / (2 * _PULL**2)
            mass = self._mass(np.exp(-np.minimum(exponents, 20)))
            points = mass @ centres / mass.sum(2)
        near = (np.abs(centres - points[:, :, None]) <= _NEAR).astype(np.float32)
        confidences = self._mass(near)[:, 0].sum(1).clip(0, 1) * is_there
        return np.column_stack([points, confidences]).astype(float)[TREE.joint_parts]
