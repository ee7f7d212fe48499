"""Judging decisions: coverage and error by class, and the worth of label sets."""

from datetime import date, timedelta
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv

from .._utils.messages import format_table
from .._utils.typing import Ints, Labels
from .._utils.validation import (
    as_column,
    as_labels,
    as_segments,
    check_choice,
    check_number,
    check_same_kind,
    check_weights,
    encode_labels,
    group_segments,
)
from ._curves import check_lengths

# What a set of j labels earns is a / j - (a - 1) / j².
UTILITIES = {"u65": 1.6, "u80": 2.2}


def selective_report(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    abstained: ArrayLike,
    *,
    segments: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    confidence: float = 0.95,
    output_dict: bool = False,
) -> str | dict[str, Any]:
    """Report coverage and error overall, by class and by segment.

    A good overall figure can hide a rare class that is always wrong. It shows under
    "true class", where "missed" is the share of all the class's rows that are answered
    wrongly: what `Recall` bounds.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true labels.
    y_pred : array-like of shape (n_rows,)
        The predictions. Where they hold an abstain label, the class that would have
        been predicted is unknown, and so is the coverage by predicted class.
    abstained : array-like of bool, of shape (n_rows,)
        As ``predict_abstention`` returns it.
    segments : array-like of shape (n_rows,), default=None
        The segment of each row, to report each one and its true classes.
    sample_weight : array-like of shape (n_rows,), default=None
        How many rows each stands for. For the labelled rows of a review log, give
        ``1 / label_probability``: without it, the report is mostly of referred rows.
        Counts are then weighted, and the intervals are cautious and not exact.
    confidence : float, default=0.95
        The level of the interval beside each rate. It is exact (Clopper and Pearson's)
        for each rate alone, if the rows are an independent, even sample that played no
        part in choosing the model or its policy.
    output_dict : bool, default=False
        Return a dict instead of text.

    Returns
    -------
    str or dict
        The dict has the keys "overall", "true_class" and "predicted_class"; the last
        two are keyed by label. Each entry has "rows", "accepted", "errors" (among the
        accepted), "coverage" and "error", and a true class's has "missed". Each rate
        has its interval under names such as "error_low" and "error_high". With
        ``segments``, "segment" has an entry for each, with its own "true_class". What
        is unknown or undefined is NaN.

    See Also
    --------
    risk_coverage_curve : The same trade for every threshold.

    Examples
    --------
    >>> from credal_sklearn.metrics import selective_report
    >>> truth, predicted = ["ok", "ok", "ok", "fraud"], ["ok", "ok", "fraud", "ok"]
    >>> print(selective_report(truth, predicted, [False, False, True, False]))
                 rows  accepted  errors  coverage  95% interval  error  95% interval
    overall         4         3       1     0.750   0.194-0.994  0.333   0.008-0.906
    true class
      fraud         1         1       1     1.000   0.025-1.000  1.000   0.025-1.000
      ok            3         2       0     0.667   0.094-0.992  0.000   0.000-0.842
    predicted class
      fraud         1         0       0     0.000   0.000-0.975      -             -
      ok            3         3       1     1.000   0.292-1.000  0.333   0.008-0.906
    <BLANKLINE>
    true class  missed  95% interval
      fraud      1.000   0.025-1.000
      ok         0.000   0.000-0.708
    """
    check_number(confidence, "confidence", "(0, 1)")
    truth = as_labels(y_true, "y_true")
    guesses, rejected = (
        _as_predicted_labels(y_pred, truth),
        as_column(abstained, "abstained"),
    )
    check_lengths(y_true=truth, y_pred=guesses, abstained=rejected)
    if not np.isin(rejected, (0, 1)).all():
        raise ValueError("abstained must hold booleans, as predict_abstention returns.")
    accepted = rejected == 0
    if accepted.any():
        check_same_kind(
            truth, "y_true", as_labels(guesses[accepted], "y_pred"), "y_pred"
        )

    labels = sorted({*_as_keys(truth), *_as_keys(guesses[accepted])})
    place = {label: column for column, label in enumerate(labels)}
    true, guessed = (
        np.array([place.get(label, len(labels)) for label in _as_keys(values)])
        for values in (truth, guesses)
    )

    weights = check_weights(sample_weight, len(truth))
    unit = None if sample_weight is None else float(weights.max())

    def summarize(codes: Ints, n_codes: int) -> list[dict[str, Any]]:
        masks = slice(None), accepted, accepted & (true != guessed)
        counts = (np.bincount(codes[m], weights[m], n_codes).tolist() for m in masks)
        return [*map(partial(_entry, unit=unit, confidence=confidence), *counts)]

    def by_truth(entries: list[dict[str, Any]]) -> dict[Any, dict[str, Any]]:
        return {
            label: entry
            | _rate("missed", entry["errors"], entry["rows"], unit, confidence)
            for label, entry in zip(labels, entries, strict=True)
            if entry["rows"]
        }

    *by_guess, unknown = summarize(guessed, len(labels) + 1)
    if unknown["rows"]:
        unsaid = {"rows": np.nan} | _rate("coverage", 0, 0, unit, confidence)
        by_guess = [entry | unsaid for entry in by_guess]
    report: dict[str, Any] = {
        "overall": summarize(0 * true, 1)[0],
        "true_class": by_truth(summarize(true, len(labels))),
        "predicted_class": dict(zip(labels, by_guess, strict=True)),
    }
    if segments is not None:
        names, codes = group_segments(as_segments(segments))
        check_lengths(y_true=truth, segments=codes)
        width = len(labels)
        cells = summarize(codes * width + true, len(names) * width)
        report["segment"] = {
            names[i]: entry
            | {"true_class": by_truth(cells[i * width : (i + 1) * width])}
            for i, entry in enumerate(summarize(codes, len(names)))
        }
    return report if output_dict else _format(report, confidence)


