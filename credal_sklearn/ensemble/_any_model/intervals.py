"""Intervals around a recalibrated model or a pool, from a forest's second opinion.

A model's spread over folds shows its variance, but not its bias, and a simple model is
mostly bias. A calibrated forest has little, and its own intervals hold. So the interval
starts as the forest's. It moves toward the model, and narrows, as far as held-out rows
favour the model, and it widens where the two disagree. All of this is on the scale
arcsin √p, on which a share's noise is even.

The more the model is trusted, the more the forest's width and its distance from the
model are taken as averages over rows. Row by row they are then mostly the forest's own
noise, which would spoil the order in which a good model's rows are abstained on.
"""

from collections.abc import Callable
from typing import Any, TypedDict

import numpy as np

from ..._rows.groups import KnownValues, has_new_value, remember_values
from ..._utils.arrays import spread_columns
from ..._utils.crossfit import Sample, inner_fit
from ..._utils.ensembles import BYTES_PER_TREE
from ..._utils.rows import Arrays, take_rows
from ..._utils.storage import VersionedMixin
from ..._utils.typing import Bools, Data, Floats, Ints, Labels
from ..._utils.validation import check_weights, encode_labels
from ...sets import ProbabilityIntervals
from ...sets._intervals import _tighten, alpha_scale
from .._forest import CredalRandomForestClassifier
from .folds import Plan, Training
from .pool import pool_proba
from .sure_rows import Disputes, find_disputes

N_TREES = 50
# The share of the forest's half-width that goes if the model has all the trust. It
# goes with the trust's square, since two equally good models share most of their error.
_NARROWING = 0.5
# How much of the distance between the model and the forest adds to the half-width: of a
# row's own, and of the usual one.
_OWN_GAP_FACTOR, _USUAL_GAP_FACTOR = 0.6, 0.9
# The share of a row's own half-width that gives way to the usual one, at full trust.
# The rest still shows that a row lies beyond the training range.
_SMOOTHING = 0.75
# A model that is better on the whole may still miss a rule that the forest found. A
# row's trust fades where the two differ by so many half-widths and this margin, and it
# is gone after this further distance.
_CONFLICT_WIDTHS, _CONFLICT_MARGIN, _CONFLICT_RAMP = 1.5, 0.3, 0.2
_N_PROBES = 500  # About so many rows give the forest's usual half-width.
# The mean and the precision of the prior on the trust in the model.
_USUAL_TRUST, _TRUST_PRECISION = 0.4, 8.0


class Pool(TypedDict):
    """What is learned from one way of holding rows out."""

    weights: Floats  # (M,)
    biases: Floats  # (K,)
    forest: CredalRandomForestClassifier  # its classes are columns of the biases
    trust: float  # in the pool, against the forest: from 0 to 1
    # Mean squares, for the likeliest class: of the forest's half-width, and of its
    # distance from the pool at a probability of 1/2.
    usual_width: float
    usual_gap: float


