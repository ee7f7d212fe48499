"""The calibrated credal set of a soft vote among forests: the mean of their sets."""

from typing import Any, TypedDict

import numpy as np
from sklearn.ensemble import VotingClassifier
from sklearn.frozen import FrozenEstimator

from .._utils.ensembles import has_leaves, vote_weights
from .._utils.rows import Arrays
from .._utils.typing import Data, Estimator, Floats, Labels
from .._utils.validation import encode_labels
from .._utils.wrappers import unfreeze
from ..sets import ProbabilityIntervals
from ._calibrated import Calibration, calibrate, predict_sets
from ._held_out import hold_out
from ._walk import find_leaves, read_trees


class Voter(TypedDict):
    """What a fitted model stores of one forest in the vote."""

    layout: Any
    calibration: Calibration
    share: float


def is_vote_of_forests(ensemble: Estimator) -> bool:
    """Tell if this is a vote, and each of its members is an ensemble of trees."""
    if not isinstance(ensemble, VotingClassifier):
        return False
    given = [member for _, member in ensemble.estimators if member != "drop"]
    return all(map(has_leaves, getattr(ensemble, "estimators_", given)))


def calibrate_voters(
    model: Estimator,
    X: Data,
    y: Labels,
    weights: Floats,
    smoothing: float | None,
    alpha: float,
) -> list[Voter]:
    """Calibrate each forest of a fitted vote, perhaps frozen, as if it stood alone."""
    vote = unfreeze(model)
    codes = encode_labels(y, vote.classes_)  # A vote shows its members these.
    shares = vote_weights(vote) / vote_weights(vote).sum()
    voters = []
    for forest, share in zip(vote.estimators_, shares.tolist(), strict=True):
        given = forest if model is vote else FrozenEstimator(forest)
        found = calibrate(hold_out(given, X, codes, weights), smoothing, alpha)
        layout = read_trees(forest).layout
        voters.append(Voter(layout=layout, calibration=found.calibration, share=share))
    return voters


def find_voters_leaves(vote: Estimator, voters: list[Voter], X: Data) -> Arrays:
    """Find the (n, M) leaves that the rows reach in each forest."""
    pairs = zip(vote.estimators_, voters, strict=True)
    return tuple(find_leaves(forest, X, voter["layout"]) for forest, voter in pairs)


def predict_mean_sets(voters: list[Voter], leaves: Arrays) -> ProbabilityIntervals:
    """Average the forests' bounds and centres, by their shares of the vote."""
    total: Any = 0.0
    for voter, reached in zip(voters, leaves, strict=True):
        own = predict_sets(voter["calibration"], reached)
        total += voter["share"] * np.array([own.lower, own.upper, own.center])
    return ProbabilityIntervals(*total.clip(0, 1))
