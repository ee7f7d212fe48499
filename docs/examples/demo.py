"""Promise an error rate on digits, say why rows are referred, and draw the curves."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

from credal_sklearn import (
    CredalRandomForestClassifier,
    CredalStackingClassifier,
    SelectiveClassifier,
)
from credal_sklearn.plot import RiskCoverageDisplay

X, X_new, y, y_new = train_test_split(*load_digits(return_X_y=True), random_state=0)
classifiers = {
    "plain forest": RandomForestClassifier(),
    "credal forest": CredalRandomForestClassifier(smoothing="auto"),
    "stack": CredalStackingClassifier(),
}

print("With a promise of at most 2% errors:")
print(f"{'':14}referred  wrong answers  wrong if none were referred")
ax = None
for name, classifier in classifiers.items():
    model = SelectiveClassifier(classifier, risk=0.02, random_state=0).fit(X, y)
    decisions = model.decide(X_new)
    wrong, referred = decisions.labels != y_new, decisions.abstained
    print(f"{name:14}{referred.mean():8.1%}{wrong[~referred].sum():15}{wrong.sum():29}")
    ax = RiskCoverageDisplay.from_estimator(
        model, X_new, y_new, name=name, ax=ax, references=False
    ).ax_

print("\nThe stack's most doubtful rows:\ntruth  label  its interval  reason")
table = model.explain(X_new)
for row in np.argsort(-table["score"])[:4]:
    interval = f"[{table['lower'][row]:.2f}, {table['upper'][row]:.2f}]"
    label, reason = table["label"][row], table["reason"][row] or "answered"
    print(f"{y_new[row]:5}  {label:5}  {interval}  {reason}")

ax.figure.set_size_inches(6.4, 3.4)
ax.figure.savefig("demo.png", dpi=110)
print("\nThe curves are in demo.png.")