class CalibratedPool(VersionedMixin):
    """Turns (n, K, M) scores into probabilities with intervals.

    ``table`` is always the rows as numbers for the forest. Where there are none it is
    None, and the forest sees the pooled probabilities.
    """

    # A second pool serves the rows that have a new value in the suspect column.
    pools: list[Pool]
    known_values: KnownValues | None

    def fit(
        self,
        fit_weights: Callable[[Floats, Ints, Floats], tuple[Floats, Floats]],
        scores: list[Floats],
        plans: list[Plan],
        training: Training,
        sample: Sample,
        classes: Labels,
        n_jobs: int | None,
    ) -> list[Disputes]:
        """Learn from each plan's held-out scores; ``sample.X`` is the table.

        It returns, for each plan, the rows to which the forest gives another label.
        """
        truth, self.pools = encode_labels(sample.y, classes), []
        distinct, disputes = np.unique(training.grouping.originals), []
        for held_out, plan in zip(scores, plans, strict=True):
            weights, biases = fit_weights(held_out, truth[plan.held_out], plan.evidence)
            proba = pool_proba(held_out, weights, biases)
            pool, disputed = _ask_forest(
                weights, biases, proba, plan, sample, truth, distinct, n_jobs
            )
            self.pools.append(pool)
            disputes.append(disputed)
        self.known_values = None
        if (suspect := training.grouping.suspect) is not None:
            self.known_values = remember_values(training.X, suspect.position)
        return disputes

    @property
    def is_used(self) -> Bools:
        """Which scores have any weight. The methods below take only those."""
        return np.any([pool["weights"] > 0 for pool in self.pools], axis=0)

    def center(self, scores: Floats, X: Data) -> Floats:
        """Compute the (n, K) probabilities."""
        used = self.is_used
        first, *others = (
            pool_proba(scores, pool["weights"][used], pool["biases"])
            for pool in self.pools
        )
        return np.where(self._is_new(X)[:, None], others[0], first) if others else first

    def summarize(self, scores: Floats, X: Data, table: Any) -> Arrays:
        """Compute the probabilities, and the bounds as angles at the default alpha."""
        center = self.center(scores, X)
        table = center if table is None else table
        if len(self.pools) == 1:
            return center, *_bounds(self.pools[0], center, table)
        low, high, is_new = (
            np.empty_like(center),
            np.empty_like(center),
            self._is_new(X),
        )
        for pool, rows in zip(self.pools, (~is_new, is_new), strict=True):
            if rows.any():
                low[rows], high[rows] = _bounds(pool, center[rows], table[rows])
        return center, low, high

    def build(self, summary: Arrays, alpha: float) -> ProbabilityIntervals:
        """Build the sets, which shrink to the probabilities as alpha rises to 1."""
        center, low, high = summary
        if (scale := np.sqrt(alpha_scale(alpha))) != 1:
            anchor = arcsine(center) if scale < 1 else (low + high) / 2
            low, high = (
                anchor + scale * (low - anchor),
                anchor + scale * (high - anchor),
            )
        lower, upper = (np.sin(a.clip(0, np.pi / 2)) ** 2 for a in (low, high))
        lower, upper = _tighten(np.minimum(lower, center), np.maximum(upper, center))
        return ProbabilityIntervals._from_checked(
            np.minimum(lower, center), np.maximum(upper, center), center
        )

    def row_bytes(self) -> int:
        """Estimate the working memory that a row takes."""
        pool = self.pools[0]
        per_class = 8 * (4 * len(pool["weights"]) + 32)
        return N_TREES * BYTES_PER_TREE + per_class * len(pool["biases"])

    def _is_new(self, X: Data) -> Bools:
        assert self.known_values is not None
        return has_new_value(self.known_values, X)


