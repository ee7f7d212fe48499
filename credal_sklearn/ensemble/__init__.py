"""Credal classifiers built on scikit-learn's ensembles."""

from ._ensemble import CredalEnsembleClassifier
from ._forest import CredalRandomForestClassifier

__all__ = ["CredalEnsembleClassifier", "CredalRandomForestClassifier"]
