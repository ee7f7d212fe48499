import numpy as np
import pytest

from credal_sklearn.possibility import FinitePossibility

PRIOR = FinitePossibility(["a", 2, (3, 4)], [1, 0.5, 0])


def test_events():
    assert PRIOR(2) == 0.5
    assert PRIOR.cut(0.5) == ("a", 2)
    assert PRIOR.possibility([2, (3, 4)]) == PRIOR.necessity(["a"]) == 0.5
    assert PRIOR.possibility([]) == PRIOR.necessity([2]) == 0
    assert PRIOR.necessity(PRIOR.hypotheses) == 1


def test_update():
    assert PRIOR.update(np.log([0.1, 0.2, 0.9])).modes == ("a", 2)
    posterior = PRIOR.update([-2e6, -1e6, 0])
    assert repr(posterior) == "<FinitePossibility: 3 hypotheses, mode 2>"
    assert posterior.log("a") == pytest.approx(-1e6 + np.log(2), abs=1e-6)
    assert PRIOR.mode == "a"


def test_bad_input():
    with pytest.raises(ValueError, match="distinct"):
        FinitePossibility(["a", "a"])
    with pytest.raises(ValueError, match="impossible under every parameter"):
        PRIOR.update([-np.inf, -np.inf, 0])
    with pytest.raises(ValueError, match=r"Unknown hypotheses: \['b'\]"):
        PRIOR("b")
    with pytest.raises(TypeError, match="collection of hypotheses"):
        PRIOR.possibility("a")
