"""Fit a credal forest, look at its intervals, abstain, and draw the curves."""

from pathlib import Path

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from credal_sklearn import (
    CredalRandomForestClassifier,
    ErrorScorer,
    SelectiveClassifier,
    compare_measures,
)

data = load_breast_cancer()
X, y = data.data, data.target_names[data.target]
X_train, X_test, y_train, y_test = train_test_split(
    X, y, test_size=0.4, stratify=y, random_state=0
)
model = SelectiveClassifier(coverage=0.85, random_state=0).fit(X_train, y_train)
forest, decisions = model.estimator_, model.predict(X_test)

print("P(malignant)      truth      decision")
intervals = forest.predict_interval(X_test)[:, 1]
for row in intervals.mean(axis=1).argsort()[[10, 120, 140, 150, 215]]:
    lower, upper = intervals[row]
    print(f"[{lower:.3f}, {upper:.3f}]    {y_test[row]:<10} {decisions[row]}")

accepted = ~model.predict_abstention(X_test)
print(f"\nAccuracy on all {len(y_test)} rows: {forest.score(X_test, y_test):.3f}")
accuracy = (decisions == y_test)[accepted].mean()
print(f"Accuracy on the {accepted.sum()} accepted rows: {accuracy:.3f}\n")

measures = ["total_predictive", "entropy_gap", ErrorScorer()]
comparison = compare_measures(
    CredalRandomForestClassifier(), X, y, measures=measures, random_state=0
)
print(comparison)
display = comparison.plot()
display.figure_.set_size_inches(6.4, 3.8)
display.figure_.savefig("demo.png", dpi=110)
print(f"\nThe curves are in {Path('demo.png').resolve()}")
