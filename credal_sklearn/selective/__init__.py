"""Abstention: thresholds on uncertainty, and the classifier that applies them."""

from ._classifier import SelectiveClassifier

__all__ = ["SelectiveClassifier"]
