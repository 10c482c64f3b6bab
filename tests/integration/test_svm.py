import numpy as np
import pytest
from model_cases import make_blobs
from scipy.spatial.distance import cdist
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import pairwise_kernels

import svm
from common.kernels.points import Points
from svm import LSSVM, LSSVMRegressor


def solve_dense_system(X, y, X_test, kernel, C, gamma=0.2):
    """Return test scores from solving the full bordered system. `C` is a scalar or per-row."""
    kernel_params = {
        "metric": kernel,
        "filter_params": True,
        "gamma": gamma,
        "degree": 3,
        "coef0": 1,
    }
    system = np.ones((len(X) + 1, len(X) + 1))
    system[0, 0] = 0
    system[1:, 1:] = pairwise_kernels(X, **kernel_params) + np.eye(len(X)) / C
    targets = y[:, None] if y.dtype == float else 2 * np.eye(y.max() + 1)[y] - 1
    solution = np.linalg.solve(system, np.vstack([0 * targets[0], targets]))
    return pairwise_kernels(X_test, X, **kernel_params) @ solution[1:] + solution[0]


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("shape", [(90, 4), (12, 30)])
def test_small_problem_matches_dense_solution(kernel, shape):
    (X, y), X_test = make_blobs(*shape, noise_std=2), make_blobs(*shape, seed=1)[0]
    model = LSSVM(kernel=kernel, C=3, gamma=0.2, class_weight={0: 4}).fit(X, y)
    expected = solve_dense_system(X, y, X_test, kernel, 3 * np.where(y, 1, 4))
    assert np.allclose(model.decision_function(X_test), expected, atol=1e-7)


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_iterative_solver_converges_to_dense_solution(kernel):
    (X, y), X_test = make_blobs(3100, noise_std=2), make_blobs(1000, noise_std=2, seed=1)[0]
    expected = solve_dense_system(X, y, X_test, kernel, 1)
    converged_model = LSSVM(kernel=kernel, C=1, gamma=0.2, tol=0, max_sweeps=14).fit(X, y)
    assert np.allclose(converged_model.decision_function(X_test), expected, atol=5e-3)
    default_model = LSSVM(kernel=kernel, C=1, gamma=0.2).fit(X, y)
    assert np.mean(default_model.predict(X_test) == expected.argmax(axis=1)) > 0.97


def test_binary_decision_function_has_one_score_per_row():
    X, y = make_blobs(class_count=2)
    expected = solve_dense_system(X, y, X, "rbf", 1)[:, 1]
    assert np.allclose(LSSVM(C=1, gamma=0.2).fit(X, y).decision_function(X), expected)


def test_distances_are_accurate_with_large_offset():
    X = np.array([[10001, 10000], [10000, 10001]], np.float32)
    model = LSSVM(gamma=1).fit(X, [0, 1])
    points = Points.from_matrix(X, model.origin_, np.float32)
    assert -np.log(model.k(points, points)[0, 1]) == pytest.approx(2)


def test_max_samples_balances_classes():
    y = np.repeat([0, 1, 2], [200, 40, 5])
    support_vectors = LSSVM(max_samples=60).fit(np.column_stack([y, np.arange(245)]), y).support_
    assert np.bincount(support_vectors[:, 0].astype(int)).tolist() == [20] * 3


def test_training_set_too_large_for_sweeps_uses_nystroem_basis(monkeypatch):
    monkeypatch.setattr(svm, "CENTER_COUNT", 300)
    model = LSSVM().fit(*make_blobs(70_000))
    assert model.stored_row_count == 300 and model.score(*make_blobs(seed=1)) > 0.95


@pytest.mark.parametrize("group_indices", [[], [3, 7, 8]])
def test_leave_one_out_errors_match_refitting(rng, group_indices):
    X, t, C = rng.normal(size=(25, 3)), rng.normal(size=25), rng.uniform(1, 9, 25)
    H = pairwise_kernels(X, metric="rbf", gamma=0.2) + np.diag(1 / C)
    expected = []
    for test_indices in [group_indices] if group_indices else np.arange(25)[:, None]:
        train_indices = np.setdiff1d(np.arange(25), test_indices)
        expected.append(
            t[test_indices, None]
            - solve_dense_system(
                X[train_indices], t[train_indices], X[test_indices], "rbf", C[train_indices]
            )
        )
    errors = svm.compute_leave_out_errors(
        H, t[:, None], [np.array(group_indices)] if group_indices else []
    )
    errors = errors[group_indices] if group_indices else errors
    assert np.allclose(errors, np.vstack(expected))


def test_laplace_kernel_matches_formula():
    X, y = make_blobs(noise_std=2)
    model = LSSVM(kernel="laplace", gamma=0.3, C=5).fit(X, y)
    K = np.exp(-0.3 * cdist(X, X))
    f = K @ model.coefficients_ + model.bias_
    assert model.scales_ is None and np.allclose(model.decision_function(X), f, atol=1e-5)
    assert np.allclose(f + model.coefficients_ / 5, 2 * np.eye(3)[y] - 1, atol=1e-5)


