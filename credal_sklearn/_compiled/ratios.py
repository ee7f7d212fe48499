"""Searches among the ratios of two classes in an ensemble's sets, row by row.

``ranked`` has each row's classes, the most probable first.
"""

import numba
import numpy as np
from numba import uint32, uint64

from .jit import inner, kernel, rough
from .lanes import PRIOR, ROUNDING, dot, extra_sums, member_of, sort, tag
from .lanes import network as network  # Callers take it from this module.

# Far more than rounding: a short cut with this to spare changes no bit of a result.
_MARGIN = 1e-9
_SETS = "f8[][]", "i4[][]", "f8[][]", *PRIOR, "f8", "i8[][]"


@kernel(*_SETS)
def dominance(
    table, index, center, likelihoods, extra, base, mask, steps, grip, ranked
):
    """See `measures._predictive._dominance`."""
    prior = likelihoods, extra, base, mask, steps, grip
    out, scratch = np.empty(len(index)), _new_scratch(index.shape[1], mask)
    for row in range(len(index)):
        mean, classes, best = center[row], ranked[row], 0.0
        credal = table, index[row], mean, prior, scratch
        for first in classes:
            if not mean[first] > best * mean[classes[0]]:
                break
            degree = np.inf
            for second in classes:
                if second != first and degree > best:
                    degree = _least_ratio(credal, first, second, degree, best)
            best = max(best, degree)
        out[row] = best
    return out


@kernel(*_SETS)
def least_threat(
    table, index, center, likelihoods, extra, base, mask, steps, grip, ranked
):
    """See `measures._predictive._least_threat`."""
    prior = likelihoods, extra, base, mask, steps, grip
    out, scratch = np.empty(len(index)), _new_scratch(index.shape[1], mask)
    for row in range(len(index)):
        mean, classes, best = center[row], ranked[row], np.inf
        credal = table, index[row], mean, prior, scratch
        for second in classes:
            threat = 0.0
            for first in classes:
                if not threat < min(best, _ratio(mean[first], mean[second])):
                    break
                if first != second:
                    degree = _least_ratio(credal, first, second, best, threat)
                    threat = max(threat, degree)
            best = min(best, threat)
        out[row] = best
    return out


@kernel(*_SETS, "f8")
def undominated(
    table, index, center, likelihoods, extra, base, mask, steps, grip, ranked, tie
):
    """See `decisions._undominated`; the columns follow ``ranked``."""
    prior = likelihoods, extra, base, mask, steps, grip
    scratch = _new_scratch(index.shape[1], mask)
    kept, witness = np.ones(ranked.shape, np.bool_), np.empty(table.shape[1])
    base_mass = base * likelihoods.sum()
    for row in range(len(index)):
        credal, classes = (table, index[row], center[row], prior, scratch), ranked[row]
        for weak in range(1, len(classes)):
            second = classes[weak]
            for strong in range(weak):
                first = classes[strong]
                if strong == 1:
                    _favour(credal, second, base_mass, witness)
                if strong and (
                    witness[first] < witness[second] or not kept[row, strong]
                ):
                    continue
                if _least_ratio(credal, first, second, 1 + 2 * tie, 1.0) - 1 > tie:
                    kept[row, weak] = False
                    break
    return kept


@numba.njit
def _new_scratch(n_members, mask):
    """Allocate two classes' values, keys that name each member once, and rough keys."""
    scratch = np.full((4, n_members + 1), np.inf)
    for m in range(n_members):
        scratch[2, m] = tag(1.0, mask, m)
    return scratch


@inner
def _favour(credal, k, base_mass, out):
    """Find, up to a factor, a distribution in the set that makes class k likely."""
    table, leaves, mean, (likelihoods, extra, _, mask, steps, _), scratch = credal
    keys = scratch[2]
    for m in range(len(leaves)):
        keys[m] = tag(-table[uint32(leaves[m]), uint64(k)], mask, m)
    sort(keys, steps)
    for j in range(len(out)):
        out[j] = base_mass * mean[j]
    for e in range(len(extra)):
        member = member_of(keys[e], mask)
        weight, proba = likelihoods[member] * extra[e], table[uint32(leaves[member])]
        for j in range(len(out)):
            out[j] += weight * proba[j]


@inner
def _least_ratio(credal, first, second, ceiling, floor):
    """See `EnsembleCredalSet._pair_ratios` and `ImprecisePrior.least_ratio`."""
    table, leaves, mean, prior, scratch = credal
    likelihoods, extra, base, mask, steps, grip = prior
    sure = max(mean[first] * grip * grip, grip - (1 - mean[first]) - _MARGIN)
    if sure / (mean[second] + 1e-300) > ceiling:
        return ceiling
    values, divisors, keys = scratch[0], scratch[1], scratch[2]
    for m in range(len(leaves)):
        values[m] = table[uint32(leaves[m]), uint64(first)]
        divisors[m] = table[uint32(leaves[m]), uint64(second)]
    sums = base * dot(values, likelihoods), base * dot(divisors, likelihoods)
    least = min(_ratio(*sums), ceiling)
    # Sorting is slow. The last pair's choice of members, or a bound, often spares it.
    if floor and _chosen_ratio(sums, scratch, prior) < (1 - _MARGIN) * floor:
        return min(floor, ceiling)
    if least == ceiling < np.inf and _exceeds(
        scratch, ceiling, likelihoods, extra, base
    ):
        return ceiling
    while least > floor:
        level = (1 - ROUNDING) * least if least < np.inf else 0.0
        for m in range(len(leaves)):
            keys[m] = tag((values[m] - level * divisors[m]) * likelihoods[m], mask, m)
        sort(keys, steps)
        found = _chosen_ratio(sums, scratch, prior)
        if not found < least:
            break
        least = found
    return least


@inner
def _chosen_ratio(sums, scratch, prior):
    """Compute the ratio when the members of the first keys get the extra weight."""
    likelihoods, extra, _, mask, _, _ = prior
    top, _ = extra_sums(scratch[2], scratch[0], likelihoods, extra, mask)
    bottom, _ = extra_sums(scratch[2], scratch[1], likelihoods, extra, mask)
    return _ratio(sums[0] + top, sums[1] + bottom)


@rough
def _exceeds(scratch, level, likelihoods, extra, base):
    """Tell if Σ w l (values - level × divisors) is surely positive for all priors.

    By duality any cut between the keys gives a bound, and the right one is exact.
    """
    values, divisors, keys = scratch[0], scratch[1], scratch[3]
    n_members, total, size = len(likelihoods), 0.0, 1e-290
    for m in range(n_members):
        keys[m] = (values[m] - level * divisors[m]) * likelihoods[m]
        total += keys[m]
        size += (values[m] + level * divisors[m]) * likelihoods[m]
    room, spare = max(extra[0], extra[-1]), extra[0] * (len(extra) - 1) + extra[-1]
    cut, step = total / n_members, size / n_members / 4
    for _ in range(5):
        below, count = 0.0, 0
        for m in range(n_members):
            is_below = keys[m] < cut
            below += keys[m] - cut if is_below else 0.0
            count += is_below
        if (
            base * total + spare * cut + room * below
            > _MARGIN * (room + spare + 1) * size
        ):
            return True
        cut, step = cut + (step if count < len(extra) else -step), step / 2
    return False


@inner
def _ratio(numerator, denominator):
    return numerator / denominator if denominator > 0 else np.inf
