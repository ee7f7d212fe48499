"""Whether a frozen part of a model has learned from the rows that it is given."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.stats import betabinom
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline

from .._trees.seen import count_leading_training_rows, holds_training_rows
from .._utils.fingerprints import Fingerprints, hash_rows, recall
from .._utils.rows import take_rows
from .._utils.typing import Data, Estimator, Ints, Labels
from .._utils.wrappers import nesting, pipeline_steps

# How rarely fresh rows may look seen, and how rarely they may look doubtful.
_SEEN, _DOUBTFUL = 1e-7, 1e-3


class Leak(NamedTuple):
    """What was found, as the end of a sentence, and whether chance is ruled out."""

    finding: str
    is_certain: bool


def find_leak(
    model: Estimator, X: Data, y: Labels, rows: Ints | None = None
) -> Leak | None:
    """Evidence that a frozen part of a fitted model was trained on some of X[rows]."""
    rows = np.arange(len(y)) if rows is None else np.unique(rows)
    leaks = []
    for part, X_part in frozen_parts(model, X):
        name = type(part).__name__
        if (fingerprints := fingerprints_of(part)) is not None:
            hashes = hash_rows(X_part)[rows]
            n_found, n_checked, chance = _match(fingerprints, hashes)
            if chance >= _SEEN and _holds_all(fingerprints, hashes):
                finding = f"all of the frozen {name}'s training rows are among them"
                leaks.append(Leak(finding, True))
            elif chance < _DOUBTFUL:
                finding = (
                    f"the frozen {name} was fitted on {n_found} of the {n_checked} "
                    "checked, which its own share of repeated rows does not explain"
                )
                leaks.append(Leak(finding, chance < _SEEN))
        elif _grew_on(part, X_part, y, rows):
            finding = f"the frozen {name}'s trees were grown on the calibration rows"
            leaks.append(Leak(finding, True))
    return max(leaks, key=lambda leak: leak.is_certain, default=None)


def fingerprints_of(model: Estimator) -> Fingerprints | None:
    """What one of this library's estimators remembers of the rows it learned from."""
    return getattr(model, "__dict__", {}).get("_fingerprints")


def frozen_parts(
    model: Estimator, X: Data, is_frozen: bool = False
) -> Iterator[tuple[Estimator, Data]]:
    """Each fitted estimator under a ``FrozenEstimator``, with X as it sees it."""
    if isinstance(model, FrozenEstimator):
        yield from frozen_parts(model.estimator, X, True)
    elif is_frozen or _may_hold_frozen_part(model):
        if is_frozen:
            yield model, X
        for part, X_part in _parts(model, X):
            yield from frozen_parts(part, X_part, is_frozen)


def _may_hold_frozen_part(model: Estimator) -> bool:
    """False for a Pipeline with no frozen part, whose steps need not be run."""
    if not isinstance(model, Pipeline):
        return True
    parts = [*model.get_params().values(), *nesting(model)]
    return any(isinstance(part, FrozenEstimator) for part in parts)


def _parts(model: Estimator, X: Data) -> Iterator[tuple[Estimator, Data]]:
    if isinstance(model, Pipeline):
        yield from pipeline_steps(model, X)
        return
    state = getattr(model, "__dict__", {})
    parts = [state.get(name) for name in ("best_estimator_", "uncertainty_")]
    if "estimators_" not in state:  # An ensemble's estimator_ is only a template.
        parts.append(state.get("estimator_"))
    parts += state.get("named_estimators_", {}).values()
    parts += [pair.estimator for pair in state.get("calibrated_classifiers_", [])]
    if isinstance(model, FeatureUnion):
        parts += [transformer for _, transformer in model.transformer_list]
    # Some wrappers, such as feature selectors, hand on another X.
    width = getattr(model, "n_features_in_", None)
    for part in parts:
        if part is not None and getattr(part, "n_features_in_", width) == width:
            yield part, X


def _grew_on(model: Estimator, X: Data, y: Labels, rows: Ints) -> bool:
    """Whether X holds the trees' training rows, and the other rows alone do not."""
    if n_leading := count_leading_training_rows(model, X):
        return bool(rows.min() < n_leading)
    others = np.delete(np.arange(len(y)), rows)
    return holds_training_rows(model, X, y) and not (
        others.size
        and holds_training_rows(model, take_rows(X, others), y[others], True)
    )


def _match(fingerprints: Fingerprints, hashes: Ints) -> tuple[int, int, float]:
    """The rows found and checked, and the chance of finding as many among fresh ones.

    A fresh row repeats a training row about as often as a training row repeats another.
    """
    hashes = hashes[hashes <= fingerprints["ceiling"]]
    n_found, counts = (
        np.count_nonzero(recall(fingerprints, hashes)),
        fingerprints["counts"],
    )
    if not n_found:
        return 0, len(hashes), 1.0
    n_rows, share = int(counts.sum()), _repeated_share(counts)
    own_counts = np.unique(hashes, return_counts=True)[1]
    own_share = _repeated_share(own_counts)
    if own_share and not share:
        # The training rows may have had their repeats dropped. Then these rows' own
        # repeats say what to expect.
        share = 1 - (1 - own_share) ** max(n_rows / len(own_counts), 1)
        n_rows = min(n_rows, len(hashes))
    # Repeats come in pairs, so the rows are worth half as many independent ones.
    repeated, single = share * n_rows / 2, (1 - share) * n_rows / 2
    chance = betabinom.sf(n_found - 1, len(hashes), repeated + 0.5, single + 0.5)
    return int(n_found), len(hashes), float(chance)


def _holds_all(fingerprints: Fingerprints, hashes: Ints) -> bool:
    """Whether every remembered row is here, though fresh rows would miss many.

    If f1 of the remembered rows are met once and f2 twice, fresh rows miss at least
    f1² / (2 f2) on average, however often the data repeat.
    """
    distinct, counts = np.unique(hashes, return_counts=True)
    met = counts[recall(fingerprints, distinct) > 0]
    single, double = np.count_nonzero(met == 1), np.count_nonzero(met == 2)
    missed = single * min(single / (2 * double + 2), 1)
    return len(met) == len(fingerprints["hashes"]) and missed > -np.log(_SEEN)


def _repeated_share(counts: Ints) -> float:
    return float(counts[counts > 1].sum() / counts.sum())
