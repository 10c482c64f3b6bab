"""Per-row reasons and permutation importances."""

import numpy as np
import pandas as pd
import pytest
from model_cases import SCRIPTS

from common import fit


@pytest.mark.parametrize("script", [*SCRIPTS, "compare"])
@pytest.mark.parametrize("column_type", ["number", "category"])
def test_causal_column_is_first_reason(rng, script, column_type):
    table = pd.DataFrame(rng.normal(size=(1000, 6)), columns=list("abcdef"))
    has_cause = table.c > 1
    table["y"] = table.a / 2 + 8 * has_cause + rng.normal(size=1000) > 3
    if column_type == "category":
        table["c"] = np.where(has_cause, "bad", rng.choice(["one", "two"], 1000))
    extra_options = {"models": "naive_bayes,random_forest", "cv": 2} if script == "compare" else {}
    model = fit(script, table[:700], **extra_options or {"test_size": 0})
    reasons, effects = model.reasons(table[700:][has_cause[700:]], 2)
    assert np.mean([text.startswith("c=") for text in reasons[:, 0]] & (effects[:, 0] > 0)) >= 0.9


def test_ridge_effect_is_coefficient_times_centered_value(cli, write_table, rng):
    X = rng.lognormal(size=(300, 3)).round(2)
    X[:, 2] = X[:, 2] > 1
    write_table(**dict(zip("abc", X.T)), y=X @ [2, -3, 1] + rng.normal(size=300))
    assert cli("logistic_regression", "--data t.csv --regression --save m.npz").status == 0
    assert (
        cli("logistic_regression", "--load m.npz --predict t.csv --reasons 9 --output o.csv").status
        == 0
    )
    output_table = pd.read_csv("o.csv")
    slopes = np.linalg.lstsq(np.column_stack([X, np.ones(300)]), output_table.prediction)[0][:3]
    expected = slopes * (X - X.mean(axis=0))
    for rank, column_indices in enumerate(np.argsort(-np.abs(expected), axis=1).T, 1):
        assert np.allclose(
            output_table[f"effect_{rank}"], expected[np.arange(300), column_indices], atol=1e-4
        )
        assert (
            output_table[f"reason_{rank}"][0]
            == f"{'abc'[column_indices[0]]}={X[0, column_indices[0]]:g}"
        )
    assert "reason_4" not in output_table


def test_step_function_at_mean_has_symmetric_effects(rng):
    table = pd.DataFrame(rng.normal(size=(600, 2)), columns=["a", "b"])
    model = fit("decision_tree", table.assign(y=10 * (table.a > 0) - 3), regression=True)
    reasons, effects = model.reasons({"a": [-1, 1], "b": [0, 0]}, 2)
    assert np.allclose(effects, [[-5, 0], [5, 0]], atol=0.1)
    assert reasons.tolist() == [["a=-1", ""], ["a=1", ""]]


def test_reasons_use_input_values_and_are_independent_of_batch(examples, tmp_path):
    table = pd.read_csv(tmp_path / "sales.csv")
    table["note"] = [f"it was {weather} on day {i}" for i, weather in enumerate(table.weather)]
    # Otherwise a missing temperature would be the mean, whose effect is zero.
    table.loc[:400:10, "sold"] += 100
    table.loc[:400:10, "temperature"] = np.nan
    model = fit("logistic_regression", table, target="sold", regression=True, lags=False)
    rows = table[-40:].assign(temperature=[np.nan, *table.temperature[-39:]])
    reasons, effects = model.reasons(rows, 4)
    row = rows.iloc[0]
    assert {f"date={row.date}", "temperature=(missing)", f"note={row.note}"} < set(reasons[0])
    single_row_reasons = model.reasons(rows[5:6], 4)
    assert (single_row_reasons[0] == reasons[5]).all() and np.allclose(
        single_row_reasons[1], effects[5], atol=1e-3
    )


def test_reasons_are_rejected_for_images(cli, rng):
    np.savez("t.npz", x=rng.random((20, 4, 4)), y=np.arange(20) % 2)
    assert "not pixels" in cli("svm", "--data t.npz --predict t.npz --reasons 2").error
    assert "needs --predict" in cli("svm", "--data t.npz --reasons 2").error


def test_importances_use_log_loss_on_redundant_columns(rng):
    y, X = rng.integers(3, size=189), rng.normal(size=(189, 500))
    X[:, 100:140] += 2 * (y[:, None] == np.arange(40) % 3)
    report = fit("random_forest", pd.DataFrame(X).add_prefix("g").assign(y=y)).report
    assert report["importance_metric"] == "log_loss"
    assert all(100 <= int(name[1:]) < 140 for name in list(report["importances"])[:10])


def test_logistic_effects_are_linear_in_log_odds_at_extreme_probabilities(rng):
    table = pd.DataFrame(rng.normal(size=(2000, 2)), columns=["a", "b"])
    y = rng.random(2000) < 1 / (1 + np.exp(2 - 3 * table.a - table.b))
    model = fit("logistic_regression", table, y, test_size=0)
    rows = pd.DataFrame({"a": [0.5, 1, 6], "b": table.b.mean()})
    p = model.predict_proba(rows[:2])[:, 1]
    slope = np.diff(np.log(p / (1 - p)))[0] / 0.5
    reasons, effects = model.reasons(rows, 1)
    assert reasons[:, 0].tolist() == ["a=0.5", "a=1", "a=6"]
    assert np.allclose(effects[:, 0], slope * (rows.a - table.a.mean()), rtol=1e-3)
