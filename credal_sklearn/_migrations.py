"""Opening objects that earlier releases stored. No other module knows their formats.

Formats 1, 2 and 3 are those of releases 0.1.0, 0.2.0 and 0.3.0. They carry no number,
so such an object goes through all the steps, and each step recognises what it is for
by the object's attributes. The parts of an object are migrated before the object.

- To move or rename a stored class, add a line to `_MOVED`.
- To add an attribute or a parameter, give its value for old objects in
  `_ADDED_ATTRIBUTES` or `_ADDED_PARAMETERS`.
- For any other change, extend the step to the newest format.
"""

import json
import sys
from collections.abc import Mapping
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.metadata_routing import get_routing_for_object

from ._base import BaseCredalClassifier
from ._utils.encoder import TableEncoder
from ._utils.storage import FORMAT
from ._utils.typing import Bools, Ints, Labels
from ._utils.validation import encode_labels
from .ensemble import CredalStackingClassifier
from .ensemble._base import BaseCredalEnsemble
from .ensemble._stacking.members import without_codes
from .ensemble._walk import layout_of
from .monitoring import ErrorBudget, ReviewQueue
from .monitoring._budget.accounts import Terms
from .monitoring._budget.ids import as_ids
from .monitoring._budget.ledger import COLUMNS, RESENT, MemoryLedger, select
from .monitoring._budget.state import State
from .monitoring._budget.stores import MemoryStore
from .policies import Certificate, Conformal, Joint, Policy, Shortlist, Threshold
from .policies._claims import cell_claims, format_claim, percent, to_jsonable
from .policies._matching import may_promise_lists
from .policies._seal import changes_since_seal, seal, with_later_caveats
from .policies._threshold import ThresholdPolicy
from .predictions import Predictions
from .scorers import BaseScorer, ErrorScorer, NoveltyScorer, UncertaintyScorer
from .selective import SelectiveClassifier
from .selective._familiarity.score import Familiarity

# For each path in a stored file, the module that has the class or function now,
# followed by ":" and its new name if it was renamed. Paths start below the package.
_MOVED = {
    "_familiarity.score.Familiarity": "selective._familiarity.score",
    "_meta.relabel.ConsecutiveLabels": "_utils.relabel",
    "_meta.wrappers.unwrap": "_utils.wrappers",
    "_tables.encoder.TableEncoder": "_utils.encoder",
    "ensemble._stacking.linear.Linear": "ensemble._stacking.members",
    "ensemble._stacking.table.TableEncoder": "_utils.encoder",
    "ensemble._stacking.trees.ExtraTrees": "ensemble._stacking.members",
    "ensemble._stacking.trees.NoveltyForest": "ensemble._stacking.members",
    "linear_model._sets.BinaryLogOddsIntervals": "sets._intervals",
    "linear_model._sets.LogOddsIntervals": "sets._intervals",
    "measures._decomposition.Decomposition": "measures",
    "measures._decomposition.decompose": "measures",
    "metrics._label_sets.discounted_accuracy": "metrics",
    "monitoring._account.Account": "_migrations:StoredPart",
    "monitoring._budget.ErrorBudget": "monitoring",
    "monitoring._forecast.Forecast": "monitoring._budget.forecast",
    "monitoring._queue.ReviewQueue": "monitoring",
    "monitoring._queue.review_queue": "monitoring",
    "monitoring._risk.RiskMonitor": "monitoring",
    "monitoring._routing.Routing": "monitoring",
    "monitoring._sample.even_sample": "monitoring",
    "monitoring._shift.ShiftMonitor": "monitoring",
    "monitoring._steering.Steering": "monitoring._budget.steering",
    "plot._budget.BudgetDisplay": "plot",
    "plot._evidence.EvidenceDisplay": "plot",
    "policies._cheapest.CheapestThreshold": "policies",
    "policies._coverage.Coverage": "policies",
    "policies._rows.Calibration": "policies",
    "possibility._laplace.laplace_approximation": "possibility",
    "predictions._decisions.Decisions": "predictions",
    "selective._shorthand.RiskCertificate": "policies:Certificate",
    "sets._embedded.EmbeddedCredalSet": "sets._derived",
    "sets._log_odds.BinaryLogOddsIntervals": "sets._intervals",
    "sets._log_odds.LogOddsIntervals": "sets._intervals",
    "sets._log_odds.PooledLogOddsIntervals": "sets._intervals",
    "sets._widened.WidenedCredalSet": "sets._derived",
}

