import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.special import logit
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from credal_sklearn.linear_model import PossibilisticLogisticRegression
from credal_sklearn.plot import PossibilityDisplay
from credal_sklearn.possibility import (
    BernoulliPossibility,
    FinitePossibility,
    GaussianPossibility,
    GridPossibility,
)

X, Y = np.array([[0.0], [1], [2], [3]] * 5), ["no", "no", "yes", "yes"] * 5
COIN = BernoulliPossibility(7, 3)


@pytest.fixture
def ax():
    return Figure().subplots()


def shaded(display):
    return [path.get_extents().intervalx for path in display.cut_.get_paths()]


@pytest.mark.parametrize(
    "function", [COIN, GaussianPossibility(3, 1e6), GridPossibility([0, 1], [1, 0.1])]
)
def test_the_curve_and_its_cut(ax, function):
    display = PossibilityDisplay.from_function(function, alpha=0.2, ax=ax)
    x, y = display.line_.get_data()
    assert_allclose(y, function(x))
    assert y.max() == 1
    assert_allclose(shaded(display), [function.cut(0.2)])
    assert (display.ax_, display.figure_) == (ax, ax.figure)
    assert ax.get_legend() is None


def test_a_cut_in_two_pieces(ax):
    twin = GridPossibility([0, 1, 2], [1, 0.25, 1])
    display = PossibilityDisplay.from_function(twin, alpha=0.5, ax=ax)
    assert_allclose(shaded(display), [[0, 0.5], [1.5, 2]])


def test_ignorance_is_a_flat_line(ax):
    display = PossibilityDisplay.from_function(GaussianPossibility(0, 0), ax=ax)
    assert_allclose(display.line_.get_ydata(), 1)
    assert display.cut_ is None


def test_text_stays_text(ax):
    names = [r"$\nonsense$", "_hidden"]
    function = FinitePossibility(names, [1, 0.1])
    display = PossibilityDisplay.from_function(
        function, alpha=0.5, name=names[0], ax=ax
    )
    display.plot(ax, name=names[1], curve_kwargs={"c": "red"})
    ax.figure.draw_without_rendering()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == names
    assert [text.get_text() for text in ax.get_xticklabels()] == names
    assert display.line_.get_color() == "red"
    assert_allclose(display.cut_.get_segments(), [[[0, 0], [0, 1]]])


def test_from_estimator_is_the_posterior_of_the_row(ax):
    model = PossibilisticLogisticRegression().fit(X, Y)
    display = PossibilityDisplay.from_estimator(model, [[2]], ax=ax)
    p, values = display.line_.get_data()
    assert_allclose(values, ([2, 1] @ model.posterior_)(logit(p)))
    assert ax.get_xlabel() == "Probability of yes"
    assert model.alpha == 0.15


def test_from_a_search_around_a_pipeline(ax):
    model = PossibilisticLogisticRegression(alpha=0.3, method="profile")
    search = GridSearchCV(make_pipeline(StandardScaler(), model), {}, cv=2).fit(X, Y)
    display = PossibilityDisplay.from_estimator(search, X[:1], pos_label="no", ax=ax)
    scaler, best = search.best_estimator_
    assert_allclose(
        shaded(display), best.predict_interval(scaler.transform(X[:1]))[:, 0]
    )


def test_bad_input_draws_nothing(ax):
    model = PossibilisticLogisticRegression()
    with pytest.raises(NotFittedError):
        PossibilityDisplay.from_estimator(model, X[:1], ax=ax)
    with pytest.raises(ValueError, match="one row"):
        PossibilityDisplay.from_estimator(model.fit(X, Y), X, ax=ax)
    with pytest.raises(ValueError, match="pos_label must be one of"):
        PossibilityDisplay.from_estimator(model, X[:1], pos_label=1, ax=ax)
    with pytest.raises(TypeError, match="got LogisticRegression"):
        PossibilityDisplay.from_estimator(LogisticRegression().fit(X, Y), X[:1], ax=ax)
    with pytest.raises(ValueError, match="marginal"):
        PossibilityDisplay.from_function(model.posterior_, ax=ax)
    with pytest.raises(TypeError, match="got ufunc"):
        PossibilityDisplay.from_function(np.exp, ax=ax)
    with pytest.raises(ValueError, match="alpha must be"):
        PossibilityDisplay.from_function(COIN, [0, 1], alpha=2, ax=ax)
    with pytest.raises(ValueError, match="one length"):
        PossibilityDisplay([0, 1], [1]).plot(ax)
    assert not ax.has_data()
