"""Several fits of one estimator on the same features, such as a network for each inner fold."""

from dataclasses import dataclass

import numpy as np

from common.arrays.sparse import Matrix
from common.models.estimator import Predictor
from common.models.serializable import Serializable
from common.tasks.metrics import Predictions, average_predictions


@dataclass(eq=False)
class BaggedEstimator(Serializable, tag="bagged_estimator"):
    estimators: list[Predictor]

    def compute_predictions(self, X: Matrix) -> Predictions:
        members = [estimator.compute_predictions(X) for estimator in self.estimators]
        return average_predictions(members, np.full(len(members), 1 / len(members)))

    def estimates(self, X: Matrix) -> np.ndarray:
        """Return the averaged outputs, in the form of `Predictor.estimates`."""
        return self.compute_predictions(X).to_estimates()
