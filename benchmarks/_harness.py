"""Arguments, parallel runs and Markdown tables for the benchmarks."""

import argparse
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from sklearn.model_selection import train_test_split
from tqdm import tqdm

ROOT = Path(__file__).parents[1]


def run(
    description: str,
    *options: argparse.ArgumentParser,
    **parts: Callable[[argparse.Namespace], None],
) -> None:
    """Parse the command line, with a benchmark's own options, and run its parts."""
    parser = argparse.ArgumentParser(description=description, parents=options)
    parser.add_argument("--data-dir", type=Path, help="CSV files; by default, OpenML")
    parser.add_argument("--quick", action="store_true", help="a small trial run")
    parser.add_argument("--only", choices=parts, help="run one part")
    parser.add_argument("--jobs", type=int, default=-1, help="for untimed work")
    parser.add_argument(
        "--output", type=Path, help="by default docs/results, or build/quick"
    )
    args = parser.parse_args()
    args.output = args.output or ROOT / (
        "build/quick" if args.quick else "docs/results"
    )
    args.output.mkdir(parents=True, exist_ok=True)
    for name, part in parts.items():
        if args.only in (None, name):
            part(args)


def run_all(args: argparse.Namespace, function: Callable, tasks: list[tuple]) -> list:
    """``function(*task)`` for each task, in parallel, with a progress bar."""
    jobs = Parallel(args.jobs, return_as="generator")
    results = jobs(delayed(function)(*task) for task in tasks)
    return list(tqdm(results, total=len(tasks), desc=function.__name__, mininterval=1))


def split(X: np.ndarray, y: np.ndarray, seed: int) -> list[np.ndarray]:
    """The paper's stratified 70/30 split: X_train, X_test, y_train, y_test."""
    return train_test_split(X, y, test_size=0.3, stratify=y, random_state=seed)


def standard_error(values: Sequence[float]) -> float:
    """Of the mean."""
    return float(np.std(values, ddof=1) / np.sqrt(len(values)))


def mean_and_error(values: Sequence[float], digits: int = 3) -> str:
    """The mean, and its standard error."""
    return f"{np.mean(values):.{digits}f} ± {standard_error(values):.{digits}f}"


def write_table(
    args: argparse.Namespace, name: str, header: Sequence, rows: Iterable[Sequence]
) -> None:
    """Save a Markdown table, and print it."""
    rule = [":--", *["--:"] * (len(header) - 1)]
    lines = ("| " + " | ".join(map(str, row)) + " |\n" for row in [header, rule, *rows])
    text = "".join(lines)
    (args.output / f"{name}.md").write_text(text, encoding="utf-8")
    print(f"\n{name}\n{text}")
