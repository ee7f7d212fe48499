"""Transformers from X to columns of uncertainty."""

from ._base import BaseScorer
from ._error import ErrorScorer
from ._novelty import NoveltyScorer
from ._uncertainty import UncertaintyScorer

__all__ = ["BaseScorer", "ErrorScorer", "NoveltyScorer", "UncertaintyScorer"]
