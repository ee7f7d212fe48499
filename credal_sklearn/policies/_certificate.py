"""Certificates: what is promised, as data, as text and as a table."""

from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from html import escape
from importlib import import_module
from math import ceil, floor, log10
from textwrap import fill
from typing import Any, Self

import numpy as np

from .._utils.messages import first_few, quote
from ..predictions._predictions import CONFIDENCE, canonical_score_name

_NOT_EXACT = "This is not exact."
# The caveat of a claim that is not exact, if no reason is given.
_UNCLAIMED = "The policy does not claim a proof."
_CLAIM = dict.fromkeys(
    ["statement", "measure", "bound", "class", "segment", "confidence"]
) | {"statement": "", "n_rows": None, "n_failures": None, "exact": True}
_WORDS = {None: "never", "inf": "always"}
RECORDS = "calibrated_at", "model_fingerprint", "rows_checked"
_UNCHECKED = (
    "The calibration rows could not be checked against the model's training rows: the "
    "promise holds only if they are new to the model."
)
_PARTLY_CHECKED = (
    "The calibration rows were compared with what the model recorded of its training "
    "rows. That can miss a part of those, so none must be among them."
)
_GROUPS_UNCHECKED = (
    "The model was trained elsewhere, on groups that are not known here: the promise "
    "holds only if no row of any calibration group was among its training rows."
)
_NO_RECORDS = (
    "There is no record of when it was calibrated, of the model's fingerprint, or of "
    "whether the calibration rows were checked to be new."
)
# For the scores that fall as something familiar rises: that, and its value at score 0.
_SURENESS = {
    CONFIDENCE: ("its confidence", 0),
    "least_confidence": ("the probability of its label", 1),
    "margin": ("its label's lead in probability", 1),
}
# What a claim's "n_failures" and "n_rows" count, by its measure and if it has a class.
_COUNTED = {
    ("risk", False): "answered rows were wrong",
    ("risk", True): "rows answered as {} were wrong",
    ("recall", True): "rows that were truly {} were missed",
}
_DERIVED = ("promise", "exact", "claims", "caveats")


class Certificate(dict[str, Any]):
    """What a fitted policy promises: a dict that ``json.dumps`` takes.

    It is made of "claims", and of "caveats" that say why there is no proof. Its
    "promise" is both in words, and it is "exact" if it has no caveats. It also has the
    library's "version", a checksum of the "calibration" rows, the "workload" and each
    class's "answers" on them, the class of the "model", and the policy's figures.
    ``print`` shows it for a reader who has to sign it, and a notebook as a table.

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
    Three entries tie it to its origin. Each is None where it is not known.

    - "calibrated_at": the time, in UTC, as ISO 8601 text.
    - "model_fingerprint": a hash of the fitted classifier. It equals
      ``predict_details(model, X).model_fingerprint`` for that model alone.
    - "rows_checked": True if the calibration rows were held out by this library, or
      searched for the model's training rows. If it is False, as for logged predictions,
      the promise rests on your word that they are new. "check_is_partial" says that
      the search, as in another library's trees, would miss a small part of them.

    With groups it also has "groups_checked", which is True only if this library held
    them out from the whole model. No search finds a group's other rows.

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
        super().__init__(promise=_in_words(given, claims, caveats), exact=not caveats)
        for key, value in given.items():
            if key not in _DERIVED:
                self[key] = value.item() if isinstance(value, np.generic) else value
        self.update(claims=claims, caveats=caveats)
        self.setdefault("version", library_version())
        for key in "calibration", *RECORDS:
            self.setdefault(key, None)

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

    def __str__(self) -> str:
        if not self:
            return "{}"
        lines = [*_workload(self), *_statements(self["claims"]), *_unchecked(self)]
        lines += [*_counts(self), *_answers(self), *_rule(self)]
        lines += [f"Caveat: {caveat}" for caveat in self["caveats"]]
        return "\n".join([*map(fill, [*lines, self._verdict()]), *self._origin()])

    def _repr_html_(self) -> str:
        claims, caveats = self["claims"], self["caveats"]
        keys = [k for k in [*_CLAIM][1:] if any(c[k] is not None for c in claims)]
        titles = [*keys]
        if len(claims) > 1 and "confidence" in keys:
            titles[keys.index("confidence")] = (
                "confidence, for all its statement's claims at once"
            )
        table = [_tag("tr", _tags("th", titles))]
        for claim in claims:
            cells = ("" if claim[key] is None else claim[key] for key in keys)
            table.append(_tag("tr", _tags("td", cells)))
        parts = [
            _tags("p", _workload(self)),
            _tags("strong", [self._verdict()]),
            _tags("p", [*_statements(claims), *_unchecked(self)]),
            _tags("p", [*_answers(self), *_rule(self)]),
            _tag("ul", _tags("li", caveats)) if caveats else "",
            _tag("table", "".join(table)),
            _tags("small", ["; ".join(self._origin())]),
        ]
        return _tag("div", "".join(parts))

    def _verdict(self) -> str:
        if not self["exact"]:
            return "Certificate, not exact: the promise has no proof."
        if not _unchecked(self):
            return "Exact certificate: the promise is proved, under its assumptions."
        unit = "groups" if self.get("groups_checked") is False else "rows"
        return (
            f"Exact certificate only if the calibration {unit} are all new to the "
            "model, which rests on the word of whoever gave them. The promise is then "
            "proved, under its assumptions."
        )

    def _origin(self) -> list[str]:
        lines = [f"credal_sklearn {self['version']}"]
        if self["calibration"] is not None:
            lines[0] += f"; checksum of the calibration rows: {self['calibration']}"
        if self.get("calibrated_at") is None:
            return [*lines, fill(_NO_RECORDS)]
        model = self["model_fingerprint"] or "unknown"
        return [
            *lines,
            f"Calibrated at {self['calibrated_at']}; model fingerprint: {model}",
        ]


def timestamp() -> str:
    """Give the present time in UTC, to the second."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def library_version() -> str:
    """Get this library's version; its top module is imported after this one."""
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


