"""The trees behind a classifier, whether it is credal or plain."""

from .._meta.wrappers import thaw
from .._trees.leaves import LeafTable, read_leaves
from .._trees.members import has_leaves
from .._trees.walk import check_layout, read_trees
from .._typing import Data, Estimator, Ints
from ..ensemble import BaseCredalEnsemble
from ..predictions import Batch


class Forest:
    """A view of a fitted, unwrapped classifier, which may be made of trees."""

    def __init__(self, step: Estimator) -> None:
        self.step = step
        self.is_credal = isinstance(step, BaseCredalEnsemble)
        self.ensemble = thaw(step.estimator_) if self.is_credal else step
        self.has_leaves = has_leaves(self.ensemble)
        self.boxes = step._boxes if self.is_credal else None

    def table(self, X: Data) -> LeafTable | None:
        """The classifier's own table of leaves, or a new one, if there are leaves."""
        if self.is_credal and self.has_leaves:
            check_layout(read_trees(self.ensemble), self.step._leaves["layout"])
            if self.step._leaves["evidence"] is not None:
                return self.step._leaves
        return read_leaves(self.ensemble, X) if self.has_leaves else None

    def leaves(self, batch: Batch, layout: list[int]) -> Ints:
        """The leaf that each row reaches in each tree, from the batch's pass."""
        check_layout(read_trees(self.ensemble), layout)
        return batch._summary[0] if self.is_credal else batch._leaves
