import pytest
from sklearn.ensemble import BaggingClassifier, ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.utils import estimator_checks

from credal_sklearn import (
    CredalClassifierCV,
    CredalEnsembleClassifier,
    CredalRandomForestClassifier,
    ErrorScorer,
    NoveltyScorer,
    SelectiveClassifier,
    UncertaintyScorer,
)

FOREST = CredalRandomForestClassifier(3)
LINEAR = LogisticRegression(tol=0.05, max_iter=999)
SCORERS = [UncertaintyScorer(FOREST), NoveltyScorer(FOREST), ErrorScorer(FOREST)]
ESTIMATORS = [
    FOREST,
    CredalRandomForestClassifier(3, credal_set="dirichlet", novelty=0.01),
    CredalEnsembleClassifier(ExtraTreesClassifier(3), credal_set="possibilistic"),
    CredalEnsembleClassifier(BaggingClassifier(LINEAR, 2), credal_set="prior"),
    CredalClassifierCV(LINEAR, cv=2),
    SelectiveClassifier(FOREST),
    # The checks compare predictions with classes, so this one must not mark its rows.
    SelectiveClassifier(FOREST, coverage=0.8, cv=2, abstain_label=None),
    *SCORERS,
]


def failures_of_scikit_learns_forests(estimator):
    reason = "A random draw by weight is not a draw from repeated rows."
    return {
        "check_sample_weight_equivalence_on_dense_data": reason,
        "check_sample_weight_equivalence_on_sparse_data": reason,
    }


@estimator_checks.parametrize_with_checks(
    ESTIMATORS,
    expected_failed_checks=failures_of_scikit_learns_forests,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_column_names(estimator):
    name = type(estimator).__name__
    estimator_checks.check_dataframe_column_names_consistency(name, estimator)


# These checks fit on frames and transform arrays, and the other way round.
@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
@pytest.mark.parametrize("scorer", SCORERS)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
    ],
)
def test_output_names_and_containers(scorer, check):
    check(type(scorer).__name__, scorer)
