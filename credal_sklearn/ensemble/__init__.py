"""Credal classifiers built on scikit-learn's ensembles."""

from ._base import BaseCredalEnsemble as BaseCredalEnsemble
from ._ensemble import CredalEnsembleClassifier
from ._forest import CredalRandomForestClassifier
from ._stacking.classifier import CredalStackingClassifier

__all__ = [
    "CredalEnsembleClassifier",
    "CredalRandomForestClassifier",
    "CredalStackingClassifier",
]
