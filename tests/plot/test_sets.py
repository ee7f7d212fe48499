import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial import ConvexHull
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from credal_sklearn import CredalRandomForestClassifier, unwrap
from credal_sklearn.plot import CredalSetDisplay
from credal_sklearn.sets import ProbabilityIntervals
from tests import reference


@pytest.mark.parametrize("kind", reference.KINDS[1:])
def test_the_polygon_is_the_true_set(kind):
    credal, points = reference.random_sets(kind, 3, n_rows=4)
    display = CredalSetDisplay.from_predictions(credal, kind="simplex")
    for polygon, vertices in zip(display.artists_, points, strict=True):
        x, y = polygon.get_xy().T
        area = (x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2
        assert area == pytest.approx(ConvexHull(vertices[:, 1:]).volume * 0.75**0.5)


@pytest.mark.parametrize("kind", ["intervals", "simplex"])
def test_chosen_rows_of_a_pipeline_with_awkward_names(data, kind):
    X, y, X_new = data
    names = np.array([r"$\bad$", "<b>", "_low"])
    model = make_pipeline(StandardScaler(), CredalRandomForestClassifier(5))
    display = CredalSetDisplay.from_estimator(
        model.fit(X, names[y]), X_new, rows=[7, 2, 5], row_names=names, kind=kind
    )
    display.figure_.canvas.draw()
    assert [t.get_text() for t in display.ax_.get_legend().get_texts()] == list(names)
    if kind == "intervals":
        forest, scaled = unwrap(model, X_new[[7, 2, 5]])
        drawn = np.array([lines.get_segments() for lines in display.artists_])[..., 0]
        assert_allclose(drawn.swapaxes(0, 1), forest.predict_interval(scaled))


def test_too_many_rows_are_refused(data):
    forest = CredalRandomForestClassifier(2).fit(*data[:2])
    with pytest.raises(ValueError, match="from 1 to 50 rows"):
        CredalSetDisplay.from_estimator(forest, data[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "simplex"}, "needs three classes"),
        ({"kind": "pie"}, "kind must be one of"),
        ({"classes": ["a"]}, "classes must have 4 entries"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        CredalSetDisplay.from_predictions(
            reference.random_sets("hull", 4)[0], **options
        )


@pytest.mark.parametrize(("n_rows", "n_classes"), [(1, 2), (4, 3), (50, 10)])
def test_the_legend_is_above_all_intervals(n_rows, n_classes):
    shape = n_rows, n_classes
    credal = ProbabilityIntervals(np.zeros(shape), np.ones(shape))
    display = CredalSetDisplay.from_predictions(credal)
    display.figure_.canvas.draw()
    ends = np.concatenate(display.artists_[0].get_segments())
    highest = display.ax_.transData.transform(ends)[:, 1].max()
    assert display.ax_.get_legend().get_window_extent().y0 > highest
