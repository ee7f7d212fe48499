"""Four limit theorems of possibility theory, computed and drawn."""

import matplotlib.pyplot as plt
import numpy as np

from credal_sklearn.plot import PossibilityDisplay
from credal_sklearn.possibility import (
    BernoulliPossibility,
    GaussianPossibility,
    GridPossibility,
)

figure, axes = plt.subplots(2, 2, figsize=(10, 7), layout="constrained")


def draw(ax, functions, limit, title, xlabel, span):
    points = np.linspace(*span, 601)
    for n, function in functions.items():
        PossibilityDisplay.from_function(function, points, name=f"n = {n}", ax=ax)
    dashed = {"color": "black", "linestyle": "--"}
    PossibilityDisplay.from_function(
        limit, points, name="limit", ax=ax, curve_kwargs=dashed
    )
    ax.set(title=title, xlabel=xlabel)


# A coin with 70% heads: its posterior, standardised, becomes Gaussian.
p = np.linspace(0, 1, 4001)
posteriors = {}
for n in (10, 100, 1000):
    coin = BernoulliPossibility(0.7 * n, 0.3 * n)
    posteriors[n] = (GridPossibility(p, coin(p)) - coin.mode) * coin.precision**0.5
limit = GaussianPossibility(0, 1)
draw(axes[0, 0], posteriors, limit, "Bernstein-von Mises", "standardised p", (-4, 4))

# With modes at -1 and 1, every mean between them becomes fully possible.
x = np.linspace(-3, 3, 601)
twin = GridPossibility(x, np.exp(-2 * (np.abs(x) - 1) ** 2))
means = {n: twin.mean_of(n) for n in (1, 3, 30)}
limit = GridPossibility(twin.cut(1))
draw(axes[0, 1], means, limit, "Law of large numbers", "mean", (-2.5, 2.5))

# A skewed function with mode 0: the rescaled mean loses the skew.
x = np.linspace(-5, 5, 501)
skewed = GridPossibility(x, np.exp(1 + x - np.exp(x)))
means = {n: n**0.5 * skewed.mean_of(n) for n in (1, 4, 100)}
limit = GaussianPossibility(0, skewed.precision)
draw(axes[1, 0], means, limit, "Central limit theorem", "√n mean", (-4, 4))

# Observations described by (x / θ) exp(1 - x / θ): the MAP of θ is their mean.
theta = 2
x = np.linspace(0, 12, 601)
observation = GridPossibility(x, x / theta * np.exp(1 - x / theta))
errors = {n: n**0.5 * (observation.mean_of(n) - theta) for n in (1, 4, 100)}
information, score = 1 / theta**2, (observation - theta) / theta**2
limit = GaussianPossibility(0, information**2 * score.precision)
draw(axes[1, 1], errors, limit, "Limit of the MAP", "√n (MAP - θ)", (-8, 8))

figure.savefig("possibility_limits.png", dpi=100)
