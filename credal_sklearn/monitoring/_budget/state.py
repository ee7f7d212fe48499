"""A budget's small state, and the one routing logic that memory and databases share."""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterator
from copy import copy
from math import ceil, inf
from typing import Any, Self

import numpy as np

from ..._utils.messages import first_few, quote, warn_caller
from ..._utils.typing import Bools, Floats, Ints
from ...policies import Certificate
from ...policies._claims import to_jsonable
from .._review import draws
from .accounts import (
    FOUND,
    MISSED,
    WRONG,
    Terms,
    Totals,
    excess_over_lines,
    make_claims,
)
from .forecast import N_BINS, Forecast
from .ledger import NO_LABEL, Ledger, Rows, is_pending, select
from .steering import Steering

# By default so many answers, beside a batch, may wait for an audit's label.
_MAX_WAITING = 100_000
_N_STRETCHES = 512
# A segment's accounts are numbered: the risk, and then one for each protected class.
_RISK, _FIRST_RECALL = 0, 1
# A class or a segment is too rare if its account needs a longer stream than this, or if
# the warm start has fewer rows of it than that.
_LONGEST_STREAM, _FEWEST_ROWS = 1_000_000, 10


class State:
    """All that a budget knows beside its ledger. Methods rebind their arrays."""

    def __init__(self, terms: Terms, seed: list[int], settings: dict[str, Any]) -> None:
        self.terms, self.seed = terms, seed
        self.settings = settings  # the parameters that all workers share
        self.n_routed = self.n_pending = 0
        self.n_answered = self.n_settled = np.zeros(terms.n_segments, dtype=np.int64)
        # The position of the first audit that is still out, or else of the next row.
        self.frontier = 0
        # Of all labels, which steer; and of those before the frontier, which certify.
        self.known = self.settled = Totals(terms)
        # The answers that the pending audits stand for, by the bin of their score. The
        # last column has those from before the last retune.
        self.in_flight = np.zeros((terms.n_segments, N_BINS + 1))
        # For each segment, the risk's steering or None, and then one for each recall.
        self.steerings: list[list[Any]] = [[] for _ in range(terms.n_segments)]
        # The position from which each model steered: that of `fit`, then each retune's.
        self.model_starts: list[int] = []
        self.score_name: str | None = None
        self.expected_load = 1.0
        self.min_rows: int | None = None
        self.has_own_ids = self.is_stalled = False
        # The moments of `ErrorBudget.history_`, and the worst one of the last stretch.
        self.history = self.worst_lately = self._moment()[None]

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), steerings=[*map(list, self.steerings)])
        return twin

    @property
    def retuned_at(self) -> int:
        """The position of the first row of today's model."""
        return self.model_starts[-1]

    def steer_by(self, rows: Rows, score_name: str | None) -> None:
        """Start each account's steering from labelled rows, and forecast the load."""
        terms, segments = self.terms, self.locate(rows)
        self.score_name = score_name
        self.model_starts = [*self.model_starts, self.n_routed]
        # The old scores' bins mean nothing now, so their audits go to the last column.
        empty_bins = np.zeros((terms.n_segments, N_BINS))
        self.in_flight = np.c_[empty_bins, self.in_flight.sum(axis=1)]
        answered, needed, problems = 0.0, [], []
        for segment in range(terms.n_segments):
            own = select(rows, segments == segment)
            if not own["usable"].any():
                raise ValueError(
                    "A warm start needs rows that may be answered; got none"
                    f"{terms.where(segment)}."
                )
            is_open = self._start_steerings(segment, own)
            if not is_open.any():
                aim = "recall" if terms.risk is None else f"risk={terms.risk:g}"
                warn_caller(
                    f"No scores of these {len(is_open)} rows{terms.where(segment)} "
                    f"look safe enough for {aim}. The budget refers rows until their "
                    f"labels do."
                )
            answered += is_open.sum() / len(segments)
            for name, n_rows, n_allowed in self._allowances(own, is_open, segment):
                needed.append(
                    terms.reserve * len(segments) / n_allowed if n_allowed else inf
                )
                if name and n_rows < _FEWEST_ROWS:
                    problems.append(f"{name} has only {n_rows} rows to start from")
                elif name and _LONGEST_STREAM < needed[-1] < inf:
                    problems.append(f"{name} needs a stream of {needed[-1]:,.0f} rows")
        if problems:
            warn_caller(
                f"Too rare for a budget: "
                f"{first_few(list(dict.fromkeys(problems)), '; ')}. Until then, the "
                f"reserve allows more than twice the errors or misses that you asked "
                f"for. Raise audit, join segments, or use a policy."
            )
        self.expected_load = float(1 - answered * (1 - self.settings["audit"]))
        self.min_rows = ceil(max(needed)) if max(needed) < inf else None

    def route(self, rows: Rows, audit: float, max_unsettled: int | None) -> Rows:
        """Decide new rows, and then draw their audit."""
        start, segments = self.n_routed, self.locate(rows)
        n_rows = len(segments)
        answered, chances = np.zeros(n_rows, dtype=bool), np.ones(n_rows)
        turns = np.zeros(n_rows, dtype=np.int64)
        for segment, mine in _by_segment(segments):
            turns[mine] = self._clock(segment) + np.arange(len(turns[mine]))
            answered[mine], chances[mine] = self._steer(
                segment, select(rows, mine), audit
            )
        audited = answered & (draws(self.seed, start, n_rows) < chances)

        n_before = self.n_answered.sum() + answered.cumsum() - answered
        oldest = self.n_settled.sum()
        if not self.n_pending:
            oldest = n_before[audited.argmax()] if audited.any() else inf
        limit = max_unsettled or _MAX_WAITING + n_rows
        is_over = answered & (n_before - oldest >= limit)
        if is_over.any() and not self.is_stalled:
            warn_caller(
                f"max_unsettled={limit} answers wait for an audit, so further rows are "
                "referred. Update or write off the oldest pending_ids_, or raise "
                "max_unsettled."
            )
        if answered.any():
            self.is_stalled = bool(is_over.any())
        answered &= ~is_over
        rows = rows | {
            "position": start + np.arange(n_rows),
            "n_before": n_before,
            "turn": turns,
            "chance": np.where(answered, chances, 1.0),
            "answered": answered,
            "audited": audited & answered,
        }
        self.n_routed += n_rows
        self.n_answered = self.n_answered + self._count(segments[answered])
        if not self.n_pending:
            self._advance(rows, segments)
        self._follow_pending(rows, segments, 1)
        self._record()
        return rows

    def relabel(self, ledger: Ledger, before: Rows, after: Rows) -> None:
        """Enter labels or write-offs for some rows, and settle all that they allow."""
        terms, segments = self.terms, self.locate(before)
        without = self.known.plus(terms, before, segments, -1)
        self.known = without.plus(terms, after, segments)
        if (is_settled := before["position"] < self.frontier).any():
            for rows, sign in (before, -1), (after, 1):
                own = select(rows, is_settled)
                self.settled = self.settled.plus(terms, own, segments[is_settled], sign)
        self._follow_pending(before, segments, -1)
        self._learn(after, segments)
        ledger.change(after, ("truth", "written_off"))
        ledger.touch(after["position"][after["audited"]], self.n_routed)
        if self.frontier in before["position"]:
            rows = ledger.read_until_pending(self.frontier)
            self._advance(rows, self.locate(rows))
        self._record()

    def certificate(self) -> Certificate:
        """Write the bounds, in words and as data."""
        terms = self.terms
        claims = make_claims(terms, self.settled, self.n_settled)
        aims: dict[str, Any] = {"risk": terms.risk}
        if terms.protected:
            recall = np.full(len(terms.classes), np.nan)
            recall[terms.protected] = terms.recalls
            aims |= to_jsonable({"classes": terms.classes, "recall": recall})
        if terms.segments is not None:
            aims["segments"] = terms.segments
        return Certificate(
            claims=claims,
            **aims,
            confidence=terms.confidence,
            n_settled=self.n_settled.sum(),
            most_errors=self.settled.bounds(terms, self.n_settled)[:, WRONG].sum(),
            reserve=terms.reserve * terms.n_segments,
            overdrawn=any(claim["overdrawn"] for claim in claims),
            n_routed=self.n_routed,
            n_answered=self.n_answered.sum(),
            n_pending=self.n_pending,
            n_written_off=self.known.n_written_off,
        )

    def columns_of_history(self) -> dict[str, Ints]:
        """Give the recorded moments and the present one, summed over segments."""
        moments = np.r_[self.history, self.worst_lately, self._moment()[None]]
        moments = moments[np.r_[True, np.diff(moments, axis=0).any(axis=1)]]
        counts, bounds = moments[:, :3].T, moments[:, 3:]
        columns = dict(
            zip(("n_routed", "n_answered", "n_settled"), counts, strict=True)
        )
        columns["most_errors"] = bounds[:, WRONG]
        if self.terms.protected:
            columns |= {
                "most_missed": bounds[:, MISSED],
                "least_found": bounds[:, FOUND],
            }
        return columns

    def locate(self, rows: Rows) -> Ints:
        """Find each row's segment among the accounts; -1 if it has none."""
        if self.terms.segments is None:
            return np.zeros(len(rows["segment"]), dtype=np.intp)
        places = {json.dumps(name): s for s, name in enumerate(self.terms.segments)}
        return np.array([places.get(name, -1) for name in rows["segment"]], np.intp)

    def _outcomes(self, rows: Rows) -> Iterator[tuple[int, Floats, Bools, Bools]]:
        """Yield each account's number, scores, outcomes, and the rows that count.

        The recalls come first, since the risk is of the rows that they leave.
        """
        truth, label = rows["truth"], rows["label"]
        for index, column in enumerate(self.terms.protected):
            may_miss = rows["usable"] & (label != column)
            scores = rows["class_scores"][:, index]
            yield _FIRST_RECALL + index, scores, truth == column, may_miss
        if self.terms.risk is not None:
            yield _RISK, rows["score"], truth != label, rows["usable"]

    def _clock(self, segment: int) -> int:
        """Count the rows that a segment has routed."""
        return max((s.clock for s in self.steerings[segment] if s), default=0)

    def _start_steerings(self, segment: int, rows: Rows) -> Bools:
        """Make a segment's steerings anew, and mark the rows that they would answer."""
        terms, is_open, clock = self.terms, rows["usable"], self._clock(segment)
        old = self.steerings[segment]
        new: list[Any] = [None] * (1 + len(terms.protected))
        for account, scores, outcomes, counts in self._outcomes(rows):
            aim = {"risk": terms.risk}
            if account != _RISK:
                aim = {"recall": terms.recalls[account - _FIRST_RECALL]}
            steering = Steering(scores, outcomes, counts, terms.reserve, clock, **aim)
            steering.forgone = old[account].forgone if old else 0.0
            is_open = is_open & (steering.opens_at_first(scores) | ~counts)
            new[account] = steering
        self.steerings[segment] = new
        return is_open

    def _allowances(
        self, rows: Rows, is_open: Bools, segment: int
    ) -> Iterator[tuple[str, int, float]]:
        """Yield each account of a segment: its name, rows, and the faults allowed."""
        terms, where = self.terms, self.terms.where(segment)
        if terms.risk is not None:
            yield where.removeprefix(" in "), len(is_open), terms.risk * is_open.sum()
        for column, recall in zip(terms.protected, terms.recalls, strict=True):
            n_rows = np.count_nonzero(rows["truth"] == column)
            name = f"class {quote(terms.classes[column])}{where}"
            yield name, int(n_rows), (1 - recall) * n_rows

    def _steer(self, segment: int, rows: Rows, audit: float) -> tuple[Bools, Floats]:
        """Choose the rows of one segment to answer, and their chances of an audit."""
        is_open = is_allowed = rows["usable"]
        chances = np.full(len(is_open), float(audit))
        for account, scores, _, counts in self._outcomes(rows):
            steering = self._copy_steering(segment, account)
            if account == _RISK:  # It is of the rows that the recalls have left open.
                counts = is_open
            room = self._room(segment, account)
            opens, probes, chance = steering.decide(scores, counts, room, audit)
            is_open = is_open & (opens | ~counts)
            is_allowed = is_allowed & (opens | probes | ~counts)
            chances[counts] = np.maximum(chances[counts], chance)
        return is_allowed, np.where(is_open, chances, 1.0)

    def _copy_steering(self, segment: int, account: int) -> Steering:
        """Replace a steering by a copy to change, so that a failed call undoes it."""
        own = self.steerings[segment]
        own[account] = copy(own[account])
        return own[account]

    def _room(self, segment: int, account: int) -> tuple[float, float]:
        """Measure an account's room: its bound's under the line, and its estimate's."""
        terms, known = self.terms, self.known
        bounds, estimates = known.crossings[segment], known.estimates[segment]
        if terms.risk and account == _RISK:
            # The audits that are still out are expected to go as forecast.
            forecast = self.steerings[segment][_RISK].forecast
            in_flight = np.r_[forecast.errors_now, terms.risk] @ self.in_flight[segment]
            allowed = terms.risk * self.n_answered[segment] - in_flight
            return allowed + terms.reserve - bounds[WRONG], allowed - estimates[WRONG]
        index = account - _FIRST_RECALL
        missed = estimates[MISSED][index]
        n_rows = missed + estimates[FOUND][index] + known.n_referred[segment, index]
        allowed = (1 - terms.recalls[index]) * n_rows
        return allowed + terms.reserve - bounds[MISSED][index], allowed - missed

    def _learn(self, rows: Rows, segments: Ints) -> None:
        """Show the steerings the labels of rows that today's model sent to a person."""
        is_fair = (rows["audited"] | ~rows["answered"]) & (rows["truth"] != NO_LABEL)
        is_fair &= rows["position"] >= self.retuned_at
        for segment, mine in _by_segment(np.where(is_fair, segments, -1)):
            own = select(rows, mine)
            is_probe = (
                own["audited"] & (own["chance"] == 1) & (self.settings["audit"] < 1)
            )
            for account, scores, outcomes, counts in self._outcomes(own):
                steering = self._copy_steering(segment, account)
                steering.learn(scores, outcomes, counts, own["turn"], is_probe)

    def _follow_pending(self, rows: Rows, segments: Ints, sign: int) -> None:
        """Add some rows' pending audits to those in flight, or take them out."""
        pending = is_pending(rows)
        self.n_pending += sign * int(pending.sum())
        if self.terms.risk is None or not pending.any():
            return
        self.in_flight = self.in_flight.copy()
        for segment, mine in _by_segment(np.where(pending, segments, -1)):
            bins = self.steerings[segment][_RISK].forecast.bins(rows["score"][mine])
            bins[rows["position"][mine] < self.retuned_at] = N_BINS
            np.add.at(self.in_flight[segment], bins, sign / rows["chance"][mine])

    def _advance(self, rows: Rows, segments: Ints) -> None:
        """Settle rows from the frontier on, up to the first audit that is still out."""
        pending = is_pending(rows)
        stop = int(pending.argmax()) if pending.any() else len(pending)
        passed = select(rows, slice(stop))
        self.settled = self.settled.plus(self.terms, passed, segments[:stop])
        if not pending.any():
            self.frontier, self.n_settled = self.n_routed, self.n_answered
            return
        self.frontier = int(rows["position"][stop])
        if self.terms.segments is None:  # This needs no row to be remembered.
            self.n_settled = rows["n_before"][stop : stop + 1].copy()
        else:
            self.n_settled = self.n_settled + self._count(
                segments[:stop][passed["answered"]]
            )

    def _count(self, segments: Ints) -> Ints:
        return np.bincount(segments, minlength=self.terms.n_segments)

    def _moment(self) -> Ints:
        bounds = self.settled.bounds(self.terms, self.n_settled).sum(axis=0)
        return np.array(
            [self.n_routed, self.n_answered.sum(), self.n_settled.sum(), *bounds]
        )

    def _record(self) -> None:
        """Keep, of each stretch of rows, the moment that was worst for the lines."""
        stride = 1 << (self.n_routed // _N_STRETCHES).bit_length()
        moments = self._worst_of_each(
            np.r_[self.worst_lately, self._moment()[None]], stride
        )
        self.worst_lately = moments[-1:]
        if len(moments) > 1:
            self.history = np.r_[self.history, moments[:-1]]
        if len(self.history) > 2 * _N_STRETCHES - 2:
            self.history = np.r_[
                self.history[:1], self._worst_of_each(self.history[1:], stride)
            ]

    def _worst_of_each(self, moments: Ints, stride: int) -> Ints:
        excess = excess_over_lines(self.terms, moments[:, 3:], moments[:, 2], 0).max(
            axis=1
        )
        stretches = moments[:, 0] // stride
        order = np.lexsort((-excess, stretches))
        return moments[order[np.unique(stretches[order], return_index=True)[1]]]


def _by_segment(segments: Ints) -> Iterator[tuple[int, Any]]:
    """Yield each segment that has rows here, with an index of them; -1 is none."""
    if not segments.any() and len(segments):
        yield 0, slice(None)
        return
    for segment in np.unique(segments[segments >= 0]).tolist():
        yield segment, np.flatnonzero(segments == segment)


_CLASSES = {cls.__name__: cls for cls in (State, Terms, Totals, Steering, Forecast)}


def to_json(value: Any) -> str:
    """Write a state, or a part of one, so that `from_json` gives back the same bits."""
    return json.dumps(
        value, default=_encode, allow_nan=False, sort_keys=True, separators=(",", ":")
    )


def from_json(text: str) -> Any:
    """Undo `to_json`. It builds only arrays and the state's own classes."""
    return json.loads(text, object_hook=_decode)


def _encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        return {"class": type(value).__name__, "attributes": vars(value)}
    if value.dtype == object:
        return {"dtype": "O", "items": value.tolist()}
    data = b64encode(value.tobytes()).decode()
    return {"dtype": value.dtype.str, "shape": value.shape, "base64": data}


def _decode(entries: dict[str, Any]) -> Any:
    if "attributes" in entries:
        value = object.__new__(_CLASSES[entries["class"]])
        vars(value).update(entries["attributes"])
        return value
    if "base64" in entries:
        flat = np.frombuffer(b64decode(entries["base64"]), entries["dtype"])
        return flat.reshape(entries["shape"])
    return np.array(entries["items"], object) if "items" in entries else entries
