"""Quantities that several measures of one batch need, computed once."""

from collections.abc import Callable
from functools import partial, wraps

import numpy as np

from .._typing import Floats
from ..sets import CredalSet, check_credal, memoized


def memoized_by_parts(
    compute: Callable[[CredalSet], Floats], *, is_narrow: bool = False
) -> Callable[[CredalSet], Floats]:
    """Run ``compute`` on small pieces of a batch, and remember the result.

    Narrow work holds a few numbers for each row and class, so it takes longer pieces.
    """

    @memoized
    @wraps(compute)
    def remembered(credal: CredalSet) -> Floats:
        if credal.n_classes <= 2:  # These are closed forms in the batch's own bounds.
            return compute(credal)
        width = credal.n_classes if is_narrow else None
        return credal._map_parts(compute, np.empty(len(credal)), width)

    def lookup(credal: CredalSet) -> Floats:
        check_credal(credal)
        return remembered(credal).copy()

    return lookup


memoized_search = partial(memoized_by_parts, is_narrow=True)
