"""The bounds of an ensemble's sets, for several pairs of a row and a class at once.

Every choice of members and every sum is that of `sets._prior`, the reference.
"""

import numpy as np
from numba import uint32, uint64

from .jit import inner, kernel
from .lanes import LANES, load, multiply, new_lanes, store, subtract, tag
from .sorting import sort
from .sums import PRIOR, ROUNDING, dot, extra_sums


@kernel("f8[][]", "i4[][]", "f8[][]", *PRIOR, "u4[]", "f4[][]", "f8")
def bounds(
    table, index, center, likelihoods, extra, base, mask, steps, full, ranks, mass
):
    """See `EnsembleCredalSet._bounds`; ``mass`` is the likelihoods' sum."""
    (n_rows, n_members), n_classes = index.shape, table.shape[1]
    out = np.empty((n_rows, 2, n_classes))
    prior = likelihoods, extra, base, mask, steps
    fixed = base * mass, likelihoods.max() - likelihoods.min()
    values, keys = new_lanes(n_members, 0.0), new_lanes(n_members + 1, np.inf)
    ranked = new_lanes(n_members + 1, np.float32(np.inf))
    totals, levels, guess = (
        new_lanes(1, 0.0),
        new_lanes(1, 0.0),
        new_lanes(1, ranks[0, 0]),
    )
    own_keys, places = np.full(n_members + 1, np.inf), np.empty((LANES, 2), np.int64)
    # With two classes only the less probable is solved for.
    per_row = 1 if n_classes == 2 else n_classes
    for start in range(0, n_rows * per_row, LANES):
        n_lanes = min(LANES, n_rows * per_row - start)
        for lane in range(n_lanes):
            row, k = divmod(start + lane, per_row)
            k = int(center[row, 1] < center[row, 0]) if n_classes == 2 else k
            places[lane, 0], places[lane, 1] = row, k
            _gather(table, index[row], uint64(k), values, uint64(lane))
        store(totals, 0, dot(values, likelihoods))
        for m in range(n_members):
            store(ranked, m, load(values, m))
        sort(ranked, full)
        for side in range(2):
            sign = 1.0 - 2 * side  # The greatest mean is the least of the negatives.
            store(guess, 0, dot(ranked, ranks[side]))
            for lane in range(LANES):
                levels[0, lane] = sign * guess[0, lane]
            _sort_keys(values, sign, load(levels, 0), prior, keys)
            for lane in range(n_lanes):
                problem = values[:, lane], sign, sign * totals[0, lane], levels[0, lane]
                least = _least_mean(problem, keys[:, lane], own_keys, prior, fixed)
                end, (row, k) = 0.0 - least if side else least, places[lane]
                out[row, side, k] = _clip(end, center[row, k], side)
                if n_classes == 2:
                    other = _clip(1 - end, center[row, 1 - k], 1 - side)
                    out[row, 1 - side, 1 - k] = other
    return out


@inner
def _gather(table, leaves, k, values, lane):
    for m in range(len(leaves)):
        values[m, lane] = table[uint32(leaves[m]), k]


@inner
def _clip(end, center, side):
    return min(max(end, center), 1.0) if side else min(max(end, 0.0), center)


@inner
def _sort_keys(values, sign, levels, prior, keys):
    likelihoods, _, _, mask, steps = prior
    for m in range(len(likelihoods)):
        gaps = subtract(multiply(load(values, m), sign), levels)
        store(keys, m, tag(multiply(gaps, likelihoods[m]), mask, m))
    sort(keys, steps)


@inner
def _least_mean(problem, first_keys, keys, prior, fixed):
    """See `ImprecisePrior._least_mean`; the first round's keys come sorted."""
    values, sign, _, level = problem
    likelihoods, _, _, mask, steps = prior
    least, settled = _round(problem, level, first_keys, prior, fixed)
    while not settled:
        level = least - ROUNDING * abs(least)
        for m in range(len(likelihoods)):
            keys[m] = tag((sign * values[m] - level) * likelihoods[m], mask, m)
        sort(keys, steps)
        found, settled = _round(problem, level, keys, prior, fixed)
        if not found < least:
            break
        least = found
    return least


@inner
def _round(problem, level, keys, prior, fixed):
    """The mean that the sorted keys choose, and whether the choice stands."""
    (values, sign, total, _), (base_mass, likelihood_range) = problem, fixed
    likelihoods, extra, base, mask, _ = prior
    gain, weight = extra_sums(keys, values, likelihoods, extra, mask)
    found, last = (base * total + sign * gain) / (base_mass + weight), len(extra) - 1
    lead = keys[last + 1] - keys[last]
    lead = min(lead, keys[last] - keys[last - 1]) if last else lead
    shift = (abs(found - level) + ROUNDING * abs(found)) * likelihood_range
    return found, not shift > lead
