import numpy as np
import pytest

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
    assert report["overall"] == report["predicted_class"]["ok"] == overall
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


def test_nothing_accepted():
    lines = selective_report(["nan"], ["abstain"], [True]).splitlines()
    assert lines[3].split() == ["nan", "1", "0", "0", "0.000", "-"]


def test_scores_are_not_abstentions():
    with pytest.raises(ValueError, match="abstained must hold booleans"):
        selective_report([0, 1], [0, 1], [0.3, 0.8])
