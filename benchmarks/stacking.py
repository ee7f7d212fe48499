"""The stacked classifier beside its rivals: errors, promises and strange rows."""

import argparse
from functools import partial

import numpy as np
import pandas as pd

from credal_sklearn import CredalStackingClassifier

from ._data import DATA_SETS, MULTICLASS, load, load_mixed
from ._harness import run, run_all, split, write_table
from .abstention import MAPIE_SETTINGS, mapie_confidence, thresholds_for
from .scores import DEVELOPMENT, auroc, shifted_copies
from .stacking_models import CACHE_OPTION, OURS, PLAIN, SCORED, judge, trial

N_SPLITS = 20
RIVALS = ["ErrorScorer", "LightGBM", "CatBoost", "StackingClassifier"]
NOVELTY = "novelty"
MIXED_SPLITS = {"adult": 1, "credit": 3, "churn": 3}
HALVES = {
    "all 14": list(DATA_SETS),
    "development half*": DEVELOPMENT,
    "other half": [name for name in DATA_SETS if name not in DEVELOPMENT],
}


def fewer_splits(text):
    """Read ``MODEL=N,M``."""
    model, _, counts = text.partition("=")
    if model not in (models := [PLAIN, OURS, *RIVALS, SCORED, NOVELTY]):
        raise argparse.ArgumentTypeError(f"{model!r} is not among {models}")
    binary, multiclass = map(int, counts.split(","))
    return model, (binary, multiclass)


SPLITS_OPTION = argparse.ArgumentParser(add_help=False)
SPLITS_OPTION.add_argument(
    "--splits",
    type=fewer_splits,
    nargs="+",
    default=[],
    metavar="MODEL=N,M",
    help=f"in place of {N_SPLITS} splits: N for two classes, and M for more",
)


def count_splits(args, model):
    """For the data sets with two classes, and for those with more."""
    return (1, 1) if args.quick else dict(args.splits).get(model, (N_SPLITS,) * 2)


def split_tasks(args, name, model):
    """X, y and a seed, for each split."""
    X, y = load(name, args.data_dir)
    if args.quick:
        X, y = X[::4], y[::4]
        common = np.bincount(y)[y] >= 10
        X, y = X[common], np.unique(y[common], return_inverse=True)[1]
    return [(X, y, s) for s in range(count_splits(args, model)[name in MULTICLASS])]


def trials(args, name, model):
    cache = None if args.quick else args.cache
    tasks = [(cache, name, model, *task) for task in split_tasks(args, name, model)]
    return run_all(args, trial, tasks)


def judge_all(args, name, model):
    """Of shape (splits, figures)."""
    return np.array([judge(*result) for result in trials(args, name, model)])


def over(top, bottom):
    """The ratios of the mean figures, on the splits that both have."""
    n = min(len(top), len(bottom))
    tiny = 1e-12  # Two flawless models are level.
    return (top[:n].mean(axis=0) + tiny) / (bottom[:n].mean(axis=0) + tiny)


def starred(name):
    return name + "*" * (name in DEVELOPMENT)


def with_medians(figures):
    """The rows of a table: each data set's figures, then their medians by half."""
    rows = {starred(name): values for name, values in figures.items()}
    for half, names in HALVES.items():
        chosen = [figures[name] for name in names]
        rows[f"**median, {half}**"] = np.median(chosen, axis=0)
    return [[name, *(f"{v:.2f}" for v in values)] for name, values in rows.items()]


def rivals(args):
    figures = {
        (model, name): judge_all(args, name, model)
        for model in [PLAIN, OURS, *RIVALS]
        for name in DATA_SETS
    }

    def ratios(model, base, names=DATA_SETS):
        return np.array([over(figures[model, n], figures[base, n]) for n in names])

    rows = []
    for model in OURS, *RIVALS:
        aurcs = [np.median(ratios(model, PLAIN, n)[:, 0]) for n in HALVES.values()]
        plain, ours = ratios(model, PLAIN), ratios(OURS, model)
        values = *aurcs, plain[:, 0].max(), *np.median(plain[:, 1:3], axis=0)
        splits = ", ".join(map(str, dict.fromkeys(count_splits(args, model))))
        ahead = "" if model == OURS else f"{np.sum(ours[:, 0] < 1)} of 14"
        rows.append([model, splits, *(f"{v:.2f}" for v in values), ahead])
    header = ["model", "splits", *(f"AURC, {half}" for half in HALVES), "worst AURC"]
    write_table(
        args, "stacking", [*header, "errors", "log-loss", "stack is ahead on"], rows
    )

    def by_data(name):
        ours = figures[OURS, name]
        others = [ratios(OURS, model, [name])[0, 0] for model in RIVALS]
        plain = ratios(OURS, PLAIN, [name])[0, :3]
        return [*plain, *others, over(ours[:, 0], ours[:, 3])]

    header = ["data", "AURC", "errors", "log-loss", *RIVALS, "own confidence"]
    rows = with_medians({name: by_data(name) for name in DATA_SETS})
    write_table(args, "stacking_by_data", header, rows)


