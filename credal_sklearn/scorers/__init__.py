"""Transformers from X to columns of uncertainty."""

from ._error import ErrorScorer
from ._novelty import NoveltyScorer
from ._uncertainty import UncertaintyScorer

__all__ = ["ErrorScorer", "NoveltyScorer", "UncertaintyScorer"]
