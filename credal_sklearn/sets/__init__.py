"""Batches of credal sets: convex sets of distributions over the classes."""

from ._base import CredalSet
from ._base import check_credal as check_credal
from ._base import memoized as memoized
from ._embedded import EmbeddedCredalSet as EmbeddedCredalSet
from ._ensemble import EnsembleCredalSet
from ._intervals import ProbabilityIntervals
from ._log_odds import BinaryLogOddsIntervals as BinaryLogOddsIntervals
from ._log_odds import LogOddsIntervals as LogOddsIntervals
from ._log_odds import PooledLogOddsIntervals as PooledLogOddsIntervals
from ._prior import ImprecisePrior as ImprecisePrior
from ._widened import WidenedCredalSet as WidenedCredalSet

__all__ = ["CredalSet", "EnsembleCredalSet", "ProbabilityIntervals"]
