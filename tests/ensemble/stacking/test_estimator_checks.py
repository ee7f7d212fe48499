import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import estimator_checks

from credal_sklearn import CredalStackingClassifier

pytestmark = pytest.mark.usefixtures("small_members")

MEMBERS = [
    ("tree", DecisionTreeClassifier(max_depth=3)),
    ("linear", LogisticRegression(max_iter=999)),
]
ESTIMATORS = [CredalStackingClassifier(cv=2), CredalStackingClassifier(MEMBERS, cv=2)]


def expected_failures(estimator):
    reason = "Weights say which rows matter, and unlike repeated rows add no evidence."
    return {
        "check_sample_weight_equivalence_on_dense_data": reason,
        "check_sample_weight_equivalence_on_sparse_data": reason,
    }


@estimator_checks.parametrize_with_checks(
    ESTIMATORS, expected_failed_checks=expected_failures
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_column_names(estimator):
    name = type(estimator).__name__
    estimator_checks.check_dataframe_column_names_consistency(name, estimator)
