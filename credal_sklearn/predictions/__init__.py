"""What a classifier says about some rows, as plain arrays.

All that comes before `Predictions` knows about models and X. All that comes after it,
policies, monitors and metrics, sees arrays only.
"""

from ._batch import Batch
from ._details import predict_details
from ._predictions import Decisions, Predictions

__all__ = ["Batch", "Decisions", "Predictions", "predict_details"]
