"""Coverage and error, class by class."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._utils.text import format_table
from .._utils.typing import Bools
from .._utils.validation import as_column, as_labels, check_same_kind
from ._ranking import check_lengths


def selective_report(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    abstained: ArrayLike,
    *,
    output_dict: bool = False,
) -> str | dict[str, Any]:
    """Report coverage and error overall, by true class and by predicted class.

    A good overall figure can hide a rare class that is always wrong. It shows under
    "true class".

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
    y_pred : array-like of shape (n_rows,)
        The predictions. Where they hold an abstain label, the class that would have
        been predicted is unknown, and so is the coverage by predicted class.
    abstained : array-like of bool, of shape (n_rows,)
        As ``predict_abstention`` returns it.
    output_dict : bool, default=False
        Return a dict instead of text.

    Returns
    -------
    str or dict
        The dict has the keys "overall", "true_class" and "predicted_class"; the last
        two are keyed by label. Each entry has "rows", "accepted", "errors" (among the
        accepted), "coverage" and "error". What is unknown or undefined is NaN.

    Examples
    --------
    >>> from credal_sklearn.metrics import selective_report
    >>> truth, predicted = ["ok", "ok", "ok", "fraud"], ["ok", "ok", "fraud", "ok"]
    >>> print(selective_report(truth, predicted, [False, False, True, False]))
                     rows  accepted  errors  coverage  error
    overall             4         3       1     0.750  0.333
    true class
      fraud             1         1       1     1.000  1.000
      ok                3         2       0     0.667  0.000
    predicted class
      fraud             1         0       0     0.000      -
      ok                3         3       1     1.000  0.333
    """
    truth = as_labels(y_true, "y_true")
    guesses = as_column(y_pred, "y_pred", object)
    rejected = as_column(abstained, "abstained")
    check_lengths(y_true=truth, y_pred=guesses, abstained=rejected)
    if not np.isin(rejected, (0, 1)).all():
        raise ValueError("abstained must hold booleans, as predict_abstention returns.")
    accepted = rejected == 0
    if accepted.any():
        check_same_kind(
            truth, "y_true", as_labels(guesses[accepted], "y_pred"), "y_pred"
        )
    wrong = truth.astype(object) != guesses
    classes = np.unique(truth).tolist()
    by_guess = {
        label: guesses == label for label in sorted({*classes, *guesses[accepted]})
    }

    report: dict[str, Any] = {
        "overall": _summarize(np.ones(len(truth), bool), accepted, wrong),
        "true_class": {c: _summarize(truth == c, accepted, wrong) for c in classes},
        "predicted_class": {
            label: _summarize(rows, accepted, wrong) for label, rows in by_guess.items()
        },
    }
    if not np.any(list(by_guess.values()), axis=0).all():
        for entry in report["predicted_class"].values():
            entry.update(rows=np.nan, coverage=np.nan)
    return report if output_dict else _format(report)


def _summarize(rows: Bools, accepted: Bools, wrong: Bools) -> dict[str, float]:
    n_rows, n_accepted = int(rows.sum()), int(accepted[rows].sum())
    n_errors = int((accepted & wrong)[rows].sum())
    return {
        "rows": n_rows,
        "accepted": n_accepted,
        "errors": n_errors,
        "coverage": n_accepted / n_rows if n_rows else np.nan,
        "error": n_errors / n_accepted if n_accepted else np.nan,
    }


def _format(report: dict[str, Any]) -> str:
    def cells(entry: dict[str, float]) -> list[str]:
        return [
            str(value) if isinstance(value, int) else f"{value:.3f}".replace("nan", "-")
            for value in entry.values()
        ]

    table = [["", *report["overall"]], ["overall", *cells(report["overall"])]]
    for section in ("true_class", "predicted_class"):
        table.append([section.replace("_", " "), *[""] * 5])
        table += [
            [f"  {name}", *cells(entry)] for name, entry in report[section].items()
        ]
    return format_table(table)
