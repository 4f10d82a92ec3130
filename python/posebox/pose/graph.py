"""The graphical model's weights w, and the features Phi that make Eq. 3 linear in them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from posebox.pose.score_maps import ScoreMaps
from posebox.pose.skeleton import Skeleton

START = 0.01  # the unary weights before the S-SVM


class Configuration(NamedTuple):
    """The paper's (l, t)."""

    cells: np.ndarray  # parts x 2, x then y
    types: np.ndarray  # one for each directed edge


class Terms(NamedTuple):
    """Views of the blocks of w, or of Phi."""

    unary: np.ndarray  # parts
    idpr: np.ndarray  # edges
    deformation: np.ndarray  # edges x T x (x, y) x (quadratic, linear); a cost, so Phi holds -psi
    priors: np.ndarray  # edges x T in the No-IDPRs ablation, and else edges x 0
    bias: np.ndarray  # 1


@dataclass(frozen=True)
class Graph:
    """A tree, the mean relative positions r of its types in cells, and its weights."""

    skeleton: Skeleton
    centres: np.ndarray  # edges x T x 2
    weights: np.ndarray
    has_priors: bool = False  # in place of the IDPR terms

    @classmethod
    def starting(
        cls, skeleton: Skeleton, centres: np.ndarray, idpr: float = 1, stiffness: float = 1
    ) -> "Graph":
        """A graph with weights on all that must be positive, and none on the rest."""
        graph = cls(skeleton, centres, np.zeros(len(skeleton.parts) + len(centres) + 2 * centres.size + 1))
        terms = graph.split(graph.weights)
        terms.unary[:] = START
        terms.idpr[:] = START * idpr
        terms.deformation[..., 0] = START * stiffness
        return graph

    def split(self, vector: np.ndarray) -> Terms:
        """Name the blocks of a vector that is laid out like w."""
        ends = np.cumsum([len(self.skeleton.parts), len(self.centres), 2 * self.centres.size])
        unary, idpr, deformation, priors, bias = np.split(vector, [*ends, -1])
        return Terms(
            unary, idpr, deformation.reshape(*self.centres.shape, 2), priors.reshape(len(idpr), -1), bias
        )

    def select_terms(self, maps: ScoreMaps) -> ScoreMaps:
        """The terms that this graph uses: the maps, with zeros for the IDPR terms if it has priors."""
        if not self.has_priors:
            return maps
        return maps._replace(idpr=np.zeros((*self.centres.shape[:2], *maps.unary.shape[1:]), np.float32))

    def must_be_positive(self) -> np.ndarray:
        """Which weights would otherwise reward an unlikely part, an unlikely type or a long stretch."""
        mask = np.zeros(len(self.weights), bool)
        terms = self.split(mask)
        terms.unary[:] = terms.idpr[:] = terms.deformation[..., 0] = True
        return mask

    def floors(self, share: float) -> np.ndarray:
        """The least that a fit may make each weight: for those that must be positive, a share of it now."""
        return np.where(self.must_be_positive(), share * self.weights, -np.inf)

    def features(self, maps: ScoreMaps, pose: Configuration) -> np.ndarray:
        """Phi(I, l, t), so that Eq. 3 is its product with the weights."""
        phi = np.zeros(len(self.weights))
        terms = self.split(phi)
        x, y = pose.cells.T
        edges = np.arange(len(self.centres))
        origins = self.skeleton.edges[:, 0]
        terms.unary[:] = maps.unary[np.arange(len(x)), y, x]
        terms.idpr[:] = maps.idpr[edges, pose.types, y[origins], x[origins]]
        delta = self.skeleton.offsets(pose.cells) - self.centres[edges, pose.types]
        terms.deformation[edges, pose.types] = -np.stack([delta**2, delta], axis=-1)
        if self.has_priors:
            terms.priors[edges, pose.types] = 1
        terms.bias[:] = 1
        return phi
