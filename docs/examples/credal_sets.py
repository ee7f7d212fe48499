"""Four rows' credal sets, as intervals and on the simplex."""

from matplotlib import pyplot
from sklearn.datasets import load_iris

from credal_sklearn import CredalRandomForestClassifier
from credal_sklearn.plot import CredalSetDisplay

iris = load_iris()
forest = CredalRandomForestClassifier(novelty=0.01, random_state=0)
forest.fit(iris.data, iris.target_names[iris.target])
flowers = {
    "typical": [5.9, 2.8, 4.2, 1.3],
    "borderline": [6.0, 2.8, 5.0, 1.6],
    "mixed": [5.0, 3.2, 2.6, 0.9],
    "odd": [8.3, 3.2, 7.6, 2.9],
}

figure, axes = pyplot.subplots(1, 2, figsize=(9.5, 3.8), layout="constrained")
for ax, kind in zip(axes, ["intervals", "simplex"], strict=True):
    CredalSetDisplay.from_estimator(
        forest, list(flowers.values()), row_names=list(flowers), kind=kind, ax=ax
    )
figure.savefig("credal_sets.png", dpi=90)
