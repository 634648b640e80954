"""Exact k-nearest-neighbour search and learning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearkin.config import set_progress as set_progress
    from nearkin.config import show_config as show_config
    from nearkin.estimators.classifier import KNeighborsClassifier as KNeighborsClassifier
    from nearkin.estimators.classifier import RadiusNeighborsClassifier as RadiusNeighborsClassifier
    from nearkin.estimators.cleaning import CondensedNearestNeighbour as CondensedNearestNeighbour
    from nearkin.estimators.cleaning import EditedNearestNeighbours as EditedNearestNeighbours
    from nearkin.estimators.cv import KNeighborsClassifierCV as KNeighborsClassifierCV
    from nearkin.estimators.cv import KNeighborsRegressorCV as KNeighborsRegressorCV
    from nearkin.estimators.diagnostics import diagnose as diagnose
    from nearkin.estimators.diagnostics import edge_length as edge_length
    from nearkin.estimators.graphs import KNeighborsTransformer as KNeighborsTransformer
    from nearkin.estimators.graphs import RadiusNeighborsTransformer as RadiusNeighborsTransformer
    from nearkin.estimators.graphs import kneighbors_graph as kneighbors_graph
    from nearkin.estimators.graphs import radius_neighbors_graph as radius_neighbors_graph
    from nearkin.estimators.imputer import KNNImputer as KNNImputer
    from nearkin.estimators.neighbors import NearestNeighbors as NearestNeighbors
    from nearkin.estimators.oversampling import SMOTE as SMOTE
    from nearkin.estimators.oversampling import RandomOverSampler as RandomOverSampler
    from nearkin.estimators.regressor import KNeighborsRegressor as KNeighborsRegressor
    from nearkin.estimators.regressor import RadiusNeighborsRegressor as RadiusNeighborsRegressor
    from nearkin.search.index import Index as Index

__version__ = "0.1.0"

# Imported on first use, so that `Index` does not load scikit-learn.
_HOMES = {
    "set_progress": "config",
    "show_config": "config",
    "KNeighborsClassifier": "estimators.classifier",
    "RadiusNeighborsClassifier": "estimators.classifier",
    "CondensedNearestNeighbour": "estimators.cleaning",
    "EditedNearestNeighbours": "estimators.cleaning",
    "KNeighborsClassifierCV": "estimators.cv",
    "KNeighborsRegressorCV": "estimators.cv",
    "diagnose": "estimators.diagnostics",
    "edge_length": "estimators.diagnostics",
    "KNeighborsTransformer": "estimators.graphs",
    "RadiusNeighborsTransformer": "estimators.graphs",
    "kneighbors_graph": "estimators.graphs",
    "radius_neighbors_graph": "estimators.graphs",
    "KNNImputer": "estimators.imputer",
    "NearestNeighbors": "estimators.neighbors",
    "SMOTE": "estimators.oversampling",
    "RandomOverSampler": "estimators.oversampling",
    "KNeighborsRegressor": "estimators.regressor",
    "RadiusNeighborsRegressor": "estimators.regressor",
    "Index": "search.index",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"nearkin.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