def mixed(args):
    """The boosters read the text as categories, and the forest as indicators."""
    rows, models = [], [OURS, "CatBoost", "LightGBM"]
    for name, n_splits in MIXED_SPLITS.items():
        X, y = load_mixed(name, args.data_dir)
        if args.quick:
            X, y, n_splits = X[:300], y[:300], 1
        texts = X.select_dtypes(exclude="number").fillna("missing")  # For CatBoost.
        declared = X.assign(**texts.astype("category"))
        tables = {OURS: X, PLAIN: pd.get_dummies(declared)}
        cache, figures = None if args.quick else args.cache, {}
        for model in PLAIN, *models:
            table = tables.get(model, declared)
            tasks = [(cache, name, model, table, y, s) for s in range(n_splits)]
            figures[model] = np.array([judge(*r) for r in run_all(args, trial, tasks)])
        aurcs = (over(figures[model], figures[PLAIN])[0] for model in models)
        rows.append([name, len(y), n_splits, *(f"{aurc:.2f}" for aurc in aurcs)])
    write_table(args, "stacking_mixed", ["data", "rows", "splits", *models], rows)


def error_scorer(args):
    """It fits the stack six times, so it gets the smaller data sets."""
    rows, ratios = [], []
    for name in [name for name, (_, shape) in DATA_SETS.items() if shape[0] <= 2000]:
        scored, alone = (judge_all(args, name, model) for model in (SCORED, OURS))
        ratios.append(over(scored, alone)[0])
        rows.append([starred(name), len(scored), f"{ratios[-1]:.2f}"])
    rows.append(["**median**", "", f"{np.median(ratios):.2f}"])
    write_table(
        args, "stacking_scorer", ["data", "splits", "AURC, with over without"], rows
    )


def referred(plain, ours, risk, seed):
    """The shares sent to review: by Risk, of both models, then by MAPIE's settings."""
    (truth, forest, _), (_, proba, uncertainty) = plain, ours
    confidences, shares = forest.max(axis=1), []
    for rows in np.random.default_rng(seed).integers(len(truth), size=(2, 1000)):
        wrong = proba.argmax(axis=1)[rows] != truth[rows]
        (threshold,) = thresholds_for(wrong, uncertainty[rows], risk)
        wrong = forest.argmax(axis=1)[rows] != truth[rows]
        (plain_threshold,) = thresholds_for(wrong, -confidences[rows], risk)
        theirs = [
            np.mean(confidences < mapie_confidence(wrong, confidences[rows], risk, m))
            for m in MAPIE_SETTINGS.values()
        ]
        own = np.mean(uncertainty > threshold), np.mean(-confidences > plain_threshold)
        shares.append([*own, *theirs])
    return np.mean(shares, axis=0)


def review(args):
    rows, ratios = [], []
    for name in [name for name, (_, shape) in DATA_SETS.items() if shape[0] >= 1000]:
        plain, ours = (trials(args, name, model) for model in (PLAIN, OURS))
        risk = max(np.mean([judge(*result)[1] for result in plain]) / 2, 0.005)
        tasks = [
            (*pair, risk, seed)
            for seed, pair in enumerate(zip(plain, ours, strict=False))
        ]
        own, forest, *theirs = np.mean(run_all(args, referred, tasks), axis=0)
        ratios.append([own / theirs[0], own / min(theirs)])
        shares = (
            f"{share:.3f}" for share in (risk, own, forest, theirs[0], min(theirs))
        )
        rows.append([starred(name), *shares, *(f"{r:.2f}" for r in ratios[-1])])
    rows.append(
        ["**median**", *[""] * 5, *(f"{r:.2f}" for r in np.median(ratios, axis=0))]
    )
    header = ["data", "risk", OURS, PLAIN, "MAPIE's default", "MAPIE's best"]
    write_table(args, "stacking_review", [*header, "over default", "over best"], rows)


def novelty_trial(X, y, seed):
    X_train, X_test, y_train, _ = split(X, y, seed)
    model = CredalStackingClassifier(novelty=0.01, random_state=seed)
    model.fit(X_train, y_train)
    epistemic = partial(model.predict_uncertainty, measure="epistemic_predictive")
    shifted = shifted_copies(
        X_test[:500], X_train.std(axis=0), np.random.default_rng(seed)
    )
    ordinary = epistemic(X_test)
    return {kind: auroc(ordinary, epistemic(rows)) for kind, rows in shifted.items()}


def novelty(args):
    figures = {
        name: pd.DataFrame(
            run_all(args, novelty_trial, split_tasks(args, name, NOVELTY))
        )
        for name in DATA_SETS
    }
    means = pd.DataFrame({name: table.mean() for name, table in figures.items()})
    rows = [
        [
            kind,
            *(f"{aurocs[names].mean():.3f}" for names in HALVES.values()),
            f"{aurocs.min():.3f} ({aurocs.idxmin()})",
        ]
        for kind, aurocs in means.iterrows()
    ]
    splits = ", ".join(map(str, dict.fromkeys(count_splits(args, NOVELTY))))
    header = [f"change ({splits} splits)", *HALVES, "least"]
    write_table(args, "stacking_novelty", header, rows)


if __name__ == "__main__":
    run(
        __doc__,
        CACHE_OPTION,
        SPLITS_OPTION,
        rivals=rivals,
        mixed=mixed,
        error_scorer=error_scorer,
        review=review,
        novelty=novelty,
    )
