"""From a forest's intervals to abstentions, a search over measures, and the curves."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, train_test_split

from credal_sklearn import (
    CredalRandomForestClassifier,
    ErrorScorer,
    SelectiveClassifier,
)
from credal_sklearn.plot import AccuracyRejectionDisplay

X, X_new, y, y_new = train_test_split(*load_digits(return_X_y=True), random_state=0)
forest = CredalRandomForestClassifier(random_state=0).fit(X, y)
print("1. Intervals for the probability of the predicted digit")
for label, bounds in zip(
    forest.predict(X_new[:3]), forest.predict_interval(X_new[:3]), strict=True
):
    print(f"   digit {label}: {bounds[label, 0]:.2f} to {bounds[label, 1]:.2f}")

print("\n2. A search for the uncertainty that ranks errors best")
X_search, X_rest, y_search, y_rest = train_test_split(
    X, y, train_size=400, random_state=0
)
grid = {"uncertainty": ["total_predictive", "epistemic_predictive", ErrorScorer()]}
search = GridSearchCV(SelectiveClassifier(forest, random_state=0), grid, cv=3)
results = search.fit(X_search, y_search).cv_results_
for name, area in zip(grid["uncertainty"], results["mean_test_score"], strict=True):
    print(f"   {name!s:22}area under the curve {area:.4f}")

print("\n3. Abstaining, with a promise that is calibrated on other rows")
model = search.best_estimator_.set_params(risk=0.02).fit(X_rest, y_rest)
print(model.certificate_["promise"].partition(" Future")[0].replace(". ", ".\n"))
decisions = model.decide(X_new)
wrong = (decisions.labels != y_new)[~decisions.abstained]
print(
    f"On new rows it abstains on {decisions.abstained.mean():.1%}, "
    f"and {np.mean(wrong):.1%} of the others are wrong."
)

display = AccuracyRejectionDisplay.from_estimator(model, X_new, y_new)
display.figure_.set_size_inches(6.4, 3.4)
display.figure_.savefig("demo.png", dpi=110, bbox_inches="tight")
print("\n4. The accuracy-rejection curve is in demo.png.")
