"""What a model's decisions come to on each row: answers, prices and lists."""

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.prices import cost_matrix
from .._inputs.validation import encode_labels
from .._meta.wrappers import last_step, unwrap
from .._typing import Data, Estimator, Floats, Labels
from ..predictions import BaseSelective, Decisions, map_batches


def decisions_of(model: Estimator, X: Data) -> tuple[Labels, Decisions]:
    """The classes and decisions of any fitted model; an ordinary one answers all."""
    if isinstance(last_step(model), BaseSelective):
        selective, X = unwrap(model, X)
        decisions = selective.decide(X)
        return selective.classes_, decisions
    classes, (columns,) = map_batches(model, X, lambda batch: (batch.columns,))
    own = columns[:, None] == np.arange(len(classes))
    return classes, Decisions(classes[columns], np.zeros(len(own), dtype=bool), own)


def prices(
    truth: Labels,
    decisions: Decisions,
    classes: Labels,
    abstain_cost: float,
    cost: ArrayLike | None = None,
) -> Floats:
    """The price of each decision. To answer an unknown class is the dearest error."""
    matrix = cost_matrix(cost, classes)
    matrix = np.vstack([matrix, np.full(len(classes), matrix.max())])
    rows, columns = (
        encode_labels(np.asarray(v), classes) for v in (truth, decisions.labels)
    )
    return np.where(decisions.abstained, abstain_cost, matrix[rows, columns])


def list_sizes(decisions: Decisions) -> Floats:
    """The labels that a reviewer must consider: all of them, if the list is empty."""
    sizes = np.sum(decisions.label_sets, axis=1)
    return np.where(sizes > 0, sizes, np.shape(decisions.label_sets)[1])
