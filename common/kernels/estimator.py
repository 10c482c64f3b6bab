"""The estimator interface of svm.py: fitted state, input conversion and output validation."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from common.arrays.sparse import Matrix, densify, is_sparse, make_csr
from common.errors import InputError
from common.kernels.points import Points, make_points
from common.kernels.scales import apply_scales
from common.models.estimator import Encoding, Predictor
from common.models.inputs import check_finite
from common.models.serializable import learned

OUT_OF_RANGE_MESSAGE = "the kernel's values are not finite: lower `C` or `gamma`, or scale the data"


@dataclass(eq=False, kw_only=True)
class KernelEstimator(Predictor):
    """The fitted state of f(x) = sum a_i k(x_i, x) + b. Subclasses implement k, f and training."""

    takes_sparse: ClassVar[bool] = True
    takes_split: ClassVar[bool] = True
    takes_target_statistics: ClassVar[bool] = True

    origin_: np.ndarray = learned()  # the feature means, on which distances are centred
    gamma_: float = learned()
    C_: Any = learned()
    scales_: np.ndarray | None = learned()  # per feature; None unless `learns_scales`
    support_: Matrix = learned()  # the support vectors x_i
    coefficients_: np.ndarray = learned()  # a, of shape (support vectors, outputs)
    bias_: np.ndarray = learned()  # b

    def k(self, x: Points, z: Points) -> np.ndarray:
        """Return the kernel matrix between the rows of x and the rows of z."""
        raise NotImplementedError

    def compute_outputs(self, X: ArrayLike) -> np.ndarray:
        """Return f(x) for each row of X, with shape (rows, outputs)."""
        raise NotImplementedError

    def make_target_matrix(self, y: np.ndarray) -> np.ndarray:
        """Return the targets t, of shape (rows, outputs), for the encoded labels y."""
        raise NotImplementedError

    def convert_outputs(self, f: np.ndarray) -> np.ndarray:
        """Return uncalibrated class estimates, or regression predictions in the target's units."""
        raise NotImplementedError

    @property
    def learns_scales(self) -> bool:
        raise NotImplementedError

    def validate_fields(self) -> None:
        super().validate_fields()
        if not (isinstance(self.support_, np.ndarray) or is_sparse(self.support_)):
            raise InputError(
                f"support_ of the stored {self.tag} is not a matrix: "
                f"got {type(self.support_).__name__}"
            )

    def make_points(self, X: Matrix, ridge: np.ndarray) -> Points:
        """Return the training rows X as Points, in a dtype that is precise enough for `ridge`."""
        return make_points(self.k, X, self.origin_, ridge.min(), self.distance_epsilon)

    def make_prediction_points(self, X: ArrayLike) -> tuple[Points, Points]:
        """Validate and scale X, and return it and the support vectors as Points of one dtype."""
        X, support = check_finite(self.new_rows(X)), self.support_
        X = make_csr(X) if is_sparse(support) else apply_scales(densify(X), self.scales_)
        return (
            Points.from_matrix(X, self.origin_, support.dtype, self.distance_epsilon),
            Points.from_matrix(support, self.origin_, support.dtype, self.distance_epsilon),
        )

    def estimates(self, X: ArrayLike) -> np.ndarray:
        return self.convert_outputs(self.compute_outputs(X))

    @property
    def distance_epsilon(self) -> float:
        """The offset added to every squared distance, so that df/dx never divides by zero."""
        return (0.003 / self.gamma_) ** 2 if self.learns_scales else 0.0

    @property
    def encoding(self) -> Encoding:
        return "piecewise" if self.learns_scales else "standard"

    def chosen_params(self) -> dict[str, Any]:
        return {"C": self.C_, "gamma": self.gamma_}


def choose_gamma(kernel: str, row_count: float, total_variance: float) -> float:
    """Return the default gamma, from the mean squared distance to the mean, `total_variance`.
    A larger `row_count` supports a narrower kernel, except for laplace."""
    if kernel == "laplace":
        return float(1 / (3 * (total_variance or 1) ** 0.5))
    return float(np.clip(np.sqrt(row_count / 1000), 0.5, 1.5) / (total_variance or 1))


def check_outputs(f: np.ndarray) -> np.ndarray:
    """Return f, or raise InputError if it has non-finite values."""
    if not np.isfinite(f).all():
        raise InputError(OUT_OF_RANGE_MESSAGE)
    return f
