"""Reading a database's URL, and keeping its password out of sight.

A password with a bare "@" or "&" spills into the host or the query. Only in a URL's
text, and only after the user's name, can one see where it ends. Such a URL is shown
without its password. Of any other that has one, only the driver's name is shown.
"""

import re
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from sqlalchemy import URL, Engine

HIDDEN = "***"
# In a query: sslpassword=..., oauth_client_secret=..., or conninfo= with one or a URL.
_SECRET_ENTRY = re.compile(r"(password|passwd|pwd|secret|token|_key)\s*=|://", re.I)
# The execution option under which an engine that hides its URL keeps it.
_FULL_URL = "credal_sklearn_url"


class SecretUrl(str):
    """A URL whose password shows in no repr, and is left out of any pickle."""

    def __repr__(self) -> str:
        return repr(without_password(self))

    def __deepcopy__(self, memo: Any) -> Self:  # A clone must still connect.
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (without_password(self),)


class _RenderedUrl(SecretUrl):
    """The text of a URL that came parsed, so that any part may be of its password."""

    url: "URL"  # Not every URL can be read back from its text.


def hide_password(storage: Any) -> Any:
    """Give a URL or an Engine that connects alike, and whose repr has no password."""
    if isinstance(storage, str):
        return storage if isinstance(storage, SecretUrl) else SecretUrl(storage)
    url = getattr(storage, "url", storage)
    if not (hasattr(url, "query") and _may_spill(storage, url)):
        return storage
    if url is storage:
        rendered = _RenderedUrl(url.render_as_string(hide_password=False))
        rendered.url = url
        return rendered
    # It shares the pool, which has the password.
    engine = storage.execution_options(**{_FULL_URL: url})
    engine.url = url.create(url.drivername, host=HIDDEN)
    return engine


def parse_url(storage: Any) -> "URL | None":
    """Parse a URL; None if that fails, or seems to have cut a password in two."""
    import sqlalchemy as sa

    storage = getattr(storage, "url", storage)
    try:
        url = sa.make_url(storage)
    except (sa.exc.ArgumentError, ValueError):
        return None  # The error could quote a part of the password.
    if isinstance(storage, str) and url.password is not None:
        # The password ends at the first "@" after the user's ":". With a second one,
        # it is not clear that it was meant to.
        after_user = storage.partition("://")[2].partition(":")[2]
        if after_user.count("@") > 1:
            return None
    return None if _is_cut(url) else url


def without_password(storage: Any) -> str:
    """Give the text of a URL, or of an Engine's, less all that may be of a password."""
    if find_spec("sqlalchemy") is None or (url := parse_url(storage)) is None:
        return HIDDEN
    if _may_spill(storage, url):
        return f"{url.drivername}://{HIDDEN}"
    parts = url.drivername, url.username, None, url.host, url.port, url.database
    return str(url.create(*parts, url.query))


def hide_in_message(message: str, storage: Any, engine: "Engine") -> str:
    """Blank, in a driver's message, each word that `without_password` would hide."""
    url = engine.get_execution_options().get(_FULL_URL, engine.url)
    parts = [url.password]
    if _may_spill(storage, url):
        entries = [*url.normalized_query.items()]
        parts += [url.host, url.port, url.database]
        parts += [text for key, values in entries for text in (key, *values)]
    text = " ".join(str(part) for part in parts if part)
    words = set(re.findall(r"\w+", text)) - {"password"}
    return re.sub(r"\w+", lambda word: HIDDEN if word[0] in words else word[0], message)


def _may_spill(storage: Any, url: "URL") -> bool:
    """Tell if ``storage`` has a password whose end cannot be seen."""
    came_as_text = isinstance(storage, str) and not isinstance(storage, _RenderedUrl)
    return (
        (url.password is not None and not came_as_text)
        or any(_SECRET_ENTRY.search(f"{k}={v}") for k, v in url.query.items())
        or _is_cut(url)
    )


def _is_cut(url: "URL") -> bool:
    """Tell if a bare "@" or "/" has put a part of the password elsewhere in a URL."""
    is_path = url.get_backend_name() == "sqlite"
    if not is_path and "@" in f"{url.host}{url.database}":
        return True
    # In "host:5432/db?password=a@b", the "@" makes all before it a user and password.
    return bool(_SECRET_ENTRY.search(str(url.password).partition("?")[2]))
