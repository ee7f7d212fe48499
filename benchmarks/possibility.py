"""Coverage, scaling and speed of PossibilisticLogisticRegression on simulated data."""

from argparse import Namespace
from dataclasses import dataclass
from functools import partial
from timeit import repeat

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from tqdm import tqdm

from credal_sklearn.linear_model import PossibilisticLogisticRegression
from credal_sklearn.measures import decompose

from ._harness import mean_and_error, run, run_all, write_table


@dataclass(frozen=True)
class Case:
    """A simulated population, and the model that is fitted to a sample of it."""

    n_rows: int = 400
    n_features: int = 5
    n_classes: int = 2
    signal: float = 1.5  # The standard deviation of a true log-odds.
    interaction: float = 0.0  # The weight of x0 * x1, which the model lacks.
    copies: int = 1  # How often each training row is repeated.
    distance: float = 1.0  # The scale of the test rows.
    C: float = 1.0
    method: str = "gaussian"


def true_logits(case: Case, coef: np.ndarray, X: np.ndarray) -> np.ndarray:
    logits = X @ coef
    logits[:, -1] += case.interaction * X[:, 0] * X[:, 1]
    return logits


def trial(case: Case, seed: int) -> dict[str, float]:
    """Draw a true model and a sample; score the fitted intervals on fresh rows."""
    rng = np.random.default_rng(seed)
    directions = np.linalg.qr(rng.normal(size=(case.n_features, case.n_classes)))[0]
    coef = directions * case.signal / np.sqrt(2)
    X = rng.normal(size=(case.n_rows, case.n_features))
    logits = true_logits(case, coef, X)
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    model = PossibilisticLogisticRegression(case.C, method=case.method)
    model.fit(X.repeat(case.copies, axis=0), y.repeat(case.copies))

    n_test = 5 if case.method == "profile" else 200
    X = case.distance * rng.normal(size=(n_test, case.n_features))
    logits = true_logits(case, coef, X)
    truth, credal = softmax(logits, axis=1), model.predict_credal(X)
    odds = np.exp(logits[:, 1] - logits[:, 0])
    parts = decompose(credal, "predictive")
    return {
        "probability": np.mean((credal.lower <= truth) & (truth <= credal.upper)),
        "odds": np.mean(
            (credal.lower_ratio(1, 0) <= odds) & (credal.lower_ratio(0, 1) <= 1 / odds)
        ),
        "width": np.mean(credal.upper - credal.lower),
        "epistemic": parts.epistemic.mean(),
        "aleatoric": parts.aleatoric.mean(),
        "best_error": np.mean(1 - truth.max(axis=1)),
    }


def simulate(args: Namespace, cases: list[Case]) -> list[dict[str, list[float]]]:
    """For each case, each score in each of its trials."""
    n_trials = 3 if args.quick else 400
    tasks = [(case, seed) for case in cases for seed in range(n_trials)]
    trials = run_all(args, trial, tasks)
    return [
        {score: [t[score] for t in trials[i : i + n_trials]] for score in trials[0]}
        for i in range(0, len(trials), n_trials)
    ]


def coverage_table(args: Namespace, name: str, cases: dict[str, Case]) -> None:
    rows = [
        [
            label,
            mean_and_error(scores["probability"]),
            mean_and_error(scores["odds"]),
            f"{np.mean(scores['width']):.3f}",
        ]
        for label, scores in zip(cases, simulate(args, [*cases.values()]), strict=True)
    ]
    header = ["Case", "Covers the probability", "Covers the log-odds", "Mean width"]
    write_table(args, name, header, rows)


def coverage(args: Namespace) -> None:
    sizes = 25, 100, 400, 1600, 6400
    cases = {f"n = {n:,}": Case(n) for n in sizes}
    cases |= {f"n = {n:,}, profile": Case(n, method="profile") for n in sizes[:4]}
    cases |= {f"n = {n:,}, 3 classes": Case(n, n_classes=3) for n in sizes[2:4]}
    coverage_table(args, "possibility_coverage", cases)


def failures(args: Namespace) -> None:
    separable = partial(Case, 30, signal=20, C=1e6)
    cases = {
        "Prior too tight: `C=0.01`": Case(C=0.01),
        "Signal of 6, too strong for `C=1`": Case(signal=6),
        "True log-odds has a term x₀x₁": Case(interaction=1),
        "The same, n = 6,400": Case(6400, interaction=1),
        "Each row repeated 4 times": Case(copies=4),
        "100 features, `C=100`": Case(n_features=100, C=100),
        "Test rows 5 times as far out": Case(distance=5),
        "Nearly separable: n = 30, signal 20, `C=1e6`": separable(),
        "The same, profile": separable(method="profile"),
    }
    coverage_table(args, "possibility_failures", cases)


def scaling(args: Namespace) -> None:
    sizes = 100, 400, 1600, 6400, 25600
    scores = "epistemic", "aleatoric", "best_error"
    results = simulate(args, [Case(n) for n in sizes])
    means = np.array([[np.mean(result[s]) for s in scores] for result in results])
    rows = [
        [f"{n:,}", f"{row[0] * np.sqrt(n):.2f}", *(f"{mean:.3f}" for mean in row)]
        for n, row in zip(sizes, means, strict=True)
    ]
    header = ["n", "Epistemic × √n", "Epistemic", "Aleatoric", "True model's error"]
    write_table(args, "possibility_scaling", header, rows)


def speed(args: Namespace) -> None:
    rng = np.random.default_rng(0)
    many = 2000 if args.quick else 100_000
    X = rng.normal(size=(many, 30))
    runs = [(k, "gaussian", n) for k in (2, 3, 10) for n in (1000, many)]
    rows = []
    for n_classes, method, n in tqdm([*runs, (2, "profile", 10)], desc="speed"):
        train = X[:2000], rng.integers(n_classes, size=2000)
        predictors = (
            PossibilisticLogisticRegression(method=method).fit(*train).predict_interval,
            LogisticRegression().fit(*train).predict_proba,
        )
        ours, plain = (
            min(repeat(partial(predict, X[:n]), number=1, repeat=7))
            for predict in predictors
        )
        times = (f"{1000 * seconds:.2f}" for seconds in (ours, plain))
        rows.append([method, n_classes, f"{n:,}", *times, f"{ours / plain:.1f}"])
    header = ["Method", "Classes", "Rows", "Intervals (ms)", "Plain (ms)", "Ratio"]
    write_table(args, "possibility_speed", header, rows)


if __name__ == "__main__":
    run(__doc__, coverage=coverage, failures=failures, scaling=scaling, speed=speed)