def _as_predicted_labels(y_pred: ArrayLike, truth: Labels) -> Labels:
    """Read predicted labels, among which any kind of abstain label may stand."""
    if truth.dtype.kind not in "mM":
        return as_column(y_pred, "y_pred", object)
    times = np.datetime64 | np.timedelta64 | date | timedelta
    guesses = as_column(y_pred, "y_pred")
    return np.array(
        [g if isinstance(g, times) else "NaT" for g in guesses], truth.dtype
    )


def _as_keys(labels: Labels) -> list[Any]:
    # Times in nanoseconds would turn into integers.
    return list(labels) if labels.dtype.kind in "mM" else labels.tolist()


def _entry(
    n_rows: float,
    n_accepted: float,
    n_errors: float,
    unit: float | None,
    confidence: float,
) -> dict[str, Any]:
    if unit is None:
        n_rows, n_accepted, n_errors = int(n_rows), int(n_accepted), int(n_errors)
    return (
        {"rows": n_rows, "accepted": n_accepted, "errors": n_errors}
        | _rate("coverage", n_accepted, n_rows, unit, confidence)
        | _rate("error", n_errors, n_accepted, unit, confidence)
    )


def _rate(
    name: str, count: float, total: float, unit: float | None, confidence: float
) -> dict[str, float]:
    """Give a share with its exact interval, or with weights a cautious one.

    ``unit`` is the greatest weight. That much weight counts as one row of evidence.
    """
    count, total = count / (unit or 1), total / (unit or 1)
    rate = low = high = np.nan
    if total:
        tail, rest = (1 - confidence) / 2, max(total - count, 0)
        rate = count / total
        low = float(betaincinv(count, rest + 1, tail)) if count else 0.0
        high = float(betaincinv(count + 1, rest, 1 - tail)) if rest else 1.0
    return {name: rate, f"{name}_low": low, f"{name}_high": high}


