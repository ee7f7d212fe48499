"""The experiment of Hüllermeier, Destercke and Shaker (2022), and lower entropy."""

from itertools import combinations

import numpy as np
from matplotlib import pyplot
from scipy.stats import entropy

from credal_sklearn import CredalRandomForestClassifier, measures, metrics
from credal_sklearn.measures._registry import get_measure
from credal_sklearn.plot import AccuracyRejectionDisplay
from credal_sklearn.sets import EnsembleCredalSet

from ._data import load
from ._harness import run, run_all, split, write_table

MEASURES = ["AL", "AU", "AD", "AP", "ES", "EH", "TA", "TP"]
PANELS = {
    "epistemic": ["EH", "ES"],
    "aleatoric": ["AL", "AU", "AD", "AP"],
    "total": ["TA", "TP", "plain"],
}
# The authors' own areas in percent, from github.com/mhshaker/CredalRep.
PUBLISHED = {
    "parkinsons": [95.76, 95.86, 93.3, 95.76, 91.92, 96.13, 95.86, 96.02],
    "vertebral": [94.49, 94.24, 91.32, 94.5, 83.36, 94.34, 94.24, 94.44],
    "breast": [98.74, 98.76, 98.36, 98.74, 98.01, 98.82, 98.76, 98.78],
    "climate": [98.05, 98.02, 97.06, 98.05, 95.37, 98.04, 98.02, 98.04],
    "ionosphere": [97.23, 97.4, 95.49, 97.23, 94.34, 97.48, 97.4, 97.42],
    "blood": [84.87, 84.27, 82.1, 84.86, 68.16, 83.46, 84.27, 84.5],
    "banknote": [99.74, 99.74, 99.69, 99.74, 99.65, 99.74, 99.74, 99.74],
    "qsar": [95.11, 95.04, 91.07, 95.11, 85.15, 95.18, 95.04, 95.17],
    "spambase": [98.99, 98.96, 98.05, 98.99, 96.59, 98.99, 98.96, 98.99],
}


def paper_trial(X, y, seed):
    """For each measure, the area as the paper computes it, and the curve."""
    X_train, X_test, y_train, y_test = split(X, y, seed)
    model = CredalRandomForestClassifier(
        credal_set="prior", smoothing=1, random_state=seed
    )
    model.fit(X_train, y_train)
    credal, proba = model.predict_credal(X_test), model.estimator_.predict_proba(X_test)
    scores = {name: get_measure(name)(credal) for name in MEASURES}
    scores["plain"] = 1 - proba.max(axis=1)
    labels = proba.argmax(axis=1)
    # Their trapezoid counts the first and the last point by half.
    ends = (1 + np.mean(labels == y_test)) / (2 * len(y_test))
    return {
        name: (
            100 * (metrics.accuracy_rejection_auc(y_test, labels, values) - ends),
            metrics.risk_coverage_curve(y_test, labels, values),
        )
        for name, values in scores.items()
    }


def reproduce(args):
    figure, axes = pyplot.subplots(
        len(PUBLISHED), 3, figsize=(10, 21), sharey="row", layout="constrained"
    )
    rows = []
    for (name, published), panels in zip(PUBLISHED.items(), axes, strict=True):
        X, y = load(name, args.data_dir)
        tasks = [(X, y, seed) for seed in range(3 if args.quick else 100)]
        trials = run_all(args, paper_trial, tasks)
        areas = {m: np.mean([t[m][0] for t in trials]) for m in trials[0]}
        pairs = [
            (areas[m], theirs) for m, theirs in zip(MEASURES, published, strict=True)
        ]
        rows.append(
            [
                name,
                *(f"{ours:.2f} ({theirs:.2f})" for ours, theirs in pairs),
                f"{areas['plain']:.2f}",
                f"{max(abs(ours - theirs) for ours, theirs in pairs):.2f}",
                ", ".join(sorted(areas, key=areas.get)[1::-1]),
            ]
        )
        for ax, (title, shown) in zip(panels, PANELS.items(), strict=True):
            curves = {m: [t[m][1] for t in trials] for m in shown}
            display = AccuracyRejectionDisplay(curves=curves).plot(ax, references=False)
            for band in display.bands_:
                band.set_alpha(0.07)
            ax.set(title=f"{name}: {title}", xlabel="rejected", ylabel="accuracy")
            ax.label_outer()
    header = ["data", *MEASURES, "plain", "largest gap", "last two"]
    write_table(args, "paper", header, rows)
    figure.savefig(args.output / "paper.png", dpi=80)


def lower_entropy_trial(n_classes, n_rows, n_members=12):
    """The excess of the local search over the least entropy of all vertices."""
    rng = np.random.default_rng(n_classes)
    probas = rng.dirichlet(np.full(n_classes, 0.5), (n_rows, n_members))
    likelihoods = rng.uniform(0.5, 1, n_members)
    # With delta=2, a vertex gives a third of the members four times the others' weight.
    favoured = np.array(list(combinations(range(n_members), n_members // 3)))
    weights = (1 + 3 * np.eye(n_members)[favoured].sum(axis=1)) * likelihoods
    least = np.array([entropy(weights @ p, base=2, axis=1).min() for p in probas])
    return measures.lower_entropy(EnsembleCredalSet(probas, likelihoods)) - least


def lower_entropy(args):
    sizes = [3, 5, 10, 20]
    tasks = [(n_classes, 200 if args.quick else 5000) for n_classes in sizes]
    excesses = run_all(args, lower_entropy_trial, tasks)
    rows = [
        [n_classes, f"{np.mean(excess > 1e-9):.2%}", f"{excess.max():.3f}"]
        for n_classes, excess in zip(sizes, excesses, strict=True)
    ]
    write_table(
        args, "lower_entropy", ["classes", "rows missed", "worst, in bits"], rows
    )


if __name__ == "__main__":
    run(__doc__, reproduce=reproduce, lower_entropy=lower_entropy)
