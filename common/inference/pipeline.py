"""A fitted pipeline: from a table's columns to features, through a model, to probabilities."""

from dataclasses import dataclass, field

import numpy as np

from common.arrays.sparse import Matrix
from common.data.dataset import Dataset
from common.data.schema import Schema
from common.features.pipeline import Preprocessor
from common.inference.bagging import BaggedEstimator
from common.inference.calibration import Calibrator
from common.inference.target_transform import TargetTransform
from common.models.estimator import Classifier, Predictor
from common.models.serializable import Serializable
from common.tasks.metrics import Predictions
from common.timing import PhaseTimer

FeatureCache = dict[str, Matrix]  # the features of one Dataset, by recipe and model traits


@dataclass(eq=False)
class Pipeline(Serializable, tag="pipeline"):
    preprocessor: Preprocessor
    model: Predictor | BaggedEstimator
    calibrator: Calibrator | None = None
    target_transform: TargetTransform = field(default_factory=TargetTransform)

    @property
    def schema(self) -> Schema:
        """The schema of the rows that `compute_predictions` takes."""
        return self.preprocessor.schema

    @property
    def estimators(self) -> list[Predictor]:
        return self.model.estimators if isinstance(self.model, BaggedEstimator) else [self.model]

    @property
    def primary_estimator(self) -> Predictor:
        """The estimator that a report describes."""
        return self.estimators[0]

    @property
    def is_calibrated(self) -> bool:
        return self.calibrator is not None and self.calibrator.a is not None

    @property
    def lacks_calibration(self) -> bool:
        """True if the estimator, or its class weights, bias probabilities that nothing corrects."""
        estimator = self.primary_estimator
        is_biased = estimator.needs_calibration or bool(estimator.get_params().get("class_weight"))
        return is_biased and self.calibrator is None

    def compute_predictions(
        self, data: Dataset, timer: PhaseTimer, cache: FeatureCache | None = None
    ) -> Predictions:
        """Predict `data`. Pipelines that were fitted to the same rows may share one `cache`."""
        cache = {} if cache is None else cache
        key = repr((self.preprocessor.recipe, self.preprocessor.traits))
        with timer.measure("preprocess"):
            if key not in cache:
                cache[key] = self.preprocessor.transform(data)
            X = cache[key]
        with timer.measure("predict"):
            if self.calibrator or self.target_transform.is_log:
                return self.convert_estimates(self.model.estimates(X))
            return self.model.compute_predictions(X)

    def convert_estimates(self, estimates: np.ndarray) -> Predictions:
        """Invert the target transform, or calibrate, the output of `Predictor.estimates`."""
        estimator = self.primary_estimator
        if not isinstance(estimator, Classifier):
            return Predictions.from_values(self.target_transform.invert_prediction(estimates[:, 0]))
        if self.calibrator is None:
            return Predictions.from_scores(
                estimates, estimator.classes_, estimator.gives_probabilities
            )
        return Predictions.from_scores(self.calibrator(estimates), estimator.classes_, True)
