"""Opening selective classifiers that earlier releases stored."""

from typing import Any

from sklearn.utils.metadata_routing import get_routing_for_object

from ..policies import adopt_first_certificate, restore_threshold
from ._shorthand import RiskCertificate


def upgrade_state(state: dict[str, Any]) -> dict[str, Any]:
    """The state as it is kept today, where the policy holds rule and certificate."""
    state = dict(state)
    if "threshold_" in state:  # 0.1.0 stored a threshold, and no policy.
        threshold = state.pop("threshold_")
        state["fitted_policy_"] = restore_threshold(threshold, state["classes_"])
    if "certificate_" not in state:
        return state
    certificate, policy = state.pop("certificate_"), state["fitted_policy_"]
    state["_is_plain_risk"] = isinstance(certificate, RiskCertificate)
    if certificate is not None and policy.certificate_ is None:
        adopt_first_certificate(policy, certificate)
        state["_is_plain_risk"] = True
        if get_routing_for_object(state["cv"]).consumes("split", ["groups"]):
            policy.add_caveats(["Several calibration rows of a group were counted."])
    return state
