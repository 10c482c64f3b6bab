"""Report warnings, and the ranking metrics of compare.py."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from common import fit
from common.data.dataset import ReadOptions
from common.data.sources import read_training
from common.data.splitting.splitter import Splitter
from common.evaluation import comparison

DAYS = pd.date_range("2023-01-02", periods=60)


def make_stores(rng, format_key):
    table = pd.MultiIndex.from_product([DAYS, range(20)]).to_frame(False, ["date", "store"])
    store_means = np.geomspace(10, 2000, 20)[table.store]
    table = table.assign(
        area=store_means.round(), y=store_means * rng.lognormal(0, 0.15, len(table))
    )
    return table.assign(store=table.store.map(format_key))


@pytest.mark.parametrize(("format_key", "time_option"), [("S{:02}".format, None), (int, "none")])
def test_series_key_is_not_flagged_as_leak(rng, format_key, time_option):
    table = make_stores(rng, format_key)
    model = fit(
        "decision_tree", table.assign(revenue=3 * table.y), regression=True, time=time_option
    )
    assert model.report["suspect_columns"] == ["revenue"]


@pytest.mark.parametrize("is_regression", [False, True])
def test_date_present_for_one_target_value_is_flagged(rng, is_regression):
    has_churned = rng.random(600) < 0.3
    dates = pd.Series(rng.choice(DAYS, 600))
    y = has_churned * 100.0 if is_regression else np.where(has_churned, "yes", "no")
    table = pd.DataFrame(
        {"joined": dates[::-1].to_numpy(), "ended": dates.where(has_churned), "y": y}
    )
    assert fit("decision_tree", table, regression=is_regression).report["suspect_columns"] == [
        "ended"
    ]


@pytest.mark.parametrize(
    ("options", "metric"), [("--regression", "rmse"), ("--no_calibration", "log_loss")]
)
def test_score_worse_than_baseline_is_reported(cli, write_table, rng, options, metric):
    x, noise = rng.normal(size=(2, 600))
    command_line = f"--data t.csv --prune 0 {options}"
    write_table(x=x, y=noise if metric == "rmse" else noise > 0)
    assert metric in cli("decision_tree", f"{command_line} --json").report["loses_to_baseline"]
    assert "loses to its baseline" in cli("decision_tree", command_line).out
    write_table(x=x, y=x if metric == "rmse" else x > 0)
    result = cli("decision_tree", command_line)
    assert result.status == 0 and "loses" not in result.out


def test_baseline_log_loss_uses_training_frequencies(cli, write_table, rng):
    write_table(x=rng.random(200), y=np.arange(200) < 50)
    write_table("new.csv", x=rng.random(100), y=np.arange(100) < 40)
    report = cli("naive_bayes", "--data t.csv --test new.csv --json").report
    assert report["baseline_log_loss"] == pytest.approx(-0.4 * np.log(0.25) - 0.6 * np.log(0.75))


@pytest.mark.parametrize("outlier_value", [300, -1e5])
def test_diverged_fold_does_not_tie_with_best(cli, write_table, rng, outlier_value):
    x = rng.normal(size=300)
    write_table(x=np.append(outlier_value, x[1:]), y=x + rng.normal(0, 0.3, 300))
    command_line = "--data t.csv --regression --models logistic_regression,decision_tree"
    (ridge_line,) = [
        line
        for line in cli("compare", command_line).out.splitlines()
        if line.startswith("logistic")
    ]
    assert "loses to the baseline" in ridge_line and "cannot be told" not in ridge_line


@pytest.mark.parametrize("time_option", ["none", "date"])
def test_large_fold_r2_uses_fold_variance(cli, write_table, rng, time_option):
    x = rng.normal(size=600)
    write_table(date=DAYS.repeat(10), x=x, y=rng.poisson(np.exp(1.5 * x)))
    command_line = (
        f"--data t.csv --regression --time {time_option} "
        "--models decision_tree --scored s.csv --json"
    )
    scores = cli("compare", command_line).report["models"][0]["scores"]
    data = read_training("t.csv", ReadOptions(time=time_option), "regress")
    scored_table = pd.read_csv("s.csv", index_col="row")
    fold_tables = [
        scored_table.loc[test_indices + 1] for _, test_indices in Splitter().make_folds(data)
    ]
    assert scores == pytest.approx(
        [metrics.r2_score(fold_table.truth, fold_table.prediction) for fold_table in fold_tables]
    )


@pytest.mark.parametrize(
    ("fold_count", "expected"), [(2, (1 + 1 / 2) / 2), (3, (1 + 1 / 2 + 1 / 3) / 3)]
)
def test_tie_test_uses_actual_time_fold_sizes(
    cli, write_table, rng, monkeypatch, fold_count, expected
):
    test_train_ratios = []
    monkeypatch.setattr(
        comparison, "is_tie", lambda *args: test_train_ratios.append(args[2]) or True
    )
    write_table(date=DAYS.repeat(2), x=rng.random(120), y=rng.normal(size=120))
    command_line = f"--data t.csv --regression --models decision_tree --cv {fold_count} --json"
    assert cli("compare", command_line).report["split"] == "time"
    assert test_train_ratios == [pytest.approx(expected)]


@pytest.mark.parametrize(
    ("script", "options"),
    [
        ("compare", "--models logistic_regression,decision_tree"),
        ("decision_tree", "--search prune=1/2"),
    ],
)
def test_log_target_is_ranked_by_rmsle(cli, write_table, rng, script, options):
    x = rng.normal(size=300)
    write_table(x=x, y=np.exp(2 + x + rng.normal(0, 0.3, 300)))
    command_line = f"--data t.csv --regression --log_target --scored s.csv --json {options}"
    report, scored_table = cli(script, command_line).report, pd.read_csv("s.csv")
    if script == "compare":
        metric = report["metric"]
        score = next(
            entry["score"] for entry in report["models"] if entry["model"] == report["used"]
        )
    else:
        metric, score = report["search"][0]["metric"], report["rmsle"]
    assert metric == "rmsle"
    assert score == pytest.approx(
        metrics.root_mean_squared_log_error(scored_table.truth, scored_table.prediction)
    )
    assert report["total_ratio"] == pytest.approx(
        scored_table.prediction.sum() / scored_table.truth.sum()
    )


@pytest.mark.parametrize(("group_count", "options"), [(1, "--test_size 0"), (2, "--test t.csv")])
def test_auto_threshold_without_inner_fold_is_input_error(
    cli, write_table, rng, group_count, options
):
    y = np.arange(60) % 2
    write_table(site=y % group_count, x=rng.random(60), y=y)
    command_line = f"--data t.csv --threshold auto --group site {options}"
    assert "--threshold auto needs" in cli("random_forest", command_line).error


@pytest.mark.parametrize("small_amount", [0.01, -0.5])
def test_amounts_among_zeros_are_not_flagged_as_outliers(cli, write_table, rng, small_amount):
    amounts = np.append(small_amount, (rng.random(299) < 0.2) * rng.uniform(100, 300, 299))
    write_table(x=rng.random(300), y=amounts)
    result = cli("decision_tree", "--data t.csv --regression")
    assert result.status == 0 and "--missing" not in result.err


def test_test_set_target_uses_training_unit(cli, write_table, rng):
    days = rng.integers(1, 9, 200)
    write_table(x=days, y=[f"{day_count} days" for day_count in days])
    write_table("hours.csv", x=days, y=[f"{24 * day_count} hours" for day_count in days])
    write_table("pounds.csv", x=days, y=[f"{day_count} lb" for day_count in days])
    command_line = "--data t.csv --regression --json --test"
    assert cli("decision_tree", f"{command_line} hours.csv").report["rmse"] < 0.01
    assert "is not a number" in cli("decision_tree", f"{command_line} pounds.csv").error
