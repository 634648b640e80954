"""scikit-learn's checks of its estimator interface."""

import pytest
from sklearn.utils import estimator_checks as checks

import nearkin

ESTIMATORS = [
    nearkin.NearestNeighbors(),
    nearkin.KNeighborsClassifier(),
    nearkin.KNeighborsRegressor(),
    nearkin.RadiusNeighborsClassifier(),
    nearkin.RadiusNeighborsClassifier(outlier_label="most_frequent"),
    nearkin.RadiusNeighborsRegressor(),
    nearkin.KNeighborsTransformer(),
    nearkin.RadiusNeighborsTransformer(),
    nearkin.KNeighborsClassifierCV(),
    nearkin.KNeighborsRegressorCV(),
    nearkin.KNeighborsRegressor(metric="precomputed"),
]


def exceptions(estimator):
    repeats = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    if estimator.metric == "precomputed":
        return {"check_estimators_nan_inf": "its queries are refused first for their number of columns"}
    if isinstance(estimator, nearkin.KNeighborsClassifier | nearkin.KNeighborsRegressor):
        return dict.fromkeys(
            repeats, "a weighted row takes one of the k places, but its repeats take several"
        )
    if isinstance(estimator, nearkin.RadiusNeighborsClassifier) and estimator.outlier_label is None:
        return dict.fromkeys(
            [*repeats, "check_class_weight_classifiers"], "a query has no row within the radius"
        )
    return {}


@pytest.mark.filterwarnings("ignore")
@checks.parametrize_with_checks(ESTIMATORS, expected_failed_checks=exceptions, xfail_strict=True)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names(estimator):
    checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [each for each in ESTIMATORS if hasattr(each, "transform")], ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        checks.check_get_feature_names_out_error,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_global_output_transform_pandas,
        checks.check_set_output_transform_polars,
        checks.check_global_set_output_transform_polars,
    ],
)
def test_output_names_and_containers(estimator, check):
    check(type(estimator).__name__, estimator)
