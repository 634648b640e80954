"""The base of the estimators that return tables instead of predictions."""

from typing import ClassVar

from nearkin._estimators.pickling import VersionedEstimator
from nearkin._tables.encoding import Encoder


class TableEstimator(VersionedEstimator):
    _parts: ClassVar = {"_encoder": Encoder}

    def _adopt(self, encoder: Encoder) -> None:
        """Keep the encoder of a fit that has succeeded, and publish its columns."""
        self._encoder, self.n_features_in_ = encoder, encoder.n_features
        self.__dict__.pop("feature_names_in_", None)
        if encoder.feature_names is not None:
            self.feature_names_in_ = encoder.feature_names
