"""A least-squares support vector machine, for classification and regression.

It is ridge regression in the feature space of a kernel k: it minimises the squared norm of the
weights plus C times the squared errors. The targets t are +1 for a class and -1 for the others, or
the standardised regression target. The loss is never evaluated, since its minimum is at

    f(x) = sum a_i k(x_i, x) + b

and setting the Lagrangian's derivatives to zero leaves a linear system for each class:

    H a + b = t,    sum a = 0,    where H = K + I / C

The standard SVM's hinge loss makes most a_i zero. Here a_i is C times row i's error, so every row
is a support vector. A row's sample weight multiplies its C. The defaults are the rbf kernel, C = 2
and a gamma chosen from the variance. Images are first converted to features: MNIST's edges are
projected by RECIPE, and other images keep all their learned-filter features, with C = 10.

Above 2,500 rows, a direct solve is too slow. Block Gauss-Seidel takes one block B of rows at a
time, holds the other a fixed, and solves a system of the same form for the update d to a_B:

    H_BB d + b = t_B - K_B a - a_B / C,    sum d = 0

Above 10,000 rows with laplace, or 60,000 otherwise, the sweeps are too slow as well. Then f uses
only 2,000 random rows z as centres, the Nystroem basis, but the loss still has every row's error.
With m the mean of k(x, z) over sampled x, and F = [k(x, z) - m, 1], the gradient is zero where

    (F' C F + K_z) [a; c] = F' C t      for K_z = k(z, z), padded with zeros; then b = c - m a

With the linear kernel and few features, it solves for the weights W. For A = [centred X, 1],

    (A' C A + I) W = A' C t             where I has a zero for the bias, the last row of W

On a dense table, the default is the Laplace kernel exp(-gamma |x - z|), and the feature scales and
C are learned from a sample. Preprocessing adds a piecewise-linear encoding of the numeric features
(common/features/piecewise.py).

Uninformative features add noise to the distance |x - z|. So f is fitted once, and each feature is
scaled in proportion to the root mean square of the partial derivative of f with respect to it:

    df/dx = -gamma sum a_i k(x_i, x) (x - x_i) / |x - x_i|

C is chosen by the leave-one-out error e. The solution is linear in the targets: a = P t, where P is
kept in the factored form P = R' R. Leaving row i out is equivalent to replacing t_i by its
prediction, which makes a_i zero. So, with no refit,

    e_i = a_i / P_ii                    or P_VV^-1 a_V, for a set V of rows left out together

    python svm.py --kernel rbf --C 0.1
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

import click
import numpy as np
from numpy.typing import ArrayLike

from common.arrays.sparse import DENSE_PRODUCT_DENSITY, Matrix, compute_density, densify, is_sparse
from common.cli.command import Command, format_examples, model_options
from common.cli.options import classifier_options, regression_option
from common.cli.runner import run
from common.console import emit_notice, show_progress
from common.data.splitting.splitter import (
    Split,
    sample_stratified,
    select_left_out_sets,
    select_support_rows,
)
from common.features.pipeline import Recipe
from common.features.standardize import compute_column_statistics
from common.kernels.estimator import (
    OUT_OF_RANGE_MESSAGE,
    KernelEstimator,
    check_outputs,
    choose_gamma,
)
from common.kernels.points import Points, make_kernel_multiplier, multiply_kernel, raise_to_power
from common.kernels.scales import apply_scales, normalize_scales
from common.kernels.sweeps import compute_discrepancy, iter_passes, sample_check_rows
from common.models.estimator import Classifier, StandardRegressor
from common.models.findings import OutOfFoldPredictions
from common.models.inputs import check_finite
from common.models.params import Count, Fraction, KeyOf, Positive, Range, Seed
from common.optim import cholesky
from common.optim.cholesky import add_to_diagonal
from common.parallel.threads import sum_over_slices

RECIPE = Recipe("lda", 50, edge_dims=80)  # default preprocessing for images
MAX_DIRECT_SIZE = 2500  # the largest system that is solved directly
MAX_SWEEP_ROWS, MAX_LAPLACE_ROWS = 60_000, 10_000  # laplace needs more sweeps
CENTER_COUNT = 2000  # the default size of the Nystroem basis
BLOCK_ROWS = 2000  # rows of F that are stored at once
TUNING_ROWS = 1200  # the sample size for learning the scales and C
GRADIENT_ROWS = 500  # the maximum number of rows at which df/dx is evaluated
C_GRID = (0.5, 3.0, 30.0, 300.0)
Solution = tuple[Matrix, np.ndarray, np.ndarray]  # the support vectors, a and b


def rbf(x: Points, z: Points, gamma: float, degree: int) -> np.ndarray:
    return np.exp(x.compute_squared_distances(z, factor=-gamma))


def laplace(x: Points, z: Points, gamma: float, degree: int) -> np.ndarray:
    return np.exp(-gamma * x.compute_distances(z))


def poly(x: Points, z: Points, gamma: float, degree: int) -> np.ndarray:
    return raise_to_power(gamma * x.dot(z) + 1, degree)


def linear(x: Points, z: Points, gamma: float, degree: int) -> np.ndarray:
    return x.dot(z)


# To add a kernel, define it with this signature and list it here. `x.values` is the matrix of rows.
KERNELS: dict[str, Callable[[Points, Points, float, int], np.ndarray]] = {
    "rbf": rbf,
    "laplace": laplace,
    "linear": linear,
    "poly": poly,
}


@dataclass(eq=False, kw_only=True)
class KernelMachine(KernelEstimator):
    kernel: Annotated[str, KeyOf(KERNELS)] = "rbf"
    C: Positive | Literal["auto"] = 2.0
    gamma: Positive | None = None  # None: see `choose_gamma`; laplace then learns feature scales
    degree: Annotated[int, Range(1, 10)] = 3
    tol: Fraction = 0.01
    max_sweeps: Count = 30
    max_centers: Annotated[int, Range(1, 10_000)] | None = None
    max_samples: Count | None = None
    seed: Seed = 0

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        split: Split | None = None,
        groups: np.ndarray | None = None,
    ) -> Self:
        """Fit the model. With C="auto", C is chosen on the validation rows of `split`, or else by
        leave-one-out, where rows with equal `groups`, such as duplicates, are left out together."""
        X = check_finite(self.training_rows(X))
        y, w = self.prepare_targets(y, sample_weight, X.shape[0])
        strata = self.task.get_strata(y)
        indices, w = select_support_rows(strata, w, self.max_samples, self.seed)
        X = densify(X[indices]) if compute_density(X) > DENSE_PRODUCT_DENSITY else X[indices]
        t = self.make_target_matrix(y[indices])
        self.origin_, variance, _ = compute_column_statistics(X, weights=w)
        self.gamma_ = self.gamma or choose_gamma(self.kernel, w.sum(), variance.sum())
        sample = sample_stratified(self.task.get_strata(y[indices]), len(t), TUNING_ROWS, self.seed)

        with cholesky.handle_singular_matrix(OUT_OF_RANGE_MESSAGE):
            self.scales_, self.C_, e = None, self.C, t[:0]
            if self.learns_scales and not is_sparse(X):
                gradient_rms = self.compute_gradient_rms(X[sample], t[sample], w[sample])
                self.scales_ = normalize_scales(gradient_rms, variance)
                X = apply_scales(X, self.scales_)
                self.origin_ = apply_scales(self.origin_, self.scales_)
            if self.C == "auto":
                val_indices, left_out_sets = select_left_out_sets(indices[sample], split, groups)
                self.C_, e = self.choose_C(
                    X[sample], t[sample], w[sample], val_indices, left_out_sets
                )
            solve = self.choose_solver(*X.shape)
            self.support_, self.coefficients_, b = solve(X, t, self.C_ * w)
        self.bias_ = check_outputs(b)

        # A subsample's errors overestimate the full model's. They suffice for calibration, but
        # regression intervals need the errors of all rows.
        required_count = len(y) if self.task.is_regression else len(sample)
        if len(e) == required_count and not self.max_samples:
            predictions = self.convert_outputs(t[sample] - e)
            self.held_out_ = OutOfFoldPredictions(indices[sample], predictions)
        return self

    def compute_outputs(self, X: ArrayLike) -> np.ndarray:
        """Return f(x) = sum a_i k(x_i, x) + b for each row x of X."""
        x, x_i = self.make_prediction_points(X)
        a, b = self.coefficients_, self.bias_
        return check_outputs(multiply_kernel(self.k, x, x_i, a) + b)

    def k(self, x: Points, z: Points) -> np.ndarray:
        K = KERNELS[self.kernel](x, z, self.gamma_, self.degree)
        return K.astype(x.values.dtype, copy=False)

    def choose_solver(self, row_count: int, feature_count: int) -> Callable[..., Solution]:
        if self.kernel == "linear" and feature_count < min(row_count, MAX_DIRECT_SIZE):
            return self.solve_primal
        max_rows = MAX_LAPLACE_ROWS if self.kernel == "laplace" else MAX_SWEEP_ROWS
        return (
            self.solve_nystroem if row_count > (self.max_centers or max_rows) else self.solve_dual
        )

    def solve_dual(self, X: Matrix, t: np.ndarray, C: np.ndarray) -> Solution:
        """Solve H a + b = t with sum a = 0. `C` has one value per row."""
        x = self.make_points(X, 1 / C)
        if len(x) <= MAX_DIRECT_SIZE:
            H = add_to_diagonal(self.k(x, x), 1 / C)
            a, b = solve_bordered(H, t)
            return x.values, a.astype(x.values.dtype), b

        rng = np.random.default_rng(self.seed)
        order = rng.permutation(len(x))
        x, t, C, a = x[order], t[order], C[order], np.zeros(t.shape, x.values.dtype)
        multiply_K = make_kernel_multiplier(self.k, x, use_cache=self.kernel == "laplace")
        with show_progress(None, "block") as advance:
            for blocks in iter_passes(a, self.max_sweeps, rng):
                for B in blocks:
                    residual = t[B] - multiply_K(B, a) - a[B] / C[B, None]
                    H_BB = add_to_diagonal(self.k(x[B], x[B]), 1 / C[B])
                    d, b = solve_bordered(H_BB, residual)
                    a[B] += d
                    advance()
                # At the solution, f = t - a / C. Test this on a sample of rows i.
                i = sample_check_rows(t.argmax(axis=1), rng)
                f = multiply_K(i, a) + b
                if compute_discrepancy(f, t[i] - a[i] / C[i, None], 1 / C) < self.tol:
                    break
            else:
                emit_notice(
                    f"the SVM had not converged in {self.max_sweeps} sweeps: increase `max_sweeps`"
                )
        return x.values, a, b

    def solve_nystroem(self, X: Matrix, t: np.ndarray, C: np.ndarray) -> Solution:
        """Solve for the a and b of f(x) = sum a_j k(z_j, x) + b, with a sample z of the rows."""
        x, strata = self.make_points(X, 1 / C), t.argmax(axis=1)
        z = x[sample_stratified(strata, len(x), self.max_centers or CENTER_COUNT, self.seed)]
        m = self.k(x[:: len(x) // BLOCK_ROWS + 1], z).mean(axis=0)  # centres F, for precision

        def compute_products(B: slice) -> tuple[np.ndarray, np.ndarray]:
            root_C = np.sqrt(C[B, None]).astype(m.dtype)
            root_CF = np.hstack([root_C * (self.k(x[B], z) - m), root_C])  # sqrt(C) F
            return root_CF.T @ root_CF, root_CF.T @ (root_C * t[B].astype(m.dtype))

        FCF, FCt = sum_over_slices(compute_products, len(x), BLOCK_ROWS)
        K_z = np.pad(self.k(z, z), (0, 1))
        solution = cholesky.solve_semidefinite(FCF + K_z, FCt, np.finfo(m.dtype).eps)
        a, c = solution[:-1], solution[-1]
        return z.values, a.astype(m.dtype), c - m @ a

    def solve_primal(self, X: Matrix, t: np.ndarray, C: np.ndarray) -> Solution:
        """Solve for the linear kernel's f = x W + b, a system with one row per feature. Each
        output's W is stored as its only support vector, with a = 1."""
        A = np.column_stack([densify(X) - self.origin_, np.ones(len(t))])
        identity = np.diag(np.append(np.ones(X.shape[1]), 0))
        CA = C[:, None] * A
        W = np.linalg.solve(CA.T @ A + identity, CA.T @ t)
        W, b = W[:-1], W[-1]
        return W.T, np.eye(W.shape[1]), b - self.origin_ @ W

    def compute_gradient_rms(self, X: np.ndarray, t: np.ndarray, w: np.ndarray) -> np.ndarray:
        """Return the root mean square of df/dx for each feature, from a trial fit at C = 10."""
        x_i = self.make_points(X, 1 / w)
        H = add_to_diagonal(self.k(x_i, x_i), 1 / (10 * w))
        coefficients, _ = solve_bordered(H, t)
        sample_slice = slice(None, None, len(x_i) // GRADIENT_ROWS + 1)
        x = x_i[sample_slice]  # the points at which df/dx is evaluated
        r = self.k(x, x_i) / x.compute_distances(x_i)  # a distance is never exactly 0
        mean_squares = np.zeros(X.shape[1])
        for a in coefficients.T.astype(r.dtype):  # for each output
            # With r = k / distance, sum a_i r_i (x - x_i) = x sum a_i r_i - sum a_i r_i x_i.
            df_dx = -self.gamma_ * (x.centered * (r @ a)[:, None] - (r * a) @ x_i.centered)
            mean_squares += np.average(df_dx**2, axis=0, weights=w[sample_slice])
        return np.sqrt(mean_squares)

    def choose_C(
        self,
        X: Matrix,
        t: np.ndarray,
        w: np.ndarray,
        val_indices: np.ndarray,
        left_out_sets: list[np.ndarray],
    ) -> tuple[float, np.ndarray]:
        """Return the C with the lowest left-out error on `val_indices`, and those errors e."""
        x = self.make_points(X, 1 / (max(C_GRID) * w))
        K, e = self.k(x, x), {}
        for C in C_GRID:
            H = add_to_diagonal(K.copy(), 1 / (C * w))
            e[C] = compute_leave_out_errors(H, t, left_out_sets)[val_indices]
        best_C = min(C_GRID, key=lambda C: np.sum(w[val_indices] @ e[C] ** 2))
        return best_C, e[best_C]

    @property
    def learns_scales(self) -> bool:
        return self.kernel == "laplace" and not self.gamma

    @property
    def stored_row_count(self) -> int:
        is_primal = self.kernel == "linear" and len(self.coefficients_) == len(self.bias_)
        return 0 if is_primal else len(self.coefficients_)

    def table_defaults(self, explicit_names: Collection[str]) -> dict[str, Any]:
        return {"C": "auto", "tol": 0.002} | (
            {} if "gamma" in explicit_names else {"kernel": "laplace"}
        )

    def get_patch_defaults(self, explicit_names: Collection[str]) -> dict[str, Any]:
        return {"C": 10.0, "tol": 0.004} | ({} if "dims" in explicit_names else {"reduce": "none"})

    def get_inactive_params(self) -> dict[str, str]:
        inactive_params = {}
        if self.kernel in ("rbf", "laplace", "linear"):
            inactive_params["degree"] = "`kernel='poly'`"
        if self.kernel == "linear":
            inactive_params["gamma"] = "another `kernel`"
        return inactive_params


@dataclass(eq=False, kw_only=True)
class LSSVM(KernelMachine, Classifier, tag="svm"):
    gives_probabilities: ClassVar[bool] = False
    needs_calibration: ClassVar[bool] = True

    def make_target_matrix(self, y: np.ndarray) -> np.ndarray:
        return np.where(y[:, None] == np.arange(len(self.classes_)), 1.0, -1.0)

    def convert_outputs(self, f: np.ndarray) -> np.ndarray:
        return (f + 1) / 2

    def class_scores(self, X: ArrayLike) -> np.ndarray:
        return self.compute_outputs(X)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return f for each class; for two classes, only that of the second class."""
        scores = self.class_scores(X)
        return (scores[:, 1] - scores[:, 0]) / 2 if len(self.classes_) == 2 else scores


@dataclass(eq=False, kw_only=True)
class LSSVMRegressor(KernelMachine, StandardRegressor, tag="svm_regressor"):
    def make_target_matrix(self, y: np.ndarray) -> np.ndarray:
        return y[:, None]

    def convert_outputs(self, f: np.ndarray) -> np.ndarray:
        return self.inverse_transform_target(f)[:, None]

    def predict(self, X: ArrayLike) -> np.ndarray:
        return self.inverse_transform_target(self.compute_outputs(X))


def solve_bordered(H: np.ndarray, r: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Solve H d + b = r with sum d = 0. Since d = H^-1 r - b H^-1 1, the sum determines b."""
    solution = cholesky.solve_positive_definite(H, np.column_stack([r, np.ones(len(r))]))
    H_inv_r, H_inv_ones = solution[:, :-1], solution[:, -1:]
    b = H_inv_r.sum(axis=0) / H_inv_ones.sum()
    return H_inv_r - H_inv_ones * b, b


def compute_leave_out_errors(
    H: np.ndarray, t: np.ndarray, left_out_sets: list[np.ndarray]
) -> np.ndarray:
    """Return each row's error when it is left out: alone, or with its set V in `left_out_sets`."""
    R = cholesky.compute_inverse_root(H)  # H^-1 = R' R
    u = R.sum(axis=1)
    R -= np.outer(u, u @ R / (u @ u))  # projecting out u = R 1 enforces sum a = 0. Now P = R' R
    a = R.T @ (R @ t.astype(R.dtype))  # P t
    P_ii = np.einsum("ki,ki->i", R, R)
    e = a / P_ii[:, None]
    for V in left_out_sets:
        R_V = R[:, V]
        P_VV = R_V.T @ R_V
        e[V] = np.linalg.solve(P_VV, a[V])
    return e


@click.command(
    cls=Command,
    epilog=format_examples(
        "svm.py --kernel rbf --C 0.1",
        "svm.py --data examples/circles.csv --search gamma=0.1/1/10 --plot svm.png",
    ),
)
@model_options(
    LSSVM,
    kernel="The kernel function.  [default: laplace on a table, else rbf]",
    C="Weight of the squared errors; lower is smoother.  [default: auto on a table, 10 with "
    "--patches, else 2]",
    gamma="Scale of the kernel; higher is narrower.  [default: from the data]",
    degree="The degree of the poly kernel.",
    tol="Tolerance of the sweeps.  [default: 0.002 on a table, 0.004 with patches, else 0.01]",
    max_sweeps="Maximum number of Gauss-Seidel sweeps over the rows.",
    max_centers="Size of the Nystroem basis.  [default: 2,000 if the rows are too many to solve]",
    max_samples="Train on N class-balanced rows.  [default: all rows]",
)
@regression_option
@classifier_options
def main(**options: Any) -> None:
    """Train a least-squares SVM, score it, and predict with it."""
    run("svm", options, LSSVM, RECIPE, LSSVMRegressor)


if __name__ == "__main__":
    main()
