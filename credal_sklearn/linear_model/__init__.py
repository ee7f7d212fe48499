"""Linear classifiers that predict credal sets."""

from ._logistic import PossibilisticLogisticRegression

__all__ = ["PossibilisticLogisticRegression"]
