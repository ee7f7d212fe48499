"""The policy that a selective classifier's parameters stand for."""

import re
from typing import Any

import numpy as np
from sklearn.base import clone

from .._utils.typing import Estimator
from .._utils.validation import check_choice, check_number
from ..policies import CheapestThreshold, Coverage, Policy, Risk, Threshold

_WAYS = ("threshold", "coverage", "risk", "abstain_cost", "policy")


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
        policy = _copy_policy(value, confidence, per_class)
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
    return name, policy


def _copy_policy(policy: Any, confidence: float, per_class: bool) -> Policy:
    if not isinstance(policy, Policy):
        raise ValueError(
            "policy must be an instance of a class from credal_sklearn.policies, such "
            f"as Recall(0.95), and not frozen; got {policy!r}."
        )
    if confidence != 0.9 or per_class:
        raise ValueError(
            "confidence and per_class go with threshold, coverage, risk and "
            f"abstain_cost. Set them on the policy, {policy!r}, instead."
        )
    return clone(policy)


class RiskCertificate(dict[str, Any]):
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
