"""What a classifier says about some rows, as plain arrays.

All that comes before `Predictions` knows about models and X. All that comes after it,
policies, monitors and metrics, sees arrays only.
"""

from ._batch import Batch
from ._batch import classes_of as classes_of
from ._batch import map_batches as map_batches
from ._decisions import Decisions
from ._details import BatchScore as BatchScore
from ._details import check_measures_apply as check_measures_apply
from ._details import describe_rows as describe_rows
from ._details import is_transformer as is_transformer
from ._details import measure_batch as measure_batch
from ._details import predict_details
from ._details import predict_measures as predict_measures
from ._details import score_name as score_name
from ._details import transformer_scores as transformer_scores
from ._models import BaseSelective as BaseSelective
from ._models import follows_probabilities as follows_probabilities
from ._models import is_credal as is_credal
from ._models import last_classifier as last_classifier
from ._models import unwrap_classifier as unwrap_classifier
from ._predictions import CONFIDENCE as CONFIDENCE
from ._predictions import Predictions
from ._predictions import check_predictions as check_predictions
from ._predictions import plainest_name as plainest_name

__all__ = ["Batch", "Decisions", "Predictions", "predict_details"]