# Parameters that an old object may lack, with the values that keep its behaviour.
_ADDED_PARAMETERS: dict[type, dict[str, Any]] = {
    CredalStackingClassifier: {"verbose": 0},
    SelectiveClassifier: {
        "policy": None,
        "segment_by": None,
        "novelty": None,
        "verbose": 0,
    },
    Shortlist: {"borrow": False},
    ReviewQueue: {"label_probability": None},
    ErrorBudget: {"recall": None, "storage": None, "name": "default", "timeout": 30.0},
}
# The same for the attributes of a fitted object.
_ADDED_ATTRIBUTES: dict[type, dict[str, Any]] = {
    BaseCredalClassifier: {"_fingerprints": None, "_outline": None},
    CredalStackingClassifier: {"_widening": None},
    Policy: {
        "_on_sets": None,
        "_with_must_refer": False,
        "_caveats": [],
        "_segments_may_be_printed": False,
        "_segment_by": None,
    },
    SelectiveClassifier: {
        "_segment_by": None,
        "_usual_ranges": None,
        "_novelty": None,
        "_familiarity": None,
    },
    Conformal: {"affinity_": None, "min_affinity_": 0.0},
    Shortlist: {
        "borrowed_": False,
        "_cuts_any_list": False,
        "affinity_": None,
        "min_affinity_": 0.0,
    },
    BaseScorer: {"_n_scores": 1},
    TableEncoder: {"untyped_": (), "durations_": (), "zones_": {}, "offsets_": None},
    ThresholdPolicy: {"_calibrated": np.nan},
    # Format 1 doubted the most probable class, and thresholds were set for that.
    UncertaintyScorer: {"_doubts_given_label": False},
}

# For each built-in policy of format 2: the measure that it promised, and the entries of
# its certificate that hold the bound, the counts of rows, and the fitted limits.
_CERTIFICATE_ENTRIES = {
    "Risk": ("risk", "risk", "n_accepted", "threshold"),
    "Threshold": ("risk", "risk", "n_accepted", "threshold"),
    "Recall": ("recall", "recall", "n_calibration", "min_proba"),
    "Conformal": ("list_coverage", "coverage", "n_calibration", "min_proba"),
    "Shortlist": ("referred_list_coverage", "coverage", "n_calibration", "min_proba"),
}
_NOT_EXACT = " This is not exact. "


def register_old_paths() -> None:
    """Let pickle, joblib and skops find each class in `_MOVED` by its old path."""
    for old_path, new_path in _MOVED.items():
        old_module, _, old_name = old_path.rpartition(".")
        new_module, _, new_name = new_path.partition(":")
        found = getattr(
            import_module(f".{new_module}", __package__), new_name or old_name
        )
        # Python imports a module's parents first, so they must be there too.
        path = __package__
        for part in old_module.split("."):
            path = f"{path}.{part}"
            module = sys.modules.setdefault(path, ModuleType(path))
        setattr(module, old_name, found)


def migrate(obj: Any, stored_format: int | None) -> None:
    """Bring an object that has just been loaded to today's format, in place."""
    if stored_format is not None and stored_format > FORMAT:
        raise ValueError(
            f"This {type(obj).__name__} was stored in format {stored_format} by a "
            "later release of credal_sklearn, and this one reads formats up to "
            f"{FORMAT}. Upgrade credal_sklearn to open it."
        )
    _add_missing_attributes(obj)
    for new_format, step in _STEPS.items():
        if stored_format is None or stored_format < new_format:
            step(obj)


def _add_missing_attributes(obj: Any) -> None:
    tables = [_ADDED_PARAMETERS]
    if _is_fitted(obj):
        tables.append(_ADDED_ATTRIBUTES)
    for table in tables:
        for cls in type(obj).__mro__:
            for name, value in table.get(cls, {}).items():
                vars(obj).setdefault(name, value)


def _is_fitted(obj: Any) -> bool:
    return any(name.endswith("_") for name in vars(obj))


def _to_format_2(obj: Any) -> None:
    """Replace the tables of leaf numbers, and turn a bare threshold into a policy."""
    attributes = vars(obj)
    if isinstance(obj, BaseCredalEnsemble) and "_leaf_numbers" in attributes:
        attributes["_leaves"] = _leaf_table(attributes.pop("_leaf_numbers"))
        attributes["_boxes"] = _add_span(attributes["_boxes"])
    elif isinstance(obj, NoveltyScorer) and "_leaf_numbers" in attributes:
        attributes["_layout"] = layout_of(attributes.pop("_leaf_numbers"))
        attributes["_boxes"] = _add_span(attributes["_boxes"])
    elif isinstance(obj, ErrorScorer) and "numbers" in (
        attributes.get("_leaves") or {}
    ):
        old = attributes["_leaves"]
        attributes["_leaves"] = _leaf_table(old["numbers"], old["evidence"])
    elif isinstance(obj, SelectiveClassifier) and "threshold_" in attributes:
        obj.fitted_policy_ = _threshold_policy(
            attributes.pop("threshold_"), obj.classes_
        )


