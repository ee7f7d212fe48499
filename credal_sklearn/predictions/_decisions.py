"""What a policy makes of predictions."""

from dataclasses import dataclass

from .._inputs.validation import as_column, as_flags
from .._typing import Bools, Labels


@dataclass(frozen=True, eq=False)
class Decisions:
    """For each row, a label, whether to hand it to a person, and the labels in play.

    Parameters
    ----------
    labels : ndarray of shape (n_rows,)
        A class for every row, also where the policy abstains.
    abstained : ndarray of bool, of shape (n_rows,)
        The rows that go to a person.
    label_sets : ndarray of bool, of shape (n_rows, n_classes)
        The label alone where a row is answered. Elsewhere, the classes that the policy
        has not ruled out, which for a policy on the uncertainty alone is all of them.

    See Also
    --------
    Predictions : What a policy decides on.

    Notes
    -----
    Lists and Series become arrays, and zeros and ones become booleans.

    Examples
    --------
    >>> import numpy as np
    >>> from credal_sklearn.predictions import Decisions
    >>> sets = np.array([[True, False], [True, True]])
    >>> len(Decisions(np.array(["no", "yes"]), np.array([False, True]), sets))
    2
    """

    labels: Labels
    abstained: Bools
    label_sets: Bools

    def __post_init__(self) -> None:
        fields = {
            "labels": as_column(self.labels, "labels"),
            "abstained": as_flags(self.abstained, "abstained"),
        }
        # A policy that makes no lists may leave them to whoever applies it.
        if self.label_sets is not None:
            fields["label_sets"] = as_flags(self.label_sets, "label_sets", ndim=2)
        lengths = {name: len(values) for name, values in fields.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"Found inconsistent numbers of samples: {lengths}.")
        vars(self).update(fields)

    def __len__(self) -> int:
        return len(self.labels)
