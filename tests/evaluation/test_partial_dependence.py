"""The partial dependence that `explain` reports and plots."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from common import fit


def test_ridge_partial_dependence_is_linear(rng):
    X = pd.DataFrame(rng.normal(size=(300, 3)) * [1, 100, 0.01], columns=list("abc"))
    y = X @ [2, -0.03, 100] + rng.normal(size=300)
    model = fit("logistic_regression", X, y, regression=True, explain=True)
    linear_fit = LinearRegression().fit(X, model.predict(X))
    curves = model.report["partial_dependence"]
    for name, slope in zip("abc", linear_fit.coef_):
        expected = model.predict(X).mean() + slope * (curves[name]["values"] - X[name].mean())
        assert np.allclose(curves[name]["mean_prediction"], expected, atol=1e-3)


@pytest.mark.parametrize("script", ["neural_network", "random_forest", "svm", "compare"])
def test_quadratic_effect_is_recovered(rng, script):
    X = pd.DataFrame(rng.uniform(-1, 1, (1500, 4)), columns=list("abcd"))
    y = 4 * X.a**2 + X.b + rng.normal(0, 0.3, 1500)
    options = {"models": "logistic_regression,random_forest"} if script == "compare" else {}
    model = fit(script, X.assign(a=50 + 30 * X.a), y, regression=True, explain=True, **options)
    curve = model.report["partial_dependence"]["a"]
    expected = 4 * ((np.array(curve["values"]) - 50) / 30) ** 2
    assert np.ptp(curve["mean_prediction"] - expected) < 0.2 * np.ptp(expected)


def test_curves_use_categories_units_and_dates(rng):
    plans, weights = rng.choice(["basic", "plus", "pro"], 600), rng.integers(50, 90, 600)
    day_offsets = rng.integers(300, size=600)
    X = pd.DataFrame({"plan": plans, "weight": [f"{weight} kg" for weight in weights]})
    X["day"] = np.datetime64("2021-01-01") + day_offsets
    y = 9 * (plans == "plus") + 4 * (plans == "basic") + weights / 4 + day_offsets / 30
    model = fit("logistic_regression", X, y, regression=True, explain=True, time="none")
    curves = model.report["partial_dependence"]
    assert curves["plan"]["values"] == ["plus", "basic", "pro"]
    assert np.allclose(np.diff(curves["plan"]["mean_prediction"]), [-5, -4], atol=0.3)
    assert all(value.startswith("2021-") for value in curves["day"]["values"])
    assert f"{curves['weight']['values'][0]} kg: " in repr(model)


def test_multiclass_curves_equal_mean_probabilities(examples, tmp_path):
    table = pd.read_csv(tmp_path / "iris.csv")
    model = fit("naive_bayes", table, target="species", explain=True)
    name, curve = next(iter(model.report["partial_dependence"].items()))
    expected = [
        model.predict_proba(table.assign(**{name: value})).mean(0) for value in curve["values"]
    ]
    assert np.allclose(
        np.transpose([curve["by_class"][label] for label in model.classes_]), expected
    )


def test_curve_of_mostly_zero_column_covers_nonzero_values(rng):
    x = np.where(rng.random(3000) < 0.97, 0, rng.uniform(1, 9, 3000))
    X = pd.DataFrame({"x": x, "noise": rng.normal(size=3000)})
    report = fit("logistic_regression", X, x, regression=True, explain=True).report
    values = report["partial_dependence"]["x"]["values"]
    assert values[0] == 0 and len(values) > 10


@pytest.mark.parametrize("script", ["logistic_regression", "compare"])
def test_plot_draws_the_reported_curves(run_with_plot, examples, script):
    options = "--models naive_bayes,decision_tree" if script == "compare" else ""
    panels = run_with_plot(script, f"--data customers.csv --target left --explain {options}")
    curves = run_with_plot.report["partial_dependence"]
    lines_by_column = {axes.get_xlabel(): axes.lines for axes in panels["Partial dependence"]}
    assert curves
    for name, curve in curves.items():
        assert np.allclose(lines_by_column[name][0].get_ydata(), curve["mean_prediction"])


def test_forecast_has_no_curve_for_the_time_column(cli, examples):
    arguments = "--data sales.csv --target sold --regression --lags --explain --json"
    curves = cli("logistic_regression", arguments).report["partial_dependence"]
    assert curves and "date" not in curves


def test_values_beyond_int64_are_reported_exactly(rng):
    x = rng.choice([-2e20, 1e20, 3e20], 100)
    model = fit("decision_tree", {"x": x}, x > 0, explain=True)
    assert "-9223372036854775808" not in str(model.report["partial_dependence"])
    assert "3e+20" in str(model.report["partial_dependence"])
