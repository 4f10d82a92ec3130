"""The loss-augmented S-SVM, which ranks the true pose above the best wrong one in the same photo."""

from dataclasses import replace
from functools import partial

import numpy as np

from posebox.parallel import thread_map
from posebox.pose import ssvm
from posebox.pose.decoder import Decoder
from posebox.pose.graph import START, Graph
from posebox.pose.mining import Examples
from posebox.pose.settings import Ssvm
from posebox.progress import track

# A part's loss rises from 0 to 1 between these distances from its label, in person sizes. Strict PCP allows
# an arm's joints about 0.27.
RIGHT, WRONG = 0.15, 0.35
MARGIN = 2  # the score that a wrong part must cost a pose, in units of log-probability
# How freely the fit takes some of its directions, beside one that changes the weight of one part or edge.
ALL_EDGES = 0.3
LENGTH = 0.2


def directions(start: Graph) -> np.ndarray:
    """The ways in which the fit may change the weights: a column for each, in units of START.

    A few held-out photos cannot settle every weight by itself, so the types of an edge move together. The
    unary weights keep their sum, since multiplying all weights by one number would change no pose.
    """
    parts = len(start.skeleton.parts)
    unary = np.zeros((parts, len(start.weights)))
    for part, vector in enumerate(unary):
        start.split(vector).unary[:] = (np.arange(parts) == part) - 1 / parts

    own = start.split(start.weights / START)
    quadratic = own.deformation[..., 0]
    by_edge = np.zeros((len(start.centres), 3, len(start.weights)))
    for edge, vectors in enumerate(by_edge):
        relation, stiffness, length = map(start.split, vectors)
        relation.idpr[edge] = own.idpr[edge]
        relation.priors[edge] = own.priors[edge]
        stiffness.deformation[edge, ..., 0] = quadratic[edge]
        # A linear weight of -2 q r s moves the rest point of a spring of weight q from r to (1 + s) r.
        length.deformation[edge, ..., 1] = -2 * quadratic[edge] * start.centres[edge] * LENGTH
    return np.concatenate([unary, *by_edge, ALL_EDGES * by_edge.sum(0)]).T


def rival_poses(decoder: Decoder, examples: Examples, view: int) -> tuple[np.ndarray, float]:
    """Phi of a view's true pose minus Phi of its best wrong one, and how much more loss the wrong one has.

    The wrong pose has the highest score plus loss, and the true pose the highest score minus loss. So a joint
    that the net cannot see, whose label no weights could make the best, does not pull at the fit.
    """
    graph = decoder.graph
    maps, cells = examples.person(view)
    maps = graph.select_terms(maps)
    distances = np.nan_to_num(np.hypot(*examples.gaps(maps, cells)))  # a missing label has no loss
    losses = np.clip((distances - RIGHT) / (WRONG - RIGHT), 0, 1)
    bonus = losses * MARGIN * START / graph.split(graph.weights).unary[:, None, None]
    _, true = decoder.decode(maps._replace(unary=maps.unary - bonus))
    _, wrong = decoder.decode(maps._replace(unary=maps.unary + bonus))
    true_loss, wrong_loss = (
        losses[np.arange(len(cells)), *pose.cells.T[::-1]].sum() for pose in (true, wrong)
    )
    return graph.features(maps, true) - graph.features(maps, wrong), wrong_loss - true_loss


def learn_to_rank(start: Graph, examples: Examples, views: np.ndarray, settings: Ssvm) -> Graph:
    """Find the views' rival poses in rounds, each with the weights fitted to all the rounds before it."""
    basis = directions(start)
    floors = start.floors(settings.floor)
    graph = start
    rows = []
    margins = []
    with track(None, "ranking", len(views)) as progress:
        for some in np.array_split(views, min(settings.rounds, len(views))):
            for difference, loss in thread_map(partial(rival_poses, Decoder(graph), examples), some):
                rows.append(difference @ basis)
                margins.append(MARGIN * loss - difference @ start.weights / START)
                progress.update()
            change = basis @ ssvm.fit_margins(np.array(rows), np.array(margins), settings.c)
            graph = replace(start, weights=np.maximum(start.weights + START * change, floors))
    return graph
