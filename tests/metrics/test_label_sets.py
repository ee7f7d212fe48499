import pytest

from credal_sklearn.metrics import discounted_accuracy


@pytest.mark.parametrize(
    ("truth", "label_set", "u65", "u80"),
    [
        ("c", [1, 0, 0], 1, 1),
        ("a", [1, 1, 0], 0.65, 0.8),
        ("b", [1, 1, 1], 1.6 / 3 - 0.6 / 9, 0.6),
        ("b", [1, 1, 0], 0, 0),
        ("b", [0, 0, 0], 0, 0),
        ("unknown", [1, 1, 1], 0, 0),
    ],
)
def test_what_a_set_earns(truth, label_set, u65, u80):
    for utility, expected in (("u65", u65), ("u80", u80)):
        earned = discounted_accuracy(
            [truth, "a"],
            [label_set, [0, 0, 1]],
            labels=["c", "a", "b"],
            utility=utility,
            sample_weight=[3, 1],
        )
        assert earned == pytest.approx(0.75 * expected)


@pytest.mark.parametrize(
    ("sets", "options", "message"),
    [
        ([[0.4, 0.6]], {}, "must hold booleans"),
        ([[1, 0, 0]], {}, "each of the 2 labels"),
        ([[1, 0]] * 2, {}, "label_sets has 2"),
        ([[1, 0]], {"utility": "u90"}, "utility must be one of"),
        ([[1, 0]], {"labels": [0, 0]}, "distinct"),
    ],
)
def test_bad_arguments_are_named(sets, options, message):
    with pytest.raises(ValueError, match=message):
        discounted_accuracy([0], sets, **{"labels": [0, 1], **options})
