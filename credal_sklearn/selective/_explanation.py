"""Why each row was referred, in words and in columns."""

from typing import Any

import numpy as np

from .._utils.arrays import spread_columns
from .._utils.rows import Arrays, take_rows
from .._utils.text import quote
from .._utils.typing import Bools, Data, Estimator, Floats, Ints
from .._utils.validation import encode_labels
from .._utils.wrappers import thaw
from ..measures import aleatoric_predictive, epistemic_predictive, is_built_in
from ..predictions import Batch, classes_of, describe_rows, last_classifier, score_name
from ..scorers import ErrorScorer, NoveltyScorer, UncertaintyScorer, score_source
from ..sets import WidenedCredalSet
from ._holdout import Pair
from ._ranges import Ranges, farthest_values, fit_ranges


def ranges_to_explain_by(pair: Pair, X: Data) -> Ranges | None:
    """The columns' usual ranges, if the pair can call a row strange."""
    has_novelty = getattr(last_classifier(pair.model), "novelty", None) is not None
    is_needed = has_novelty or isinstance(thaw(pair.scorer), NoveltyScorer)
    return fit_ranges(pair.model, X) if is_needed else None


def explain_rows(selective: Estimator, X: Data) -> dict[str, Any]:
    """The columns of `SelectiveClassifier.explain`."""
    model, scorer, classes = (
        selective.estimator_,
        selective.uncertainty_,
        selective.classes_,
    )
    found, (bounds, is_ignorant, is_strange) = describe_rows(
        model, X, score_source(scorer, X), score_name(scorer), also=_read_sets
    )
    found = found._with_classes(classes)._replace(segments=selective._segments(X))
    bounds = spread_columns(
        bounds, encode_labels(classes_of(model), classes), len(classes)
    )
    decisions = selective.fitted_policy_.decide(found)
    grounds = selective.fitted_policy_._grounds(found, decisions)

    rows, own = (
        np.arange(len(found)),
        encode_labels(np.asarray(decisions.labels), classes),
    )
    proba = np.array(found.proba)
    probability, proba[rows, own] = proba[rows, own], -1
    rivals, names = proba.argmax(axis=1), [quote(label) for label in classes]
    referred = np.asarray(decisions.abstained)
    if grounds.reads_score and isinstance(thaw(scorer), NoveltyScorer):
        is_strange = is_strange | np.isfinite(grounds.thresholds)
    strange = np.flatnonzero(referred & is_strange)
    columns, details = _name_columns(selective, X, strange)
    is_foreign = grounds.reads_score and not _is_about_the_label(thaw(scorer))

    def reason(row: int) -> str:
        pair = f"{names[own[row]]} and {names[rivals[row]]}"
        if is_strange[row]:
            return f"unlike the training data{details.get(row, '')}"
        if grounds.barred[row] is not None:
            return grounds.barred[row]
        if (guarded := np.flatnonzero(grounds.protected[row])).size:
            listed = ", ".join(names[column] for column in guarded)
            return f"a protected class not ruled out: {listed}"
        if is_foreign:
            return f"its {found.score_name} is above the threshold"
        if is_ignorant[row]:
            return f"too little evidence to choose between {pair}"
        return f"a close call between {pair}"

    table = {
        "label": np.array(decisions.labels),
        "referred": referred,
        "score": found.uncertainty.copy(),
        "threshold": grounds.thresholds,
        "probability": probability,
        "lower": bounds[rows, own, 0],
        "upper": bounds[rows, own, 1],
        "runner_up": classes[rivals] if len(classes) > 1 else [None] * len(rows),
    }
    if grounds.makes_lists:
        table["shortlist"] = _list_labels(classes, decisions.label_sets, found.proba)
    table["reason"] = [reason(row) if referred[row] else None for row in rows.tolist()]
    return table | {"column": [columns.get(row) for row in rows.tolist()]}


def _read_sets(batch: Batch) -> Arrays:
    """The bounds, where ignorance outweighs noise, and where novelty widens them."""
    credal = batch.credal
    is_strange = np.zeros(len(credal), dtype=bool)
    if isinstance(credal, WidenedCredalSet):
        is_strange = credal.ignorance > 0
    bounds = np.stack([credal.lower, credal.upper], axis=-1)
    is_ignorant = np.zeros(len(credal), dtype=bool)
    if (credal.lower < credal.upper).any():
        is_ignorant = epistemic_predictive(credal) > aleatoric_predictive(credal)
    return bounds, is_ignorant, is_strange


def _is_about_the_label(scorer: Estimator) -> bool:
    """Whether a high score is known to mean doubt between the classes."""
    if isinstance(scorer, UncertaintyScorer):
        return all(map(is_built_in, scorer._measures()))
    return isinstance(scorer, ErrorScorer)


def _name_columns(
    selective: Estimator, X: Data, rows: Ints
) -> tuple[dict[int, str], dict[int, str]]:
    """For each strange row, its most unusual column and the words about it."""
    ranges = selective._usual_ranges
    if ranges is None or not rows.size:
        return {}, {}
    names = getattr(selective, "feature_names_in_", None)
    columns, details = {}, {}
    farthest = farthest_values(ranges, take_rows(X, rows))
    for row, place, value in zip(rows.tolist(), *farthest, strict=True):
        if place < 0:
            details[row] = ", though no number in it is unusual alone"
            continue
        column = ranges["columns"][place]
        columns[row] = f"x{column}" if names is None else str(names[column])
        low, high = ranges["low"][place], ranges["high"][place]
        usual = _show(low) if low == high else f"{_show(low)} to {_show(high)}"
        details[row] = f": {columns[row]} is {_show(value)}, and usually {usual}"
    return columns, details


def _list_labels(classes: Any, sets: Bools, proba: Floats | None) -> list[list[Any]]:
    """Each row's list, the most probable label first."""
    order = np.argsort(np.negative(proba), axis=1, kind="stable")  # type: ignore[arg-type]
    # As Python values, times in nanoseconds would be integers.
    labels = list(classes) if classes.dtype.kind in "mM" else classes.tolist()
    return [
        [labels[k] for k in o[kept[o]]] for o, kept in zip(order, sets, strict=True)
    ]


def _show(value: float) -> str:
    if np.isnan(value):
        return "missing"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"
