"""`costs`: the threshold, its scores, and storing it in a saved model."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_score, recall_score

from common import fit, load
from common.errors import InputError


def make_known_probabilities(rng, row_count):
    table = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=list("abc"))
    p = 1 / (1 + np.exp(1.5 - 1.2 * table.a - 0.6 * table.b))
    return table, rng.random(row_count) < p, p


@pytest.mark.parametrize(
    ("script", "options"),
    [
        ("logistic_regression", {}),
        ("logistic_regression", {"class_weight": "balanced"}),
        ("naive_bayes", {}),
        ("neural_network", {}),
    ],
)
@pytest.mark.parametrize("costs", [(1, 5), (3, 2)])
def test_cost_is_within_three_percent_of_the_optimum(rng, script, options, costs):
    X, y, _ = make_known_probabilities(rng, 6000)
    X_test, _, p = make_known_probabilities(rng, 20_000)
    is_predicted_positive = fit(script, X, y, costs=costs, test_size=0, **options).predict(X_test)
    false_positive_costs, false_negative_costs = costs[0] * (1 - p), costs[1] * p
    mean_cost = np.where(is_predicted_positive, false_positive_costs, false_negative_costs).mean()
    assert mean_cost < 1.03 * np.minimum(false_positive_costs, false_negative_costs).mean()


@pytest.mark.parametrize("script", ["svm", "compare --models naive_bayes,decision_tree"])
def test_reported_costs_and_table_match_the_scored_rows(cli, examples, script):
    script, _, options = script.partition(" ")
    options += " --data customers.csv --target left --costs 2,7 --cv 2 --scored s.csv --json"
    report, scored_table = cli(script, options).report, pd.read_csv("s.csv")
    is_positive, is_predicted_positive = (
        scored_table.truth == "yes",
        scored_table.prediction == "yes",
    )
    assert report["threshold"] == pytest.approx(2 / 9)
    costs = 2 * (is_predicted_positive & ~is_positive) + 7 * (~is_predicted_positive & is_positive)
    assert report["expected_cost"] == pytest.approx(costs.mean())
    assert report["cost_flagging_all"] == pytest.approx(2 * (~is_positive).mean())
    assert report["cost_flagging_none"] == pytest.approx(7 * is_positive.mean())
    assert len(report["threshold_table"]) > 2
    for row in report["threshold_table"]:
        is_predicted_positive = scored_table.p_yes >= row["threshold"]
        assert row["flagged_rows"] == is_predicted_positive.sum()
        assert row["recall"] == pytest.approx(recall_score(is_positive, is_predicted_positive))
        if is_predicted_positive.any():
            assert row["precision"] == pytest.approx(
                precision_score(is_positive, is_predicted_positive)
            )
            assert row["lift"] == pytest.approx(row["precision"] / is_positive.mean())


def test_costs_are_weighted_by_the_row_weights(rng):
    X, y, _ = make_known_probabilities(rng, 500)
    w = rng.integers(1, 5, 500)
    model = fit("logistic_regression", X.assign(w=w), y, weight="w", costs=(1, 4), cv=2)
    y_true, is_predicted_positive = model.scored.truth, model.scored.prediction
    costs = (is_predicted_positive & ~y_true) + 4 * (~is_predicted_positive & y_true)
    assert model.report["expected_cost"] == pytest.approx(np.average(costs, weights=w))


@pytest.mark.parametrize(("option", "threshold"), [("--costs 1,4", 0.2), ("--threshold 0.3", 0.3)])
def test_loaded_model_saves_a_new_threshold(cli, examples, option, threshold):
    assert cli("naive_bayes", "--data customers.csv --target left --save a.npz").status == 0
    assert cli("compare", f"--load a.npz {option} --save b.npz").status == 0
    p = load("a.npz").predict_proba("customers.csv")
    assert np.array_equal(load("b.npz").predict_proba("customers.csv"), p)
    assert np.array_equal(load("b.npz").predict("customers.csv") == "yes", p[:, 1] >= threshold)
    assert "accuracy" not in cli("naive_bayes", "--load b.npz --json").report["when_trained"]
    report = cli("naive_bayes", "--load b.npz --test customers.csv --json").report
    assert ("expected_cost" in report) == ("costs" in option)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *((f"--costs {costs}", "not a") for costs in ("0,1", "1,-2", "1,inf", "nan,1", "a,b")),
        *((f"--costs {costs}", "two numbers") for costs in ("1", "1,2,3")),
        ("--costs 1,2 --threshold 0.5", "omit one"),
        ("--costs 1,2 --no_calibration", "calibrated"),
        ("--costs 1,2 --regression", "only to classification"),
        ("--costs 1,2", "two classes"),
    ],
)
def test_invalid_costs_are_rejected(cli, pets, options, message):
    assert message in cli("decision_tree", f"--data pets.csv {options}").error


def test_saving_a_loaded_model_requires_a_change(cli, pets):
    assert cli("naive_bayes", "--data pets.csv --save a.npz").status == 0
    assert "--threshold or --costs" in cli("naive_bayes", "--load a.npz --save b.npz").error


def test_costs_are_rejected_for_an_uncalibrated_model(rng):
    X, y, _ = make_known_probabilities(rng, 100)
    with pytest.raises(InputError, match="calibrated"):
        fit("naive_bayes", X, y, calibration=False).with_threshold(costs=(1, 2))
