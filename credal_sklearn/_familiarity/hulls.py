"""The distance from a row to the nearest blend of similar rows of one class.

This is the local hyperplane distance of Vincent and Bengio (2001). Blends fill the gaps
between the few rows that are stored. Keeping to one class leaves the gaps between the
classes open, which is where the rows of a new class tend to fall.
"""

from typing import TypedDict

import numpy as np

from .._numeric.arrays import blocks, dot
from .._ridge import times
from .._typing import Floats, Ints
from .reading import Rows
from .space import Space, fit_space, place

_N_LANDMARKS = 3000
_N_NEIGHBORS = 50
_N_CLASSES = 3  # Only those with the nearest rows are tried.
_PENALTY = 0.05
_TINY = 1e-12  # All smaller distances are ties.


class Hulls(TypedDict):
    """Training rows, class by class."""

    space: Space
    landmarks: Floats  # (L, d)
    squares: Floats  # (L,): their squared lengths
    bounds: Ints  # (K + 1,): where each class starts, and the last one ends


def choose_landmarks(truth: Ints) -> Ints:
    """The first rows of each class, taken in turns so that a rare class keeps all."""
    by_class, counts = np.argsort(truth, kind="stable"), np.bincount(truth)
    turns = np.arange(len(truth)) - np.repeat(counts.cumsum() - counts, counts)
    return by_class[np.sort(np.argsort(turns, kind="stable")[:_N_LANDMARKS])]


def fit_hulls(rows: Rows, truth: Ints) -> Hulls:
    """Keep some of the rows, which must come in a random order."""
    chosen = choose_landmarks(truth)
    rows, starts = rows.take(chosen), np.unique(truth[chosen], return_index=True)[1]
    space = fit_space(rows)
    landmarks = place(space, rows)
    return Hulls(
        space=space,
        landmarks=landmarks,
        squares=dot(landmarks, landmarks),
        bounds=np.append(starts, len(chosen)),
    )


def hull_distances(hulls: Hulls, rows: Rows) -> Floats:
    """The squared distance from the nearest class, over the fourth root of the next's.

    A row that is far from its class, but much farther from the others, is less strange.
    """
    points = place(hulls["space"], rows)
    distances = np.empty(len(points))
    # Long blocks keep down the turns of the loop over classes.
    for block in blocks(len(points), 256):
        distances[block] = _nearest_hull(hulls, points[block])
    return distances


def blend_distances(offsets: Floats) -> Floats:
    """The least squared length of a weighted mean of each row's (k, d) offsets.

    The weights sum to 1 and may be negative. Their squares cost a share of the mean
    squared offset, so that a blend cannot reach far.
    """
    gram = (offsets @ offsets.transpose(0, 2, 1)).astype(float)
    diagonal = np.einsum("nkk->nk", gram)
    diagonal += _PENALTY * diagonal.mean(axis=1, keepdims=True) + _TINY
    return 1 / np.linalg.solve(gram, np.ones((*diagonal.shape, 1))).sum(axis=(1, 2))


def _nearest_hull(hulls: Hulls, points: Floats) -> Floats:
    landmarks, bounds = hulls["landmarks"], hulls["bounds"]
    # Squared distances, but for a term that is the same all along a row.
    remoteness = times(-2 * points, landmarks.T)
    remoteness += hulls["squares"]
    by_class = np.minimum.reduceat(remoteness, bounds[:-1], axis=1)
    tried = np.argsort(by_class, axis=1, kind="stable")[:, :_N_CLASSES]
    distances = np.empty(tried.shape)
    for k in np.unique(tried):
        (rows, turns), own = np.nonzero(tried == k), slice(*bounds[k : k + 2])
        count = min(_N_NEIGHBORS, own.stop - own.start)
        nearest = np.argpartition(remoteness[rows, own], count - 1, axis=1)[:, :count]
        offsets = landmarks[own][nearest] - points[rows, None]
        distances[rows, turns] = blend_distances(offsets)
    least_two = np.sort(distances, axis=1)[:, :2].clip(_TINY)
    return least_two[:, 0] / np.sqrt(np.sqrt(least_two[:, -1]))
