"""Accuracy-rejection and risk-coverage curves."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from .._utils.typing import Data, Estimator, Floats
from .._utils.validation import as_labels, check_weights
from .._utils.wrappers import last_step, unwrap
from ..measures._registry import Measure, name_measures
from ..metrics import aurc, risk_coverage_curve
from ..metrics._curves import Curve
from ..predictions import predict_details
from ..predictions._batch import last_classifier
from ..predictions._details import predict_measures
from ..selective import SelectiveClassifier
from ._axes import add_to_legend, covers_a_line, get_axes, make_room

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D


def _risk_at(coverage: Floats, curve: Curve) -> Floats:
    """Interpolate a risk-coverage curve at the given coverages."""
    shares, risks, _ = curve
    # Tied rows share their mean error, so the count of errors is what is linear.
    return np.interp(coverage, np.r_[0, shares], np.r_[0, shares * risks]) / coverage


def _find_operating_point(
    estimator: Estimator, X: Data, y: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[float, float] | None:
    """Measure the coverage and risk of a model's policy; None if it has no policy."""
    model = last_step(estimator)
    if not isinstance(model, SelectiveClassifier):
        return None
    if model.policy_ is None and model.novelty is None:
        return None
    model, X = unwrap(estimator, X)
    decisions = model.decide(X)
    weights = check_weights(sample_weight, len(decisions.labels))
    accepted = weights * ~decisions.abstained
    if not accepted.any():
        return 0.0, np.nan
    risk = np.average(decisions.labels != as_labels(y, "y"), weights=accepted)
    return float(accepted.sum() / weights.sum()), float(risk)


