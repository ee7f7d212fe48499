"""Certificates: what is promised, and the seal that ties it to the fitted rule.

A fit ends by noting a hash of each fitted attribute. Whoever reads the certificate gets
it compared with them, so an edit of the rule, or of a policy or array inside it, shows.
"""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from hashlib import blake2b
from html import escape
from importlib import import_module
from numbers import Number
from typing import Any, Self

import numpy as np

from .._utils.messages import warn_caller
from .._utils.typing import Estimator

_NOT_EXACT = "This is not exact."
# The caveat of a claim that is not exact, if no reason is given.
_UNCLAIMED = "The policy does not claim a proof."
_CLAIM = dict.fromkeys(
    ["statement", "measure", "bound", "class", "segment", "confidence"]
) | {"statement": "", "n_rows": None, "n_failures": None, "exact": True}
_DERIVED = ("promise", "exact", "claims", "caveats")

_DEPTH = 6  # How far into other objects to look; they may hold themselves.


class Certificate(dict[str, Any]):
    """What a fitted policy promises: a dict that ``json.dumps`` takes.

    It is made of "claims", and of "caveats" that say why there is no proof. Its
    "promise" is both in words, and it is "exact" if it has no caveats. It also has the
    library's "version", a fingerprint of the "calibration" rows, and the policy's
    figures.

    Parameters
    ----------
    fields : mapping, default=()
        Any of the entries, of which "claims" is required. "promise" and "exact" are
        derived from the claims and the caveats.
    **entries : dict
        More of them.

    See Also
    --------
    Policy : Keeps its certificate true to its rule.

    Notes
    -----
    A claim is a dict, with None for what does not apply:

    - "statement": the claim in words. Several claims may share one.
    - "measure" and "bound": "risk" is at most the bound; "recall", "list_coverage" and
      "referred_list_coverage" are at least that. Other names are free.
    - "class" and "segment": the rows that it is about.
    - "confidence": the probability that its statement holds; None for on average.
    - "n_rows" and "n_failures": the calibration rows that counted, and those of them
      on which the rule fails.
    - "exact": whether this claim has a proof.

    Examples
    --------
    >>> from credal_sklearn.policies import Certificate
    >>> claim = {"statement": "Few are wrong.", "measure": "risk", "bound": 0.02}
    >>> certificate = Certificate(claims=[claim])
    >>> certificate["promise"], certificate["exact"]
    ('Few are wrong.', True)
    >>> certificate.with_caveats(["The rows were reused."])["promise"]
    'Few are wrong. This is not exact. The rows were reused.'
    """

    def __init__(self, fields: Any = (), /, **entries: Any) -> None:
        given = dict(fields, **entries)
        if not given:  # pickle and skops start from an empty one, and fill it.
            return
        claims, caveats = _claims_and_caveats(given)
        super().__init__(promise=_in_words(claims, caveats), exact=not caveats)
        for key, value in given.items():
            if key not in _DERIVED:
                self[key] = value.item() if isinstance(value, np.generic) else value
        self.update(claims=claims, caveats=caveats)
        self.setdefault("version", library_version())
        self.setdefault("calibration", None)

    def with_caveats(self, caveats: Iterable[str]) -> Self:
        """Copy the certificate, with reasons why none of its claims has a proof.

        Parameters
        ----------
        caveats : list of str
            One sentence each.

        Returns
        -------
        Certificate
            The certificates that it holds, of other policies, get them too.
        """
        fields = dict(self.items())
        if not (caveats := list(caveats)):
            return type(self)(fields)

        def void(value: Any) -> Any:
            if isinstance(value, list):
                return [void(item) for item in value]
            is_held = isinstance(value, Certificate)
            return value.with_caveats(caveats) if is_held else value

        claims, earlier = _claims_and_caveats(fields)
        return type(self)(
            {key: void(value) for key, value in fields.items() if key not in _DERIVED},
            claims=[claim | {"exact": False} for claim in claims],
            caveats=[*earlier, *caveats],
        )

    def _repr_html_(self) -> str:
        claims, caveats = self["claims"], self["caveats"]
        verdict = "Exact certificate" if self["exact"] else "Certificate, not exact"
        keys = [k for k in [*_CLAIM][1:] if any(c[k] is not None for c in claims)]
        table = [_tag("tr", _tags("th", keys))]
        for claim in claims:
            cells = ("" if claim[key] is None else claim[key] for key in keys)
            table.append(_tag("tr", _tags("td", cells)))
        origin = f"credal_sklearn {self['version']}; rows {self['calibration']}"
        parts = [
            _tags("strong", [verdict]),
            _tags("p", _statements(claims)),
            _tag("ul", _tags("li", caveats)) if caveats else "",
            _tag("table", "".join(table)),
            _tags("small", [origin]),
        ]
        return _tag("div", "".join(parts))


def library_version() -> str:
    """The version of this library, whose top module is imported after this one."""
    return import_module(__name__.partition(".")[0]).__version__


def _claims_and_caveats(
    given: Mapping[str, Any],
) -> tuple[list[dict[str, Any]], list[str]]:
    """Complete the given claims and caveats, and make them agree with each other."""
    claims, caveats = given.get("claims"), given.get("caveats") or []
    is_list = isinstance(claims, list) and all(isinstance(c, Mapping) for c in claims)
    if not (claims and is_list):
        raise ValueError(
            "A Certificate needs claims, a list of dicts such as "
            f'[{{"statement": "Few are wrong."}}]; got claims={claims!r}.'
        )
    claims = [_CLAIM | dict(claim) for claim in claims]
    caveats = [caveats] if isinstance(caveats, str) else list(dict.fromkeys(caveats))
    is_exact = given.get("exact", True) and all(claim["exact"] for claim in claims)
    if not caveats and not is_exact:
        caveats = [_UNCLAIMED]
    # If there are caveats, mark all claims inexact unless some already are.
    if caveats and all(claim["exact"] for claim in claims):
        claims = [claim | {"exact": False} for claim in claims]
    return claims, caveats


def _statements(claims: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(filter(None, (claim["statement"] for claim in claims))))


def _in_words(claims: list[dict[str, Any]], caveats: list[str]) -> str:
    reasons = [caveat for caveat in caveats if caveat != _UNCLAIMED]
    return " ".join(_statements(claims) + [_NOT_EXACT] * bool(reasons) + reasons)


def _tag(name: str, html: str) -> str:
    return f"<{name}>{html}</{name}>"


def _tags(name: str, texts: Iterable[Any]) -> str:
    return "".join(_tag(name, escape(str(text))) for text in texts)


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


def _contents(value: Any, depth: int = _DEPTH) -> Iterator[bytes]:
    """Bytes that are the same after any way of storing, and on any machine."""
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
