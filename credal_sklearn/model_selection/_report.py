"""What a check of intervals found, and its verdict for a reviewer."""

import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike, NDArray

from .._utils.messages import format_table
from .._utils.storage import VersionedMixin
from ..plot import IntervalCheckDisplay

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Columns = dict[str, NDArray[Any]]

# Intervals aim at 0.9, and the simulation's figure is often off by 0.1.
_LEAST_HELD = 0.75


@dataclass(frozen=True, repr=False, eq=False)
class IntervalCheck(VersionedMixin):
    """What `check_intervals` returns. It prints as a summary for a reviewer.

    Each dict holds columns, so ``pandas.DataFrame`` takes it.

    Parameters
    ----------
    held_by_teacher : dict
        For each "teacher" of the simulation: the share of rows for which the interval
        of the predicted class "held" the teacher's probability, and its mean "width".
    observed : dict
        The real labels, in bins of the out-of-fold probability. For each: "n_rows"; the
        mean "probability", "lower" and "upper" bound; the observed "rate", with its 99%
        confidence interval from "rate_lower" to "rate_upper"; and whether that lies
        outside the mean bounds, so that they are "contradicted".
    learning_curve : dict
        For a "share" of the training rows, which is "n_rows": the mean "width" of the
        predicted class's interval, and the "log_loss", on held-out rows.
    subject : str
        The class that ``observed`` is about: of two the second, and of more each row's
        predicted one.
    n_groups : int or None
        The number of groups that were kept whole, if there were any.
    has_frozen_model : bool
        Whether the estimator holds a frozen model. The check cannot confirm that the
        rows are new to it, and its summary says so.

    See Also
    --------
    check_intervals : Makes one.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from credal_sklearn import CredalRandomForestClassifier
    >>> from credal_sklearn.model_selection import check_intervals
    >>> X, y = make_moons(200, noise=0.4, random_state=0)
    >>> check = check_intervals(CredalRandomForestClassifier(10), X, y, random_state=0)
    >>> check.learning_curve["n_rows"]
    array([ 40,  80, 160])
    """

    held_by_teacher: Columns
    observed: Columns
    learning_curve: Columns
    subject: str
    n_groups: int | None
    has_frozen_model: bool

    @property
    def held(self) -> float:
        """The estimated share of rows whose interval holds the true probability."""
        return float(self.held_by_teacher["held"].mean())

    @property
    def passed(self) -> bool:
        """Whether `held` is at least 0.75, and no bin of real labels contradicts."""
        return self.held >= _LEAST_HELD and not self.observed["contradicted"].any()

    def __repr__(self) -> str:
        sections = self._verdict(), self._simulation(), self._labels(), self._curve()
        return "\n\n".join(sections)

    def plot(self, ax: "Axes | ArrayLike | None" = None) -> IntervalCheckDisplay:
        """Draw the three answers side by side.

        Parameters
        ----------
        ax : matplotlib Axes, or three of them, default=None
            Where to draw; by default, on a new figure.

        Returns
        -------
        IntervalCheckDisplay
            The Display that holds the drawing.
        """
        return IntervalCheckDisplay(
            held_by_teacher=self.held_by_teacher,
            observed=self.observed,
            learning_curve=self.learning_curve,
            subject=self.subject,
        ).plot(ax)

    def _verdict(self) -> str:
        contradicted = self.observed["contradicted"]
        text = (
            f"The intervals {'pass' if self.passed else 'FAIL'} this check. They held "
            f"for {self.held:.0%} of simulated rows, where the aim is 90% and "
            f"{_LEAST_HELD:.0%} passes. The real labels contradict them in "
            f"{contradicted.sum()} of {len(contradicted)} bins."
        )
        if self.n_groups is not None:
            text += f" Each of {self.n_groups} groups was held out whole."
        if self.has_frozen_model:
            text += (
                " The check assumes that the frozen model was trained on other "
                f"{'rows' if self.n_groups is None else 'groups'}, and cannot confirm "
                "that."
            )
        return _wrap(text)

    def _simulation(self) -> str:
        rows = [
            [str(name), f"{held:.0%}", f"{width:.2f}"]
            for name, held, width in zip(*self.held_by_teacher.values(), strict=True)
        ]
        return _section(
            "1. How often would they hold, on a table like this one?",
            [["teacher", "held", "width"], *rows],
            "This is a simulation: each teacher was fitted to your rows, and stood in "
            "for the truth. It cannot see a pattern that neither teacher learns, or a "
            "change in future rows.",
        )

    def _labels(self) -> str:
        rows = [
            [
                f"{lower:.2f} to {upper:.2f}",
                str(n_rows),
                f"{rate:.2f}",
                f"{least:.2f} to {most:.2f}",
                "contradicted" if is_contradicted else "",
            ]
            for n_rows, _, lower, upper, rate, least, most, is_contradicted in zip(
                *self.observed.values(), strict=True
            )
        ]
        return _section(
            f"2. Do the real labels contradict them, for {self.subject}?",
            [["mean interval", "rows", "observed", "99% range", ""], *rows],
            "Agreement proves little, since errors within a bin cancel.",
        )

    def _curve(self) -> str:
        rows = [
            [str(n_rows), f"{width:.2f}", f"{loss:.3f}"]
            for _, n_rows, width, loss in zip(
                *self.learning_curve.values(), strict=True
            )
        ]
        return _section(
            "3. What would more rows buy?",
            [["training rows", "width", "log-loss"], *rows],
            "The next doubling usually gains less than the last one did.",
        )


def _wrap(text: str) -> str:
    return textwrap.fill(text, 80)


def _section(question: str, table: list[list[str]], note: str) -> str:
    return "\n".join(
        [question, textwrap.indent(format_table(table), "   "), _wrap(note)]
    )
