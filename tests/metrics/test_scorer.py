import pickle

import numpy as np
import pytest
from sklearn import config_context
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from credal_sklearn import CredalRandomForestClassifier, SelectiveClassifier, metrics
from credal_sklearn.metrics import make_selective_scorer
from credal_sklearn.policies import Conformal

FOREST = CredalRandomForestClassifier(8, random_state=0)


def test_scorers_see_through_wrappers(data):
    X, y, _ = data
    selective = SelectiveClassifier(FOREST, uncertainty="AD", coverage=0.5, cv=2)
    model = make_pipeline(StandardScaler(), selective).fit(X[:120], y[:120])
    X, y = X[120:], y[120:]
    forest, scaled = selective.estimator_, model[0].transform(X)

    def area(metric, measure):
        scores = forest.predict_uncertainty(scaled, measure)
        return metric(y, forest.predict(scaled), scores)

    cost = [[0, 1, 4], [1, 0, 1], [4, 1, 0]]
    sets = forest.predict_set(scaled, "interval_dominance", cost)
    u80 = metrics.discounted_accuracy(y, sets, labels=[0, 1, 2], utility="u80")
    for metric, options, expected in [
        ("accuracy_rejection_auc", {}, model.score(X, y)),
        ("aurc", {}, -area(metrics.aurc, "AD")),
        (metrics.augrc, {"measure": "EP"}, -area(metrics.augrc, "EP")),
        ("u80", {"rule": "interval_dominance", "cost": cost}, u80),
    ]:
        scorer = pickle.loads(pickle.dumps(make_selective_scorer(metric, **options)))
        assert scorer(model, X, y) == expected
    assert make_selective_scorer("aurc")(forest, scaled, y) == -area(metrics.aurc, "TP")


def test_weights_reach_the_scorers(data, rng):
    X, y, _ = data
    weights, train, test = rng.random(200), np.arange(100), np.arange(100, 200)
    scorer = make_selective_scorer("aurc", measure="TP")
    assert repr(scorer) == "make_selective_scorer('aurc', measure='TP')"
    scoring = {"area": scorer, "sets": make_selective_scorer("u65")}
    search = GridSearchCV(FOREST, {}, scoring=scoring, refit=False, cv=[(train, test)])
    search.fit(X, y, sample_weight=weights)
    fitted = CredalRandomForestClassifier(8, random_state=0)
    fitted.fit(X[train], y[train], weights[train])
    expected = scorer(fitted, X[test], y[test], weights[test])
    assert expected != scorer(fitted, X[test], y[test])
    assert search.cv_results_["mean_test_area"] == expected

    with config_context(enable_metadata_routing=True):
        routed = cross_val_score(
            fitted.set_fit_request(sample_weight=True),
            X,
            y,
            scoring=scorer.set_score_request(sample_weight=True),
            cv=[(train, test)],
            params={"sample_weight": weights},
        )
    assert routed == expected


@pytest.mark.parametrize(
    ("metric", "options", "message"),
    [
        ("accuracy", {}, "metric must be one of"),
        ("aurc", {"rule": "maximin"}, "An option of aurc must be one of 'measure'"),
        ("aurc", {"measure": "PT"}, "got 'PT'"),
        ("u65", {"rule": "best"}, "rule must be one of"),
    ],
)
def test_bad_options_are_named_at_once(metric, options, message):
    with pytest.raises(ValueError, match=message):
        make_selective_scorer(metric, **options)


@pytest.mark.parametrize("weighted", [False, True])
def test_scorers_of_a_policys_decisions(data, weighted, rng):
    X, y, _ = data
    weights, cost = rng.random(200) if weighted else None, np.arange(9).reshape(3, 3)
    selective = SelectiveClassifier(GaussianNB(), policy=Conformal(0.6), random_state=0)
    model = make_pipeline(StandardScaler(), selective).fit(X, y)
    made = selective.decide(model[0].transform(X))
    sizes = made.label_sets.sum(axis=1)
    assert not sizes.all()
    paid = np.where(made.abstained, 0.5, cost[y, made.labels])
    for scorer, values in [
        (make_selective_scorer("coverage"), ~made.abstained),
        (make_selective_scorer("list_size"), -np.where(sizes, sizes, 3)),
        (make_selective_scorer("cost", cost=cost, abstain_cost=0.5), -paid),
    ]:
        assert scorer(model, X, y, weights) == pytest.approx(
            np.average(values, weights=weights)
        )


def test_an_ordinary_classifier_pays_for_its_errors_known_or_not(data):
    X, y, _ = data
    bayes, scorer = (
        GaussianNB().fit(X[y > 0], y[y > 0]),
        make_selective_scorer("cost", abstain_cost=9),
    )
    assert scorer(bayes, X, y) == pytest.approx(bayes.score(X, y) - 1)


def test_options_of_the_decision_scorers():
    with pytest.raises(ValueError, match="abstain_cost must be a number"):
        make_selective_scorer("cost")
    with pytest.raises(ValueError, match="coverage takes no options"):
        make_selective_scorer("coverage", rule="maximin")
