"""Whether a frozen part of a model has learned from the rows that it is given."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse

from .._inputs.fingerprints import Fingerprints, hash_as_remembered, hash_roughly
from .._inputs.rows import take_rows
from .._trees.seen import count_leading_training_rows, holds_training_rows
from .._typing import Data, Estimator, Ints, Labels
from .matches import DOUBTFUL, SEEN, Match, holds_all, match_rows, match_singles
from .parts import frozen_parts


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
            hashes = hash_as_remembered(fingerprints, X_part)[rows]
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