class _CurveDisplay(ABC):
    """Base of the two Displays, whose axes are one minus each other's."""

    _axis_labels: tuple[str, str]
    _area_name: str
    _legend_side: Literal["lower", "upper"]

    def __init__(
        self,
        *,
        curves: Mapping[str, Sequence[Curve]],
        aurcs: Mapping[str, ArrayLike] | None = None,
        operating_point: tuple[float, float] | None = None,
        estimator_name: str | None = None,
    ) -> None:
        self.curves = curves
        self.aurcs = aurcs
        self.operating_point = operating_point
        self.estimator_name = estimator_name

    @staticmethod
    @abstractmethod
    def _orient(values: Floats) -> Floats:
        """Convert a coverage, a risk or an AURC to the value on this Display."""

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
        self.lines_, self.bands_ = [], []
        titles = self._titles(ax)
        for title, (name, curves) in zip(titles, self.curves.items(), strict=True):
            y = self._orient(np.array([_risk_at(coverage, curve) for curve in curves]))
            mean, spread = y.mean(axis=0), y.std(axis=0)
            (line,) = ax.plot(x, mean, label=title + self._area(name))
            line.set(**(curve_kwargs or {}))
            self.lines_.append(line)
            if len(curves) > 1:
                edges = np.clip([mean - spread, mean + spread], 0, 1)
                style = {"color": line.get_color(), "alpha": 0.15, "linewidth": 0}
                self.bands_.append(ax.fill_between(x, *edges, **style))  # type: ignore[arg-type]
        self.marker_ = self._plot_operating_point(titles[0])
        self.reference_lines_ = self._plot_references(coverage) if references else []
        ax.set(xlabel=self._axis_labels[0], ylabel=self._axis_labels[1], xlim=(0, 1))
        markers = [] if self.marker_ is None else [self.marker_]
        legend = add_to_legend(ax, [*self.lines_, *markers, *self.reference_lines_])
        # Limits that the user has set stay as they are.
        if ax.get_autoscaley_on() and covers_a_line(ax, legend):
            make_room(ax, legend, self._legend_side)
        return self

    def _plot_operating_point(self, title: str) -> "Line2D | None":
        if self.operating_point is None:
            return None
        label = f"policy accepts {self.operating_point[0]:.1%}"
        color: Any = "black"
        if len(self.curves) == 1:
            # Several models may share the axes, so tie the marker to its curve.
            label = f"{title}: {label}"
            color = self.lines_[0].get_color()
        x, y = self._orient(np.array(self.operating_point))
        (marker,) = self.ax_.plot(x, y, "o", color=color, label=label, clip_on=False)
        return marker

    def _plot_references(self, coverage: Floats) -> "list[Line2D]":
        """Draw the curves of rejecting at random, and of rejecting errors first."""
        splits = next(iter(self.curves.values()))
        error_rates = np.array([[risks[-1]] for _, risks, _ in splits])
        random = np.full_like(coverage, error_rates.mean())
        perfect = np.maximum(1 - (1 - error_rates) / coverage, 0).mean(axis=0)
        lines = []
        for label, risk, dashes in [
            ("random rejection", random, "--"),
            ("perfect rejection", perfect, ":"),
        ]:
            x, y = self._orient(coverage), self._orient(risk)
            lines += self.ax_.plot(x, y, dashes, color="0.4", label=label)
        return lines

    def _titles(self, ax: "Axes") -> list[str]:
        """Name the curves, and number those whose name is on these axes already."""
        labels = (str(line.get_label()) for line in ax.get_lines())
        taken = {label.split(f" ({self._area_name} ")[0] for label in labels}
        prefix = "" if self.estimator_name is None else f"{self.estimator_name}, "
        titles = []
        for name in self.curves:
            title, number = f"{prefix}{name}", 1
            while title in taken:
                number += 1
                title = f"{prefix}{name} #{number}"
            titles.append(title)
        return titles

    def _area(self, name: str) -> str:
        if self.aurcs is None:
            return ""
        area = self._orient(np.asarray(self.aurcs[name])).mean()
        return f" ({self._area_name} {area:.4f})"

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
        return cls._from_scores(y_true, y_pred, named, sample_weight).plot(
            ax, **options
        )

    @classmethod
    def _from_scores(
        cls,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        scores_by_name: Mapping[str, ArrayLike],
        sample_weight: ArrayLike | None,
    ) -> Self:
        curves, aurcs = {}, {}
        for name, scores in scores_by_name.items():
            arguments = y_true, y_pred, scores
            curves[name] = [
                risk_coverage_curve(*arguments, sample_weight=sample_weight)
            ]
            aurcs[name] = [aurc(*arguments, sample_weight=sample_weight)]
        return cls(curves=curves, aurcs=aurcs)

    @classmethod
    def from_estimator(
        cls,
        estimator: Estimator,
        X: Data,
        y: ArrayLike,
        *,
        measures: Measure | Sequence[Measure] | Mapping[str, Measure] | None = None,
        sample_weight: ArrayLike | None = None,
        name: str | None = None,
        ax: "Axes | None" = None,
        **options: Any,
    ) -> Self:
        """Draw the curves of a fitted classifier on test rows.

        If it is a selective classifier with a policy, a dot marks where the policy
        operates on these rows. The dot can lie off the curve, unless the policy is
        one threshold on the curve's score.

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
        name : str, default=None
            What to call the curve or, with ``measures``, the model. By default a curve
            is named by the classifier's class, and its measure or scorer.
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
            names = [str(found.score_name) if name is None else name]
            labels, scores = found.labels, [found.uncertainty]
        else:
            named = name_measures(measures)
            names = list(named)
            labels, *scores = predict_measures(estimator, X, list(named.values()))
        scores_by_name = dict(zip(names, scores, strict=True))
        display = cls._from_scores(y, labels, scores_by_name, sample_weight)
        display.operating_point = _find_operating_point(estimator, X, y, sample_weight)
        if name is None:
            display.estimator_name = type(last_classifier(estimator)).__name__
        elif measures is not None:
            display.estimator_name = name
        return display.plot(ax, **options)


class AccuracyRejectionDisplay(_CurveDisplay):
    """Plot the accuracy on accepted rows against the share rejected.

    Make one with `from_estimator` or `from_predictions`, or across splits with
    `compare_measures`.

    Parameters
    ----------
    curves : dict
        For each name, a list with the result of `risk_coverage_curve` on each split.
    aurcs : dict, default=None
        For each name, the `aurc` on each split, for the legend.
    operating_point : tuple of float, default=None
        The coverage and the risk of a policy, to mark with a dot.
    estimator_name : str, default=None
        Stands before each curve's name in the legend.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
    lines_, bands_, reference_lines_ : list of matplotlib Artists
    marker_ : matplotlib Line2D or None
        The dot at ``operating_point``.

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
    _legend_side = "lower"

    @staticmethod
    def _orient(values: Floats) -> Floats:
        return 1 - values


class RiskCoverageDisplay(_CurveDisplay):
    """Plot the error on accepted rows against the share accepted.

    Make one with `from_estimator` or `from_predictions`, or across splits with
    `compare_measures`.

    Parameters
    ----------
    curves : dict
        For each name, a list with the result of `risk_coverage_curve` on each split.
    aurcs : dict, default=None
        For each name, the `aurc` on each split, for the legend.
    operating_point : tuple of float, default=None
        The coverage and the risk of a policy, to mark with a dot.
    estimator_name : str, default=None
        Stands before each curve's name in the legend.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
    lines_, bands_, reference_lines_ : list of matplotlib Artists
    marker_ : matplotlib Line2D or None
        The dot at ``operating_point``.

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
    _legend_side = "upper"

    @staticmethod
    def _orient(values: Floats) -> Floats:
        return values
