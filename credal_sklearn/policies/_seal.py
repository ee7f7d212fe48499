"""The seal that ties a certificate to the fitted rule.

A fit ends by noting a hash of each fitted attribute. Whoever reads the certificate gets
it compared with them, so an edit of the rule, or of a policy or array inside it, shows.
"""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from hashlib import blake2b
from numbers import Number
from typing import Any

import numpy as np

from .._utils.messages import warn_caller
from .._utils.typing import Estimator
from ._certificate import Certificate

_DEPTH = 6  # How far into other objects to look; they may hold themselves.


def seal(policy: Estimator) -> None:
    """End a fit: record a hash of the rule that the policy's certificate is for."""
    has_certificate = vars(policy).get("certificate_") is not None
    policy._seal = _hash_rule(policy) if has_certificate else {}


def changes_since_seal(policy: Estimator) -> list[str]:
    """Write a caveat for each fitted attribute that has been changed since `seal`."""
    if not (sealed := vars(policy).get("_seal")):
        return []
    now = _hash_rule(policy)
    return [
        f"The {name.strip('_')} has been changed since, which voids it."
        for name, digest in sealed.items()
        if now.get(name) != digest
    ]


def with_later_caveats(policy: Estimator, certificate: Certificate) -> Certificate:
    """Copy a policy's certificate, with all that has voided it since the fit."""
    caveats = [*vars(policy).get("_caveats", []), *changes_since_seal(policy)]
    return deepcopy(certificate).with_caveats(caveats)


def menu_caveats(policy: Any) -> list[str]:
    """Warn if a fit will undo what a menu has allowed for, and give the caveat."""
    if not _holds_choice(policy):
        return []
    warn_caller(
        "A policy that was chosen from a menu will be fitted again, and have no proof. "
        "Fit a new Risk on other rows, or keep this one by "
        "SelectiveClassifier(policy=FrozenEstimator(policy))."
    )
    return ["Its risk was chosen from a menu, which voids it on the menu's rows."]


def _holds_choice(value: Any) -> bool:
    return any(
        "menu" in (vars(policy).get("certificate_") or {})
        or _holds_choice(policy.get_params(deep=False))
        for policy in held_policies(value)
    )


def held_policies(value: Any) -> Iterator[Estimator]:
    """List the policies in an attribute, which may be a list or a dict of them."""
    if hasattr(type(value), "add_caveats"):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from held_policies(item)


def _hash_rule(policy: Estimator) -> dict[str, str]:
    return {
        name: blake2b(b"".join(_contents(value)), digest_size=8).hexdigest()
        for name, value in vars(policy).items()
        if name != "certificate_"
        and (
            name.endswith("_")
            if not name.startswith("_")
            else any(True for _ in held_policies(value))
        )
    }


def _contents(value: Any, depth: int = _DEPTH) -> Iterator[bytes]:
    """Serialise to bytes that are the same after any storing, and on any machine."""
    if isinstance(value, Number | np.generic) or hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype.kind in "biuf":
            yield array.astype("<f8").tobytes()
            return
        is_mixed = array.dtype == object and array.ndim > 0
        value = (array if is_mixed else array.astype(str)).ravel().tolist()
    if isinstance(value, str):
        yield ascii(value).encode()
    elif hasattr(type(value), "add_caveats"):
        yield ascii(sorted(_hash_rule(value).items())).encode()
    elif depth and isinstance(value, list | tuple):
        for item in value:
            yield from _contents(item, depth - 1)
    elif depth and isinstance(value, Mapping | set | frozenset):
        items = value.items() if isinstance(value, Mapping) else value
        yield from sorted(b"".join(_contents(item, depth - 1)) for item in items)
    else:
        yield type(value).__name__.encode()
        if depth and not callable(value):
            state = getattr(value, "__dict__", {})
            yield from _contents(
                {k: v for k, v in state.items() if k[0] != "_"}, depth - 1
            )
