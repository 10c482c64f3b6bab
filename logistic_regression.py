"""Logistic regression, and ridge regression, solved by L-BFGS with a Hessian preconditioner.

    z = X W + b
    p = softmax(z)                      or sigmoid(z) for two classes, or z for regression
    L = sum w loss(p, t) + l2 / 2 |W|^2

X is centred, unless it is sparse. t is the one-hot label, one 0/1 column for two classes, or the
standardised target. w is each row's fraction of the total sample weight, and the loss is
-log p[label], or (p - t)^2 / 2. By default l2 = 1 / total weight, which is 1 / rows without
weights, and at most 0.01 for classification. The bias b acts as the weight of a column of ones, and
is not penalised. Each output's weights have the gradient and the Hessian

    g = X' (w (p - t)) + l2 W
    H = X' diag(w c) X + l2 I           where c = p (1 - p), or 1 for regression

L is convex, so any local minimum is global. Newton's step is independent of the feature scales:

    s = -H^-1 g

H is expensive, so it is formed only every few steps, from the rows whose c is not negligible. At
W = 0, and on large inputs, all outputs share one H; for very many columns it is a diagonal. The
steps in between are quasi-Newton: L-BFGS (common/optim/lbfgs.py) corrects the last H^-1 from the
changes in g. A line search halves s until the Armijo condition holds. The solver stops when -g . s
is below 1e-6 L.

Any of --epochs, --batch, --lr and --dropout selects Adam instead, with g from mini-batches.
Images are first converted to edges and learned filter responses, then projected by RECIPE.

    python logistic_regression.py --data examples/iris.csv --target species
"""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import click
import numpy as np
from numpy.typing import ArrayLike

from common.arrays.sparse import (
    Matrix,
    densify,
    get_stored_values,
    is_sparse,
    take_rows,
    with_values,
)
from common.cli.command import Command, format_examples, model_options
from common.cli.options import classifier_options, regression_option
from common.cli.runner import run
from common.errors import ConvergenceWarning
from common.features.moments import center_columns, estimate_column_centers
from common.features.pipeline import Recipe
from common.models.estimator import Classifier, Predictor, StandardRegressor
from common.models.findings import Findings
from common.models.inputs import as_weights, check_finite
from common.models.params import Count, Fraction, NonNegative, Positive, Seed
from common.models.serializable import learned
from common.nets.activations import sample_dropout_mask, sigmoid
from common.nets.losses import (
    compute_accuracy,
    compute_row_dot_products,
    encode_class_targets,
    expand_binary_logits,
    softmax,
)
from common.optim.gram import (
    MAX_FULL_COLUMNS,
    approximate_hessian,
    is_hessian_due,
    make_solver,
    map_weighted_blocks,
)
from common.optim.lbfgs import LBFGS
from common.optim.optimizers import Adam
from common.optim.training import (
    History,
    Metrics,
    append_metrics,
    compute_lr_factor,
    log_training,
    make_minibatches,
)
from common.parallel.threads import choose_block_rows, limit_blas_threads, map_rows, sum_over_rows

RECIPE = Recipe("lda", 128, rotate=True, edge_dims=128)  # default preprocessing for images
TOLERANCE = 1e-6  # converged when a full step's predicted decrease is below this fraction of L
MAX_PASSES = 2000
MIN_FLOAT32_SIZE = 10_000  # minimum X.size at which float32's speed outweighs its rounding error
MAX_HESSIAN_MULTIPLICATIONS = 2e10  # above this, all outputs share one Hessian
ADAM_STEPS = 1000  # used if `epochs` is None