def test_learned_scales_match_finite_difference_slopes(rng):
    X = rng.normal(size=(300, 3))
    y = np.sin(X[:, 0]) + X[:, 1] / 3
    model = LSSVMRegressor(kernel="laplace").fit(X, y)
    unscaled_model = LSSVMRegressor(kernel="laplace", gamma=model.gamma_, C=10).fit(X, y)
    slopes = [
        np.std(unscaled_model.predict(X + h) - unscaled_model.predict(X - h), mean=0)
        for h in np.eye(3) / 1e3
    ]
    assert np.allclose(model.scales_[:2] / model.scales_[0], slopes[:2] / slopes[0], rtol=0.02)


def test_learned_scales_suppress_irrelevant_features(rng):
    X = rng.normal(size=(2000, 20))
    y = np.sin(2 * X[:, 0]) + X[:, 1] ** 2
    scaled_model = LSSVMRegressor(kernel="laplace", C=30).fit(X[:1000], y[:1000])
    unscaled_model = LSSVMRegressor(kernel="laplace", C=30, gamma=scaled_model.gamma_).fit(
        X[:1000], y[:1000]
    )
    scaled_error, unscaled_error = (
        1 - model.score(X[1000:], y[1000:]) for model in (scaled_model, unscaled_model)
    )
    assert scaled_error < unscaled_error / 2


def test_auto_C_is_lower_for_noisy_target(cli, write_table, rng):
    x = rng.uniform(-2, 2, 400)
    write_table(x=x, clean=np.sin(3 * x), noisy=x + 10 * rng.normal(size=400))

    def fit_and_get_params(options):
        return cli("svm", f"--data t.csv --use x --regression --json {options}").report["params"]

    assert fit_and_get_params("--target clean")["C"] == 300
    assert fit_and_get_params("--target noisy")["C"] <= 3


def test_explicit_C_and_gamma_are_used(cli, write_table, rng):
    x = rng.normal(size=100)
    write_table(x=x, y=np.sin(3 * x))
    reported_params = cli("svm", "--data t.csv --regression --json --C 7 --gamma 2").report[
        "params"
    ]
    assert (reported_params["C"], reported_params["gamma"], reported_params["kernel"]) == (
        7,
        2,
        "rbf",
    )


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize(("row_count", "tolerance"), [(200, 1e-7), (2700, 0.1)])
def test_regressor_matches_dense_solution(kernel, row_count, tolerance):
    X, X_test = make_blobs(row_count)[0], make_blobs(seed=1)[0]
    y = 100 + 10 * np.sin(X[:, 0]) * X[:, 1]
    model = LSSVMRegressor(kernel=kernel, C=1, gamma=0.2, tol=1e-6).fit(X, y)
    assert np.allclose(
        model.predict(X_test), solve_dense_system(X, y, X_test, kernel, 1)[:, 0], atol=tolerance
    )


@pytest.mark.parametrize("row_count", [90, 2600])
def test_custom_kernel_can_be_registered(monkeypatch, cli, pets, row_count):
    def compute_laplacian_kernel(x, z, gamma, degree):
        return np.exp(-gamma * cdist(x.values, z.values, "cityblock"))

    options = "--data pets.csv --kernel laplacian --json"
    assert "'laplacian' is not" in cli("svm", options).error
    monkeypatch.setitem(svm.KERNELS, "laplacian", compute_laplacian_kernel)
    assert cli("svm", options).report["accuracy"] == 1
    (X, y), X_test = make_blobs(row_count, noise_std=2), make_blobs(seed=1)[0]
    model = LSSVM(kernel="laplacian", gamma=0.2, tol=1e-7).fit(X, y)
    assert np.allclose(
        model.class_scores(X_test), solve_dense_system(X, y, X_test, "laplacian", 2), atol=2e-3
    )


def test_nystroem_matches_ridge_on_scikit_learn_features(rng):
    X, w = rng.normal(size=(450, 3)), rng.uniform(0.5, 2, 450)
    y = np.sin(X).sum(axis=1) + rng.normal(0, 0.2, 450)
    model = svm.LSSVMRegressor(gamma=0.5, C=3, max_centers=40).fit(X, y, w)
    features = Nystroem(gamma=0.5, n_components=40).fit(model.support_).transform(X)
    expected = Ridge(alpha=1 / 3).fit(features, y, w).predict(features)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-6)
    assert model.stored_row_count == 40


def test_nystroem_tolerates_equal_centers(rng):
    X = rng.integers(3, size=(2000, 2)).astype(float)
    y = X[:, 0] == X[:, 1]
    assert svm.LSSVM(max_centers=500, C=300).fit(X, y).score(X, y) == 1
