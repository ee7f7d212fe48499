"""Conformal prediction: lists of labels that hold the true one.

`Recall`, `Conformal` and `Shortlist` all take the highest floor that is certified.
"""

from math import ceil
from typing import Any, NamedTuple

import numpy as np

from .._utils.messages import first_few, quote, warn_caller
from .._utils.typing import Bools, Estimator, Floats, Ints
from .._utils.validation import check_choice, check_number
from ..predictions import Predictions
from ._base import Policy
from ._calibration import Calibration
from ._certify import certify, floor_rules
from ._claims import cell_claims, least_rows, percent, share_confidence
from ._limits import as_table, by_segment, floors_are_fine, in_full, loosen

_NEVER = -1.0  # The probability of a label that the model does not know.


class Conformal(Policy):
    """Promise lists of labels that hold the true one, and answer where a list has one.

    A list holds every class whose probability is high enough. An empty one is an
    abstention too.

    Parameters
    ----------
    coverage : float, default=0.9
        The least share of all rows whose list holds the true class.
    per_class : bool, default=False
        Promise that for the rows of each true class.
    confidence : float, default=None
        The probability, over the draw of the calibration rows, that the promise holds,
        for all classes and segments at once. With None it holds on average over that
        draw, as is usual for conformal sets.

    Attributes
    ----------
    certificate_ : Certificate
        The promise, with "coverage", "confidence", "min_proba" and "n_calibration".
    min_proba_ : float or ndarray of shape (n_classes,)
        The least probability at which a class stays on the list.
    classes_ : ndarray of shape (n_classes,)
        The classes that the policy is for.
    score_name_ : str or None
        The score that it is for.
    segments_ : list or None
        The segments that it knows. With them, each table has them as its first axis.

    See Also
    --------
    Shortlist : Lists that keep their promise on the referred rows alone.

    Notes
    -----
    Do not fit it on a review log as it stands: that has mostly the referred rows'
    labels, and the certificate would be false. Draw from it with
    `~credal_sklearn.monitoring.even_sample`.

    References
    ----------
    .. [1] M. Sadinle, J. Lei and L. Wasserman, "Least ambiguous set-valued classifiers
       with bounded error levels", Journal of the American Statistical Association,
       2019.

    Examples
    --------
    >>> from credal_sklearn import Predictions
    >>> from credal_sklearn.policies import Conformal
    >>> logged = Predictions.from_proba([[0.8, 0.1, 0.1]] * 8 + [[0.5, 0.3, 0.2]])
    >>> policy = Conformal(0.9).fit(logged, [0] * 8 + [1])
    >>> policy.decide(logged[-2:]).label_sets
    array([[ True, False, False],
           [ True,  True, False]])
    """

    promises = True
    makes_lists = True
    sees_must_refer = True

    def __init__(
        self,
        coverage: float = 0.9,
        *,
        per_class: bool = False,
        confidence: float | None = None,
    ) -> None:
        self.coverage = coverage
        self.per_class = per_class
        self.confidence = confidence

    @property
    def stratify(self) -> bool:  # type: ignore[override]
        """Whether the held-out rows should have the same share of each class."""
        return self.per_class

    def check_parameters(self) -> None:
        """Raise a ValueError for a bad parameter."""
        check_number(self.coverage, "coverage", "(0, 1)")
        check_choice(self.per_class, "per_class", [False, True])
        if self.confidence is not None:
            check_number(self.confidence, "confidence", "(0, 1)")

    def calibrate(self, rows: Calibration) -> None:
        fitted = fit_floors(
            rows,
            np.full(len(self.classes_), float(self.coverage)),
            self.confidence,
            per_class=self.per_class,
            promise=f"coverage={self.coverage:g}",
        )
        self.min_proba_ = as_table(self, fitted.floors, self.per_class)
        whose = "the rows of each true class" if self.per_class else "all rows"
        self.certificate_ = rows.certify(
            "the list of labels holds the true one for at least "
            f"{percent(self.coverage)} of {whose}",
            self.confidence,
            coverage=self.coverage,
            **describe_floors(
                self, fitted, "list_coverage", self.coverage, self.per_class
            ),
        ).with_caveats(fitted.caveats)

    def apply_rule(
        self, predictions: Predictions, segments: Ints
    ) -> tuple[Ints, Bools, Bools]:
        lists = above_floor(self, predictions, segments)
        abstained = lists.sum(axis=1) != 1
        columns = np.where(abstained, predictions.columns, lists.argmax(axis=1))
        return columns, abstained, lists

    def give_reasons(self, predictions: Predictions, segments: Ints) -> list[str]:
        def reason(listed: Bools, proba: Any) -> str:
            if not listed.any():
                return "no class is probable enough to be listed"
            columns = sorted(np.flatnonzero(listed), key=lambda k: -proba[k])
            names = [f"{quote(self.classes_[k])} at {proba[k]:.3g}" for k in columns]
            return (
                f"{len(names)} classes are not ruled out: {first_few(names, limit=3)}"
            )

        lists = above_floor(self, predictions, segments)
        return list(map(reason, lists, np.asarray(predictions.proba)))

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | floors_as_data(self)


