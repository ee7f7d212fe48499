"""The steps of a selective classifier's fit: split, fit, predict, check, calibrate."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.frozen import FrozenEstimator

from .._crossfit import Sample
from .._utils.caller import warn_caller
from .._utils.rows import take_rows
from .._utils.segments import group_segments
from .._utils.text import first_few, quote
from .._utils.typing import Ints, Labels
from ..policies import Policy, fit_policy, refuse_weights
from ..predictions import Predictions, classes_of
from ._assumptions import check_groups, find_caveats
from ._holdout import Pair, choose_splits, fit_and_hold_out
from ._labels import join_classes


class Calibrated(NamedTuple):
    """The fitted pair, the rows that it was fitted on, and the policy's classes."""

    pair: Pair
    train: Ints | slice
    classes: Labels


def calibrate(
    pair: Pair,
    policy: Policy,
    sample: Sample,
    segments: Labels | None,
    cv: Any,
    n_jobs: int | None,
) -> Calibrated:
    """Fit a copy of the pair, and the policy itself on rows that are new to it."""
    if not policy.needs_calibration:
        return _fit_without_holding_out(pair, policy, sample, segments)
    promise = type(policy).__name__.lower() if policy.promises else None
    if sample.metadata.weights is not None:
        refuse_weights(policy)
    splits = choose_splits(pair, sample, cv, policy)
    trained_on = splits if pair.learns else []
    check_groups(sample, trained_on, promise)

    fitted, parts, rows = fit_and_hold_out(pair, sample, splits, n_jobs)
    caveats = find_caveats(fitted, sample, trained_on, rows, promise)

    if segments is not None:
        _warn_of_lost_segments(segments, rows)
    classes, metadata = _classes(fitted, sample.y), sample.metadata.take(rows)
    held_out = Predictions._join([part._with_classes(classes) for part in parts])
    fit_policy(
        policy,
        held_out._replace(segments=None if segments is None else segments[rows]),
        sample.y[rows],
        sample_weight=metadata.weights,
        groups=metadata.splitter.get("groups"),
        n_given=len(sample.y),
        caveats=caveats,
    )
    return Calibrated(
        fitted, splits[0][0] if len(splits) == 1 else slice(None), classes
    )


def _fit_without_holding_out(
    pair: Pair, policy: Policy, sample: Sample, segments: Labels | None
) -> Calibrated:
    """Show the policy one row of each segment: it only notes what to expect."""
    fitted, rows = pair.fit(sample), np.arange(1)
    if segments is not None:
        rows = np.unique(group_segments(segments)[1], return_index=True)[1]
    classes = _classes(fitted, sample.y)
    shown = fitted.predict(take_rows(sample.X, rows))._with_classes(classes)
    shown = shown._replace(segments=None if segments is None else segments[rows])
    fit_policy(policy, shown, shown.labels)
    return Calibrated(fitted, slice(None), classes)


def _warn_of_lost_segments(segments: Labels, held_out: Ints) -> None:
    names, places = group_segments(segments)
    if (lost := np.setdiff1d(places, places[held_out])).size:
        warn_caller(
            f"No calibration row is in segment "
            f"{first_few([quote(names[place]) for place in lost])}, so all its rows "
            "will be referred. Give more of them, or join it to another segment."
        )


def _classes(fitted: Pair, y: Labels) -> Labels:
    """A frozen model's classes are final; a label beyond them counts as an error."""
    known = classes_of(fitted.model)
    joined = join_classes(known, np.unique(y))
    return known if isinstance(fitted.model, FrozenEstimator) else joined
