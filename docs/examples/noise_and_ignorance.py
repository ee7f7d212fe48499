"""Aleatoric and epistemic uncertainty over a plane, with and without novelty."""

import numpy as np
from matplotlib import pyplot
from sklearn.datasets import make_moons

from credal_sklearn import CredalRandomForestClassifier
from credal_sklearn.measures import decompose

X, y = make_moons(400, noise=0.25, random_state=0)
xs, ys = np.meshgrid(np.linspace(-3, 4, 160), np.linspace(-2.5, 3, 130))
plane = np.column_stack([xs.ravel(), ys.ravel()])

figure, axes = pyplot.subplots(2, 2, figsize=(8.5, 6.2), layout="constrained")
for novelty, row in zip([None, 0.01], axes, strict=True):
    forest = CredalRandomForestClassifier(novelty=novelty, random_state=0).fit(X, y)
    parts = decompose(forest.predict_credal(plane))
    for name, most, ax in zip(["aleatoric", "epistemic"], [0.5, 1], row, strict=True):
        values = getattr(parts, name).reshape(xs.shape)
        figure.colorbar(ax.pcolormesh(xs, ys, values, vmin=0, vmax=most, cmap="Greys"))
        ax.scatter(*X.T, c=np.where(y, "C0", "C1"), s=4)
        ax.set(title=f"{name}, novelty={novelty}", xticks=[], yticks=[])
figure.savefig("noise_and_ignorance.png", dpi=90)
