"""Possibility functions and their calculus."""

from credal_sklearn.possibility._bernoulli import bernoulli_cut

__all__ = ["bernoulli_cut"]