def _format(report: dict[str, Any], confidence: float) -> str:
    interval = f"{100 * confidence:.10g}% interval"

    def rate(entry: dict[str, Any], name: str) -> list[str]:
        low, high = entry[f"{name}_low"], entry[f"{name}_high"]
        # Rounded outward, so that what is printed still holds.
        ends = f"{np.floor(1e3 * low) / 1e3:.3f}-{np.ceil(1e3 * high) / 1e3:.3f}"
        return [_format_value(entry[name]), "-" if np.isnan(low) else ends]

    def line(name: str, entry: dict[str, Any]) -> list[str]:
        counts = (f"{entry[key]:.0f}".replace("nan", "-") for key in header[:3])
        return [name, *counts, *rate(entry, "coverage"), *rate(entry, "error")]

    header = ["rows", "accepted", "errors", "coverage", interval, "error", interval]
    table = [["", *header], line("overall", report["overall"])]
    for section in list(report)[1:]:
        table.append([section.replace("_", " "), *[""] * len(header)])
        table += [line(f"  {name}", entry) for name, entry in report[section].items()]

    misses = [["true class", "missed", interval]]
    for label, entry in report["true_class"].items():
        misses.append([f"  {label}", *rate(entry, "missed")])
        misses += [
            [f"    in {name}", *rate(segment["true_class"][label], "missed")]
            for name, segment in report.get("segment", {}).items()
            if label in segment["true_class"]
        ]
    return f"{format_table(table)}\n\n{format_table(misses)}"


def _format_value(value: Any) -> str:
    return (
        f"{value:.3f}".replace("nan", "-") if isinstance(value, float) else str(value)
    )


def discounted_accuracy(
    y_true: ArrayLike,
    label_sets: ArrayLike,
    *,
    labels: ArrayLike,
    utility: str = "u65",
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the accuracy of label sets, discounted for their size.

    A set that misses the truth earns 0, and the right label alone earns 1. A pair
    that holds the truth earns 0.65 or 0.80: more than a guess between the two.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true labels.
    label_sets : array-like of bool, of shape (n_rows, n_classes)
        As ``predict_set`` returns them.
    labels : array-like of shape (n_classes,)
        The label of each column: the model's ``classes_``.
    utility : {"u65", "u80"}, default="u65"
        A set of j labels earns 1.6/j - 0.6/j², or 2.2/j - 1.2/j².
    sample_weight : array-like of shape (n_rows,), default=None
        The weight of each row.

    Returns
    -------
    float
        The mean utility, between 0 and 1.

    See Also
    --------
    make_selective_scorer : Lets a search choose by it.

    Examples
    --------
    >>> from credal_sklearn.metrics import discounted_accuracy
    >>> sets = [[True, False], [True, True]]
    >>> round(discounted_accuracy(["a", "b"], sets, labels=["a", "b"]), 3)
    0.825
    """
    check_choice(utility, "utility", UTILITIES)
    truth, classes = as_labels(y_true, "y_true"), as_labels(labels, "labels")
    sets = np.asarray(label_sets)
    if (
        sets.ndim != 2
        or sets.shape[1] != len(classes)
        or not np.isin(sets, (0, 1)).all()
    ):
        raise ValueError(
            f"label_sets must hold booleans, with a column for each of the "
            f"{len(classes)} labels; got {sets.dtype} of shape {sets.shape}."
        )
    if len(np.unique(classes)) < len(classes):
        raise ValueError(f"labels must be distinct; got {classes}.")
    check_lengths(y_true=truth, label_sets=sets)
    columns = encode_labels(truth, classes)
    hits = sets[np.arange(len(truth)), columns] * (columns >= 0)
    sizes, slope = np.maximum(sets.sum(axis=1), 1), UTILITIES[utility]
    earned = hits * (1 + slope * (sizes - 1)) / sizes**2
    return float(np.average(earned, weights=check_weights(sample_weight, len(truth))))