def _in_words(
    entries: Mapping[str, Any], claims: list[dict[str, Any]], caveats: list[str]
) -> str:
    sentences = [*_workload(entries), *_statements(claims), *_unchecked(entries)]
    sentences += _rule(entries)
    if reasons := [caveat for caveat in caveats if caveat != _UNCLAIMED]:
        sentences += [_NOT_EXACT, *reasons]
    return " ".join(sentences)


def _unchecked(entries: Mapping[str, Any]) -> list[str]:
    if entries.get("groups_checked") is False:
        return [_GROUPS_UNCHECKED]
    if entries.get("rows_checked") is False:
        return [_UNCHECKED]
    return [_PARTLY_CHECKED] if entries.get("check_is_partial") else []


def _workload(entries: Mapping[str, Any]) -> list[str]:
    """Say how many calibration rows were answered, if that was recorded."""
    if "workload" not in entries:
        return []
    n_rows, n_answered = (entries["workload"][key] for key in ("n_rows", "n_answered"))
    if not n_answered:
        return [
            f"This model answers nothing: it referred all {n_rows:,} calibration rows."
        ]
    share = n_answered / n_rows
    return [
        f"Of the {n_rows:,} calibration rows, {share:.1%} were answered and "
        f"{1 - share:.1%} were referred to a person."
    ]


def _counts(entries: Mapping[str, Any]) -> list[str]:
    """Say what the calibration rows showed of each risk and recall, or what is open."""
    if entries.get("n_pending"):
        return [
            f"Of {entries['n_answered']:,} answers, the first {entries['n_settled']:,} "
            f"are settled. Audits that wait for a label: {entries['n_pending']:,}."
        ]
    if "workload" not in entries:
        return []
    counts = []
    for claim in entries["claims"]:
        rows = _COUNTED.get((claim["measure"], claim["class"] is not None))
        if rows and claim["n_rows"] and claim["n_failures"] is not None:
            segment = claim["segment"]
            where = "" if segment is None else f" in segment {quote(segment)}"
            counted = f"{claim['n_failures']:,} of {claim['n_rows']:,}"
            counts.append(f"{counted} {rows.format(quote(claim['class']))}{where}")
    # A `Shortlist` may have fitted the policy inside it on a part of the rows.
    inner, among = entries.get("policy"), "calibration"
    part = inner.get("workload") if isinstance(inner, Mapping) else None
    if part and part["n_rows"] < entries["workload"]["n_rows"]:
        among = f"the {part['n_rows']:,} calibration rows that set which are answered"
    return [f"In {among}, {first_few(counts, '; ')}."] if counts else []


def _answers(entries: Mapping[str, Any]) -> list[str]:
    """Say how often each class is given: a model can buy recall with false alarms."""
    if not any(claim["measure"] == "recall" for claim in entries["claims"]):
        return []
    return [
        f"Answered as {quote(given['class'])}: {given['share']:.1%} of the calibration "
        f"rows; {given['n_wrong']:,} of those {given['n_rows']:,} answers were false."
        for given in entries.get("answers") or []
    ]


