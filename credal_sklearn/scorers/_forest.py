"""The trees behind a classifier, whether it is credal or plain."""

from .._trees.leaves import number_leaves, number_nodes
from .._trees.members import has_leaves
from .._utils.typing import Estimator, Ints
from .._utils.wrappers import thaw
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

    def number_leaves(self) -> Ints:
        """The table rows of the trees' leaves."""
        return self.step._leaf_numbers if self.is_credal else number_leaves(self.step)

    def leaves(self, batch: Batch, leaf_rows: Ints) -> Ints:
        """The table row that each row reaches in each tree, from the batch's pass."""
        if self.is_credal:
            return batch._summary[0]
        return number_nodes(batch._nodes.copy(order="K"), leaf_rows)