def leaf_size(n_rows: int) -> int:
    """Larger leaves keep the trees of a long table small."""
    return 1 + min(n_rows // 20_000, 4)


def _ask_forest(
    pool_weights: Floats,
    biases: Floats,
    proba: Floats,
    plan: Plan,
    sample: Sample,
    truth: Ints,
    rows: Ints,
    n_jobs: int | None,
) -> tuple[Pool, Disputes]:
    """Fit a forest on ``rows``, and compare the pool's held-out ``proba`` with it."""
    held_out, first = np.unique(plan.held_out, return_index=True)
    if sample.X is None:
        rows, table = held_out, proba[first]
    else:
        table = take_rows(sample.X, rows)
    weights = check_weights(sample.metadata.weights, len(truth))[rows]
    weights /= weights.mean()
    forest = CredalRandomForestClassifier(
        N_TREES,
        min_samples_leaf=leaf_size(len(rows)),
        weights_are_counts=False,
        n_jobs=n_jobs,
        random_state=sample.seed,
    )
    with inner_fit():
        (found,) = forest._fit(
            table, truth[rows], weights if np.ptp(weights) else None, plan.groups[rows]
        )
    voted, centers = found.rows, found.centers
    # In predictions it is the rows that are shared out.
    forest.set_params(n_jobs=None).estimator_.set_params(n_jobs=None)

    both, ours, theirs = np.intersect1d(held_out, rows[voted], return_indices=True)
    second = spread_columns(centers[theirs], forest.classes_, proba.shape[1])
    proba, weights = proba[first[ours]], weights[voted[theirs]]
    probes, half = _read_forest(forest, table[:: 1 + len(rows) // _N_PROBES])
    pool = Pool(
        weights=pool_weights,
        biases=biases,
        forest=forest,
        trust=_fit_trust(proba, second, truth[both], weights, plan.groups[both]),
        usual_width=float(np.mean(half[range(len(half)), probes.argmax(axis=1)] ** 2)),
        usual_gap=_mean_gap(proba, second, weights),
    )
    return pool, find_disputes(both, proba, second)


def _mean_gap(model: Floats, forest: Floats, weights: Floats) -> float:
    """Average the squared distance on the likeliest class, per unit of doubt."""
    cells = np.arange(len(model)), model.argmax(axis=1)
    own, other = model[cells], forest[cells]
    # Doubtful rows count most: sure ones differ little, and get little of the width.
    mass = weights * own * (1 - own)
    return float(
        mass @ (arcsine(own) - arcsine(other)) ** 2 / (mass @ _doubt(own) or 1)
    )


def _fit_trust(
    model: Floats, forest: Floats, truth: Ints, weights: Floats, groups: Ints
) -> float:
    """Find the model's share in the mixture with the least Brier score.

    That is a slope in a regression. It is pulled toward its usual value as far as its
    standard error asks, which counts each group once.
    """
    gaps, residuals = model - forest, -forest
    residuals[np.arange(len(truth)), truth] += 1
    products = np.bincount(groups, weights * (gaps * residuals).sum(axis=1))
    if not products.any():
        return _USUAL_TRUST
    spread = weights @ (gaps**2).sum(axis=1)
    slope, precision = products.sum() / spread, spread**2 / (products @ products)
    total = slope * precision + _USUAL_TRUST * _TRUST_PRECISION
    return float(np.clip(total / (precision + _TRUST_PRECISION), 0, 1))


def _read_forest(forest: CredalRandomForestClassifier, table: Any) -> Arrays:
    """Predict the forest's (n, K) centres and half-widths, as angles."""
    credal = forest._build_sets(*forest._summarize_sets(table))
    center = arcsine(credal.center)
    # One of the two bounds may have been cut off at 0 or 1.
    half = np.maximum(center - arcsine(credal.lower), arcsine(credal.upper) - center)
    return center, half


def _bounds(pool: Pool, center: Floats, table: Any) -> tuple[Floats, Floats]:
    """Compute the (n, K) lower and upper bounds, as angles."""
    forest = pool["forest"]
    second, half = _read_forest(forest, table)
    if len(forest.classes_) < center.shape[1]:
        # A frozen model's class that the rows lack is as doubtful as any rare one.
        known, half = half, np.repeat(half.min(axis=1)[:, None], center.shape[1], 1)
        half[:, forest.classes_] = known
        second = spread_columns(second, forest.classes_, center.shape[1])
    gap, doubt = arcsine(center) - second, _doubt(center)
    conflict = np.abs(gap) - _CONFLICT_WIDTHS * half - _CONFLICT_MARGIN
    trust = pool["trust"] * (1 - np.clip(conflict / _CONFLICT_RAMP, 0, 1))
    squares = half**2
    squares += _SMOOTHING * trust * (pool["usual_width"] * (1 + doubt) / 2 - squares)
    squares *= (1 - _NARROWING * trust**2) ** 2
    squares += (_OWN_GAP_FACTOR * (1 - trust) * gap) ** 2
    squares += _USUAL_GAP_FACTOR**2 * pool["usual_gap"] * trust * doubt
    middle, half = second + trust * gap, np.sqrt(squares)
    return middle - half, middle + half


def _doubt(proba: Floats) -> Floats:
    """Give 1 for a probability of 1/2, and less toward 0 and 1."""
    return 2 * np.sqrt(proba * (1 - proba))


def arcsine(proba: Floats) -> Floats:
    """Convert probabilities to angles."""
    return np.arcsin(np.sqrt(np.minimum(proba, 1)))
