import warnings

import pytest

from credal_sklearn.ensemble._stacking import boosting, kernel
from credal_sklearn.ensemble._stacking import members as trees


@pytest.fixture
def small_members(monkeypatch):
    """The stack's default members, at a size that a test can afford."""
    monkeypatch.setattr(trees, "N_TREES", 10)
    # So few bags may all hold the same row.
    warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")
    monkeypatch.setattr(boosting, "_schedule", lambda *size: (4, 0.5))
    monkeypatch.setattr(kernel, "_PENALTIES", (0.03, 1.0))
    monkeypatch.setattr(kernel, "_N_PILOT", 100)
