"""Estimates of how each account did on some recent rows. They are no bounds."""

from collections.abc import Hashable
from datetime import UTC, datetime, timedelta
from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import betaincinv

from ..._utils.messages import quote, warn_caller
from ..._utils.typing import Bools, Floats
from ...policies._claims import percent
from .accounts import Terms
from .ledger import (
    NO_LABEL,
    NO_TIME,
    Ledger,
    Rows,
    as_times,
    is_pending,
    now,
    select,
    without_gaps,
)

_USUAL_WINDOW = 10_000  # rows, of which the default audit checks some hundreds
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


def check_window(window: Any, until: Any) -> None:
    """Refuse a window that is no length, or an end that is no instant."""
    # NumPy counts its lengths of time among the integers.
    is_rows = isinstance(window, Integral) and not isinstance(
        window, bool | np.timedelta64
    )
    is_time = isinstance(window, timedelta) and window > timedelta(0)
    if not (window is None or is_time or (is_rows and window > 0)):
        raise ValueError(
            "window must be a positive number of rows, or a positive timedelta such as "
            f"timedelta(days=1); got {window!r}."
        )
    if not (until is None or (isinstance(until, datetime) and until.tzinfo)):
        raise ValueError(
            "until must be a datetime with a time zone, such as datetime(2030, 1, 31, "
            f"tzinfo=UTC); got {until!r}. The times in the log are in UTC."
        )


def read_window(
    ledger: Ledger, n_routed: int, window: Any, until: datetime | None
) -> Rows:
    """Read the rows of a window, and warn if the log no longer has all of them."""
    end, stop = now(), n_routed
    if until is not None:
        end = (until - _EPOCH) // _MICROSECOND
        stop = ledger.first_position_since(end)
    if isinstance(window, timedelta):
        start = ledger.first_position_since(max(end - window // _MICROSECOND, 0))
    else:
        start = max(stop - int(window or _USUAL_WINDOW), 0)
    rows = ledger.read_between(start, stop)
    rows = select(rows, without_gaps(rows))
    if window is not None and len(rows["position"]) < stop - start:
        warn_caller(
            "Rows of this window may have been forgotten. The estimates are of the "
            f"{len(rows['position']):,} that are left. To keep more, raise remember."
        )
    return rows


def make_status(
    terms: Terms, rows: Rows, pending_ids: list[Hashable], pending: Rows
) -> dict[str, Any]:
    """Give the columns of `ErrorBudget.status`, from a window and the open audits."""
    segments, pending_segments = terms.locate(rows), terms.locate(pending)
    accounts = []
    for segment, name in enumerate(terms.segments or [None]):
        own = select(rows, segments == segment)
        out = np.flatnonzero(pending_segments == segment)
        shared = {
            "n_rows": len(own["answered"]),
            "abstained": _divide(np.sum(~own["answered"]), len(own["answered"])),
            "n_audits": np.sum(own["audited"] & (own["truth"] != NO_LABEL)),
            "n_pending": len(out),
            "oldest_pending_id": pending_ids[out[0]] if len(out) else None,
            "oldest_pending_at": pending["routed_at"][out[0]] if len(out) else NO_TIME,
        }
        aims: list[tuple[str, Any, float, Floats]] = []
        if terms.risk is not None:
            aims.append(("risk", None, terms.risk, _error_rate(own, terms.confidence)))
        for column, aim in zip(terms.protected, terms.recalls, strict=True):
            recall = _recall(own, column, terms.confidence)
            aims.append(("recall", terms.classes.tolist()[column], aim, recall))
        for measure, label, aim, figures in aims:
            account = {"segment": name, "measure": measure, "class": label, "aim": aim}
            account |= zip(("estimate", "low", "high"), figures, strict=True)
            account |= shared
            statement = _in_words(account, terms.where(segment), terms.confidence)
            if n_out := is_pending(own).sum():
                statement += f" Audits of these rows that are still out: {n_out:,}."
            accounts.append(account | {"statement": statement})
    columns = {}
    for key in accounts[0]:
        values = [account[key] for account in accounts]
        is_object = key in ("segment", "class", "oldest_pending_id", "statement")
        columns[key] = np.fromiter(values, object) if is_object else np.array(values)
    return columns | {"oldest_pending_at": as_times(columns["oldest_pending_at"])}


def _error_rate(rows: Rows, confidence: float) -> Floats:
    """Estimate the share of wrong answers, with its low and high ends."""
    is_wrong, answered = rows["truth"] != rows["label"], rows["answered"]
    return _divide(_count(is_wrong, answered, rows, confidence), answered.sum())


def _recall(rows: Rows, column: int, confidence: float) -> Floats:
    """Estimate the share of a class that was answered rightly or abstained on."""
    is_it, answered = rows["truth"] == column, rows["answered"]
    is_said = rows["label"] == column
    found = _count(is_it, answered & is_said, rows, confidence)
    found += _count(is_it, ~answered, rows, confidence)
    # The low end of the recall goes with the high end of the misses.
    missed = _count(is_it, answered & ~is_said, rows, confidence)[[0, 2, 1]]
    return _divide(found, found + missed)


def _count(is_kind: Bools, among: Bools, rows: Rows, confidence: float) -> Floats:
    """Estimate how many of some rows are of a kind, with the low and high ends.

    Each label that was asked for and is back weighs the inverse of its chance. The ends
    are Clopper and Pearson's, for as many equal labels as would be just as precise.
    """
    is_back = (
        among & (rows["audited"] | ~rows["answered"]) & (rows["truth"] != NO_LABEL)
    )
    if not is_back.any():
        return np.array([np.nan if among.any() else 0, 0, among.sum()], dtype=float)
    weights, caught = 1 / rows["chance"][is_back], is_kind[is_back]
    n_effective = weights.sum() ** 2 / np.sum(weights**2)
    share = np.average(caught, weights=weights)
    yes, no, tail = n_effective * share, n_effective * (1 - share), (1 - confidence) / 2
    low = betaincinv(yes, no + 1, tail) if caught.any() else 0.0
    high = 1.0 if caught.all() else betaincinv(yes + 1, no, 1 - tail)
    # Only the rows without a label are in doubt.
    least, most = caught.sum(), caught.sum() + np.sum(among & ~is_back)
    return np.clip(among.sum() * np.array([share, low, high]), least, most)


def _divide(part: Any, whole: Any) -> Any:
    with np.errstate(invalid="ignore"):  # A share of no rows is NaN.
        return np.divide(part, whole)


def _in_words(account: dict[str, Any], where: str, confidence: float) -> str:
    what = "error rate of the answers"
    if account["measure"] == "recall":
        what = f"recall of {quote(account['class'])}"
    opening = f"Over {account['n_rows']:,} rows{where}, the {what}"
    if np.isnan(account["estimate"]):
        return f"{opening} has too few labels for an estimate."
    return (
        f"{opening} is estimated at {account['estimate']:.1%} ({percent(confidence)} "
        f"range: {account['low']:.1%} to {account['high']:.1%}). This is an estimate, "
        "not a proved bound."
    )
