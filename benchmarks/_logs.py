"""Logged predictions, simulated and real, that serve as whole populations."""

import warnings

import numpy as np
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier

from credal_sklearn import Predictions


def simulate(n_rows, *, n_classes=3, rarity=0, power=1, decimals=12, segments=False):
    """Predictions, labels and true probabilities.

    The last class loses ``rarity`` from its logit. The logged probabilities are the
    true ones to a ``power``, rounded. One of the segments is small and hard.
    """
    rng = np.random.default_rng(0)
    segment = rng.choice(3, n_rows, p=[0.2, 0.3, 0.5])
    logits = rng.normal(size=(n_rows, n_classes)) * (2 + segment[:, None])
    logits[:, -1] -= rarity
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    logged = softmax(power * logits, axis=1).round(decimals)
    predictions = Predictions.from_proba(
        logged / logged.sum(axis=1, keepdims=True),
        segments=segment if segments else None,
    )
    return predictions, y, softmax(logits, axis=1)


def log_forest(X, y, seed):
    """Half of the rows train a plain forest; its predictions for the others, and y."""
    train, pool = np.array_split(np.random.default_rng(seed).permutation(len(y)), 2)
    forest = RandomForestClassifier(random_state=seed).fit(X[train], y[train])
    proba = forest.predict_proba(X[pool])
    return Predictions.from_proba(proba, forest.classes_), y[pool]


def fit_quietly(estimator, X, y):
    """A promise that cannot be kept warns and abstains, which the tables show."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return estimator.fit(X, y)


def is_missed(decisions, y):
    """The rows that are answered, and wrongly."""
    return ~decisions.abstained & (decisions.labels != y)


def is_listed(decisions, predictions, y):
    """The rows whose list holds the truth."""
    return (decisions.label_sets & (predictions.classes == y[:, None])).any(axis=1)
