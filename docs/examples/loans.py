"""From a messy table to a stored model that lets few defaults through."""

import joblib
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from credal_sklearn import CredalRandomForestClassifier, SelectiveClassifier
from credal_sklearn.metrics import selective_report
from credal_sklearn.policies import Recall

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
forest = CredalRandomForestClassifier(50, min_samples_leaf=3)
model = SelectiveClassifier(
    make_pipeline(encoder, forest),
    policy=Recall({"default": 0.95}),
    novelty=0.01,
    abstain_label="review",
    random_state=0,
)
print(model.fit(X_train, y_train).certificate_, end="\n\n")
joblib.dump(model, "loans.joblib")

# In production:
model = joblib.load("loans.joblib")
applicants = pd.DataFrame(
    {"income": [6e4, 3e4, 5e7], "debt_ratio": [0.1, 0.55, 0.1], "purpose": "car"}
)
reasons = model.explain(applicants)["reason"]
for decision, reason in zip(model.predict(applicants), reasons, strict=True):
    print(f"{decision:8}{reason or ''}")

# Once the outcomes are known:
decisions = model.decide(X_new)
print("", selective_report(y_new, decisions.labels, decisions.abstained), sep="\n")
