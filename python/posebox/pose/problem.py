"""What the decoder's passes are given.

The T x T pairs of types of an edge lie along the last axis of the gains, as lanes: lane T * s + t has type s
at the parent and type t at the child. The processor then takes many pairs in each instruction.
"""

from typing import NamedTuple

import numpy as np


class Problem(NamedTuple):
    """Eq. 3 on one level. Child k has the edges 2k-2, from its parent, and 2k-1, back to it."""

    parents: np.ndarray
    unary: np.ndarray  # parts x rows x columns, already weighted
    idpr: np.ndarray  # edges x T x rows x columns, to be multiplied by
    weights: np.ndarray  # edges, and added to
    priors: np.ndarray  # edges x T
    gain_x: np.ndarray  # (parts - 1) x steps from parent to child x lanes; the middle step is 0
    gain_y: np.ndarray


class End(NamedTuple):
    """One end of an edge of `body`'s tree, held to some cells, with the terms of the edge that leaves it."""

    places: np.ndarray  # cells; the difference of two is a step, counted from the middle of `deformations`
    logits: np.ndarray  # T x cells, whose softmax is Eq. 6
    deformations: np.ndarray  # T x steps
