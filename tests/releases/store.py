"""Record a release: its stored objects, what they answer, and its signatures.

Run ``python -m tests.releases.store`` at each release, under each scikit-learn that CI
tests.
"""

import importlib
import inspect
import json
import pkgutil
import warnings
from pathlib import Path
from zipfile import ZIP_DEFLATED

import joblib
import numpy as np
import sklearn
import skops.io
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.datasets import make_blobs
from sklearn.ensemble import BaggingClassifier, ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import credal_sklearn as cs
from credal_sklearn import decisions, measures, metrics, possibility, sets

FOLDER = Path(__file__).parent
METHODS = ["predict", "predict_proba", "predict_interval", "predict_set", "transform"]
METHODS += ["predict_uncertainty", "predict_abstention"]
ATTRIBUTES = ["classes_", "threshold_", "policy_", "likelihoods_", "best_score_"]
CERTIFIED = [
    "risk",
    "confidence",
    "threshold",
    "n_calibration",
    "n_accepted",
    "n_errors",
]


def make_data():
    """Three classes to fit on, and new rows, of which the last two are strange."""
    X, y = make_blobs(132, 3, cluster_std=3, random_state=0)
    X[-2:] += [[6], [40]]
    return X[:120], y[:120], X[120:], y[120:]


def fit(name, model, X, y):
    """Fit a model on the form of the data that its name asks for."""
    X = sparse.csr_array(X.clip(0)) if "sparse" in name else X
    return model.fit(X, y == 0 if "binary" in name else y)


def make_estimators():
    def forest(**options):
        return cs.CredalRandomForestClassifier(3, random_state=0, **options)

    def selective(estimator=None, **options):
        estimator = forest() if estimator is None else estimator
        return cs.SelectiveClassifier(estimator, random_state=0, **options)

    def ensemble(estimator, **options):
        return cs.CredalEnsembleClassifier(estimator, random_state=0, **options)

    eager = FixedThresholdClassifier(LogisticRegression(), threshold=0.05)
    return {
        "forest": forest(),
        "novelty": forest(novelty=0.2),
        "sparse novelty": forest(novelty=0.2),
        "extra trees": ensemble(ExtraTreesClassifier(2), credal_set="possibilistic"),
        "bagged trees": ensemble(BaggingClassifier(None, 2), credal_set="dirichlet"),
        "bagged others": ensemble(BaggingClassifier(GaussianNB(), 2)),
        "logistic": cs.PossibilisticLogisticRegression(),
        "binary profile": cs.PossibilisticLogisticRegression(method="profile"),
        "measures": cs.UncertaintyScorer(forest(), measure=["EP", measures.margin]),
        "novelty scorer": cs.NoveltyScorer(forest()),
        "error scorer": cs.ErrorScorer(forest(novelty=0.2), random_state=0),
        "error scorer, no trees": cs.ErrorScorer(GaussianNB(), random_state=0),
        "no policy": selective(),
        "threshold": selective(threshold=0.3, uncertainty=measures.upper_entropy),
        "coverage": selective(coverage=0.7, per_class=True, cv=2),
        "abstain_cost": selective(abstain_cost=0.3, cv=3, abstain_label="review"),
        "risk": selective(risk=0.5, uncertainty=cs.ErrorScorer()),
        "risk per class": selective(risk=0.6, per_class=True, cv=0.5),
        "risk, uncertified": selective(risk=0.01),
        "binary moved threshold": selective(eager, threshold=0.3),
        "search": GridSearchCV(
            make_pipeline(StandardScaler(), selective(coverage=0.8, cv=2)),
            {"selectiveclassifier__uncertainty": ["TP", "margin"]},
            scoring=metrics.make_selective_scorer("aurc"),
            cv=2,
        ),
    }


def make_objects(X, y, X_new):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        objects = {name: fit(name, m, X, y) for name, m in make_estimators().items()}
    for name in ("forest", "novelty", "bagged trees", "logistic", "binary profile"):
        objects[f"sets of {name}"] = objects[name].predict_credal(X_new)
    return objects | {
        "sets by hand": sets.EnsembleCredalSet([[[0.2, 0.8], [0.6, 0.4]]]),
        "u65": metrics.make_selective_scorer("u65", rule="maximin"),
        "gaussian": possibility.GaussianPossibility([1.0], [[2.0]]),
        "comparison": cs.compare_measures(GaussianNB(), X, y, cv=2, random_state=0),
    }


def behaviour(name, objects, X, y):
    """All that a stored object says, by the name of the question."""
    thing = objects[name]
    if isinstance(thing, sets.CredalSet):
        return {
            "bounds": np.stack([thing.lower, thing.center, thing.upper]),
            "measures": np.stack(measures.decompose(thing[::-1])),
            "maximality": decisions.maximality(thing),
        }
    if isinstance(thing, possibility.GaussianPossibility):
        return {"values": thing([[0.0], [1.0]])}
    if callable(thing):
        return {"score": thing(objects["forest"], X, y), "repr": repr(thing)}
    if not isinstance(thing, BaseEstimator):
        return {"repr": repr(thing)}
    said = {m: getattr(thing, m)(X) for m in METHODS if hasattr(thing, m)}
    said |= {a: getattr(thing, a) for a in ATTRIBUTES if hasattr(thing, a)}
    if hasattr(thing, "score"):
        said["score"] = thing.score(X, y == 0 if "binary" in name else y)
    if name.startswith("risk"):
        said |= {f"certificate {key}": thing.certificate_[key] for key in CERTIFIED}
    return said | {"parameters": sorted(thing.get_params())}


def public_signatures():
    """The parameters of each public function, class and method; None for others."""
    names = [m.name for m in pkgutil.iter_modules(cs.__path__) if m.name[0] != "_"]
    found = {}
    for module in [cs, *(importlib.import_module(f"{cs.__name__}.{n}") for n in names)]:
        for name in module.__all__:
            path, thing = f"{module.__name__}:{name}", getattr(module, name)
            found[path] = _parameters(thing)
            for member in dir(thing) if inspect.isclass(thing) else []:
                owner = next((c for c in thing.__mro__ if member in vars(c)), object)
                is_ours = owner.__module__.startswith(cs.__name__)
                if is_ours and member[0] != "_" and not member.endswith("_request"):
                    found[f"{path}.{member}"] = _parameters(getattr(thing, member))
    return found


def _parameters(thing):
    if not callable(thing):
        return None
    parameters = inspect.signature(thing).parameters.values()
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in parameters
    ]


def main():
    X, y, X_new, y_new = data = make_data()
    objects = make_objects(X, y, X_new)
    stem = FOLDER / f"{cs.__version__}-objects-sklearn-{sklearn.__version__}"
    few = {name: objects[name] for name in ("risk", "risk per class", "sparse novelty")}
    skops.io.dump(few, f"{stem}.skops", compression=ZIP_DEFLATED)
    said = {name: behaviour(name, objects, X_new, y_new) for name in objects}
    joblib.dump((objects, said, data), f"{stem}.joblib", compress=9)
    lines = (
        f"{json.dumps(k)}: {json.dumps(v)}" for k, v in public_signatures().items()
    )
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    (FOLDER / f"{cs.__version__}-signatures.json").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
