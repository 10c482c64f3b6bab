"""The estimator interface of neural_network.py: input validation, learning curves and reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from common.arrays.sparse import Matrix, densify
from common.models.estimator import Predictor
from common.models.findings import Findings
from common.models.inputs import as_float32, flatten
from common.models.serializable import learned
from common.nets.defaults import Hyperparameters
from common.nets.network import Network
from common.optim.training import History, Metrics, append_metrics

EvalSets = Mapping[str, tuple[ArrayLike, ArrayLike]]  # maps a name to (X, y)
TrainingSet = tuple[Matrix, np.ndarray, np.ndarray]  # inputs X, targets T, sample weights w


@dataclass(eq=False, kw_only=True)
class NetworkEstimator(Predictor):
    """The fitted state of a supervised network. Subclasses implement training and the loss."""

    takes_sparse: ClassVar[bool] = True
    takes_split: ClassVar[bool] = True
    takes_target_statistics: ClassVar[bool] = True
    keeps_curves: ClassVar[bool] = True

    network_: Network = learned()
    chosen_: Hyperparameters = learned()
    shape_: tuple[int, ...] = learned()  # the shape of one input
    gradient_errors_: list[float] = learned()
    curves_: History = learned()  # per-epoch metrics on `eval_sets`
    history_: History = learned()

    def make_target_matrix(self, y: np.ndarray) -> np.ndarray:
        """Return the targets T, of shape (rows, outputs), for the encoded labels y."""
        raise NotImplementedError

    def compute_loss(self, z: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's loss L and gradient d = dL/dz, for logits z and targets t."""
        raise NotImplementedError

    def convert_logits(self, z: np.ndarray) -> np.ndarray:
        """Return class probabilities, or regression predictions in the target's units."""
        raise NotImplementedError

    def compute_metrics(self, z: np.ndarray, t: np.ndarray) -> Metrics:
        """Return the metrics to log in addition to the loss."""
        return {}

    def compute_mean_loss(self, network: Network, x: Matrix, t: np.ndarray, w: np.ndarray) -> float:
        """Return the weighted mean loss without dropout or penalty, or 0 if there are no rows."""
        if not len(w):
            return 0.0
        L, _ = self.compute_loss(network.run_forward(x), t)
        return float(L @ w / len(w))

    def compute_logits(self, X: ArrayLike) -> np.ndarray:
        self.check_fitted()
        return self.network_.predict(self.validate_inputs(X), force_float64=self.task.is_regression)

    def validate_inputs(self, X: ArrayLike) -> Matrix:
        if self.takes_pixels:
            return as_float32(densify(self.match_columns(flatten(X))))
        return as_float32(self.match_columns(X))

    def record_curves(self, network: Network, eval_sets: EvalSets, epoch: int) -> None:
        """Append the metrics of `network` on `eval_sets` to `curves_`. Training never uses them."""
        scores: Metrics = {}
        for name, (X, y) in eval_sets.items():
            z = network.predict(self.validate_inputs(X))
            t = self.make_target_matrix(self.encode_targets(np.asarray(y)))
            metrics = {"loss": self.compute_loss(z, t)[0].mean()} | self.compute_metrics(z, t)
            scores |= {f"{name} {metric}": value for metric, value in metrics.items()}
        if scores:
            append_metrics(self.curves_, epoch, scores)

    def chosen_params(self) -> dict[str, Any]:
        return vars(self.chosen_)

    def first_weights(self) -> np.ndarray:
        return self.network_.weighted_layers[0].get_filters()

    def findings(self, names: Sequence[str]) -> Findings:
        return Findings(self.history_, self.curves_, gradient_errors=self.gradient_errors_)
