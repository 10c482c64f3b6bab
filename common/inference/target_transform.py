"""The transform of a regression target that a model is fitted to: the identity, or a logarithm."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from common.errors import InputError
from common.models.serializable import Serializable

OFFSET_QUANTILE = 0.05  # of the positive targets; robust to outliers, and 1 for most count data
MAX_EXTRAPOLATION = 2  # the factor by which a prediction may exceed the training targets' range


@dataclass(eq=False)
class TargetTransform(Serializable, tag="scale"):
    is_log: bool = False
    offset: float = 0.0  # log(y + offset) is finite where y is zero
    # Bounds on a predicted logarithm, as exp would amplify the effect of an outlying feature
    limits: tuple[float, ...] = (-np.inf, np.inf)

    @classmethod
    def fit_log(cls, y: np.ndarray) -> Self:
        if y.min() < 0 or not y.any():
            raise InputError(f"`log_target` needs positive targets, but the minimum is {y.min():g}")
        offset = 0.0 if y.all() else float(np.quantile(y[y > 0], OFFSET_QUANTILE, method="lower"))
        low, high = (y.min() + offset) / MAX_EXTRAPOLATION, (y.max() + offset) * MAX_EXTRAPOLATION
        return cls(True, offset, (math.log(low), math.log(high)))

    def transform(self, y: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(y + self.offset, 1e-100, dtype=float)) if self.is_log else y

    def inverse_transform(self, z: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(z, 330, dtype=float)) - self.offset if self.is_log else z

    def invert_prediction(self, z: np.ndarray) -> np.ndarray:
        return self.inverse_transform(z.clip(self.limits[0], self.limits[1]))