class Floors(NamedTuple):
    """For each cell, the least probability that keeps a class, and its rows."""

    floors: Floats  # 0 keeps it everywhere
    sizes: Ints
    n_missed: Ints
    caveats: list[str]


def least_rows_on_average(level: float) -> int:
    """How many rows it takes for the lowest of them to be a floor for ``level``."""
    return ceil(round(level / (1 - level), 9))


def fit_floors(
    rows: Calibration,
    levels: Floats,
    confidence: float | None,
    *,
    per_class: bool,
    promise: str,
    what: str = "calibration rows",
    advice: str = "",
) -> Floors:
    """Floors that keep the true class for ``levels`` of each cell; NaN asks nothing."""
    found = rows.predictions
    own = np.asarray(found.proba)[np.arange(len(rows)), rows.truth]
    if found.must_refer is not None:
        own[found.must_refer] = 1  # Their lists hold every class.
    own[rows.truth < 0] = _NEVER
    cells = rows.cells(rows.truth if per_class else None)
    bound = [
        (i, cell) for i, cell in enumerate(cells) if not np.isnan(levels[cell.column])
    ]
    each = None
    if confidence is not None:
        rates = [1 - levels[cell.column] for _, cell in bound]
        each = share_confidence(confidence, [cell.size for _, cell in bound], rates)

    floors, short = np.zeros(len(cells)), []
    for place, cell in bound:
        level = levels[cell.column]
        certified = certify(
            floor_rules(own[cell.rows]), 1 - level, each, same_rows=True
        )
        if len(certified.limits):
            floors[place] = certified.limits[-1]
            continue
        needed = least_rows_on_average(level)
        if confidence is not None:
            needed = least_rows(1 - level, confidence ** (1 / len(bound)))
        name = f" of class {quote(found.classes[cell.column])}" * per_class
        short.append(f"{cell.size} {what}{name}{cell.where}, and it takes {needed}")
        if per_class and cell.size:
            n_given = ceil(needed * (found._n_given or 0) / cell.size)
            short[-1] += f", or about {n_given} rows given to fit"
    if short:
        ruled_out = "that class is never" if per_class else "no class is"
        warn_caller(
            f"Too few rows for {promise}, so {ruled_out} ruled out there: there are "
            f"{first_few(short, '; ')}.{advice}"
        )

    caveats = []
    # A list of all the classes is safe only if the truth is among them.
    if not per_class and (floors[rows.segments[rows.truth < 0]] <= 0).any():
        caveats = ["Some calibration rows have a label that no list can hold."]
        warn_caller(f"{caveats[0]} So {promise} may be out of reach.")
    floors = floors.clip(0)
    n_missed = [
        np.count_nonzero(own[cell.rows] < floor)
        for cell, floor in zip(cells, loosen(floors, len(found.classes)), strict=True)
    ]
    return Floors(
        floors, np.array([c.size for c in cells]), np.array(n_missed), caveats
    )


def describe_floors(
    policy: Estimator, fitted: Floors, measure: str, bounds: Any, per_class: bool
) -> dict[str, Any]:
    """The claims and the figures for a certificate."""
    floors, sizes, n_missed = (as_table(policy, t, per_class) for t in fitted[:3])
    claims = cell_claims(
        measure, bounds, sizes, n_missed, policy.classes_, policy.segments_
    )
    figures = {"claims": claims, "min_proba": floors, "n_calibration": sizes}
    return figures | (
        {"unrounded": True} if floors_are_fine(fitted.floors).any() else {}
    )


def above_floor(policy: Estimator, predictions: Predictions, segments: Ints) -> Bools:
    """The classes that the policy's ``min_proba_`` does not rule out."""
    floors = loosen(by_segment(policy, policy.min_proba_), len(policy.classes_))
    return np.asarray(predictions.proba) >= floors[segments]


def floors_as_data(policy: Estimator) -> dict[str, Any]:
    """For `Policy.to_dict`: the floors that are applied, by segment and class."""
    floors = loosen(in_full(policy, policy.min_proba_), len(policy.classes_))
    return {"min_proba": floors.tolist()}
