"""Classifiers that know when not to answer."""

__version__ = "0.1.0"
