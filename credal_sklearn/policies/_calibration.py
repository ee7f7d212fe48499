"""The rows that calibrate a policy, and their cells: one a segment and class."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._rows.fingerprints import hash_rows
from .._rows.frozen import Reach
from .._utils.crossfit import code_groups, one_of_each
from .._utils.messages import first_few, quote, warn_caller
from .._utils.typing import Bools, Floats, Ints, Labels
from .._utils.validation import (
    as_flags,
    as_labels,
    check_weights,
    encode_labels,
    group_segments,
)
from ..predictions import Predictions
from ..predictions._predictions import CONFIDENCE
from ._certificate import Certificate, timestamp
from ._claims import BY_GROUP, format_claim, to_jsonable
from ._limits import UNROUNDED


class Cell(NamedTuple):
    """The rows of one segment, or of one class in it."""

    segment: int
    column: int  # 0 where the classes are not told apart
    rows: Ints | slice
    size: int
    where: str  # " in segment 'north'", or nothing


@dataclass(frozen=True, eq=False)
class Calibration:
    """The checked, labelled rows that `Policy.fit` hands to `Policy.calibrate`.

    Parameters
    ----------
    predictions : Predictions
        For rows that the model has not seen.
    y : ndarray of shape (n_rows,)
        The true labels.
    truth : ndarray of shape (n_rows,)
        Their places in ``predictions.classes``; -1 for a label that is no class.
    weights : ndarray of shape (n_rows,)
        Ones, unless ``sample_weight`` was given.
    segments : ndarray of shape (n_rows,)
        The place of each row's segment in ``segment_names``; 0 if there are none.
    segment_names : list or None
        The segments.
    by_group : bool, default=False
        Whether each row stands for a group.

    See Also
    --------
    Policy : How to write a policy.

    Examples
    --------
    >>> from credal_sklearn import Predictions
    >>> from credal_sklearn.policies import Policy
    >>> class Count(Policy):
    ...     uses_proba = False
    ...     def calibrate(self, rows):
    ...         self.errors_ = [int(rows.wrong[c.rows].sum()) for c in rows.cells()]
    >>> logged = Predictions.from_confidence([3, 1, 2], segments=["a", "b", "b"])
    >>> Count().fit(logged, [True, False, False]).errors_
    [0, 2]
    """

    predictions: Predictions
    y: Labels
    truth: Ints
    weights: Floats
    segments: Ints
    segment_names: list[Any] | None
    by_group: bool = False

    def __len__(self) -> int:
        return len(self.y)

    @property
    def wrong(self) -> Bools:
        """Whether each row's predicted label is wrong."""
        return self.predictions.columns != self.truth

    def take(self, rows: Ints) -> "Calibration":
        """Select some of the rows, among the same segments.

        Parameters
        ----------
        rows : ndarray of int
            Their positions.

        Returns
        -------
        Calibration
            Those rows.
        """
        names = "predictions", "y", "truth", "weights", "segments"
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def cells(self, columns: Ints | None = None) -> list[Cell]:
        """Sort the rows by segment, or by class within each segment.

        Parameters
        ----------
        columns : ndarray of shape (n_rows,), default=None
            Each row's class, such as ``truth`` or ``predictions.columns``.

        Returns
        -------
        list of named tuples
            Every cell, empty or not, with the places of its ``segment`` and its
            ``column``, an index of its ``rows``, and their ``size``.
        """
        width = 1 if columns is None else len(self.predictions.classes)
        names = self.segment_names
        places = [""] if names is None else [f" in segment {quote(n)}" for n in names]
        n_cells = len(places) * width
        if n_cells == 1 and columns is None:
            return [Cell(0, 0, slice(None), len(self), places[0])]
        codes = self.segments
        if columns is not None:
            codes = np.where(columns < 0, n_cells, codes * width + columns)
        # NumPy sorts narrow integers in linear time.
        order = np.argsort(codes.astype(np.min_scalar_type(n_cells)), kind="stable")
        ends = np.bincount(codes, minlength=n_cells)[:n_cells].cumsum()
        return [
            Cell(code // width, code % width, rows, len(rows), places[code // width])
            for code, rows in enumerate(np.split(order, ends)[:n_cells])
        ]

    def certify(
        self,
        words: str,
        confidence: float | None,
        claims: Iterable[Mapping[str, Any]] = (),
        **figures: Any,
    ) -> Certificate:
        """Write the certificate of a promise that was calibrated on these rows.

        Parameters
        ----------
        words : str
            What is promised, such as "at most 5% of the answered rows are wrong".
        confidence : float or None
            The probability that it holds, in all segments at once; None for on average.
        claims : list of dict, default=()
            The same as data; see `Certificate`. They need no statement or confidence.
        **figures : dict
            Other entries. Arrays become lists.

        Returns
        -------
        Certificate
            With the promise's assumptions, the classes, the score and the segments.
        """
        names = self.segment_names
        statement = format_claim(words, confidence, names) + BY_GROUP * self.by_group
        statement += UNROUNDED * figures.get("unrounded", False)
        shared = {"statement": statement, "confidence": confidence}
        fields = {
            "classes": self.predictions.classes,
            "score": self.predictions.score_name,
            "score_of_sets": self.predictions._on_sets,
            "model": self.predictions._model,
            **({} if names is None else {"segments": names}),
            "confidence": confidence,
            **({"per_group": True} if self.by_group else {}),
            **figures,
            "claims": [shared | dict(claim) for claim in list(claims) or [{}]],
            **provenance(self),
        }
        return Certificate(to_jsonable(fields))


def make_calibration(
    predictions: Predictions, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> Calibration:
    """Check the arguments of ``fit``."""
    labels = as_labels(y)
    if len(labels) != len(predictions) or not len(labels):
        raise ValueError(
            "Found empty input or inconsistent numbers of samples: predictions has "
            f"{len(predictions)} rows, and y has {len(labels)}."
        )
    if predictions.score_name == CONFIDENCE:
        labels = as_flags(labels, "y, which says whether each answer was right,")
    truth = encode_labels(labels, predictions.classes)
    if not predictions._is_checked:
        _warn_of_unknown_labels(labels[truth < 0], len(labels), predictions.classes)
    names, segments = None, np.zeros(len(labels), dtype=np.intp)
    if predictions.segments is not None:
        names, segments = group_segments(predictions.segments)
    weights = check_weights(sample_weight, len(labels))
    found = predictions._replace(_is_checked=True)
    return Calibration(found, labels, truth, weights, segments, names)


def independent_rows(rows: Calibration, groups: ArrayLike | None) -> Calibration:
    """Keep one row of each of the ``groups``, and note how many the user gave."""
    found = rows.predictions
    if groups is not None:
        codes = code_groups(groups, len(rows))
        chosen = np.sort(one_of_each(codes, shuffled(len(rows))))
        found = found[chosen]._replace(_whole_groups=(rows, codes))
        rows = replace(rows.take(chosen), by_group=True)
    found = found._replace(_n_given=found._n_given or len(rows))
    return replace(rows, predictions=found)


def unit_of(predictions: Predictions) -> str:
    """Name what a promise counts, and so what a user has to get more of."""
    return "rows" if predictions._whole_groups is None else "groups"


def check_rows_are_new(
    rows: Calibration, promise: str
) -> tuple[Calibration, list[str]]:
    """Refuse rows that the model was trained on; give a caveat if that is in doubt.

    The rows come back marked, so that no policy inside another checks them again.
    """
    found, caveats = rows.predictions, []
    leak, reach = found._check_rows(rows.y)
    if leak is not None:
        finding = leak.finding.replace("frozen ", "")
        if leak.is_certain:
            raise ValueError(
                f"{promise} cannot be promised: the calibration rows are not new: "
                f"{finding}. Give other rows."
            )
        caveats = [f"Some calibration rows may not be new: {finding}."]
        warn_caller(caveats[0])
    found = found._replace(
        _fingerprint=found.model_fingerprint,
        _rows_checked=reach,
        _origin=None,
        _places=None,
        _stored_leak=None,
    )
    return replace(rows, predictions=found), caveats


def _warn_of_unknown_labels(unknown: Labels, n_rows: int, classes: Labels) -> None:
    if unknown.size:
        names = first_few([quote(label) for label in np.unique(unknown)])
        warn_caller(
            f"y holds {names} in {unknown.size} of {n_rows} rows, which is not among "
            f"the classes {to_jsonable(classes)}. Such rows count as errors that no "
            f"list can hold, and nothing is promised for their class; Cost leaves them "
            f"out. If they only lack a label, drop them, provided that they are a "
            f"random part."
        )


def provenance(rows: Calibration) -> dict[str, Any]:
    """Collect the entries that tie a certificate to its rows, time and model."""
    found = rows.predictions
    entries = {
        "calibration": checksum(rows),
        "calibrated_at": timestamp(),
        "model_fingerprint": found._fingerprint,
        "rows_checked": found._rows_checked > Reach.NONE,
        "check_is_partial": found._rows_checked == Reach.MOST,
    }
    if unit_of(found) == "groups":
        entries["groups_checked"] = found._is_held_out
    return entries


def checksum(rows: Calibration) -> str:
    """Sixteen digits that stand for these rows, in whatever order."""
    found = rows.predictions
    if not len(rows):
        return f"{0:016x}"
    hashes = hash_rows(np.c_[found.uncertainty, found.columns, rows.truth])
    return f"{int(hashes.astype(np.uint64).sum()):016x}"


def shuffled(n_rows: int) -> Ints:
    """Order the rows in a way that is the same in every fit, whatever the data."""
    return np.random.default_rng(n_rows).permutation(n_rows)
