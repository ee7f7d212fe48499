"""What is promised, as data, and the words and the verdict that follow from it."""

from collections.abc import Iterable, Mapping
from html import escape
from importlib import import_module
from typing import Any, Self

import numpy as np

_NOT_EXACT = "This is not exact."
# Whoever wrote such a certificate has said so in their own words, or not at all.
_UNCLAIMED = "The policy does not claim a proof."
_CLAIM = dict.fromkeys(
    ["statement", "measure", "bound", "class", "segment", "confidence"]
) | {"statement": "", "n_rows": None, "n_failures": None, "exact": True}
_DERIVED = ("promise", "exact", "claims", "caveats")


class Certificate(dict[str, Any]):
    """What a fitted policy promises: a dict that ``json.dumps`` takes.

    It is made of "claims", and of "caveats" that say why there is no proof. Its
    "promise" is both in words, and it is "exact" if it has no caveats. It also has the
    library's "version", a fingerprint of the "calibration" rows, and the policy's
    figures.

    Parameters
    ----------
    fields : mapping, default=()
        Any of the entries. A "promise" with no claims behind it becomes one claim, and
        is exact only if "exact" says so.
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
        claims, caveats = _read(given)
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

        claims, earlier = _read(fields)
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


def _read(given: Mapping[str, Any]) -> tuple[list[dict[str, Any]], list[str]]:
    """The claims and the caveats, also of a plain dict or of an edited certificate."""
    claims, caveats = given.get("claims"), given.get("caveats") or []
    caveats = [caveats] if isinstance(caveats, str) else list(dict.fromkeys(caveats))
    is_data = isinstance(claims, list) and all(isinstance(c, Mapping) for c in claims)
    if is_data:
        claims = [_CLAIM | dict(claim) for claim in claims or []]
    if not (is_data and claims) or given.get("promise") not in (
        None,
        _in_words(claims, caveats),
    ):
        words, *reasons = str(given.get("promise", "")).split(f" {_NOT_EXACT} ")
        caveats = [*caveats, *(r for r in reasons if r != " ".join(caveats))]
        claims = [_CLAIM | {"statement": words, "exact": not caveats}]
    is_claimed = given.get("exact", is_data)
    if not caveats and not (is_claimed and all(claim["exact"] for claim in claims)):
        caveats = [_UNCLAIMED]
    # A caveat that no claim owns up to is about them all.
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
