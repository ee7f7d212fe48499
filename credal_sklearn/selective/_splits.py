"""Choosing the rows that train a selective classifier, and those that calibrate it."""

from math import ceil
from numbers import Integral
from typing import Any

import numpy as np
from scipy.stats import chi2
from sklearn.model_selection import KFold
from sklearn.utils import check_random_state

from .._utils.crossfit import (
    Sample,
    Splits,
    code_groups,
    holdout_of_first,
    make_splits,
    one_of_each,
    stratified_holdout,
)
from .._utils.messages import first_few, quote, warn_caller
from .._utils.typing import Floats, Ints, Labels
from .._utils.validation import encode_labels, group_segments
from ..policies import Policy
from ..policies._sizes import Demand
from ._holdout import Parts

# The refitted model is more certain than those of the folds; with many, only a little.
_N_FOLDS = 10
# The least and the greatest share of the rows that a promise holds out.
MIN_HOLDOUT, _MAX_HOLDOUT = 0.3, 0.7
# The least where only the familiarity has anything to learn.
_FROZEN_HOLDOUT = 0.5
# With no failure to spare, a limit is set by the single oddest calibration row.
_SPARE_FAILURES = 2
# Stratified folds never leave a class short of rows, as chance does. With many classes
# this small, that makes held-out rows easier than new ones.
_MANY_CLASSES, _FEW_ROWS = 10, 20
# Folds disagree if the shares that they accept vary beyond chance, at this level, and
# with more than this standard deviation: on a long table any trifle is beyond chance.
_DISAGREEMENT_LEVEL, _MAX_DEVIATION = 0.01, 0.05


class Sizing:
    """What a promise demands, and the rows of each class and segment that there are."""

    def __init__(
        self, policy: Policy, sample: Sample, segments: Labels | None, classes: Labels
    ) -> None:
        n_rows, groups = len(sample.y), sample.metadata.splitter.get("groups")
        self.classes, self.truth = classes, encode_labels(sample.y, classes)
        self.names, self.segments = [None], np.zeros(n_rows, dtype=np.intp)
        self.has_segments = segments is not None
        if segments is not None:
            self.names, self.segments = group_segments(segments)
        self.units = (
            np.arange(n_rows) if groups is None else code_groups(groups, n_rows)
        )
        self.demands = policy._demands(classes, len(self.names))

    def count(self, demand: Demand, rows: Ints | slice = slice(None)) -> Floats:
        """Count by segment the rows that a demand is about; a group is one row."""
        weights = 1 / np.bincount(self.units)[self.units]
        if demand.column is not None:
            weights *= self.truth == demand.column
        return np.bincount(self.segments[rows], weights[rows], len(self.names))

    def choose_share(self, least: float, known: Ints | None = None) -> float:
        """Find the share to hold out that serves every demand which some share can.

        With ``known``, the classes are counted in those rows alone.
        """
        shares = [least]
        for demand in self.demands:
            counts = most = self.count(demand)
            if known is not None and demand.column is not None:
                seen = self.count(demand, known).clip(1)
                scale = len(self.truth) / max(len(known), 1)
                # A count may be low by chance. Its root has a standard error of 1/2.
                counts, most = scale * seen, scale * (np.sqrt(seen) + 1.5) ** 2
            counts = counts[_MAX_HOLDOUT * most >= demand.rows_needed(0)]
            shares += (demand.rows_needed(_SPARE_FAILURES) / counts).tolist()
        return min(max(shares), _MAX_HOLDOUT)

    def warn_if_hopeless(self) -> bool:
        """Warn, and return True, if no share that may be held out meets some demand."""
        problems, promise, growth = [], "", 0.0
        for demand in filter(lambda demand: demand.is_exact, self.demands):
            needed, which = demand.rows_needed(0), ""
            if demand.column is not None:
                which = f" of class {quote(self.classes[demand.column])}"
            for name, count in zip(self.names, self.count(demand), strict=True):
                if _MAX_HOLDOUT * count < needed:
                    where = f" in segment {quote(name)}" if self.has_segments else ""
                    enough = ceil(needed / _MAX_HOLDOUT)
                    problems.append(
                        f"there are {count:.0f} rows{which}{where}, and it takes "
                        f"{enough}, so that {needed} can be held out to calibrate on"
                    )
                    promise, growth = (
                        demand.promise,
                        max(growth, enough / (count or np.inf)),
                    )
        if problems:
            in_all = ""
            if growth:
                n_rows = ceil(growth * len(self.truth))
                in_all = f" That is about {n_rows} rows given to fit."
            warn_caller(
                f"{promise}: {first_few(problems, '; ')}.{in_all} The model abstains "
                "wherever the promise is at stake."
            )
        return bool(problems)


