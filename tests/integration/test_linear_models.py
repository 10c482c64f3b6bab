import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_cases import make_blobs
from scipy.special import log_softmax
from sklearn import linear_model

from common.errors import ConvergenceWarning
from common.nets.losses import encode_class_targets
from logistic_regression import LinearRegression, LogisticRegression


def compute_objective(model, X, y, class_weights):
    z = X @ model.coef_.T.astype(float) + model.intercept_
    z = np.hstack([0 * z, z]) if z.shape[1] == 1 else z
    losses = -log_softmax(z, axis=1)[np.arange(len(y)), y]
    return class_weights[y] @ losses + np.sum(model.coef_.astype(float) ** 2) / 2


def assert_optimal(X, y, class_weights):
    class_weight = dict(enumerate(class_weights))
    model = LogisticRegression(class_weight=class_weight).fit(X, y)
    reference = linear_model.LogisticRegression(
        solver="newton-cholesky", tol=1e-10, class_weight=class_weight
    ).fit(X, y)
    assert model.converged_ and model.coef_.shape == reference.coef_.shape
    assert compute_objective(model, X, y, class_weights) < compute_objective(
        reference, X, y, class_weights
    ) * (1 + 1e-4)


@pytest.mark.filterwarnings("ignore:The inner solver", "ignore:Line search", "ignore:lbfgs")
@given(seed=st.integers(0, 999), class_count=st.integers(2, 4), std=st.sampled_from([0.3, 1, 3]))
def test_solver_reaches_optimum_at_any_feature_scale(seed, class_count, std):
    rng, (X, y) = np.random.default_rng(seed), make_blobs(300, 5, class_count, std, seed)
    X[:, 4] = X[:, 0] + 0.01 * X[:, 4]
    X = (X + rng.normal(0, 30, 5)) * 10 ** rng.uniform(-2, 3, 5)
    assert_optimal(X, y, rng.uniform(0.3, 3, class_count))


def test_solver_reaches_optimum_on_unscaled_age_and_income():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(18, 80, 3000), rng.lognormal(10.5, 0.6, 3000)])
    assert_optimal(X, (X @ [0.05, 3e-5] + rng.logistic(size=3000) > 4).astype(int), np.ones(2))


@pytest.mark.parametrize(
    "constant",
    ["logistic_regression.MAX_FULL_COLUMNS", "logistic_regression.MAX_HESSIAN_MULTIPLICATIONS"],
)
def test_solver_reaches_optimum_with_approximate_hessian(monkeypatch, constant):
    monkeypatch.setattr(constant, 0)
    assert_optimal(*make_blobs(300, noise_std=2), np.ones(3))


@pytest.mark.parametrize("class_count", [2, 3])
def test_gradient_and_hessian_match_finite_differences(rng, class_count):
    X, y = make_blobs(40, class_count=class_count, noise_std=2)
    model, w = LogisticRegression(l2=0.3).fit(X, y), rng.random(40)
    t = encode_class_targets(y, class_count).astype(float)
    W = rng.normal(0, 0.2, (5, t.shape[1]))
    g, hessians = model.compute_gradient(W, X, t, w)[1], model.compute_hessians(W, X, w)
    for j, k in np.ndindex(W.shape):
        h = np.zeros_like(W)
        h[j, k] = 1e-6
        forward_result, backward_result = (
            model.compute_gradient(W + h, X, t, w),
            model.compute_gradient(W - h, X, t, w),
        )
        assert (forward_result[0]["loss"] - backward_result[0]["loss"]) / 2e-6 == pytest.approx(
            g[j, k], abs=1e-6
        )
        assert np.allclose(
            (forward_result[1] - backward_result[1])[:, k] / 2e-6, hessians[k][j], atol=1e-6
        )


def test_separable_data_without_l2_warns_of_nonconvergence():
    with pytest.warns(ConvergenceWarning):
        assert LogisticRegression(l2=0).fit(*make_blobs(noise_std=0.1)).converged_ is False


