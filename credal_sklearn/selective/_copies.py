"""Copies among a selective classifier's rows, which may pass for its model's skill."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import hypergeom
from sklearn.pipeline import Pipeline

from .._rows.copies import exceed_natural_repeats
from .._rows.fingerprints import count_remembered, hash_for_lookup, hash_rows
from .._rows.frozen import fingerprints_of, frozen_parts
from .._rows.groups import Grouping, find_copies
from .._utils.crossfit import Sample, Splits
from .._utils.rows import take_rows
from .._utils.typing import Bools, Estimator, Ints, Labels
from .._utils.validation import encode_labels
from .._utils.wrappers import nesting, pipeline_steps
from ._holdout import Fitted, Parts

_RESAMPLED = "as after duplicating or oversampling."
_CHANCE = 0.01


def find_recognised(
    fitted: Fitted, sample: Sample, grouping: Grouping, splits: Splits
) -> Bools:
    """Mark the predictions for repeats of training rows, if they have too few errors.

    A few repeats are common, and harmless unless the model has learned them by heart.
    If it has, they flatter it for every future in which they do not come again.
    """
    has_twin = np.zeros(len(sample.y), dtype=bool)
    if grouping.source != "given":
        for checked, _, originals in _match_remembered(fitted.parts, sample):
            n_checked = len(checked)
            has_twin[checked] |= np.isin(originals[:n_checked], originals[n_checked:])
    if grouping.repeats is not None and not fitted.parts.scores_are_fixed:
        for train, test in splits:
            has_twin[test] |= np.isin(grouping.repeats[test], grouping.repeats[train])
    has_twin, found = has_twin[fitted.rows], fitted.predictions
    is_wrong = found.columns != encode_labels(sample.y[fitted.rows], found.classes)
    chance = hypergeom.cdf(
        is_wrong[has_twin].sum(), len(is_wrong), is_wrong.sum(), has_twin.sum()
    )
    return has_twin & (chance < _CHANCE)


def describe_copies(
    parts: Parts, sample: Sample, originals: Ints, is_recognised: Bools
) -> str | None:
    """Say in a sentence which copies put a promise in doubt, if any do."""
    return (
        _describe_excess(originals, sample.y)
        or _describe_excess_behind_ids(parts.model, sample)
        or _describe_excess_in_training_rows(parts, sample)
        or _describe_recognised(is_recognised)
    )


def _describe_excess(originals: Ints, y: Labels) -> str | None:
    if not exceed_natural_repeats(originals, y):
        return None
    n_copies = len(y) - len(np.unique(originals))
    return (
        f"{n_copies} of the {len(y)} rows are copies of other rows or interpolated "
        f"between them, {_RESAMPLED}"
    )


def _describe_excess_behind_ids(model: Estimator, sample: Sample) -> str | None:
    """Look for copies after the first step of a Pipeline that makes many rows equal."""
    pipeline = next((m for m in nesting(model) if isinstance(m, Pipeline)), None)
    counts = []
    for _, seen in [] if pipeline is None else pipeline_steps(pipeline, sample.X):
        counts.append(len(np.unique(hash_rows(seen))))
        if counts[-1] < 0.95 * counts[0]:
            return _describe_excess(find_copies(seen, sample.y), sample.y)
    return None


def _describe_excess_in_training_rows(parts: Parts, sample: Sample) -> str | None:
    for checked, twins, originals in _match_remembered(parts, sample):
        y = sample.y[np.r_[checked, twins]]
        if exceed_natural_repeats(originals, y, len(checked)):
            n_found = np.isin(
                originals[: len(checked)], originals[len(checked) :]
            ).sum()
            return (
                f"{n_found} of {len(checked)} calibration rows are copies of training "
                f"rows, {_RESAMPLED}"
            )
    return None


def _describe_recognised(is_recognised: Bools) -> str | None:
    if not is_recognised.any():
        return None
    return (
        f"{is_recognised.sum()} of {len(is_recognised)} held-out rows are copies of "
        "training rows, and the model errs less on them than on the others."
    )


def _match_remembered(
    parts: Parts, sample: Sample
) -> Iterator[tuple[Ints, Ints, Ints]]:
    """Trace copies among the rows and those that each frozen part remembers.

    Each result has the rows that could be checked, a stand-in among them for each equal
    training row, and the originals of both, end to end.
    """
    for whole in parts.model, parts.scorer:
        for part, X, _ in frozen_parts(whole, sample.X):
            if not (memory := fingerprints_of(part)):
                continue
            hashes = hash_for_lookup(memory, X)
            checked = np.flatnonzero(hashes <= memory["ceiling"])
            distinct = checked[np.unique(hashes[checked], return_index=True)[1]]
            twins = distinct.repeat(count_remembered(memory, hashes[distinct]))
            if len(twins):
                rows = np.r_[checked, twins]
                yield checked, twins, find_copies(take_rows(X, rows), sample.y[rows])
