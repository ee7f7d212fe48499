"""Centring the features that lie far from 0, as timestamps do.

Such a feature is collinear with the intercept to within rounding, which would pass for
evidence. The intercept has no prior, so moving the origin changes nothing else.
"""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from .._typing import Data, Floats


def find_origin(X: Data) -> Floats:
    """The mean of each far feature, which has next to no zeros; 0 for the others."""
    moments = StandardScaler(with_mean=False).fit(X)
    return np.where(
        np.abs(moments.mean_) > 100 * np.sqrt(moments.var_), moments.mean_, 0
    )


def recenter(X: Data, origin: Floats) -> Data:
    """X - origin, sparse if X is."""
    if not origin.any():
        return X
    if not sparse.issparse(X):
        return X - origin
    ones = sparse.csr_array(np.ones((X.shape[0], 1)))
    return sparse.csr_array(X) - ones @ sparse.csr_array(origin[None])


def restore_origin(
    mode: Floats, hessian: Floats, origin: Floats
) -> tuple[Floats, Floats]:
    """The parameters, of shape (K - 1, d + 1), and their Hessian for X as it was."""
    theta = mode.reshape(-1, len(origin) + 1).copy()
    theta[:, -1] -= theta[:, :-1] @ origin
    blocks = hessian.reshape(2 * theta.shape).copy()
    blocks[..., :-1] += blocks[..., -1:] * origin
    blocks[:, :-1] += blocks[:, -1:] * origin[:, None, None]
    return theta, blocks.reshape(hessian.shape)
