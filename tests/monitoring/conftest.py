import os
from uuid import uuid4

import pytest

VARIABLE = "CREDAL_SKLEARN_POSTGRES"


@pytest.fixture
def postgres():
    """The URL of a server that the tests may fill, as `.ci/with-postgres` gives it."""
    if VARIABLE not in os.environ:
        pytest.skip(
            f"needs PostgreSQL: set {VARIABLE}, or run .ci/with-postgres make test"
        )
    return os.environ[VARIABLE]


def url_of(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres")
    return f"sqlite:///{tmp_path / 'budget.db'}" if request.param == "sqlite" else None


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def place(request, tmp_path):
    """A function that gives the parameters of a new budget in this kind of store."""
    url = url_of(request, tmp_path)
    return lambda: {"storage": url, "name": f"it's {uuid4()}"}


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    """The parameters of a new budget in this kind of database."""
    return {"storage": url_of(request, tmp_path), "name": f"it's {uuid4()}"}