@dataclass(eq=False, kw_only=True)
class LinearModel(Predictor):
    takes_sparse: ClassVar[bool] = True
    is_linear: ClassVar[bool] = True

    # Setting any of batch, epochs, lr and dropout selects Adam.
    batch: Count | None = None
    epochs: Count | None = None
    lr: Positive | None = None
    dropout: Fraction | None = None
    l2: NonNegative | None = None  # None: 1 / rows, a standard normal prior on the weights
    seed: Seed = 0

    center_: np.ndarray = learned()  # subtracted from X, so that large offsets lose no precision
    weights_: np.ndarray = learned()  # (columns + 1, outputs): W, with b as its last row
    chosen_: dict[str, Any] = learned()
    converged_: bool | None = learned()  # None after Adam, which has no convergence test
    history_: History = learned()

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        X = self.training_rows(X)
        y, w = self.prepare_targets(y, sample_weight, X.shape[0])
        total_weight = as_weights(sample_weight, len(y)).sum()
        uses_float64 = self.task.is_regression or get_stored_values(X).size < MIN_FLOAT32_SIZE
        uses_adam = (self.batch, self.epochs, self.lr, self.dropout) != (None,) * 4
        self.center_ = np.zeros(X.shape[1]) if is_sparse(X) else estimate_column_centers(X)
        X = check_finite(
            center_columns(X, self.center_, np.float64 if uses_float64 else np.float32)
        )
        if self.task.is_regression:
            t = y[:, None]
        else:
            t = encode_class_targets(y, len(self.class_labels))
        t, w = t.astype(X.dtype, order="F"), (w / total_weight).astype(X.dtype)

        # Below 100 rows, the prior would dominate a classifier's likelihood, so it is weakened.
        default_l2 = 1 / (total_weight if self.task.is_regression else max(total_weight, 100))
        self.chosen_ = {"l2": float(default_l2 if self.l2 is None else self.l2)}
        W = np.zeros((X.shape[1] + 1, t.shape[1]))
        minimize = self.train_by_adam if uses_adam else self.solve_by_lbfgs
        with np.errstate(all="ignore"), limit_blas_threads():
            self.weights_ = minimize(W, X, t, w).astype(X.dtype)
        if self.converged_ is False:
            l2 = self.chosen_["l2"]
            message = f"the fit did not converge: increase `l2` (now {l2:g}) to bound the weights"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def compute_gradient(
        self, W: np.ndarray, X: Matrix, t: np.ndarray, w: np.ndarray
    ) -> tuple[Metrics, np.ndarray]:
        """Return the metrics, including the loss L, and the gradient g at W."""
        weights, l2 = W.astype(X.dtype), self.chosen_["l2"]

        def compute_block_sums(X: Matrix, t: np.ndarray, w: np.ndarray) -> tuple[Any, ...]:
            z = (weights[:-1].T @ X.T).T + weights[-1]  # X W + b, column-major for a fast softmax
            p = self.apply_inverse_link(z)
            error = w[:, None] * (p - t)
            g = np.vstack([X.T @ error, np.ones_like(w) @ error])
            L = (w * self.compute_loss(p, t)).sum(dtype=float)
            return L, g.astype(float), compute_accuracy(z, t) * len(z)

        L, g, correct_count = sum_over_rows(compute_block_sums, X, t, w)  # in blocks, on all cores
        L += l2 / 2 * np.sum(W[:-1] ** 2)
        g[:-1] += l2 * W[:-1]
        metrics = {"loss": L}
        if not self.task.is_regression:
            metrics["accuracy"] = correct_count / len(t)
        return metrics, g

    def compute_hessians(self, W: np.ndarray, X: Matrix, w: np.ndarray) -> list[np.ndarray]:
        """Return H for each output. If W is zero or the cost exceeds MAX_HESSIAN_MULTIPLICATIONS,
        return one shared H, computed from the mean of c over the outputs."""
        p = self.apply_inverse_link(X @ W[:-1].astype(X.dtype) + W[-1].astype(X.dtype))
        c = np.ones_like(p) if self.task.is_regression else p * (1 - p)
        if not W.any() or c.shape[1] * max(X.shape) * len(W) ** 2 > MAX_HESSIAN_MULTIPLICATIONS:
            c = c.mean(axis=1, keepdims=True)
        c[c < 0.05 * (w @ c) / w.sum()] = 0  # skip confidently predicted rows
        l2 = np.append(np.full(X.shape[1], self.chosen_["l2"]), 0)  # the bias is not penalised

        def compute_hessian(wc: np.ndarray) -> np.ndarray:
            if X.shape[1] > MAX_FULL_COLUMNS:
                return approximate_hessian(X, wc, l2)
            # With A = sqrt(w c) X, the sum of A' A over the blocks of rows is X' diag(w c) X.
            block_products = map_weighted_blocks(lambda A: densify(A.T @ A), X, wc)
            return sum(block_products, np.diag(l2))  # H

        return [compute_hessian(w * c_k) for c_k in c.T]

    def solve_by_lbfgs(self, W: np.ndarray, X: Matrix, t: np.ndarray, w: np.ndarray) -> np.ndarray:
        """Return the W that minimises L, by L-BFGS restarted from each recomputed H."""
        metrics, g = self.compute_gradient(W, X, t, w)
        self.history_, pass_count = {}, 1
        for step in range(MAX_PASSES):
            append_metrics(self.history_, pass_count, metrics)
            if is_hessian_due(step, *W.shape):
                H = self.compute_hessians(W, X, w)
                H_inverse = LBFGS(make_solver(H, X.dtype))
            s, L = -H_inverse.multiply(g), metrics["loss"]
            self.converged_ = bool(-np.vdot(g, s) <= TOLERANCE * L)
            if self.converged_ or pass_count >= MAX_PASSES:
                break
            while pass_count < MAX_PASSES:
                metrics, new_g = self.compute_gradient(W + s, X, t, w)
                pass_count += 1
                # The Armijo condition. L is convex, so a non-positive directional derivative at
                # W + s also proves a decrease, even if rounding hides it.
                if metrics["loss"] < L + 1e-4 * np.vdot(g, s) or np.vdot(new_g, s) <= 0:
                    H_inverse.update(s, new_g - g)
                    W, g = W + s, new_g
                    break
                s /= 2
        if self.chosen_["l2"] == 0 and metrics.get("accuracy") == 1:
            self.converged_ = False  # separable data: scaling W up always lowers L
        return W

    def train_by_adam(self, W: np.ndarray, X: Matrix, t: np.ndarray, w: np.ndarray) -> np.ndarray:
        """Return W after mini-batch Adam, with a learning rate that decays linearly to zero."""
        row_indices, rng = np.arange(len(t)), np.random.default_rng(self.seed)
        batch_size, lr = self.batch or 500, self.lr or min(0.1, 0.7 / X.shape[1] ** 0.5)
        batch_count = math.ceil(len(row_indices) / batch_size)
        step_count = (self.epochs or math.ceil(ADAM_STEPS / batch_count)) * batch_count
        optimizer = Adam(W)
        with log_training(step_count, W) as log:
            while log.step < step_count:
                for batch in make_minibatches(row_indices, batch_size, rng):
                    x = take_rows(X, batch)
                    if self.dropout:
                        values = get_stored_values(x)
                        x = with_values(x, values * sample_dropout_mask(values, self.dropout, rng))
                    metrics, g = self.compute_gradient(W, x, t[batch], w[batch] * batch_count)
                    optimizer.step(g, lr * compute_lr_factor(log.step, step_count))
                    log.record_metrics(metrics)
                log.end_epoch()
        self.chosen_ |= {"batch": batch_size, "lr": lr}
        self.history_, self.converged_ = log.history, None
        return W

    def apply_inverse_link(self, z: np.ndarray) -> np.ndarray:
        """Return the predictions p for the linear outputs z."""
        if self.task.is_regression:
            return z
        return sigmoid(z) if z.shape[1] == 1 else softmax(z)

    def compute_loss(self, p: np.ndarray, t: np.ndarray) -> np.ndarray:
        if self.task.is_regression:
            return (p - t)[:, 0] ** 2 / 2
        # With one output, |1 - t - p| is p where t = 1, and 1 - p where t = 0.
        p_label = np.abs(1 - t - p)[:, 0] if p.shape[1] == 1 else compute_row_dot_products(p, t)
        return -np.log(p_label + 1e-30)

    def compute_outputs(self, X: ArrayLike) -> np.ndarray:
        """Return z = X W + b."""
        X, W = self.new_rows(X), self.weights_[:-1]
        if is_sparse(X):
            return check_finite(X) @ W + self.biases

        def compute_block_outputs(x: np.ndarray) -> np.ndarray:
            return (
                check_finite(center_columns(x, self.center_, W.dtype.type)) @ W + self.weights_[-1]
            )

        return map_rows(compute_block_outputs, X, choose_block_rows(X))

    @property
    def biases(self) -> np.ndarray:
        """The bias b for uncentred X."""
        return self.weights_[-1] - self.center_ @ self.weights_[:-1]

    def chosen_params(self) -> dict[str, Any]:
        return self.chosen_

    def first_weights(self) -> np.ndarray:
        return self.weights_[:-1].T

    def findings(self: Any, names: Sequence[str]) -> Findings:
        solver = "Adam" if self.converged_ is None else "L-BFGS"
        return Findings(
            self.history_, None, solver, self.converged_, coefficients=np.atleast_2d(self.coef_)
        )


