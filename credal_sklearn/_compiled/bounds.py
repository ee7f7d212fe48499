"""The bounds of an ensemble's sets, for several pairs of a row and a class at once.

Every choice of members and every sum is that of `sets._prior`, the reference. Sorting
is most of the work, so it is done on rough keys, in single precision. Rounding can tie
two keys but never swap them: where no two are tied, their order is the exact one.
"""

import numpy as np
from numba import uint32, uint64

from .jit import inner, kernel
from .lanes import (
    LANES,
    PRIOR,
    ROUNDING,
    dot,
    extra_sums,
    four_zeros,
    least,
    load,
    member_of,
    most,
    multiply,
    new_lanes,
    prefetch,
    read,
    single,
    sort,
    store,
    subtract,
    tag,
    write,
)
from .lanes import network as network  # Callers take it from this module.

# Rough keys are cut to this, as a tag would turn an infinite one into NaN.
_HUGE = np.float32(1e18)
# For each member, so many moves of an insertion cost about what the network does.
_MOVES = 8


@kernel("f8[][]", "i4[][]", "f8[][]", *PRIOR, "u4[]", "f4[][]", "f8")
def bounds(
    table, index, center, likelihoods, extra, base, mask, steps, full, ranks, mass
):
    """See `EnsembleCredalSet._bounds`; ``mass`` is the likelihoods' sum."""
    (n_rows, n_members), n_classes = index.shape, table.shape[1]
    out, cells = np.empty((n_rows, 2, n_classes)), table.ravel()
    prior = likelihoods, extra, base, mask, steps
    fixed = base * mass, likelihoods.max() - likelihoods.min()
    values, totals = new_lanes(n_members, 0.0), new_lanes(1, 0.0)
    levels, flat_values = new_lanes(1, 0.0), values.ravel()
    ranked, rough = new_lanes(n_members + 1, _HUGE), new_lanes(n_members + 1, _HUGE)
    guess, gaps = new_lanes(1, _HUGE), new_lanes(1, _HUGE)
    ranked[-1], rough[-1] = np.inf, np.inf
    keys, places = np.full(n_members + 1, np.inf), np.empty((LANES, 2), np.int64)
    # With two classes only the less probable is solved for.
    per_row = 1 if n_classes == 2 else n_classes
    for start in range(0, n_rows * per_row, LANES):
        n_lanes, filled = min(LANES, n_rows * per_row - start), 0
        while filled < n_lanes:
            row, k = divmod(start + filled, per_row)
            count = min(per_row - k, n_lanes - filled)
            k = int(center[row, 1] < center[row, 0]) if n_classes == 2 else k
            for j in range(count):
                places[filled + j, 0], places[filled + j, 1] = row, k + j
            _gather(cells[k:], n_classes, index[row], count, flat_values[filled:])
            filled += count
        store(totals, 0, dot(values, likelihoods))
        for m in range(n_members):
            store(ranked, m, single(load(values, m)))
        sort(ranked, full)
        for side in range(2):
            sign = 1.0 - 2 * side  # The greatest mean is the least of the negatives.
            store(guess, 0, dot(ranked, ranks[side]))
            for lane in range(LANES):
                levels[0, lane] = sign * guess[0, lane]
            coming = index[min(places[n_lanes - 1, 0] + 1 + side, n_rows - 1)]
            _key_roughly(values, sign, load(levels, 0), prior, rough, table, coming)
            sort(rough, steps)
            store(gaps, 0, _least_gap(rough, len(extra) + 1, mask))
            for lane in range(n_lanes):
                problem = values[:, lane], sign, sign * totals[0, lane], levels[0, lane]
                order = rough[:, lane], gaps[0, lane] > 0
                mean = _least_mean(problem, order, keys, prior, fixed)
                end, (row, k) = 0.0 - mean if side else mean, places[lane]
                out[row, side, k] = _clip(end, center[row, k], side)
                if n_classes == 2:
                    other = _clip(1 - end, center[row, 1 - k], 1 - side)
                    out[row, 1 - side, 1 - k] = other
    return out