def _to_format_3(obj: Any) -> None:
    """Turn plain dicts into certificates, which only the policy holds."""
    attributes = vars(obj)
    if isinstance(obj, Policy):
        old = attributes.get("certificate_")
        if old is not None and attributes.get("_seal") is None:
            _adopt_certificate(obj, old, "0.2.0")
    elif isinstance(obj, SelectiveClassifier) and "certificate_" in attributes:
        attributes["_certificate"] = old = attributes.pop("certificate_")
        if old is not None and obj.fitted_policy_.certificate_ is None:
            _adopt_figures(obj, old)


def _to_format_4(obj: Any) -> None:
    """Mark old hashes, and fit policies and certificates to the one policy contract."""
    attributes = vars(obj)
    if attributes.get("_fingerprints") is not None:
        # Format 2 hashed cells as they print, and cannot be told from format 3 here.
        attributes["_fingerprints"].setdefault("as_printed", True)
    if attributes.get("_outline") is not None:
        attributes["_outline"][1].setdefault("as_printed", False)

    if isinstance(obj, SelectiveClassifier):
        # These values were the defaults, and so also meant "not given".
        if obj.risk is None and obj.confidence == 0.9:
            obj.confidence = None
        if obj.policy is not None and obj.per_class is False:
            obj.per_class = None
    if isinstance(obj, BaseCredalEnsemble) and _is_fitted(obj):
        _name_set_in_use(obj)
    elif isinstance(obj, CredalStackingClassifier) and attributes.get(
        "_novelty_forest"
    ):
        obj._novelty_columns = without_codes(obj._encoder)
    elif isinstance(obj, ErrorBudget) and "_account" in attributes:
        _move_budget_to_store(obj)
    elif isinstance(obj, Familiarity):
        obj.layout.setdefault("durations", [])
    elif isinstance(obj, Policy) and _is_fitted(obj):
        _adapt_inner_policies(obj)
        # Decimals were kept as their text, so such segments may have been numbers.
        obj._segments_may_be_printed = True
        if attributes.get("_seal") is None:
            seal(obj)
    elif isinstance(obj, SelectiveClassifier) and _is_fitted(obj):
        policy = obj.fitted_policy_ = _adapt(obj.fitted_policy_, obj.classes_)
        attributes.pop("_is_plain_risk", None)
        # The model had its own copy of the certificate, to which users could add.
        shown = attributes.pop("_certificate", None)
        if shown and (certificate := vars(policy).get("certificate_")) is not None:
            policy.__dict__["certificate_"] = Certificate(shown | certificate)


_STEPS = {2: _to_format_2, 3: _to_format_3, 4: _to_format_4}


def _name_set_in_use(model: BaseCredalEnsemble) -> None:
    """Tell the kind of set by its tables: the parameters may have changed since fit."""
    model._calibration, model._voters, model.credal_set_ = None, None, "prior"
    if model.likelihoods_ is None:
        is_possibilistic = model.credal_set == "possibilistic"
        model.credal_set_ = "possibilistic" if is_possibilistic else "dirichlet"
    model.smoothing_ = None
    if model._leaves is not None and model.credal_set_ != "possibilistic":
        given = model.smoothing
        model.smoothing_ = 2 / len(model.classes_) if isinstance(given, str) else given


