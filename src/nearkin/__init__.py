"""Exact k-nearest-neighbour search and learning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nearkin import _version1

if TYPE_CHECKING:
    from nearkin._diagnose.diagnostics import diagnose as diagnose
    from nearkin._diagnose.diagnostics import edge_length as edge_length
    from nearkin._diagnose.report import Finding as Finding
    from nearkin._diagnose.report import Report as Report
    from nearkin._estimators.auto.classifier import AutoKNNClassifier as AutoKNNClassifier
    from nearkin._estimators.auto.regressor import AutoKNNRegressor as AutoKNNRegressor
    from nearkin._estimators.cv.estimators import KNeighborsClassifierCV as KNeighborsClassifierCV
    from nearkin._estimators.cv.estimators import KNeighborsRegressorCV as KNeighborsRegressorCV
    from nearkin._estimators.graphs import KNeighborsTransformer as KNeighborsTransformer
    from nearkin._estimators.graphs import RadiusNeighborsTransformer as RadiusNeighborsTransformer
    from nearkin._estimators.graphs import kneighbors_graph as kneighbors_graph
    from nearkin._estimators.graphs import radius_neighbors_graph as radius_neighbors_graph
    from nearkin._estimators.impute.auto import AutoKNNImputer as AutoKNNImputer
    from nearkin._estimators.impute.imputer import KNNImputer as KNNImputer
    from nearkin._estimators.neighbors import NearestNeighbors as NearestNeighbors
    from nearkin._estimators.outliers import LocalOutlierFactor as LocalOutlierFactor
    from nearkin._estimators.predict.classifier import KNeighborsClassifier as KNeighborsClassifier
    from nearkin._estimators.predict.classifier import RadiusNeighborsClassifier as RadiusNeighborsClassifier
    from nearkin._estimators.predict.regressor import KNeighborsRegressor as KNeighborsRegressor
    from nearkin._estimators.predict.regressor import RadiusNeighborsRegressor as RadiusNeighborsRegressor
    from nearkin._estimators.resample.cleaning import CondensedNearestNeighbour as CondensedNearestNeighbour
    from nearkin._estimators.resample.cleaning import EditedNearestNeighbours as EditedNearestNeighbours
    from nearkin._estimators.resample.oversampling import SMOTE as SMOTE
    from nearkin._estimators.resample.oversampling import RandomOverSampler as RandomOverSampler
    from nearkin._estimators.trees import BallTree as BallTree
    from nearkin._estimators.trees import KDTree as KDTree
    from nearkin._runtime.config import set_progress as set_progress
    from nearkin._runtime.config import show_config as show_config
    from nearkin._search.index import Index as Index
    from nearkin._search.index import Neighbors as Neighbors
    from nearkin._search.index import RadiusNeighbors as RadiusNeighbors
    from nearkin._warnings import CalibrationWarning as CalibrationWarning
    from nearkin._warnings import FewRowsWarning as FewRowsWarning
    from nearkin._warnings import IdentifierWarning as IdentifierWarning
    from nearkin._warnings import MissingValuesWarning as MissingValuesWarning
    from nearkin._warnings import NearkinWarning as NearkinWarning
    from nearkin._warnings import NoNeighborsWarning as NoNeighborsWarning
    from nearkin._warnings import PlaceholderWarning as PlaceholderWarning
    from nearkin._warnings import RepeatedRowsWarning as RepeatedRowsWarning
    from nearkin._warnings import ScaleWarning as ScaleWarning
    from nearkin._warnings import SpellingWarning as SpellingWarning
    from nearkin._warnings import TotalRowWarning as TotalRowWarning
    from nearkin._warnings import UnseenLevelsWarning as UnseenLevelsWarning

__version__ = "0.1.0"

# Imported on first use, so that `Index` does not load scikit-learn.
_HOMES = {
    "diagnose": "_diagnose.diagnostics",
    "edge_length": "_diagnose.diagnostics",
    "Finding": "_diagnose.report",
    "Report": "_diagnose.report",
    "AutoKNNClassifier": "_estimators.auto.classifier",
    "AutoKNNRegressor": "_estimators.auto.regressor",
    "KNeighborsClassifierCV": "_estimators.cv.estimators",
    "KNeighborsRegressorCV": "_estimators.cv.estimators",
    "KNeighborsTransformer": "_estimators.graphs",
    "RadiusNeighborsTransformer": "_estimators.graphs",
    "kneighbors_graph": "_estimators.graphs",
    "radius_neighbors_graph": "_estimators.graphs",
    "AutoKNNImputer": "_estimators.impute.auto",
    "KNNImputer": "_estimators.impute.imputer",
    "NearestNeighbors": "_estimators.neighbors",
    "LocalOutlierFactor": "_estimators.outliers",
    "KNeighborsClassifier": "_estimators.predict.classifier",
    "RadiusNeighborsClassifier": "_estimators.predict.classifier",
    "KNeighborsRegressor": "_estimators.predict.regressor",
    "RadiusNeighborsRegressor": "_estimators.predict.regressor",
    "CondensedNearestNeighbour": "_estimators.resample.cleaning",
    "EditedNearestNeighbours": "_estimators.resample.cleaning",
    "RandomOverSampler": "_estimators.resample.oversampling",
    "SMOTE": "_estimators.resample.oversampling",
    "BallTree": "_estimators.trees",
    "KDTree": "_estimators.trees",
    "set_progress": "_runtime.config",
    "show_config": "_runtime.config",
    "Index": "_search.index",
    "Neighbors": "_search.index",
    "RadiusNeighbors": "_search.index",
    "CalibrationWarning": "_warnings",
    "FewRowsWarning": "_warnings",
    "IdentifierWarning": "_warnings",
    "MissingValuesWarning": "_warnings",
    "NearkinWarning": "_warnings",
    "NoNeighborsWarning": "_warnings",
    "PlaceholderWarning": "_warnings",
    "RepeatedRowsWarning": "_warnings",
    "ScaleWarning": "_warnings",
    "SpellingWarning": "_warnings",
    "TotalRowWarning": "_warnings",
    "UnseenLevelsWarning": "_warnings",
}
__all__ = sorted(_HOMES)

_version1.serve_old_modules()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"nearkin.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
