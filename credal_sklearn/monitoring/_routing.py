"""What a budget makes of a batch."""

from dataclasses import dataclass

from .._utils.storage import VersionedMixin
from .._utils.typing import Bools, Floats, Labels


@dataclass(frozen=True, eq=False)
class Routing(VersionedMixin):
    """For each row of a batch, its label, and whether a person sees it.

    Parameters
    ----------
    ids : ndarray of shape (n_rows,)
        The keys under which the true labels come back.
    labels : ndarray of shape (n_rows,)
        The model's label, also where the row is referred.
    abstained : ndarray of bool, of shape (n_rows,)
        The rows that a person decides.
    audited : ndarray of bool, of shape (n_rows,)
        Answered rows that a person checks. Each needs its label, or a write-off.
    label_probability : ndarray of shape (n_rows,)
        The chance that the row had of being referred or audited.

    See Also
    --------
    ErrorBudget.route : Makes one.
    even_sample : Turns such a log into rows to calibrate on.

    Examples
    --------
    >>> from credal_sklearn import Predictions
    >>> from credal_sklearn.monitoring import ErrorBudget
    >>> past = Predictions.from_confidence(range(1000))
    >>> budget = ErrorBudget(0.05).fit(past, [False] * 200 + [True] * 800)
    >>> routing = budget.route(Predictions.from_confidence([5, 900]), ids=["a", "b"])
    >>> routing.ids[routing.abstained], routing.label_probability
    (array(['a'], dtype=object), array([1.  , 0.05]))
    """

    ids: Labels
    labels: Labels
    abstained: Bools
    audited: Bools
    label_probability: Floats

    @property
    def drawn(self) -> Bools:
        """For each row, whether it is referred or audited."""
        return self.abstained | self.audited

    def __len__(self) -> int:
        return len(self.ids)
