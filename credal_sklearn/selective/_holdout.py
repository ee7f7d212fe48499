"""Fitting a classifier and its uncertainty, and scoring rows that neither has seen."""

from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.frozen import FrozenEstimator

from .._familiarity.score import Familiarity, fit_familiarity
from .._rows.groups import KnownValues, has_new_value
from .._utils.crossfit import (
    Sample,
    Splits,
    cross_fit,
    fit_classifier,
    held_out_rows,
    inner_fit,
    one_of_each,
)
from .._utils.rows import take_rows
from .._utils.typing import Bools, Data, Estimator, Ints, Labels
from .._utils.validation import encode_labels, group_segments
from ..predictions import Predictions
from ..predictions._batch import classes_of
from ..scorers._uncertainty import fit_scorer, learns_from_rows, predict_with_scorer
from ._parameters import join_classes
from ._scales import carry_over, score_probes


class Parts(NamedTuple):
    """All that comes before the policy, fitted or not."""

    model: Estimator
    scorer: Estimator
    novelty: float | None = None
    column_kinds: dict[str | int, str] | None = None
    familiarity: Familiarity | None = None
    segment_by: str | int | None = None  # its name, for the certificate
    known_values: KnownValues | None = None  # of a suspect column

    @property
    def scores_are_fixed(self) -> bool:
        """Whether the classifier and its uncertainty owe nothing to the rows."""
        is_frozen = isinstance(self.model, FrozenEstimator)
        return is_frozen and not learns_from_rows(self.scorer, self.model)

    @property
    def learns(self) -> bool:
        """Whether fitting looks at the rows."""
        return not self.scores_are_fixed or self.novelty is not None

    @inner_fit()
    def fit(self, sample: Sample) -> "Parts":
        """Fit a copy of the classifier, and then the scorer and familiarity for it."""
        model = fit_classifier(self.model, sample)
        scorer, familiarity = fit_scorer(self.scorer, model, sample), None
        if self.novelty is not None:
            familiarity = fit_familiarity(
                model,
                sample.X,
                sample.y,
                weights=sample.metadata.weights,
                groups=sample.metadata.splitter.get("groups"),
                column_kinds=self.column_kinds,
                random_state=sample.seed,
            )
        return self._replace(model=model, scorer=scorer, familiarity=familiarity)

    def predict(self, X: Data) -> Predictions:
        """Predict labels, scores and probabilities, and mark the unfamiliar rows."""
        found = predict_with_scorer(self.model, self.scorer, X)
        marks = must_abstain(X, self.familiarity, self.novelty, self.known_values)
        return found._replace(must_refer=marks, _segment_by=self.segment_by)

    def classes(self, y: Labels) -> Labels:
        """List the classes. A frozen model's are final, and other labels are errors."""
        known = classes_of(self.model)
        joined = join_classes(known, np.unique(y))
        return known if isinstance(self.model, FrozenEstimator) else joined


def must_abstain(
    X: Data,
    familiarity: Familiarity | None,
    novelty: float | None,
    known_values: KnownValues | None,
) -> Bools | None:
    """Mark the rows that are strange, or have a new value in a suspect column."""
    marks = None if known_values is None else has_new_value(known_values, X)
    if familiarity is None or novelty is None:
        return marks
    is_strange = familiarity.predict(X) <= novelty
    return is_strange if marks is None else is_strange | marks


class Fitted(NamedTuple):
    """The parts to keep, and the predictions that the policy is to be fitted on."""

    parts: Parts
    train: Ints | slice  # the rows that the parts were fitted on
    predictions: Predictions
    rows: Ints  # the rows that the predictions are for


def fit_and_hold_out(
    parts: Parts, sample: Sample, splits: Splits, n_jobs: int | None, verbose: int
) -> Fitted:
    """Fit the parts, and predict the held-out rows.

    After one split the parts are kept as they are; after several they are fitted again
    on all rows.
    """
    used = [(train, test) for train, test in splits if len(test)]
    if not used:
        raise ValueError("cv holds out no rows to calibrate on.")
    if len(splits) == 1:
        (fold,) = cross_fit(
            parts.fit, _predict, sample, used, keep=True, verbose=verbose
        )
        found = fold.output._with_classes(fold.model.classes(sample.y))
        return Fitted(fold.model, splits[0][0], found, fold.rows)

    fit = partial(_fit_and_probe, parts)
    folds = cross_fit(
        fit, _predict_with_probes, sample, used, n_jobs=n_jobs, verbose=verbose
    )
    fitted = parts.fit(sample)
    classes = fitted.classes(sample.y)
    held_out = [fold.output[0]._with_classes(classes) for fold in folds]
    own = (fold.output[1] for fold in folds)
    by_final = (_probe(fitted, sample.take(train)) for train, _ in used)
    probes, final = (
        [found._with_classes(classes) for found in scored if found is not None]
        for scored in (own, by_final)
    )
    if len(probes) == len(final) == len(folds):
        held_out = carry_over(held_out, probes, final)
    return Fitted(
        fitted, slice(None), Predictions._join(held_out), held_out_rows(folds)
    )


def fit_on_all_rows(
    parts: Parts, sample: Sample, segments: Labels | None, predict_all: bool
) -> Fitted:
    """Fit the parts for a policy that learns nothing, and predict training rows.

    One row of each segment tells such a policy what to expect.
    """
    fitted = parts.fit(sample)
    classes, rows = fitted.classes(sample.y), np.arange(len(sample.y))
    if not predict_all:
        units = np.zeros_like(rows) if segments is None else group_segments(segments)[1]
        known_first = np.argsort(encode_labels(sample.y, classes) < 0, kind="stable")
        rows = one_of_each(units, known_first)
    found = fitted.predict(take_rows(sample.X, rows))._with_classes(classes)
    return Fitted(fitted, slice(None), found, rows)


def _predict(parts: Parts, test: Sample) -> Predictions:
    return parts.predict(test.X)


def _probe(parts: Parts, train: Sample) -> Predictions | None:
    return score_probes(parts.model, parts.scorer, train)


def _fit_and_probe(parts: Parts, train: Sample) -> tuple[Parts, Predictions | None]:
    fitted = parts.fit(train)
    return fitted, _probe(fitted, train)


def _predict_with_probes(
    probed: tuple[Parts, Predictions | None], test: Sample
) -> tuple[Predictions, Predictions | None]:
    parts, probes = probed
    return parts.predict(test.X), probes
