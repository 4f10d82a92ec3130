"""Joining tracklets into tracks, across the times when a person is hidden or out of the frame."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from posebox.people.tracklets import centres_and_heights

MEMORY = 120  # seconds: someone who is away for longer gets a new track
_WINDOW = 30  # seconds of new tracklets that are joined at once
ALIKE = 0.68  # the likeness at which two pieces are one person; strangers have 0, and copies 1
_NEAR_IN_TIME = 4  # seconds within which the place where someone reappears says who they are
_MOTION_WORTH = 0.6  # the likeness that reappearing in just the right place is worth
_JITTER = 0.25  # how far off that place may be, in the person's heights
_DRIFT = 0.35  # and how much further for each second
_HANDOVER = 0.9  # seconds for which one person may have two boxes, as one piece ends and the next begins
_SAME_PLACE = 0.35  # those must be this near, in heights
_FASTEST = 2.5  # heights a second
_USUAL_STRANGERS = 0.15  # the similarity of two people on one camera, until the video shows its own


class Tracklet(NamedTuple):
    """A piece of one person's path."""

    times: np.ndarray
    boxes: np.ndarray  # left, top, right and bottom, at each of those
    feature: np.ndarray  # the mean of the descriptors of its best views
    weight: float  # how good and how many those views are


def _ends(tracklets: Sequence[Tracklet], last: bool) -> tuple[np.ndarray, ...]:
    """The time, centre, height and velocity at one end of each."""
    rows = []
    for each in tracklets:
        end = -1 if last else 0
        near = np.flatnonzero(np.abs(each.times - each.times[end]) <= 1)
        centres, heights = centres_and_heights(each.boxes[near])
        velocity = (centres[-1] - centres[0]) / max(np.ptp(each.times[near]), 0.4)
        rows.append((each.times[end], centres[end], np.median(heights), velocity))
    return tuple(map(np.array, zip(*rows, strict=True)))


def _by_motion(tracklets: Sequence[Tracklet]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pair: whether they are seen at once; whether nobody could move so; and how well they meet."""
    end, left_at, left_height, leaving = _ends(tracklets, last=True)
    start, came_at, came_height, coming = _ends(tracklets, last=False)
    gaps = start - end[:, None]  # from the end of the row's to the start of the column's
    heights = (left_height[:, None] + came_height) / 2
    steps = came_at - left_at[:, None]
    expected = (leaving[:, None] + coming) / 2 * gaps[..., None]
    offsets = np.linalg.norm(steps - expected, axis=2) / heights
    misses = offsets / (_JITTER + _DRIFT * np.abs(gaps))
    growth = np.log(came_height / left_height[:, None]) / (0.25 + 0.1 * np.abs(gaps))
    is_later = (start > start[:, None]) & (end > end[:, None])
    follows = (gaps > 0) | (is_later & (gaps > -_HANDOVER) & (offsets < _SAME_PLACE))
    meets = np.exp(-(misses**2 + growth**2) / 2) * (1 - gaps / _NEAR_IN_TIME).clip(0, 1) * follows
    is_too_far = (gaps > 0) & (np.linalg.norm(steps, axis=2) / heights > 1 + _FASTEST * gaps)
    return ~(follows | follows.T), is_too_far | is_too_far.T, np.maximum(meets, meets.T)


def _likeness(tracklets: Sequence[Tracklet], at_once: np.ndarray) -> np.ndarray:
    """People who are seen at once are strangers, so they show how alike strangers look on this camera."""
    features = np.array([each.feature for each in tracklets], np.float32)
    features /= np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-12)
    similarity = features @ features.T
    strangers = similarity[np.triu(at_once, 1)]
    usual = (strangers.sum() + 5 * _USUAL_STRANGERS) / (len(strangers) + 5)
    return (similarity - usual) / max(1 - usual, 1e-3)


def _join_window(tracklets: Sequence[Tracklet], tracks: np.ndarray, is_old: np.ndarray) -> np.ndarray:
    """Merge the best pair of tracks until none is good enough. Two old tracks are never merged."""
    at_once, is_too_far, meets = _by_motion(tracklets)
    names, members = np.unique(tracks, return_inverse=True)
    belongs = members == np.arange(len(names))[:, None]
    weights = belongs * np.array([max(each.weight, 1e-3) for each in tracklets])
    totals = weights.sum(1)
    sums = weights @ _likeness(tracklets, at_once) @ weights.T
    old = belongs @ is_old
    barred = (belongs @ (at_once | is_too_far) @ belongs.T) | np.outer(old, old)
    bonus = np.zeros(sums.shape)
    np.maximum.at(bonus, np.ix_(members, members), _MOTION_WORTH * meets)
    while True:
        scores = np.where(barred, -np.inf, sums / np.outer(totals, totals) + bonus)
        kept, gone = sorted(np.unravel_index(scores.argmax(), scores.shape))
        if scores[kept, gone] < ALIKE:
            return names[members]
        members[members == gone] = kept
        totals[kept] += totals[gone]
        for table, combine in ((sums, np.add), (bonus, np.maximum), (barred, np.logical_or)):
            table[kept] = table[:, kept] = combine(table[kept], table[gone])
        barred[gone] = barred[:, gone] = True


def join(tracklets: Sequence[Tracklet]) -> np.ndarray:
    """Each tracklet's track, from 1 in the order in which they appear. They must be in that order."""
    starts = np.array([each.times[0] for each in tracklets])
    ends = np.array([each.times[-1] for each in tracklets])
    tracks = np.arange(len(tracklets))
    for window in np.unique(starts // _WINDOW) * _WINDOW:
        chosen = np.flatnonzero((starts < window + _WINDOW) & (ends >= window - MEMORY))
        tracks[chosen] = _join_window(
            [tracklets[index] for index in chosen.tolist()], tracks[chosen], starts[chosen] < window
        )
    return np.unique(tracks, return_inverse=True)[1] + 1
