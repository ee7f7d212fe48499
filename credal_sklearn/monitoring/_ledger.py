"""What became of each routed row, by its id, for as long as it is remembered."""

import json
from collections.abc import Hashable
from itertools import compress, repeat
from typing import Any

import numpy as np

from .._utils.typing import Ints, Labels

NO_LABEL, NO_BIN = -2, -1
_FIELDS = {
    "position": np.int64,  # among the rows routed
    "n_before": np.int64,  # the answers given before it
    "touched": np.int64,  # the rows routed when it was last of use
    "label": np.int32,  # a column of the classes
    "truth": np.int32,  # another; -1 for no class, or NO_LABEL
    "score": np.float64,
    "bin": np.int8,  # NO_BIN if its label says nothing of the model in use
    "chance": np.float64,  # of being audited or referred
    "answered": np.bool_,
    "audited": np.bool_,
    "written_off": np.bool_,
}


class Ledger:
    """Columns with a slot for each row, in the order of routing, and room for more."""

    def __init__(self) -> None:
        self._index([])
        self.columns: dict[str, Labels] = {
            name: np.zeros(0, dtype) for name, dtype in _FIELDS.items()
        }
        # The slots of all audits from the first that is still out.
        self.unsettled = np.zeros(0, dtype=np.intp)
        self.swept_at = 0

    def __getitem__(self, name: str) -> Labels:
        return self.columns[name]

    def find(self, ids: list[Hashable]) -> Ints:
        """The slot of each id, or -1."""
        return np.fromiter(map(self.slots.get, ids, repeat(-1)), np.intp, len(ids))

    def add(self, ids: list[Hashable], **values: Any) -> None:
        """Append new rows."""
        start, end = len(self.ids), len(self.ids) + len(ids)
        for name, column in self.columns.items():
            if end > len(column):
                self.columns[name] = np.resize(column, end + start // 2)
            self.columns[name][start:end] = values[name]
        self.ids += ids
        self.slots.update(zip(ids, range(start, end), strict=True))
        audits = start + np.flatnonzero(values["audited"])
        self.unsettled = np.concatenate([self.unsettled, audits])

    def is_out(self, slots: Ints) -> Labels:
        """Whether each row has neither a label nor been written off."""
        return (self["truth"][slots] == NO_LABEL) & ~self["written_off"][slots]

    def counts_as_error(self, slots: Ints) -> Labels:
        """Whether each row is known to be wrong, or has been written off."""
        truth = self["truth"][slots]
        is_wrong = (truth != NO_LABEL) & (truth != self["label"][slots])
        return is_wrong | self["written_off"][slots]

    def pending(self) -> Ints:
        """The slots of the audits that are still out, oldest first."""
        return self.unsettled[self.is_out(self.unsettled)]

    def forget(self, n_routed: int, remember: int) -> None:
        """Drop settled rows that are older than ``remember``, a quarter at a time."""
        if n_routed - self.swept_at < remember / 4:
            return
        n_rows = len(self.ids)
        keep = self["touched"][:n_rows] > n_routed - remember
        keep[self.unsettled] = True
        self.unsettled = (keep.cumsum() - 1)[self.unsettled]
        self.columns = {name: self[name][:n_rows][keep] for name in _FIELDS}
        self._index(list(compress(self.ids, keep.tolist())))
        self.swept_at = n_routed

    def to_state(self) -> dict[str, Any]:
        """A copy as plain data. skops would take seconds over a long list."""
        is_plain = set(map(type, self.ids)) <= {int, str}
        return {
            "ids": json.dumps(self.ids) if is_plain else self.ids.copy(),
            "columns": {name: self[name][: len(self.ids)].copy() for name in _FIELDS},
            "unsettled": self.unsettled,
            "swept_at": self.swept_at,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Ledger":
        """The inverse of `to_state`, whose arrays may have become read-only."""
        ledger, ids = cls(), state["ids"]
        ledger.columns = {name: np.array(state["columns"][name]) for name in _FIELDS}
        ledger.unsettled = np.array(state["unsettled"])
        ledger.swept_at = state["swept_at"]
        ledger._index(json.loads(ids) if isinstance(ids, str) else list(ids))
        return ledger

    def _index(self, ids: list[Hashable]) -> None:
        self.ids = ids
        # None is no id. A dict of text alone keeps no hashes, and is slower when large.
        self.slots: dict[Hashable, int] = {None: -1}
        self.slots.update(zip(ids, range(len(ids)), strict=True))
