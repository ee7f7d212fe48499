"""Reading probabilities that were logged, and may have been rounded or mislabelled."""

import re
from typing import Any

import numpy as np

from .._inputs.columns import find_classes, header
from .._messages.caller import warn_caller
from .._numeric.arrays import as_finite
from .._typing import Floats, Labels


def read_proba(given: Any, classes: Labels | None) -> Floats:
    """Copy probabilities that a log may have rounded, and make them sum to 1."""
    if np.ndim(given) != 2 or not np.shape(given)[1]:
        raise ValueError(
            f"proba must have shape (n_rows, n_classes); got {np.shape(given)}. For "
            "the probability p of the second of two classes, give np.c_[1 - p, p]. "
            "For how sure an answer is, use Predictions.from_confidence."
        )
    try:
        proba = as_finite(given, "proba")
    except ValueError as error:
        raise ValueError(
            f"{error} It must hold probabilities, not logits or log-probabilities."
        ) from error
    totals = np.einsum("nk->n", proba)[:, None]
    slack = min(0.005 * proba.shape[1], 0.1) + 1e-9  # Two decimals, at worst.
    errors = np.abs(totals - 1)
    if (errors > slack).any() or proba.min(initial=0) < -1e-6:
        raise ValueError(_diagnose(proba, totals, slack))
    names = [str(name) for name in header(given)]
    if classes is None:
        proba = _in_numbered_order(proba, names)
    else:
        if proba.shape[1] != len(classes):
            raise ValueError(
                f"proba must have a column for each of the {len(classes)} classes; "
                f"got {proba.shape[1]}."
            )
        if (places := find_classes(names, classes)) and places != sorted(places):
            raise ValueError(
                f"The columns of proba are named {names}, but classes has them in the "
                f"order {[str(label) for label in classes]}. Put both in one order."
            )
    np.divide(proba, totals, out=proba, where=errors > 1e-12)
    return np.clip(proba, 0, 1, out=proba)


def _in_numbered_order(proba: Floats, names: list[str]) -> Floats:
    """Without ``classes`` the labels count from 0, and a frame's header may say how."""
    numbers = np.arange(proba.shape[1])
    if places := find_classes(names, numbers):
        return proba[:, places]
    if names and all(re.fullmatch(r"-?\d+(\.0)?", name) for name in names):
        warn_caller(
            f"The columns of proba are named {names}, but with no classes given they "
            f"are read as the classes {', '.join(map(str, numbers))}. Give classes."
        )
    return proba


def _diagnose(values: Floats, totals: Floats, slack: float) -> str:
    """Say what these numbers seem to be, if not probabilities."""
    if values.max() <= 0 and np.allclose(np.exp(values).sum(axis=1), 1, atol=slack):
        return "proba holds log-probabilities. Give np.exp(proba)."
    if np.allclose(totals, 100, atol=100 * slack):
        return "proba holds percentages. Give proba / 100."
    if values.min() < 0 or values.max() > 1:
        return (
            "proba must lie in [0, 1], but seems to hold logits or other scores. For "
            "logits, give scipy.special.softmax(proba, axis=1)."
        )
    return (
        "Each row of proba must sum to 1, as logits and one-against-rest scores do "
        f"not; found a sum of {totals.flat[np.abs(totals - 1).argmax()]:g}."
    )
