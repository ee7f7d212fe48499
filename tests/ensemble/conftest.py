import pytest

from credal_sklearn.ensemble import (
    _stacking_boosting,
    _stacking_kernel,
    _stacking_trees,
)


@pytest.fixture
def small_members(monkeypatch):
    """The stack's default members, at a size that a test can afford."""
    monkeypatch.setattr(_stacking_trees, "N_TREES", 10)
    monkeypatch.setattr(_stacking_boosting, "_schedule", lambda *size: (4, 0.5))
    monkeypatch.setattr(_stacking_kernel, "_PENALTIES", (0.03, 1.0))
    monkeypatch.setattr(_stacking_kernel, "_N_PILOT", 100)