@inner
def _gather(cells, width, leaves, count, values):
    """Copy ``count`` neighbouring classes of each member's leaf to as many lanes."""
    if count < 4:
        for j in range(count):
            _copy(cells, width, leaves, j, 0.0, values)
    else:
        for j in range(0, count, 4):  # The last four may overlap those before.
            _copy(cells, width, leaves, min(j, count - 4), four_zeros(cells), values)


@inner
def _copy(cells, width, leaves, j, like, values):
    for m in range(len(leaves)):
        write(values, m * LANES + j, read(cells, uint32(leaves[m]) * width + j, like))


@inner
def _clip(end, center, side):
    return min(max(end, center), 1.0) if side else min(max(end, 0.0), center)


@inner
def _key_roughly(values, sign, levels, prior, rough, table, coming):
    """Fill ``rough``, and use the time to fetch the leaves of a ``coming`` row."""
    likelihoods, _, _, mask, _ = prior
    for m in range(len(likelihoods)):
        gaps = subtract(multiply(load(values, m), sign), levels)
        keys = single(tag(multiply(gaps, likelihoods[m]), mask, 0))
        store(rough, m, tag(most(least(keys, _HUGE), -_HUGE), mask, m))
        leaf = table[uint32(coming[m])]
        prefetch(leaf, 0)
        prefetch(leaf, len(leaf) - 1)


@inner
def _least_gap(rough, n_first, mask):
    """Find the least gap between neighbours among the first keys, tags aside."""
    key = tag(load(rough, 1), mask, 0)
    gap = subtract(key, tag(load(rough, 0), mask, 0))
    for place in range(2, n_first + 1):
        previous, key = key, tag(load(rough, place), mask, 0)
        gap = least(gap, subtract(key, previous))
    return gap


@inner
def _least_mean(problem, order, keys, prior, fixed):
    """See `ImprecisePrior._least_mean`; the first round's rough keys come sorted."""
    (rough, is_exact), level = order, problem[3]
    mean, settled = np.inf, False
    if is_exact:
        mean, settled = _round(problem, level, rough, prior, fixed)
    while not settled:
        level = mean - ROUNDING * abs(mean) if mean < np.inf else level
        _sort_exactly(problem, level, rough, keys, prior)
        found, settled = _round(problem, level, keys, prior, fixed)
        if not found < mean:
            break
        mean = found
    return mean


@inner
def _sort_exactly(problem, level, rough, keys, prior):
    """Put the first keys in order: by insertion, while ``rough`` is nearly right."""
    likelihoods, extra, _, _, steps = prior
    spare, moves, one = uint64(len(extra) + 1), _MOVES * len(likelihoods), uint64(1)
    for place in range(uint64(len(likelihoods))):
        key, at = _key(problem, level, rough[place], prior), min(place, spare)
        while at and key < keys[at - one]:
            keys[at], at, moves = keys[at - one], at - one, moves - 1
        keys[at] = key
        if moves < 0:
            for m in range(len(likelihoods)):
                keys[m] = _key(problem, level, rough[m], prior)
            sort(keys, steps)
            break


@inner
def _key(problem, level, tagged, prior):
    """Recompute the exact key of the member whose number ``tagged`` carries."""
    (values, sign, _, _), (likelihoods, _, _, mask, _) = problem, prior
    m = member_of(tagged, mask)
    return tag((sign * values[m] - level) * likelihoods[m], mask, m)


@inner
def _round(problem, level, keys, prior, fixed):
    """Compute the mean that the sorted keys choose, and tell if it is final."""
    (values, sign, total, _), (base_mass, likelihood_range) = problem, fixed
    likelihoods, extra, base, mask, _ = prior
    gain, weight = extra_sums(keys, values, likelihoods, extra, mask)
    found, last = (base * total + sign * gain) / (base_mass + weight), len(extra) - 1
    key = _key(problem, level, keys[last], prior)
    lead = _key(problem, level, keys[last + 1], prior) - key
    if last:
        lead = min(lead, key - _key(problem, level, keys[last - 1], prior))
    shift = (abs(found - level) + ROUNDING * abs(found)) * likelihood_range
    return found, not shift > lead