@dataclass(eq=False, kw_only=True)
class LogisticRegression(LinearModel, Classifier, tag="logistic_regression"):
    def class_scores(self, X: ArrayLike) -> np.ndarray:
        return expand_binary_logits(self.compute_outputs(X))

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return softmax(self.class_scores(X))

    @property
    def coef_(self) -> np.ndarray:
        """The coefficients, of shape (classes, features), or (1, features) for two classes."""
        return self.weights_[:-1].T

    @property
    def intercept_(self) -> np.ndarray:
        return self.biases


@dataclass(eq=False, kw_only=True)
class LinearRegression(LinearModel, StandardRegressor, tag="linear_regression"):
    """Ridge regression on the standardised target; scikit-learn's alpha equals l2 * rows. L is
    quadratic, so one Newton step with the exact H minimises it."""

    def predict(self, X: ArrayLike) -> np.ndarray:
        return self.inverse_transform_target(self.compute_outputs(X))

    @property
    def coef_(self) -> np.ndarray:
        return self.weights_[:-1, 0] * self.target_std_

    @property
    def intercept_(self) -> float:
        return float(self.biases[0] * self.target_std_ + self.target_mean_)


@click.command(
    cls=Command,
    epilog=format_examples(
        "logistic_regression.py --data examples/customers.csv --target left",
        "logistic_regression.py --data examples/iris.csv --target petal_width --regression",
    ),
)
@model_options(
    LogisticRegression,
    l2="L2 penalty on the weights, added to the mean loss.  [default: about 1 / rows]",
    epochs="Train by Adam, for this many epochs.  [default: use L-BFGS instead]",
    batch="Train by Adam, with this many rows in a mini-batch.  [default: 500]",
    lr="Train by Adam, with this initial learning rate.  [default: from the features]",
    dropout="Train by Adam, dropping this fraction of the inputs at each step.",
)
@regression_option
@classifier_options
def main(**options: Any) -> None:
    """Train logistic regression, score it, and predict with it."""
    run("logistic_regression", options, LogisticRegression, RECIPE, LinearRegression)


if __name__ == "__main__":
    main()
