"""The bounds beside those of a general optimiser."""

from functools import partial
from time import process_time

import numpy as np
from scipy.optimize import minimize
from scipy.special import entr

from ._harness import write_table
from ._timing import CASES, draw_rows, prepare_all, seconds


def solve_row(probas, likelihoods, objective):
    """The least ``objective`` of a distribution in one row's set, by SLSQP."""
    n = len(likelihoods)
    return minimize(
        lambda w: objective((w * likelihoods) @ probas / (w @ likelihoods)),
        np.full(n, 1 / n),
        method="SLSQP",
        bounds=[(0.5 / n, 2 / n)] * n,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
    ).fun


def slsqp_interval(probas, likelihoods):
    classes = range(1, 2) if probas.shape[1] == 2 else range(probas.shape[1])
    return [
        [
            s * solve_row(probas, likelihoods, lambda q, k=k, s=s: s * q[k])
            for s in (1, -1)
        ]
        for k in classes
    ]


def slsqp_entropy(probas, likelihoods):
    return -solve_row(probas, likelihoods, lambda q: -entr(q).sum() / np.log(2))


def solver(args):
    rows = []
    for name, case in zip(CASES, prepare_all(args), strict=True):
        model, queries = case.paper, draw_rows(case, 5000, args)
        sample = queries[: 2 if args.quick else 10]
        members = model._leaf_probas[model._members(sample)]
        entropy = partial(model.predict_uncertainty, measure="upper_entropy")
        for title, ours, theirs in [
            ("intervals", model.predict_interval, slsqp_interval),
            ("upper entropy", entropy, slsqp_entropy),
        ]:
            start = process_time()
            solved = np.array([theirs(p, model.likelihoods_) for p in members])
            slow = (process_time() - start) / len(sample)
            exact = ours(sample)
            fast = seconds(partial(ours, queries)) / len(queries)
            gap = np.abs(
                solved - (exact if exact.ndim == 1 else exact[:, -solved.shape[1] :])
            )
            figures = f"{slow * 1e3:.0f}", f"{fast * 1e3:.3f}", f"{slow / fast:.0f}"
            rows.append([f"{title}, {name}", *figures, f"{gap.max():.0e}"])
    header = [
        "work",
        "SLSQP, ms a row",
        "ours, ms a row",
        "ratio",
        "largest difference",
    ]
    write_table(args, "solver", header, rows)
