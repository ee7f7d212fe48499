"""Names for the types that recur in signatures."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# NumPy's stubs lose track of dtypes, in ways that differ between its versions, so
# these names say what the checker cannot.
Floats: TypeAlias = NDArray[Any]
Ints: TypeAlias = NDArray[Any]
Bools: TypeAlias = NDArray[np.bool_]
Labels: TypeAlias = NDArray[Any]
Seed: TypeAlias = int | np.random.RandomState | None

# An array, sparse matrix, data frame or list: whatever the wrapped model takes.
Data: TypeAlias = Any
# scikit-learn ships no type information, and its estimators are duck-typed.
Estimator: TypeAlias = Any
