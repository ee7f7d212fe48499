"""Problems whose true probabilities are known, and how intervals are judged on them.

A teacher is fitted on a public table, its probabilities are called the truth, and
labels are drawn from them. Simulations and large cells of real rows add other shapes.
The library's constants were chosen on `TUNING`, and the manual reports on `PROBLEMS`.
"""

import warnings
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from ._data import DATA_SETS, load, load_mixed

SIZES = 300, 3000, 30_000
N_TEST, MIN_TEST = 2000, 250
_N_ROWS = max(SIZES) + N_TEST

_TEACHERS = {
    "linear": lambda: LogisticRegression(max_iter=2000),
    "network": lambda: MLPClassifier(32, alpha=1.0, max_iter=100, random_state=0),
    "boosting": lambda: HistGradientBoostingClassifier(
        max_iter=60, max_depth=4, l2_regularization=5.0, random_state=0
    ),
}


def load_numbers(name, data_dir):
    """Load any table as a matrix: categories as codes, and gaps as the median."""
    if name in DATA_SETS:
        return load(name, data_dir)
    X, y = load_mixed(name, data_dir)
    for column in X.select_dtypes(exclude="number"):
        X[column] = pd.factorize(X[column], sort=True)[0]
    return X.fillna(X.median()).to_numpy(float), y


def _taught(table, teacher, data_dir):
    X, y = load_numbers(table, data_dir)
    rows = np.random.default_rng(0).permutation(len(y))[:_N_ROWS]
    X, y = X[rows], y[rows]
    scaled = StandardScaler().fit_transform(X)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return X, _TEACHERS[teacher]().fit(scaled, y).predict_proba(scaled)


def _cells(table, columns, data_dir):
    """Keep the rows of cells so large that their frequency is the truth."""
    X, y = load_mixed(table, data_dir)
    cells = pd.Series(y).groupby([X[column] for column in columns])
    large = np.flatnonzero(cells.transform("size") >= 1000)
    rows = np.random.default_rng(0).permutation(large)[:_N_ROWS]
    codes = np.column_stack([pd.factorize(X[c], sort=True)[0] for c in columns])
    return codes[rows].astype(float), _binary(cells.transform("mean").to_numpy()[rows])


def _binary(p):
    return np.column_stack([1 - p, p])


def _simulated(n_columns, truth, data_dir):
    X = np.random.default_rng(0).normal(size=(_N_ROWS, n_columns))
    proba = truth(X.T)
    return X, _binary(proba) if proba.ndim == 1 else proba


def _blobs(n_classes, n_used, scale, x):
    """Give each class a random centre in the first columns."""
    centers = np.random.default_rng(n_classes).normal(size=(n_classes, n_used))
    distances = ((x[:n_used].T[:, None] - centers) ** 2).sum(axis=2)
    return softmax(-scale * distances, axis=1)


def _regions(n_classes, x):
    """Give each of eight boxes its own distribution."""
    boxes = np.random.default_rng(1).dirichlet(np.full(n_classes, 0.6), 8)
    return boxes[(x[0] > 0) + 2 * (x[1] > 0.5) + 4 * (x[2] > -0.4)]


def _teach(*pairs):
    return {f"{t}, {teacher}": partial(_taught, t, teacher) for t, teacher in pairs}


def _simulate(**truths):
    return {
        name.replace("_", " "): partial(_simulated, *truth)
        for name, truth in truths.items()
    }


PROBLEMS = {
    **_teach(
        ("spambase", "boosting"),
        ("qsar", "linear"),
        ("adult", "boosting"),
        ("churn", "network"),
        ("credit", "network"),
        ("wine", "boosting"),
        ("pendigits", "network"),
        ("optdigits", "linear"),
    ),
    "flights, cells": partial(_cells, "flights", ["origin", "carrier", "month"]),
    **_simulate(
        surface=(6, lambda x: expit(2 * np.sin(1.5 * x[0]) + x[1] * x[2])),
        step=(5, lambda x: np.where(x[0] > 0, 0.85, 0.2)),
        coin=(5, lambda x: np.full(x.shape[1], 0.5)),
        rare_class=(8, lambda x: expit(x[0] + 0.7 * x[1] - 4.2)),
        four_blobs=(6, partial(_blobs, 4, 3, 0.6)),
    ),
}
TUNING = {
    **_teach(
        ("spambase", "linear"),
        ("breast", "network"),
        ("banknote", "network"),
        ("blood", "boosting"),
        ("credit", "boosting"),
        ("adult", "linear"),
        ("churn", "boosting"),
        ("flights", "boosting"),
        ("wine", "linear"),
        ("zernike", "linear"),
        ("semeion", "network"),
        ("pendigits", "boosting"),
        ("optdigits", "network"),
    ),
    "flights, routes": partial(_cells, "flights", ["origin", "dest"]),
    **_simulate(
        wave=(1, lambda x: 0.5 + 0.4 * np.sin(2 * x[0])),
        saddle=(4, lambda x: expit(2 * x[0] * x[1])),
        plane=(20, lambda x: expit(x[:10].sum(axis=0) / 2)),
        weak_signal=(10, lambda x: expit(0.4 * x[0] - 0.3 * x[1] - 1)),
        disc=(4, lambda x: np.where(x[0] ** 2 + x[1] ** 2 < 1.4, 0.9, 0.1)),
        loaded_coin=(3, lambda x: np.full(x.shape[1], 0.15)),
        needle=(12, lambda x: expit(2 * x[0] - 5)),
        three_blobs=(2, partial(_blobs, 3, 2, 1.0)),
        eight_blobs=(8, partial(_blobs, 8, 5, 0.5)),
        regions=(6, partial(_regions, 5)),
    ),
}


@cache
def population(name, data_dir):
    """Build a problem's rows, and the true probabilities of each."""
    return (PROBLEMS | TUNING)[name](data_dir)


def sizes_of(name, data_dir):
    """List the training sizes that leave enough rows to test on."""
    n_rows = len(population(name, data_dir)[0])
    return [size for size in SIZES if size + MIN_TEST <= n_rows]


def draw(X, truth, n_rows, seed):
    """Draw training rows and their labels; return those, test rows and their truth."""
    rng = np.random.default_rng(seed)
    train, test = np.split(rng.permutation(len(X))[: n_rows + N_TEST], [n_rows])
    y = rng.multinomial(1, truth[train]).argmax(axis=1)
    return X[train], y, X[test], truth[test]


def judge(center, lower, upper, truth):
    """Score the interval of each row's predicted class, and the whole centre.

    The interval score is Gneiting and Raftery's, at 90%. Lower is better.
    """
    cells = np.arange(len(truth)), center.argmax(axis=1)
    low, high, p = lower[cells], upper[cells], truth[cells]
    miss = np.maximum(low - p, 0) + np.maximum(p - high, 0)
    return {
        "held": np.mean(miss == 0),
        "score": np.mean(high - low + 20 * miss),
        "width": np.mean(high - low),
        "error": np.sqrt(np.mean(((center - truth) ** 2).sum(axis=1)) / 2),
    }
