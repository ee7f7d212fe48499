"""Finding a frozen part of a model that has learned from the rows it is given."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.pipeline import FeatureUnion, Pipeline

from .._utils.rows import take_columns, take_rows
from .._utils.typing import Data, Estimator, Ints, Labels
from .._utils.wrappers import nesting, pipeline_steps
from .fingerprints import (
    DOUBTFUL,
    SEEN,
    Fingerprints,
    Match,
    hash_for_lookup,
    hash_roughly,
    holds_all,
    match_rows,
    match_singles,
)
from .trees import count_leading_training_rows, holds_training_rows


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
            hashes = hash_for_lookup(fingerprints, X_part)[rows]
            n_found, n_checked, chance = match_rows(fingerprints, hashes)
            for match in _other_matches(part, X_part, rows, hashes):
                if match.chance < min(chance, SEEN):
                    n_found, n_checked, chance = match
            if chance >= SEEN and holds_all(fingerprints, hashes):
                finding = f"all of the frozen {name}'s training rows are among them"
                leaks.append(Leak(finding, True))
            elif chance < DOUBTFUL:
                finding = (
                    f"the frozen {name} was fitted on {n_found} of the {n_checked} "
                    "checked, which its own share of repeated rows does not explain"
                )
                leaks.append(Leak(finding, chance < SEEN))
        elif _grew_on(part, X_part, y, rows):
            finding = f"the frozen {name}'s trees were grown on the calibration rows"
            leaks.append(Leak(finding, True))
    return max(leaks, key=lambda leak: leak.is_certain, default=None)


def fingerprints_of(model: Estimator) -> Fingerprints | None:
    """What one of this library's estimators remembers of the rows it learned from."""
    return getattr(model, "__dict__", {}).get("_fingerprints")


def _other_matches(
    model: Estimator, X: Data, rows: Ints, hashes: Ints
) -> Iterator[Match]:
    """For training rows that were oversampled, or that come back changed."""
    yield match_singles(model._fingerprints, hashes)
    if (outline := getattr(model, "_outline", None)) is not None and not issparse(X):
        columns, fingerprints = outline
        yield match_rows(fingerprints, hash_roughly(X, columns)[rows])


def _grew_on(model: Estimator, X: Data, y: Labels, rows: Ints) -> bool:
    """Whether X holds the trees' training rows, and the other rows alone do not."""
    if n_leading := count_leading_training_rows(model, X):
        return bool(rows.min() < n_leading)
    others = np.delete(np.arange(len(y)), rows)
    return holds_training_rows(model, X, y) and not (
        others.size
        and holds_training_rows(model, take_rows(X, others), y[others], True)
    )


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
    if "estimators_" in state and "named_estimators_" not in state:
        yield from _first_members(model, X)
    if isinstance(model, RFE):
        X = model.transform(X)
    parts += [pair.estimator for pair in state.get("calibrated_classifiers_", [])]
    if isinstance(model, FeatureUnion):
        parts += [transformer for _, transformer in model.transformer_list]
    # Some wrappers, such as feature selectors, hand on another X.
    width = getattr(model, "n_features_in_", None)
    width = model.get_support().sum() if isinstance(model, RFE) else width
    for part in parts:
        if part is not None and getattr(part, "n_features_in_", width) == width:
            yield part, X


def _first_members(ensemble: Estimator, X: Data) -> Iterator[tuple[Estimator, Data]]:
    """A few members of bagging, one-vs-rest and the like, unless they are trees."""
    columns = getattr(ensemble, "estimators_features_", None)
    for place, member in enumerate(ensemble.estimators_[:2]):
        if isinstance(member, BaseEstimator) and not hasattr(member, "tree_"):
            if columns is not None:
                yield member, take_columns(X, columns[place])
            elif isinstance(ensemble, OneVsRestClassifier | OneVsOneClassifier):
                yield member, X
