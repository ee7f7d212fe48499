import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from credal_sklearn import CredalRandomForestClassifier, SelectiveClassifier
from credal_sklearn.metrics import risk_coverage_curve
from credal_sklearn.plot import AccuracyRejectionDisplay, RiskCoverageDisplay

pytestmark = pytest.mark.parametrize(
    "kind", [AccuracyRejectionDisplay, RiskCoverageDisplay]
)
TRUTH, PREDICTED = [0, 0, 0, 0], [0, 0, 1, 1]


def risk_at(display, line, coverage):
    points = line.get_xydata()
    points = 1 - points if isinstance(display, AccuracyRejectionDisplay) else points
    return np.interp(coverage, *points.T)


def legend(display):
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


def test_curves_and_reference_lines(kind):
    scores = {"worst": [4, 3, 2, 1], "tied": [1, 2, 2, 2]}
    display = kind.from_predictions(TRUTH, PREDICTED, scores)
    lines = display.lines_ + display.reference_lines_
    risks = [risk_at(display, line, [0.25, 0.5, 0.75, 1]) for line in lines]
    expected = [
        [1, 1, 2 / 3, 0.5],
        [0, 1 / 3, 4 / 9, 0.5],
        [0.5] * 4,
        [0, 0, 1 / 3, 0.5],
    ]
    assert_allclose(risks, expected, atol=1e-12)
    area = "area 0.2083" if kind is AccuracyRejectionDisplay else "AURC 0.7917"
    assert legend(display)[::2] == [f"worst ({area})", "random rejection"]
    assert not display.bands_


def test_a_band_across_splits(kind):
    curves = [
        risk_coverage_curve(TRUTH, p, [0] * 4) for p in ([0, 0, 0, 1], [0, 1, 1, 1])
    ]
    display = kind(curves={"m": curves}).plot(
        references=False, curve_kwargs={"color": "red"}
    )
    heights = display.bands_[0].get_paths()[0].vertices[:, 1]
    assert_allclose([heights.min(), heights.max()], [0.25, 0.75])
    assert legend(display) == ["m"]
    assert display.lines_[0].get_color() == "red"
    with pytest.raises(ValueError, match="nothing to draw"):
        kind(curves={}).plot()


def test_names_stay_text_on_shared_axes(kind):
    figure, ax = pyplot.subplots()
    for name in ("_hidden", r"$\nonsense$"):
        display = kind.from_predictions(
            TRUTH, PREDICTED, [1, 2, 3, 4], name=name, ax=ax
        )
    figure.canvas.draw()
    assert display.figure_ is figure
    names = {entry.split()[0] for entry in legend(display)}
    assert names == {"_hidden", r"$\nonsense$", "random", "perfect"}
    assert len(legend(display)) == 4


@pytest.mark.parametrize(("measures", "shown"), [(None, "EP"), (["AP", "TP"], "TP")])
def test_from_a_pipeline(kind, data, measures, shown):
    X, y, _ = data
    selective = SelectiveClassifier(CredalRandomForestClassifier(5), uncertainty="EP")
    model = make_pipeline(StandardScaler(), selective).fit(X[:99], y[:99])
    forest, scaled = selective.estimator_, model[0].transform(X)
    scores = forest.predict_uncertainty(scaled, shown)
    expected = kind.from_predictions(y, forest.predict(scaled), scores)
    display = kind.from_estimator(model, X, y, measures=measures)
    assert_allclose(display.lines_[-1].get_ydata(), expected.lines_[0].get_ydata())


def test_the_curve_is_named_after_its_measure(kind, data):
    X, y, _ = data
    forest = CredalRandomForestClassifier(5)
    model = SelectiveClassifier(forest, uncertainty="margin").fit(X, y)
    display = kind.from_estimator(model, X, y)
    assert legend(display)[0].startswith("CredalRandomForestClassifier, margin (")
    assert display.marker_ is None  # There is no policy.
    display = kind.from_estimator(model.estimator_, X, y)
    assert ", total_predictive (" in legend(display)[0]


@pytest.mark.parametrize("weighted", [False, True])
def test_a_dot_marks_where_the_policy_operates(kind, data, weighted):
    X, y, _ = data
    selective = SelectiveClassifier(GaussianNB(), coverage=0.7, random_state=0)
    model = make_pipeline(StandardScaler(), selective).fit(X[:99], y[:99])
    weights = 1 + weighted * (np.arange(len(y)) % 3)
    labels = np.repeat(model.predict(X), weights)
    accepted = labels != -1
    expected = accepted.mean(), (labels != np.repeat(y, weights))[accepted].mean()

    display = kind.from_estimator(model, X, y, sample_weight=weights, name="mine")
    point = display.marker_.get_xydata()[0]
    assert_allclose(1 - point if kind is AccuracyRejectionDisplay else point, expected)
    on_curve = risk_at(display, display.lines_[0], expected[0])
    assert_allclose(on_curve, expected[1], atol=0.005)
    assert f"mine: policy accepts {expected[0]:.1%}" in legend(display)


def test_a_policy_that_accepts_nothing_is_in_the_legend(kind, data):
    X, y, _ = data
    model = SelectiveClassifier(GaussianNB(), threshold=0).fit(X, y)
    display = kind.from_estimator(model, X, y)
    assert "GaussianNB, total_predictive: policy accepts 0.0%" in legend(display)


def test_two_models_on_one_plot_get_different_labels(kind, data):
    X, y, _ = data
    bayes, ax = GaussianNB().fit(X, y), None
    tree = DecisionTreeClassifier(max_depth=2).fit(X, y)
    titles = []
    for model, options in [
        (bayes, {}),
        (tree, {}),
        (bayes, {}),
        (tree, {"name": "mine", "measures": "margin"}),
    ]:
        display = kind.from_estimator(model, X, y, ax=ax, **options)
        titles.append(display.lines_[0].get_label().split(" (")[0])
        ax = display.ax_
    assert titles == [
        "GaussianNB, total_predictive",
        "DecisionTreeClassifier, total_predictive",
        "GaussianNB, total_predictive #2",
        "mine, margin",
    ]


def test_a_wide_legend_hides_no_line(kind):
    rng = np.random.default_rng(0)
    wrong = rng.random(200) < 0.2
    scores = {
        f"{'a long name ' * 5}{k}": k * wrong + rng.random(200) for k in (0.1, 0.5)
    }
    display = kind.from_predictions(np.zeros(200), wrong.astype(float), scores)
    display.figure_.canvas.draw()
    box = display.ax_.get_legend().get_window_extent()
    for line in display.ax_.get_lines():
        assert not box.count_contains(
            display.ax_.transData.transform(line.get_xydata())
        )

    ax = pyplot.subplots()[1]
    ax.set_ylim(0, 1)
    assert display.plot(ax).ax_.get_ylim() == (0, 1)
