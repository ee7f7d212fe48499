"""Chunks, threads and Dask change nothing but time and memory."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import dask.dataframe
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from credal_sklearn import (
    CredalEnsembleClassifier,
    CredalRandomForestClassifier,
    CredalStackingClassifier,
    SelectiveClassifier,
    compare_measures,
)
from credal_sklearn._utils.rows import iter_chunks
from tests.models import FOREST, MODELS, TREE_MODELS, for_each, outputs


def with_jobs(model, n_jobs):
    names = [name for name in model.get_params() if name.endswith("n_jobs")]
    return clone(model).set_params(**dict.fromkeys(names, n_jobs))


@pytest.mark.xdist_group("processes")
@for_each(TREE_MODELS)
def test_two_jobs_give_identical_results(model, population):
    X, y = population[0][:2100], population[1][:2100]
    one, two = (outputs(with_jobs(model, n).fit(X, y), X + 0.1) for n in (1, 2))
    assert_array_equal(one, two)


@for_each(MODELS)
def test_calls_from_several_threads(model, data):
    X, y, X_new = data
    model, batches = clone(model).fit(X, y), np.split(X_new, 6)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(outputs, [model] * 6, batches))
    assert_array_equal(results, [outputs(model, batch) for batch in batches])


def peak_megabytes(work, *arguments):
    tracemalloc.start()
    try:
        work(*arguments)
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("credal_set", "in_fit"), [("prior", 5), ("calibrated", 25)])
def test_memory_follows_the_setting_and_not_the_tensor(rng, credal_set, in_fit):
    X, y = rng.normal(size=(12_000, 2)), rng.integers(10, size=12_000)
    forest = RandomForestClassifier(50).fit(X[:200], y[:200])
    model = CredalEnsembleClassifier(FrozenEstimator(forest), credal_set=credal_set)
    model.fit(X[:200], y[:200]).predict_uncertainty(X[:1])  # This loads kernels.
    # The tensor of all rows, trees and classes would take 46 MiB.
    with config_context(working_memory=2):
        assert peak_megabytes(model.fit, X, y) < in_fit
        assert (lowered := peak_megabytes(model.predict_uncertainty, X)) < 5
        # The calibrated sets themselves take 3 MiB.
        assert peak_megabytes(model.predict_credal, X) < (
            7 if credal_set == "prior" else 10
        )
    assert peak_megabytes(model.predict_uncertainty, X) > 2 * lowered


def test_verbose_shows_a_bar_on_long_work_only(data, capsys):
    model = CredalRandomForestClassifier(3, verbose=1).fit(*data[:2])
    capsys.readouterr()
    model.predict(data[0])
    assert capsys.readouterr().err == ""
    with config_context(working_memory=0.02):
        model.predict(data[0])
    assert "Chunks of rows: 100%" in capsys.readouterr().err


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(
        n_workers=1,  # Each would spend seconds on imports.
        threads_per_worker=2,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        yield client


def fitting(X, y, n_jobs):
    return with_jobs(FOREST, n_jobs).fit(X, y).likelihoods_


def scoring(X, y, n_jobs):
    with joblib.parallel_config(backend="sequential"):
        model = with_jobs(MODELS["novelty"], n_jobs).fit(X[:200], y[:200])
    return outputs(model, X)


def abstaining(X, y, n_jobs):
    return with_jobs(MODELS["selective"], n_jobs).fit(X, y).threshold_


def comparing(X, y, n_jobs):
    result = compare_measures(FOREST, X, y, cv=2, n_jobs=n_jobs, random_state=0)
    return list(result.aurc.values())


def searching(X, y, n_jobs):
    grid = {"uncertainty": ["TP", "EP"]}
    search = GridSearchCV(SelectiveClassifier(FOREST), grid, cv=2, n_jobs=n_jobs)
    return search.fit(X, y).cv_results_["mean_test_score"]


def stacking(X, y, n_jobs):
    members = [("bayes", GaussianNB()), ("tree", DecisionTreeClassifier(max_depth=3))]
    model = CredalStackingClassifier(members, n_jobs=n_jobs, random_state=0)
    return model.fit(X, y).predict_proba(X)


@pytest.mark.xdist_group("dask")
@pytest.mark.parametrize(
    "work", [fitting, scoring, abstaining, comparing, searching, stacking]
)
def test_dask_workers_give_identical_results(client, population, work):
    X, y = population[0][:2000], population[1][:2000]
    expected = work(X, y, 1)
    with get_task_stream(client) as stream, joblib.parallel_config(backend="dask"):
        found = work(X, y, -1)
    assert len(stream.data) >= 2
    assert_array_equal(found, expected)


def predict_partition(frame, model):
    return pd.Series(model.predict(frame), frame.index)


@pytest.mark.xdist_group("dask")
def test_a_table_is_scored_partition_by_partition(client, data):
    frame = pd.DataFrame(data[0], columns=list("abcdef"))
    model = clone(MODELS["selective"]).fit(frame, data[1])
    table = dask.dataframe.from_pandas(frame, npartitions=4)
    labels = table.map_partitions(predict_partition, model, meta=(None, int))
    assert_array_equal(labels.compute(), model.predict(frame))


def test_a_column_of_texts_is_not_taken_for_a_wide_table():
    chunks = iter_chunks(len, pd.Series(["text"] * 100_000), row_bytes=100)
    assert list(chunks) == [100_000]