def choose_splits(
    parts: Parts, sample: Sample, cv: Any, policy: Policy, sizing: Sizing
) -> Splits:
    """Choose the rows to fit on and those to calibrate on."""
    X, y, split_params = sample.X, sample.y, sample.metadata.splitter
    has_groups = split_params.get("groups") is not None
    is_stratified = policy.stratify and not has_groups
    least = _FROZEN_HOLDOUT if parts.scores_are_fixed else MIN_HOLDOUT
    if cv is None and not parts.learns:
        splits = [(np.arange(len(y)), np.arange(len(y)))]
    elif cv is None and (policy.promises or parts.scores_are_fixed):
        if is_stratified:
            splits = stratified_holdout(y, sizing.choose_share(least), sample.seed)
        else:
            # A size that followed the held-out labels would make them no plain sample.
            # So the classes are counted in the rows that train at any size.
            order = check_random_state(sample.seed).permutation(sizing.units.max() + 1)
            known = np.isin(sizing.units, order[ceil(_MAX_HOLDOUT * len(order)) :])
            share = sizing.choose_share(least, np.flatnonzero(known))
            splits = holdout_of_first(sizing.units, order, share)
    elif is_stratified and isinstance(cv, float | np.floating):
        splits = stratified_holdout(y, float(cv), sample.seed)
    else:
        cv = _N_FOLDS if cv is None else cv
        if isinstance(cv, Integral) and not has_groups and _has_many_small_classes(y):
            cv = KFold(min(int(cv), len(y)), shuffle=True, random_state=sample.seed)
        splits = make_splits(cv, X, y, split_params, sample.seed)
    return (
        _independent_rows(splits, sample, sizing.units) if policy.promises else splits
    )


def folds_disagree(scores: list[Floats], units: Ints, coverage: float) -> bool:
    """Tell if one threshold accepts unlike shares of the folds' held-out rows.

    Their models then score on different scales, as forests do that each choose their
    smoothing from a weak signal, and a refitted model would have yet another.
    ``units`` has the group of each row, fold after fold; one row of a group counts.
    """
    joined = np.concatenate(scores)
    is_accepted = joined <= np.quantile(joined, coverage, method="inverted_cdf")
    folds = np.repeat(np.arange(len(scores)), [len(part) for part in scores])
    rows = one_of_each(units, np.arange(len(units)))
    sizes, mean = np.bincount(folds[rows]), is_accepted[rows].mean()
    shares = np.bincount(folds[rows], is_accepted[rows]) / sizes
    variance = np.average((shares - mean) ** 2, weights=sizes)
    by_chance = chi2.isf(_DISAGREEMENT_LEVEL, len(sizes) - 1) * mean * (1 - mean)
    return bool(variance > max(by_chance / sizes.sum(), _MAX_DEVIATION**2))


def _has_many_small_classes(y: Labels) -> bool:
    counts = np.unique(y, return_counts=True)[1]
    small = counts[counts < _FEW_ROWS]
    return bool(len(small) >= _MANY_CLASSES and small.sum() >= len(y) / 10)


def _independent_rows(splits: Splits, sample: Sample, units: Ints) -> Splits:
    """Keep each held-out row once, and only one of each group, as a promise counts."""
    rows = np.concatenate([test for _, test in splits])
    order = np.arange(len(rows))
    if sample.metadata.splitter.get("groups") is not None:
        order = check_random_state(sample.seed).permutation(order)
    chosen = one_of_each(units[rows], order)
    owners = np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])
    return [
        (train, rows[chosen[owners[chosen] == i]])
        for i, (train, _) in enumerate(splits)
    ]
