import numpy as np
import pytest
from scipy.stats import binomtest

from credal_sklearn.metrics import selective_report


def test_a_rare_class_that_is_always_wrong_shows():
    truth, predicted = np.array(["ok"] * 98 + ["rare"] * 2), np.array(["ok"] * 100)
    report = selective_report(truth, predicted, np.arange(100) < 20, output_dict=True)
    overall = {
        "rows": 100,
        "accepted": 80,
        "errors": 2,
        "coverage": 0.8,
        "error": 0.025,
    }
    assert report["overall"] == report["predicted_class"]["ok"]
    assert report["overall"].items() >= overall.items()
    assert report["true_class"]["rare"]["error"] == 1
    assert report["true_class"]["ok"]["coverage"] == 78 / 98
    assert np.isnan(report["predicted_class"]["rare"]["error"])


@pytest.mark.parametrize("mark", [-1, "review"])
def test_abstain_labels_hide_the_predicted_class(mark):
    report = selective_report([0, 1, 1], [0, 0, mark], [0, 0, 1], output_dict=True)
    assert report["true_class"][1]["coverage"] == 0.5
    assert list(report["predicted_class"]) == [0, 1]
    assert report["predicted_class"][0]["error"] == 0.5
    assert np.isnan(report["predicted_class"][0]["coverage"])


def test_each_rate_has_its_exact_interval():
    truth, abstained = np.arange(100) < 7, np.arange(100) % 4 == 0
    report = selective_report(
        truth, [False] * 100, abstained, confidence=0.8, output_dict=True
    )
    for entry, name, count, total in [
        (report["overall"], "coverage", 75, 100),
        (report["overall"], "error", 5, 75),
        (report["true_class"][True], "error", 5, 5),
        (report["true_class"][False], "missed", 0, 93),
    ]:
        expected = binomtest(count, total).proportion_ci(0.8)
        assert [entry[f"{name}_low"], entry[f"{name}_high"]] == pytest.approx(expected)


def test_nothing_accepted():
    lines = selective_report(["nan"], ["abstain"], [True]).splitlines()
    assert lines[3].split() == ["nan", "1", "0", "0", "0.000", "0.000-0.975", "-", "-"]


def test_scores_are_not_abstentions():
    with pytest.raises(ValueError, match="abstained must hold booleans"):
        selective_report([0, 1], [0, 1], [0.3, 0.8])


def test_misses_by_class_and_segment():
    truth, predicted = (
        ["sick"] * 4 + ["well"] * 2,
        ["well"] * 3 + ["sick"] + ["well"] * 2,
    )
    args = truth, predicted, [False, True, False, False, False, True]
    segments = ["a", "a", None, None, "a", "a"]
    report = selective_report(*args, segments=segments, output_dict=True)
    assert [entry["missed"] for entry in report["true_class"].values()] == [0.5, 0]
    assert [
        (name, e["rows"], e["errors"]) for name, e in report["segment"].items()
    ] == [
        ("a", 4, 1),
        (None, 2, 1),
    ]
    assert list(report["segment"][None]["true_class"]) == ["sick"]
    lines = [
        [word for word in line.split() if "-" not in word]
        for line in selective_report(*args, segments=segments).splitlines()
    ]
    assert ["a", "4", "2", "1", "0.500", "0.500"] in lines
    assert lines[-2:] == [["well", "0.000"], ["in", "a", "0.000"]]


@pytest.mark.parametrize("dtype", ["M8[ns]", "M8[D]", np.dtypes.StringDType()])
def test_times_and_numpys_strings(dtype):
    truth = np.array(["2020-01-01", "2021-01-01", "2021-01-01"], dtype)
    predicted = np.fromiter([truth[0], truth[0], "review"], object)
    report = selective_report(truth, predicted, [0, 0, 1], output_dict=True)
    assert list(report["true_class"]) == list(truth[:2])
    assert [entry["errors"] for entry in report["true_class"].values()] == [0, 1]
