"""The true probability, the paper's interval and the default one, along one feature."""

import numpy as np
from matplotlib import pyplot
from scipy.special import expit

from credal_sklearn import CredalRandomForestClassifier


def truth(X):
    """Only the first of the four columns matters."""
    return expit(3 * np.sin(1.5 * X[:, 0]))


rng = np.random.default_rng(0)
line = np.zeros((300, 4))
line[:, 0] = np.linspace(-2, 2, 300)
settings = {"the paper's set": {"credal_set": "prior", "smoothing": 1}, "default": {}}

figure, axes = pyplot.subplots(
    2, 2, figsize=(8.5, 5), sharex=True, sharey=True, layout="constrained"
)
for n_rows, row in zip([300, 10_000], axes, strict=True):
    X = rng.uniform(-2, 2, (n_rows, 4))
    y = rng.random(n_rows) < truth(X)
    X_new = rng.uniform(-2, 2, (2000, 4))
    for (name, options), ax in zip(settings.items(), row, strict=True):
        forest = CredalRandomForestClassifier(random_state=0, **options).fit(X, y)
        lower, upper = forest.predict_interval(X_new)[:, 1].T
        held = np.mean((lower <= truth(X_new)) & (truth(X_new) <= upper))
        bounds = forest.predict_interval(line)[:, 1].T
        ax.fill_between(line[:, 0], *bounds, alpha=0.45, lw=0, label="interval")
        ax.plot(line[:, 0], truth(line), "k", lw=1, label="true probability")
        ax.set_title(f"{name}, {n_rows:,} rows: holds for {held:.0%}", fontsize=10)
axes[0, 0].legend(frameon=False)
figure.supxlabel("the feature that matters", fontsize=10)
figure.supylabel("probability", fontsize=10)
figure.savefig("intervals.png", dpi=90)