def _move_budget_to_store(budget: ErrorBudget) -> None:
    """Turn a budget's one account, its steering and its ledger into a store."""
    old: Any = vars(budget)
    account, steering, stored = (
        old.pop(k) for k in ("_account", "_steering", "_ledger")
    )
    fixed = account.confidence, account.least_audit, account.reserve
    terms = Terms(budget.classes_, None, account.risk, [], [], *fixed)
    settings = {k: old[k] for k in ("audit", "reserve", "max_unsettled", "remember")}
    state = State(terms, old.pop("_seed"), to_jsonable(settings))

    rows = {name: np.array(column) for name, column in stored["columns"].items()}
    has_bin, n_rows = rows.pop("bin") >= 0, len(rows["position"])
    # A retune took the bins from all rows before it, and a marked row never had one.
    retuned_at = int(rows["position"][has_bin].min(initial=account.n_routed))
    state.model_starts = sorted({0, retuned_at})
    rows |= {name: np.zeros(n_rows, COLUMNS[name]) for name in RESENT}
    rows |= {
        "turn": rows["position"],
        "segment": np.full(n_rows, None),
        "class_scores": np.zeros((n_rows, 0)),
        "usable": has_bin | rows["answered"],
    }
    ids = stored["ids"]
    ledger = MemoryLedger(
        as_ids(json.loads(ids) if isinstance(ids, str) else ids), rows
    )

    past = steering.past
    del steering.cushion, steering.prices
    vars(steering).update(
        risk=account.risk,
        miss_rate=0.0,
        exposed=steering.forecast.shares,
        reserve=account.reserve,
        forgone=account.forgone,
        n_past=float(past.sum()),
        earned=0.0,
        clock=account.n_routed,
    )
    state.steerings, state.score_name = [[steering]], old.pop("_score_name")
    state.has_own_ids, state.is_stalled = (
        old.pop("_has_own_ids"),
        old.pop("_is_stalled"),
    )
    state.expected_load, min_rows = old.pop("expected_load_"), old.pop("min_rows_")
    state.min_rows = min_rows if np.isfinite(min_rows) else None
    state.n_routed = account.n_routed
    state.n_answered, state.n_settled = np.c_[[account.n_answered, account.n_settled]]
    state.history, state.worst_lately = account.history[:-1], account.history[-1:]

    settled = state.settled
    settled.n_audits[:], settled.n_caught[:] = account.n_audits, account.n_caught
    settled.n_written_off = account.n_written_off
    settled.losses[:], settled.estimates[:] = account.losses, account.estimate
    settled.find_crossings(terms, [[True]])
    unsettled = select(rows, np.array(stored["unsettled"]))
    segments = state.locate(unsettled)
    state.frontier = int(unsettled["position"].min(initial=account.n_routed))
    state.known = settled.plus(terms, unsettled, segments)
    state._follow_pending(unsettled, segments, 1)

    store = MemoryStore(state, ledger, stored["swept_at"])
    old.update(_store=store.to_stored(), _least_audit=account.least_audit)
    old.update(_settings=settings, _next_id=None)


class StoredPart:
    """Holds the attributes of an object whose class is gone, for its migration."""


def _leaf_table(leaf_numbers: Ints | None, evidence: Any = None) -> Any:
    if leaf_numbers is None:
        return None
    return {"layout": layout_of(leaf_numbers), "evidence": evidence}


def _add_span(boxes: Any) -> Any:
    """Add each column's range to the boxes of format 1."""
    if boxes is None:
        return None
    ends = boxes["lower"].min(axis=0), boxes["upper"].max(axis=0)
    span = [end.toarray().ravel() if sparse.issparse(end) else end for end in ends]
    return boxes | {"span": np.array(span), "lists": None}


def _threshold_policy(threshold: Any, classes: Labels) -> Threshold:
    policy = Threshold(threshold, per_class=np.ndim(threshold) > 0)
    policy.classes_, policy.score_name_, policy.segments_ = classes, None, None
    policy.threshold_ = threshold
    _add_missing_attributes(policy)
    seal(policy)
    return policy


def _adopt_figures(model: SelectiveClassifier, figures: Mapping[str, Any]) -> None:
    """Give the model's policy a certificate from format 1, which had figures only."""
    policy: Any = model.fitted_policy_
    entries = to_jsonable(dict(figures))
    words = f"at most {percent(entries['risk'])} of the answered rows are wrong"
    if policy.per_class:
        words += ", among those of each predicted class"
    # If 0.2.0 opened the model and found its threshold changed, it wrote only that.
    promise = format_claim(words, entries["confidence"], None) + entries.pop(
        "promise", ""
    )
    _adopt_certificate(policy, {"promise": promise, "exact": True} | entries, "0.1.0")
    if get_routing_for_object(model.cv).consumes("split", ["groups"]):
        policy.add_caveats(["Several calibration rows of a group were counted."])


