"""What can be seen of a promise's assumption that the calibration rows are new.

Where it is broken for certain, a promise is refused. Where it is in doubt, or has no
proof, a caveat enters the certificate.
"""

import numpy as np
from sklearn.pipeline import Pipeline

from .._crossfit import Sample
from .._inputs.fingerprints import hash_rows
from .._leaks.copies import count_made_copies
from .._leaks.frozen import find_leak, fingerprints_of
from .._leaks.parts import frozen_parts
from .._messages.caller import warn_caller
from .._meta.splits import Splits, code_groups
from .._meta.wrappers import nesting, pipeline_steps
from .._typing import Data, Estimator, Ints
from ._holdout import Parts

_FOLDS = (
    "It was certified on out-of-fold rows, and the model was then fitted again on all "
    "rows, for which there is no proof."
)


def check_groups(sample: Sample, splits: Splits, promise: str | None) -> None:
    """Refuse, or without a promise warn of, a group on both sides of a split."""
    if (groups := sample.metadata.splitter.get("groups")) is None:
        return
    codes = code_groups(groups, len(sample.y))
    shared = (len(np.intersect1d(codes[a], codes[b])) for a, b in splits)
    if n_shared := max(shared, default=0):
        _object(
            promise,
            f"cv puts {n_shared} of the groups on both sides of a split. Leave cv out, "
            "or give a fraction, a number of folds or a splitter such as GroupKFold.",
        )


def find_caveats(
    fitted: Parts, sample: Sample, splits: Splits, rows: Ints, promise: str | None
) -> list[str]:
    """Sentences on why the promise is not exact; ``splits`` are those that trained."""
    caveats = [_FOLDS] if len(splits) > 1 else []
    for part in fitted.model, fitted.scorer:
        if (leak := find_leak(part, sample.X, sample.y, rows)) is None:
            continue
        if leak.is_certain:
            _object(
                promise,
                f"the calibration rows are not new: {leak.finding}. Give other rows.",
            )
            return caveats
        if promise:
            caveats.append(f"Some calibration rows may not be new: {leak.finding}.")
            warn_caller(caveats[-1])
    if promise and (copies := _find_copies(fitted, sample, splits, rows)):
        caveats.append(copies)
        warn_caller(
            f"{copies} Unless future rows repeat as often, the promise is void. Drop "
            "the copies, resample inside the classifier's own Pipeline, or give groups."
        )
    return caveats


def _find_copies(
    fitted: Parts, sample: Sample, splits: Splits, rows: Ints
) -> str | None:
    splits = splits or [(rows[:0], rows)]
    counts = count_made_copies(sample.X, sample.y, splits)
    if not any(counts[1:]) and (X := _without_ids(fitted.model, sample.X)) is not None:
        counts = count_made_copies(X, sample.y, splits)
    for whole in fitted.model, fitted.scorer:
        for part, X in frozen_parts(whole, sample.X):
            if not counts.of_training and (memory := fingerprints_of(part)):
                found = count_made_copies(X, sample.y, [(rows[:0], rows)], memory)
                counts = found if found.of_training else counts
    if counts.of_training:
        return (
            f"{counts.of_training} of {counts.checked} calibration rows are copies of "
            "training rows, as after duplicating or oversampling."
        )
    if counts.of_each_other:
        return (
            f"{counts.of_each_other} of {counts.checked} calibration rows are copies "
            "of other calibration rows, as after duplicating or oversampling."
        )
    return None


def _without_ids(model: Estimator, X: Data) -> Data | None:
    """X after the first step of a Pipeline that makes many of its rows equal."""
    pipeline = next((m for m in nesting(model) if isinstance(m, Pipeline)), None)
    if pipeline is None:
        return None
    counts = []
    for _, seen in pipeline_steps(pipeline, X):
        counts.append(len(np.unique(hash_rows(seen))))
        if counts[-1] < 0.95 * counts[0]:
            return seen
    return None


def _object(promise: str | None, problem: str) -> None:
    if promise:
        raise ValueError(f"{promise} cannot be promised: {problem}")
    warn_caller(f"The threshold is unreliable: {problem}")
