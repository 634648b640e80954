"""The same search and predictions over a Dask array, whose blocks stay on the workers of a cluster."""

from nearkin.dask._estimators import KNeighborsClassifier, KNeighborsRegressor
from nearkin.dask._index import Index

__all__ = ["Index", "KNeighborsClassifier", "KNeighborsRegressor"]
