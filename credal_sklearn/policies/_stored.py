"""Certificates of models that were stored when a certificate was a plain dict."""

from collections.abc import Mapping
from typing import Any

from .._typing import Estimator
from ._certificate import Certificate
from ._matching import may_promise_lists
from ._promises import cell_claims, percent, plain, state
from ._seal import certificate_of, seal

# For each built-in policy: its measure, and the keys of its bound, counts and limits.
_KEYS = {
    "Risk": ("risk", "risk", "n_accepted", "threshold"),
    "Threshold": ("risk", "risk", "n_accepted", "threshold"),
    "Recall": ("recall", "recall", "n_calibration", "min_proba"),
    "Conformal": ("list_coverage", "coverage", "n_calibration", "min_proba"),
    "Shortlist": ("referred_list_coverage", "coverage", "n_calibration", "min_proba"),
}


def upgrade_certificate(policy: Estimator, version: str = "0.2.0") -> None:
    """Give a stored policy a `Certificate`, with the claims that its figures hold."""
    old = vars(policy)["certificate_"]
    new = Certificate({"version": version} | dict(old.items()))
    is_built_in = type(policy).__module__.startswith(__name__.rpartition(".")[0])
    if is_built_in and (keys := _KEYS.get(type(policy).__name__)):
        new = _with_claims(policy, new, *keys[:3])
        if plain(getattr(policy, f"{keys[3]}_")) != new[keys[3]]:
            caveat = f"The {keys[3]} has been changed since, which voids it."
            new = new.with_caveats([caveat])
    policy.certificate_ = new
    seal(policy)


def _with_claims(
    policy: Estimator, old: Certificate, measure: str, bound: str, n_rows: str
) -> Certificate:
    fields, statement, inherited = dict(old), old["claims"][0]["statement"], []
    if old.get("policy") and (theirs := certificate_of(policy.policy_)):
        fields["policy"], inherited = theirs, theirs["claims"]
        # The lists' own sentence follows the other policy's, and any caveats of that.
        words = old["promise"][old["promise"].rindex("On average over") :]
        statement = words.partition(" This is not exact.")[0]
        own = words.partition(" This is not exact. ")[2]
        fields["caveats"] = [*theirs["caveats"], *([own] if own else [])]
        if policy.policy_.makes_lists is None and may_promise_lists(policy.policy_):
            # It goes on cutting them, as it did when it was stored.
            policy._cuts_any_list = True
            caveat = (
                "Shortlist cuts the other policy's lists, which may break its promise."
            )
            fields["policy"] = theirs = theirs.with_caveats([caveat])
            inherited, fields["caveats"] = (
                theirs["claims"],
                [*fields["caveats"], caveat],
            )
    shared = {
        "statement": statement,
        "confidence": old["confidence"],
        "exact": old["exact"],
    }
    claims = cell_claims(
        measure,
        old[bound],
        old[n_rows],
        old.get("n_errors"),
        policy.classes_,
        policy.segments_,
    )
    del fields["promise"]
    fields["claims"] = [*inherited, *(plain(shared | claim) for claim in claims)]
    return Certificate(fields)


def adopt_first_certificate(policy: Estimator, figures: Mapping[str, Any]) -> None:
    """Hand a restored `Threshold` the certificate of 0.1.0, which had figures only."""
    fields = plain(dict(figures.items()))
    each = ", among those of each predicted class" * policy.per_class
    words = f"at most {percent(fields['risk'])} of the answered rows are wrong{each}"
    # If 0.2.0 found its threshold changed, it wrote only that.
    promise = state(words, fields["confidence"], None) + fields.pop("promise", "")
    policy.certificate_ = {"promise": promise, "exact": True} | fields
    upgrade_certificate(policy, "0.1.0")
