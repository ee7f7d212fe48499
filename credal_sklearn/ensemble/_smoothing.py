"""Laplace's correction for every node of an ensemble's trees, from the roots down."""

from itertools import pairwise

import numpy as np

from .._utils.typing import Estimator, Floats, Ints, Labels
from .._utils.validation import encode_labels
from ._walk import read_trees


class Nodes:
    """The nodes of all trees, level by level, so that NumPy can smooth a level at once.

    Within a level the left children come first, and then their siblings.

    Parameters
    ----------
    ensemble : estimator
        A fitted ensemble of decision trees.
    row_value : float, default=1.0
        What a training row counts as evidence; less than 1 if some rows are copies.
    classes : ndarray, default=None
        The classes of the result's columns, if they are more than the ensemble's.
    """

    def __init__(
        self, ensemble: Estimator, row_value: float = 1.0, classes: Labels | None = None
    ) -> None:
        classes = ensemble.classes_ if classes is None else classes
        view = read_trees(ensemble)
        trees = view.trees
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        left = np.concatenate([tree.children_left for tree in trees])
        right = np.concatenate([tree.children_right for tree in trees])
        is_split, offsets = left >= 0, roots.repeat(sizes)

        levels, parents = [roots], [roots]
        while (splits := levels[-1][is_split[levels[-1]]]).size:
            parents.append(np.concatenate([splits, splits]))
            children = np.concatenate([left[splits], right[splits]])
            levels.append(children + offsets[parents[-1]])
        order = np.concatenate(levels)
        position = np.empty(len(order), dtype=np.int32)
        position[order] = np.arange(len(order))

        self.n_classes = len(classes)
        ends = np.cumsum([0, *map(len, levels)])
        self.roots, *self.levels = (slice(*pair) for pair in pairwise(ends))
        self.parents = position[np.concatenate(parents)]
        # Where each leaf stands, in the order in which `find_leaves` numbers them.
        self.leaves = position[~is_split]
        counts = np.concatenate([tree.n_node_samples for tree in trees])
        self.n_rows = row_value * counts[order]
        # Each class's share, and in a last column the weight of one row in that share.
        self.raw = np.zeros((len(order), self.n_classes + 1))
        shares = np.concatenate([*map(view.class_shares, view.members)])
        columns = encode_labels(ensemble.classes_, classes)
        self.raw[:, columns] = shares.take(order, axis=0)
        self.raw[:, -1] = 1 / self.n_rows
        self.trends = None
        if any(member.monotonic_cst is not None for member in view.members):
            self.trends = np.concatenate([*map(_split_trends, view.members)])[order]

    def smooth_toward_parent(self, strength: float) -> Floats:
        """Add ``strength`` pseudo-rows to each node, shared as its parent's estimate.

        The result has the shape of ``raw``. The roots have Laplace's estimate.
        """
        own_share = (self.n_rows / (self.n_rows + strength))[:, None]
        estimates = self.raw * own_share
        estimates[self.roots] = self._add_to_each_class(1.0, self.roots)
        for level in self.levels:
            inherited = estimates.take(self.parents[level], axis=0)
            inherited *= 1 - own_share[level]
            estimates[level] += inherited
        return self._restore_trends(estimates)

    def smooth_evenly(self, smoothing: float) -> Floats:
        """Add ``smoothing`` pseudo-rows of each class to each node."""
        return self._restore_trends(self._add_to_each_class(smoothing, slice(None)))

    def _add_to_each_class(self, smoothing: float, nodes: slice) -> Floats:
        n_rows = self.n_rows[nodes, None]
        counts = self.raw[nodes] * n_rows
        counts[:, :-1] += smoothing
        return counts / (n_rows + self.n_classes * smoothing)

    def _restore_trends(self, estimates: Floats) -> Floats:
        """Clip two-class estimates, in place, until they obey ``monotonic_cst`` again.

        Nodes of different sizes are smoothed by different amounts, which can swap them.
        So at a constrained split, each side stays on its side of the children's mean.
        """
        if self.trends is None or self.n_classes != 2:
            return estimates
        proba = estimates[:, 1]
        least, most = np.zeros(len(proba)), np.ones(len(proba))
        for level in self.levels:
            parents = self.parents[level]
            proba[level] = np.clip(proba[level], least[parents], most[parents])
            middle = np.tile(proba[level].reshape(2, -1).mean(axis=0), 2)
            side = self.trends[parents] * np.repeat([-1, 1], len(parents) // 2)
            least[level] = np.where(side > 0, middle, least[parents])
            most[level] = np.where(side < 0, middle, most[parents])
            proba[level] = np.clip(proba[level], least[level], most[level])
        estimates[:, 0] = 1 - proba
        return estimates


def _split_trends(member: Estimator) -> Ints:
    """Give each node the constraint on the column that it splits; 0 for a leaf."""
    feature = member.tree_.feature
    return np.where(feature >= 0, np.asarray(member.monotonic_cst)[feature.clip(0)], 0)