def test_cli_reports_nonconvergence(cli, pets):
    result = cli("logistic_regression", "--data pets.csv --l2 0")
    assert result.status == 0
    assert "DID NOT CONVERGE" in result.out and "note: the fit did not converge" in result.err


@pytest.mark.parametrize("option", ["--epochs 3", "--batch 9", "--lr 0.1", "--dropout 0"])
def test_report_names_solver(cli, pets, option):
    for options, solver in ("", "L-BFGS, converged"), (option, "epochs of Adam"):
        result = cli("logistic_regression", f"--data pets.csv {options}")
        assert result.status == 0 and solver in result.out


def test_coefficients_are_named_by_column_and_category(cli, tmp_path):
    rng = np.random.default_rng(0)
    x, plans = rng.normal(size=9000), rng.choice(["free", "paid"], 9000)
    y = np.where(x - 3 * (plans == "paid") + rng.logistic(size=9000) > 0, "left", "kept")
    rows = [f"{call_count:.3f},{plan},{label}" for call_count, plan, label in zip(10 * x, plans, y)]
    (tmp_path / "t.csv").write_text("\n".join(["calls,plan,y", *rows]))
    X = np.column_stack([plans == "free", plans == "paid", x])
    expected = linear_model.LogisticRegression(tol=1e-8).fit(X, y).coef_[0]
    coefficients = cli("logistic_regression", "--data t.csv --test_size 0 --json").report[
        "coefficients"
    ]
    odds_ratios = {row["feature"]: row["odds_ratio"] for row in coefficients}
    assert list(odds_ratios)[-1] == "calls" and odds_ratios["calls"] == pytest.approx(np.e, rel=0.1)
    assert odds_ratios["plan=free"] / odds_ratios["plan=paid"] == pytest.approx(
        np.exp(expected[0] - expected[1]), rel=0.01
    )
    result = cli("logistic_regression", "--data t.csv")
    assert result.status == 0 and "odds ratio for left" in result.out


@given(seed=st.integers(0, 999), shape=st.sampled_from([(200, 5), (8, 20)]))
def test_linear_regression_matches_ridge(seed, shape):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=shape) + 50) * 10 ** rng.uniform(-1, 2, shape[1])
    y = 1e4 + X[:, 0] + rng.normal(size=len(X))
    for model, alpha in (LinearRegression(), 1), (LinearRegression(l2=0.5), len(X) / 2):
        reference = linear_model.Ridge(alpha, solver="svd").fit(X, y)
        assert np.allclose(model.fit(X, y).coef_, reference.coef_, atol=1e-6)
        assert np.allclose(model.predict(X), reference.predict(X), rtol=1e-9)
        assert model.intercept_ == pytest.approx(reference.intercept_)


@pytest.mark.parametrize("script", ["logistic_regression", "svm"])
def test_cli_regression_model_saves_and_loads(cli, pets, script):
    assert (
        cli(script, "--data pets.csv --target weight --regression --save m.npz --plot p.png").status
        == 0
    )
    assert cli(script, "--load m.npz --test pets.csv --json").report["r2"] > 0.98


@pytest.mark.parametrize(
    ("script", "param_names"),
    [
        ("svm --kernel rbf --no_calibration", ["gamma", "C"]),
        ("neural_network", ["lr", "l2"]),
        ("logistic_regression", ["l2"]),
    ],
)
def test_reported_hyperparameters_reproduce_predictions(cli, pets, script, param_names):
    script, _, arguments = f"{script} --data pets.csv --predict pets.csv".partition(" ")
    reported_params = cli(script, f"{arguments} --output a.csv --json").report["params"]
    explicit_options = " ".join(f"--{name} {reported_params[name]!r}" for name in param_names)
    assert cli(script, f"{arguments} --output b.csv {explicit_options}").status == 0
    assert np.allclose(
        *(np.loadtxt(f"{stem}.csv", delimiter=",", skiprows=1, usecols=1) for stem in "ab")
    )