def _rule(entries: Mapping[str, Any]) -> list[str]:
    """Name the model, the score and the limits, if there is a workload."""
    if "workload" not in entries:
        return []
    model = [f"The model is {entries['model']}."] if entries.get("model") else []
    workload = entries["workload"]
    if not workload["n_answered"]:
        return model
    sentences = model + _limits(entries)
    if "n_must_refer" in workload:
        sentences.append(
            "A row that is marked for a person, as an unfamiliar one is, is referred "
            f"in any case: {workload['n_must_refer']:,} of the calibration rows were."
        )
    return sentences


def _limits(entries: Mapping[str, Any]) -> list[str]:
    """Give a sentence on each threshold or floor, the inner policies' first."""
    inner = [entries.get("policy"), *(entries.get("policies") or [])]
    sentences = [
        s for held in inner if isinstance(held, Mapping) for s in _limits(held)
    ]
    if "threshold" in entries:
        sentences.append(f"A row is answered {_describe_thresholds(entries)}.")
    if entries.get("max_size") and entries.get("min_proba") == 0:
        sentences.append(f"A list has at most the first {entries['max_size']} classes.")
    elif "min_proba" in entries:
        condition = "its probability is at least"
        if entries.get("max_size"):
            condition = f"it is among the first {entries['max_size']} and {condition}"
        limits = _format_limits(
            entries, "min_proba", condition, partial(_round, up=True)
        )
        sentences.append(f"A class is not ruled out {limits}.")
    return sentences


def _describe_thresholds(entries: Mapping[str, Any]) -> str:
    """Put the thresholds in terms of a confidence or a probability, where they are."""
    name = entries.get("score")
    n_classes = len(entries.get("classes") or [])
    score = canonical_score_name(name, entries.get("score_of_sets"), n_classes)
    if score not in _SURENESS:
        condition = f"its uncertainty ({name or 'score'}) is at most"
        return _format_limits(entries, "threshold", condition, _round)
    subject, highest = _SURENESS[score]
    return _format_limits(
        entries,
        "threshold",
        f"{subject} is at least",
        lambda threshold: _round(highest - threshold, up=True),
    )


def _round(limit: float, up: bool = False) -> str:
    """Round a limit toward its strict side, so that the sentence stays true.

    A share keeps two digits of its distance from 0 or 1, as in 0.65 and 0.9934.
    """
    if not limit:
        return "0"
    size, digits = (min(limit, 1 - limit), 2) if 0 < limit < 1 else (abs(limit), 4)
    places = digits - 1 - floor(log10(size))
    scaled = round(Decimal(limit).scaleb(places), 4)  # Drop the noise of arithmetic.
    rounded = Decimal(ceil(scaled) if up else floor(scaled)).scaleb(-places)
    return repr(float(rounded)).removesuffix(".0")


def _format_limits(
    entries: Mapping[str, Any], key: str, condition: str, write: Callable[[float], str]
) -> str:
    """List a table of limits, each with the class and the segment that it is for."""
    segments, classes = entries.get("segments") or [], entries.get("classes") or []
    table = np.array(entries[key], dtype=object)
    axes = [[f" in segment {quote(name)}" for name in segments]] if segments else []
    if table.ndim > len(axes):
        kind = "the label " if key == "threshold" else ""
        axes.append([f" for {kind}{quote(label)}" for label in classes])
    if table.shape != tuple(map(len, axes)):  # A user's own policy may mean anything.
        return f"if {condition} {entries[key]}"
    numbers, others, recall = [], [], entries.get("recall")
    for place, limit in np.ndenumerate(table):
        if place and isinstance(recall, list) and recall[place[-1]] is None:
            continue  # The class is not protected.
        names = [names[i] for names, i in zip(axes, place, strict=True)]
        where = "".join(reversed(names))
        if isinstance(limit, int | float) and np.isfinite(limit):
            numbers.append(write(limit) + where)
        else:
            others.append(f"{_WORDS.get(limit, limit)}{where}")
    clauses = [f"if {condition} {first_few(numbers)}"] if numbers else []
    return first_few(clauses + others, "; ")


def _tag(name: str, html: str) -> str:
    return f"<{name}>{html}</{name}>"


def _tags(name: str, texts: Iterable[Any]) -> str:
    return "".join(_tag(name, escape(str(text))) for text in texts)
