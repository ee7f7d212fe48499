"""The policy that a selective classifier's parameters stand for."""

import re
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from .._inputs.validation import check_choice, check_number
from .._messages.caller import warn_caller
from .._meta.wrappers import thaw
from .._typing import Estimator
from ..policies import (
    Certificate,
    CheapestThreshold,
    Coverage,
    Policy,
    Risk,
    Threshold,
    copy_fitted,
)

_WAYS = ("threshold", "coverage", "risk", "abstain_cost", "policy")
_INSTEAD = {
    "RiskMenu": " Give FrozenEstimator(menu.choose(risk)).",
    "ErrorBudget": " Use it after the model: budget.route(predict_details(model, X)).",
}


def choose_policy(selective: Estimator) -> tuple[str | None, Policy]:
    """The name for ``policy_``, and a new policy whose parameters are checked."""
    confidence, per_class = selective.confidence, selective.per_class
    check_number(confidence, "confidence", "(0, 1)")
    check_choice(per_class, "per_class", [False, True])
    given = [way for way in _WAYS if getattr(selective, way) is not None]
    if len(given) > 1:
        raise ValueError(
            f"Set at most one of {', '.join(_WAYS)}; got {' and '.join(given)}."
        )
    name = given[0] if given else None
    value = np.inf if name is None else getattr(selective, name)
    policy: Policy
    if name == "policy":
        policy = _copy_policy(selective)
        name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(policy).__name__).lower()
    elif name == "risk":
        policy = Risk(value, confidence=confidence, per_class=per_class)
    elif name == "coverage":
        policy = Coverage(value, per_class=per_class)
    elif name == "abstain_cost":
        policy = CheapestThreshold(value, per_class=per_class)
    else:
        policy = Threshold(value, per_class=per_class)
    policy.check_parameters()
    if confidence != 0.9 and selective.risk is None:
        warn_caller(
            f"confidence={confidence} has no effect: it goes with risk, and "
            f"{f'{name}=' if name else 'a model with no policy'} promises nothing."
        )
    return name, policy


def _copy_policy(selective: Estimator) -> Policy:
    policy = thaw(selective.policy)
    if not isinstance(policy, Policy):
        raise ValueError(
            "policy must be an instance of a class from credal_sklearn.policies, such "
            f"as Recall(0.95), or a fitted one in FrozenEstimator; got {policy!r}."
            + _INSTEAD.get(type(policy).__name__, "")
        )
    if selective.confidence != 0.9 or selective.per_class:
        raise ValueError(
            "confidence and per_class go with threshold, coverage, risk and "
            f"abstain_cost. Set them on the policy, {policy!r}, instead."
        )
    if isinstance(selective.policy, FrozenEstimator):
        return copy_fitted(policy, adds_referrals=selective.novelty is not None)
    return clone(policy)


class RiskCertificate(Certificate):
    """The certificate of ``risk=``: plain JSON, whose figures read as in 0.1.0.

    Figures for each class are arrays, and a threshold that accepts nothing is -inf.
    """

    def __getitem__(self, key: str) -> Any:
        value = super().__getitem__(key)
        if key == "threshold":
            values = np.array(value, dtype=float)
            values[np.isnan(values)] = -np.inf
            return values if values.ndim else float(values)
        is_count = key in ("n_calibration", "n_accepted", "n_errors")
        return np.array(value) if is_count and isinstance(value, list) else value

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401