def _adopt_certificate(policy: Policy, old: Mapping[str, Any], version: str) -> None:
    """Give a policy a sealed `Certificate` in place of a plain dict."""
    certificate = _from_plain_dict({"version": version, **old})
    is_built_in = type(policy).__module__.startswith(f"{__package__}.")
    entries = _CERTIFICATE_ENTRIES.get(type(policy).__name__)
    if is_built_in and entries and not isinstance(old, Certificate):
        measure, bound, n_rows, limits = entries
        certificate = _with_claims(policy, certificate, measure, bound, n_rows)
        if to_jsonable(getattr(policy, f"{limits}_")) != certificate[limits]:
            caveat = f"The {limits} has been changed since, which voids it."
            certificate = certificate.with_caveats([caveat])
    policy.__dict__["certificate_"] = certificate
    seal(policy)


def _from_plain_dict(entries: Mapping[str, Any]) -> Certificate:
    """Turn a "promise" in words into one claim, and its reasons into caveats."""
    claims = entries.get("claims")
    if isinstance(claims, list) and claims and isinstance(claims[0], Mapping):
        return Certificate(entries)
    statement, *caveats = str(entries.get("promise", "")).split(_NOT_EXACT)
    claim = {"statement": statement, "exact": bool(entries.get("exact"))}
    return Certificate(entries, claims=[claim], caveats=caveats)


def _with_claims(
    policy: Any, old: Certificate, measure: str, bound: str, n_rows: str
) -> Certificate:
    """Add the claims that the figures of a built-in policy's certificate stand for."""
    entries, statement, inner_claims = dict(old), old["claims"][0]["statement"], []
    if old.get("policy") and (inner := _certificate_of(policy.policy_)):
        # A Shortlist's own sentence follows the inner policy's, and its caveats.
        words = old["promise"][old["promise"].rindex("On average over") :]
        statement, *own_caveats = words.split(_NOT_EXACT, 1)
        entries["caveats"] = [*inner["caveats"], *own_caveats]
        if policy.policy_.makes_lists is None and may_promise_lists(policy.policy_):
            policy._cuts_any_list = True  # As it did when it was stored.
            caveat = (
                "Shortlist cuts the other policy's lists, which may break its promise."
            )
            inner = inner.with_caveats([caveat])
            entries["caveats"].append(caveat)
        entries["policy"], inner_claims = inner, inner["claims"]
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
    entries["claims"] = [
        *inner_claims,
        *(to_jsonable(shared | claim) for claim in claims),
    ]
    return Certificate(entries)


def _certificate_of(policy: Policy) -> Certificate | None:
    """Read a policy's certificate, also where its class has replaced the property."""
    if policy.certificate_ is None:
        return None
    return with_later_caveats(policy, _from_plain_dict(policy.certificate_))


def _adapt_inner_policies(policy: Policy) -> None:
    """Apply `_adapt` to a combination's members; verify its seal, and renew it."""
    changes, before = changes_since_seal(policy), list(policy._family())
    if isinstance(policy, Shortlist) and "policy_" in vars(policy):
        policy.policy_ = _adapt(policy.policy_, policy.classes_)
    elif isinstance(policy, Joint) and "policies_" in vars(policy):
        policy.policies_ = [
            _adapt(inner, policy.classes_) for inner in policy.policies_
        ]
    if list(policy._family()) != before:
        policy._caveats = [*policy._caveats, *changes]
        seal(policy)


def _adapt(policy: Policy, classes: Labels) -> Policy:
    """Wrap a user's fitted policy if its class replaces what `Policy` now owns."""
    cls = type(policy)
    if cls.decide is Policy.decide and cls.certificate_ is Policy.certificate_:
        return policy
    adapter = StoredPolicy()
    adapter.classes_, adapter.score_name_, adapter.segments_ = classes, None, None
    adapter.policy_, adapter.uses_proba = policy, policy.uses_proba
    adapter.makes_lists = policy.makes_lists
    adapter._with_must_refer = policy._with_must_refer
    _add_missing_attributes(adapter)
    adapter.certificate_ = _certificate_of(policy)
    seal(adapter)
    return adapter


class StoredPolicy(Policy):
    """Applies ``policy_``, a stored policy that has a ``decide`` of its own."""

    policy_: Policy

    def apply_rule(
        self, predictions: Predictions, segments: Ints
    ) -> tuple[Ints, Bools, Bools | bool]:
        decisions = self.policy_.decide(predictions)
        columns = encode_labels(decisions.labels, predictions.classes)
        # The label of a row that it abstains on need not be a class.
        columns = np.where(columns < 0, predictions.columns, columns)
        lists = True if decisions.label_sets is None else decisions.label_sets
        return columns, decisions.abstained, lists

    def give_reasons(self, predictions: Predictions, segments: Ints) -> list[str]:
        return [f"referred by {type(self.policy_).__name__}"] * len(predictions)
