"""From a messy table to a stored model that defers its doubtful cases."""

import joblib
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from credal_sklearn import (
    CredalRandomForestClassifier,
    ErrorScorer,
    SelectiveClassifier,
)
from credal_sklearn.metrics import selective_report

# Simulated loans: numbers and text, gaps in both, and one default in about eight.
rng, n = np.random.default_rng(0), 8000
X = pd.DataFrame(
    {
        "income": rng.lognormal(10.5, 0.5, n),
        "debt_ratio": rng.beta(2, 4, n),
        "purpose": rng.choice(["car", "home", "business"], n),
    }
)
strain = 12 * X.debt_ratio - 3 * np.log(X.income / 36_000) + (X.purpose == "business")
y = np.where(strain + rng.logistic(0, 0.5, n) > 7.7, "default", "repaid")
X = X.mask(rng.random(X.shape) < [0.1, 0.02, 0.05])
X_train, X_new, y_train, y_new = train_test_split(X, y, random_state=0)

# The forest takes missing numbers as they are; only the text needs encoding.
encoder = make_column_transformer(
    (OneHotEncoder(handle_unknown="ignore"), ["purpose"]), remainder="passthrough"
)
forest = CredalRandomForestClassifier(50, min_samples_leaf=3, novelty=0.01)
model = SelectiveClassifier(
    make_pipeline(encoder, forest),
    uncertainty=ErrorScorer(),
    risk=0.03,
    abstain_label="review",
    random_state=0,
)
model.fit(X_train, y_train)
print(model.certificate_)
joblib.dump(model, "loans.joblib")

# In production:
model = joblib.load("loans.joblib")
print(pd.Series(model.predict(X_new)).value_counts())
odd = pd.DataFrame({"income": [5e7], "debt_ratio": [0.1], "purpose": ["car"]})
print("An income unlike any in training:", model.predict(odd))

# Once the outcomes are known:
would_be, abstained = model.estimator_.predict(X_new), model.predict_abstention(X_new)
print(selective_report(y_new, would_be, abstained))
