"""Accuracy-rejection and risk-coverage curves."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._utils.typing import Data, Estimator, Floats
from ..measures._registry import Measure, name_measures
from ..metrics import aurc, risk_coverage_curve
from ..metrics._curves import Curve
from ..predictions import predict_details
from ..predictions._details import predict_measures
from ._axes import add_to_legend, get_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _risk_at(coverage: Floats, curve: Curve) -> Floats:
    """Between two thresholds, errors accrue evenly: tied rows share their mean."""
    shares, risks, _ = curve
    return np.interp(coverage, np.r_[0, shares], np.r_[0, shares * risks]) / coverage


class _CurveDisplay(ABC):
    """Both Displays draw the same curves, one upside down and mirrored."""

    _axis_labels: tuple[str, str]
    _area_name: str

    def __init__(
        self,
        *,
        curves: Mapping[str, Sequence[Curve]],
        aurcs: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        self.curves = curves
        self.aurcs = aurcs

    @staticmethod
    @abstractmethod
    def _orient(values: Floats) -> Floats:
        """From a coverage, a risk or an AURC to what this Display shows instead."""

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        references: bool = True,
        curve_kwargs: dict[str, Any] | None = None,
    ) -> Self:
        """Draw each measure's mean over splits, in a band of one standard deviation.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default, on a new figure.
        references : bool, default=True
            Draw the lines of random and of perfect rejection.
        curve_kwargs : dict, default=None
            Passed to matplotlib's ``plot`` for each measure's line.

        Returns
        -------
        self
            The Display.
        """
        if not self.curves:
            raise ValueError("curves is empty; there is nothing to draw.")
        self.ax_ = ax = get_axes(ax)
        self.figure_ = ax.figure
        coverage = np.linspace(0, 1, 501)[1:]
        x = self._orient(coverage)
        self.lines_, self.bands_, self.reference_lines_ = [], [], []
        for name, curves in self.curves.items():
            y = self._orient(np.array([_risk_at(coverage, curve) for curve in curves]))
            mean, spread = y.mean(axis=0), y.std(axis=0)
            (line,) = ax.plot(x, mean, label=self._label(name))
            line.set(**(curve_kwargs or {}))
            self.lines_.append(line)
            if len(curves) > 1:
                edges = np.clip([mean - spread, mean + spread], 0, 1)
                style = {"color": line.get_color(), "alpha": 0.15, "linewidth": 0}
                self.bands_.append(ax.fill_between(x, *edges, **style))  # type: ignore[arg-type]
        if references:
            first = next(iter(self.curves.values()))
            errors = np.array([[risks[-1]] for _, risks, _ in first])
            for label, risks, dashes in (
                ("random rejection", errors + 0 * coverage, "--"),
                ("perfect rejection", np.maximum(1 - (1 - errors) / coverage, 0), ":"),
            ):
                y = self._orient(risks.mean(axis=0))
                self.reference_lines_ += ax.plot(x, y, dashes, color="0.4", label=label)
        ax.set(xlabel=self._axis_labels[0], ylabel=self._axis_labels[1], xlim=(0, 1))
        add_to_legend(ax, self.lines_ + self.reference_lines_)
        return self

    def _label(self, name: str) -> str:
        if self.aurcs is None:
            return name
        area = self._orient(np.asarray(self.aurcs[name])).mean()
        return f"{name} ({self._area_name} {area:.4f})"

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        uncertainty: ArrayLike | Mapping[str, ArrayLike],
        *,
        sample_weight: ArrayLike | None = None,
        name: str = "uncertainty",
        ax: "Axes | None" = None,
        **options: Any,
    ) -> Self:
        """Draw the curves of given predictions.

        Parameters
        ----------
        y_true, y_pred : array-like of shape (n_rows,)
            The labels, and a predicted class for every row.
        uncertainty : array-like of shape (n_rows,), or a dict of them by name
            Each gives a curve.
        sample_weight : array-like of shape (n_rows,), default=None
            The weight of each row.
        name : str, default="uncertainty"
            What to call a single curve.
        ax : matplotlib Axes, default=None
            Where to draw; by default, on a new figure.
        **options : dict
            Passed to `plot`.

        Returns
        -------
        Display
            It holds the drawing, and can draw it again.
        """
        named = uncertainty if isinstance(uncertainty, Mapping) else {name: uncertainty}
        curves, aurcs = {}, {}
        for key, scores in named.items():
            arguments = y_true, y_pred, scores
            curves[key] = [risk_coverage_curve(*arguments, sample_weight=sample_weight)]
            aurcs[key] = [aurc(*arguments, sample_weight=sample_weight)]
        return cls(curves=curves, aurcs=aurcs).plot(ax, **options)

    @classmethod
    def from_estimator(
        cls,
        estimator: Estimator,
        X: Data,
        y: ArrayLike,
        *,
        measures: Measure | Sequence[Measure] | Mapping[str, Measure] | None = None,
        sample_weight: ArrayLike | None = None,
        name: str = "uncertainty",
        ax: "Axes | None" = None,
        **options: Any,
    ) -> Self:
        """Draw the curves of a fitted classifier on test rows.

        Parameters
        ----------
        estimator : fitted estimator
            Any classifier with ``predict_proba``, alone or in a Pipeline or search.
        X : array-like
            Whatever the classifier takes.
        y : array-like of shape (n_rows,)
            The labels.
        measures : str, callable, or a list or dict of them, default=None
            Each gives a curve. By default there is one: for the ``uncertainty`` of a
            selective classifier, and "total_predictive" for any other.
        sample_weight : array-like of shape (n_rows,), default=None
            The weight of each row.
        name : str, default="uncertainty"
            What to call the default curve.
        ax : matplotlib Axes, default=None
            Where to draw; by default, on a new figure.
        **options : dict
            Passed to `plot`.

        Returns
        -------
        Display
            It holds the drawing, and can draw it again.
        """
        if measures is None:
            found = predict_details(estimator, X)
            names, labels, scores = [name], found.labels, [found.uncertainty]
        else:
            named = name_measures(measures)
            names = list(named)
            labels, *scores = predict_measures(estimator, X, list(named.values()))
        uncertainty = dict(zip(names, scores, strict=True))
        return cls.from_predictions(
            y, labels, uncertainty, sample_weight=sample_weight, ax=ax, **options
        )


class AccuracyRejectionDisplay(_CurveDisplay):
    """The accuracy on accepted rows, against the share rejected.

    Make one with `from_estimator` or `from_predictions`, or across splits with
    `compare_measures`.

    Parameters
    ----------
    curves : dict
        For each name, a list with the result of `risk_coverage_curve` on each split.
    aurcs : dict, default=None
        For each name, the `aurc` on each split, for the legend.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
    lines_, bands_, reference_lines_ : list of matplotlib Artists

    See Also
    --------
    credal_sklearn.metrics.accuracy_rejection_curve : The curve's points.
    RiskCoverageDisplay : The same curve, seen from the errors' side.

    Examples
    --------
    >>> from credal_sklearn.plot import AccuracyRejectionDisplay
    >>> scores = {"good": [0.1, 0.2, 0.9], "bad": [0.9, 0.2, 0.1]}
    >>> y_true, y_pred = [0, 1, 1], [0, 1, 0]
    >>> display = AccuracyRejectionDisplay.from_predictions(y_true, y_pred, scores)
    >>> len(display.lines_)
    2
    """

    _axis_labels = ("Share of rows rejected", "Accuracy on accepted rows")
    _area_name = "area"

    @staticmethod
    def _orient(values: Floats) -> Floats:
        return 1 - values


class RiskCoverageDisplay(_CurveDisplay):
    """The error on accepted rows, against the share accepted.

    Make one with `from_estimator` or `from_predictions`, or across splits with
    `compare_measures`.

    Parameters
    ----------
    curves : dict
        For each name, a list with the result of `risk_coverage_curve` on each split.
    aurcs : dict, default=None
        For each name, the `aurc` on each split, for the legend.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
    lines_, bands_, reference_lines_ : list of matplotlib Artists

    See Also
    --------
    credal_sklearn.metrics.risk_coverage_curve : The curve's points.
    AccuracyRejectionDisplay : The same curve, as the paper draws it.

    Examples
    --------
    >>> from credal_sklearn.plot import RiskCoverageDisplay
    >>> scores = {"good": [0.1, 0.2, 0.9], "bad": [0.9, 0.2, 0.1]}
    >>> display = RiskCoverageDisplay.from_predictions([0, 1, 1], [0, 1, 0], scores)
    >>> len(display.lines_)
    2
    """

    _axis_labels = (
        "Share of rows accepted (coverage)",
        "Error on accepted rows (risk)",
    )
    _area_name = "AURC"

    @staticmethod
    def _orient(values: Floats) -> Floats:
        return values
