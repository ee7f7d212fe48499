"""Tying a certificate to the rule that earned it.

A fit ends by noting a hash of each fitted attribute. Whoever reads the certificate gets
it compared with them, so no edit of the rule, however deep, leaves it exact.
"""

from collections.abc import Iterator, Mapping
from hashlib import blake2b
from numbers import Number
from typing import Any

import numpy as np

from .._utils.typing import Estimator
from ._certificate import Certificate


def seal(policy: Estimator, calibration: str | None = None) -> None:
    """Note the rule that the policy's certificate is for, unless that is done."""
    state = policy.__dict__
    if state.get("_seal") is not None or policy.certificate_ is None:
        return
    if (given := state.get("certificate_")) is not None:
        certificate = state["certificate_"] = Certificate(given)
        certificate["calibration"] = certificate["calibration"] or calibration
    state["_seal"] = _hash_rule(policy)


def current(policy: Estimator, written: Mapping[str, Any] | None) -> Any:
    """What was ``written`` in the policy's fit, with all that has voided it since."""
    state = vars(policy)
    if written is None or (state.get("_seal") is None and not state.get("_caveats")):
        return written
    caveats = list(state.get("_caveats") or [])
    if state.get("_seal") is not None:
        now = _hash_rule(policy)
        caveats += [
            f"The {name.strip('_')} has been changed since, which voids it."
            for name, digest in state["_seal"].items()
            if now.get(name) != digest
        ]
    fresh = Certificate(written).with_caveats(caveats)
    # The same object while nothing has changed, so that a user's entries stay.
    is_same = isinstance(written, Certificate) and all(
        written.get(key) == fresh[key] for key in ("promise", "exact", "caveats")
    )
    return written if is_same else fresh


def certificate_of(policy: Estimator) -> Certificate | None:
    """Any policy's certificate, also where a subclass keeps it in its own way."""
    written = policy.certificate_
    return None if written is None else Certificate(current(policy, written))


def held_policies(value: Any) -> Iterator[Estimator]:
    """The policies in an attribute, or in a list or dict that it is."""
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


def _contents(value: Any) -> Iterator[bytes]:
    """Bytes that are the same after any way of storing, and on any machine."""
    if hasattr(type(value), "add_caveats"):
        value = _hash_rule(value)
    if isinstance(value, Mapping):
        value = sorted(([str(k), v] for k, v in value.items()), key=lambda kv: kv[0])
    if isinstance(value, Number | np.generic) or hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype.kind in "biuf":
            yield array.astype("<f8").tobytes()
            return
        value = array.astype(str).tolist()
    if isinstance(value, list | tuple):
        for item in value:
            yield from _contents(item)
    else:
        yield ascii(value if isinstance(value, str) else type(value).__name__).encode()
