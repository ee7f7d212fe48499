"""Rows on which a model keeps its own probabilities, because it is so sure of them.

It may know a rare rule, which a recalibration that suits the noisy majority would
flatten. One level for each class decides, so the rows of two classes keep their order.
"""

from typing import NamedTuple

import numpy as np

from ..._utils.rows import take_rows
from ..._utils.typing import Data, Estimator, Floats, Ints, Labels
from .folds import member_proba

# A class's own probability starts to take over where it tops by this margin all that it
# was wrongly given on held-out rows. After this further rise it has this share, which
# keeps a model that says 0 or 1 from being certain.
_MARGIN, _RAMP, _MAX_OWN_SHARE = 0.05, 0.1, 0.9
# So many rows of a rule outweigh one sure error.
_ROWS_AN_ERROR = 3


class Disputes(NamedTuple):
    """Held-out rows to which the forest gives another label than the recalibration."""

    rows: Ints
    labels: Ints  # the forest's, as columns of the probabilities


def find_disputes(rows: Ints, recalibrated: Floats, forest: Floats) -> Disputes:
    """Compare the two held-out (n, K) probabilities of ``rows``."""
    labels = forest.argmax(axis=1)
    differs = labels != recalibrated.argmax(axis=1)
    return Disputes(rows[differs], labels[differs])


def count_rule_rows(
    disputes: Disputes, model: Estimator, X: Data, truth: Ints, classes: Labels
) -> Ints:
    """Count each class's disputed rows that both the model and the forest get right.

    Those that the forest gets wrong are taken off. It is the final model that is asked,
    since its folds may have had too few rows to learn a rule.
    """
    rows, labels = disputes
    if not len(rows):
        return np.zeros(len(classes), dtype=np.intp)
    own = member_proba(model, take_rows(X, rows), classes).argmax(axis=1)
    is_right = labels == truth[rows]
    won = np.bincount(labels[is_right & (own == labels)], minlength=len(classes))
    return (won - np.bincount(labels[~is_right], minlength=len(classes))).clip(min=0)


def find_surest_errors(proba: Floats, truth: Ints, n_rule_rows: Ints) -> Floats:
    """Find the most that each class was wrongly given, on held-out rows.

    The surest few errors are passed over where many rows of a rule outweigh them.
    """
    columns = np.arange(proba.shape[1])
    errors = np.sort(np.where(truth[:, None] != columns, proba, 0), axis=0)
    # One half at least: the recalibration decides where the model itself doubts.
    return errors[-1 - n_rule_rows // _ROWS_AN_ERROR, columns].clip(min=0.5)


def keep_unrefuted(own: Floats, center: Floats, surest_errors: Floats) -> Floats:
    """Go back to the model's ``own`` probabilities where they top its surest errors."""
    excess = np.where(own > center, own - surest_errors - _MARGIN, 0)
    share = _MAX_OWN_SHARE * (excess.max(axis=1, keepdims=True) / _RAMP).clip(0, 1)
    return center + share * (own - center)
