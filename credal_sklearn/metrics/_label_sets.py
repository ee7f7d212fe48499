"""The worth of predicting a set of labels."""

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.validation import as_labels, check_choice, check_weights, encode_labels
from ._ranking import check_lengths

# What a set of j labels earns is a / j - (a - 1) / j².
UTILITIES = {"u65": 1.6, "u80": 2.2}


def discounted_accuracy(
    y_true: ArrayLike,
    label_sets: ArrayLike,
    *,
    labels: ArrayLike,
    utility: str = "u65",
    sample_weight: ArrayLike | None = None,
) -> float:
    """The accuracy of label sets, discounted for their size.

    A set that misses the truth earns 0, and the right label alone earns 1. A pair
    that holds the truth earns 0.65 or 0.80: more than a guess between the two.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true labels.
    label_sets : array-like of bool, of shape (n_rows, n_classes)
        As ``predict_set`` returns them.
    labels : array-like of shape (n_classes,)
        The label of each column: the model's ``classes_``.
    utility : {"u65", "u80"}, default="u65"
        A set of j labels earns 1.6/j - 0.6/j², or 2.2/j - 1.2/j².
    sample_weight : array-like of shape (n_rows,), default=None
        The weight of each row.

    Returns
    -------
    float
        The mean utility, between 0 and 1.

    See Also
    --------
    make_selective_scorer : Lets a search choose by it.

    Examples
    --------
    >>> from credal_sklearn.metrics import discounted_accuracy
    >>> sets = [[True, False], [True, True]]
    >>> round(discounted_accuracy(["a", "b"], sets, labels=["a", "b"]), 3)
    0.825
    """
    check_choice(utility, "utility", UTILITIES)
    truth, classes = as_labels(y_true, "y_true"), as_labels(labels, "labels")
    sets = np.asarray(label_sets)
    if (
        sets.ndim != 2
        or sets.shape[1] != len(classes)
        or not np.isin(sets, (0, 1)).all()
    ):
        raise ValueError(
            f"label_sets must hold booleans, with a column for each of the "
            f"{len(classes)} labels; got {sets.dtype} of shape {sets.shape}."
        )
    if len(np.unique(classes)) < len(classes):
        raise ValueError(f"labels must be distinct; got {classes}.")
    check_lengths(y_true=truth, label_sets=sets)
    columns = encode_labels(truth, classes)
    hits = sets[np.arange(len(truth)), columns] * (columns >= 0)
    sizes, slope = np.maximum(sets.sum(axis=1), 1), UTILITIES[utility]
    earned = hits * (1 + slope * (sizes - 1)) / sizes**2
    return float(np.average(earned, weights=check_weights(sample_weight, len(truth))))
