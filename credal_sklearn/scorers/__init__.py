"""Transformers from X to columns of uncertainty."""

from ._base import BaseScorer
from ._base import or_default as or_default
from ._error import ErrorScorer
from ._novelty import NoveltyScorer
from ._sources import as_scorer as as_scorer
from ._sources import fit_scorer as fit_scorer
from ._sources import learns_from_rows as learns_from_rows
from ._sources import predict_with_scorer as predict_with_scorer
from ._sources import score_source as score_source
from ._sources import shares_model as shares_model
from ._uncertainty import UncertaintyScorer

__all__ = ["BaseScorer", "ErrorScorer", "NoveltyScorer", "UncertaintyScorer"]
