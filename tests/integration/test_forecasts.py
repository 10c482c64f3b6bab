"""Forecasts through the scripts and `fit`: known answers, leakage-free scores and outputs."""

import io
import warnings

import numpy as np
import pandas as pd
import pytest
from series_cases import REGRESSORS, compute_rmse, format_period_names, make_panel

from common import fit, load
from common.errors import InputError

RIDGE = "logistic_regression"
DATA_OPTIONS = "--data t.csv --regression"


@pytest.fixture
def panel(rng, write_table):
    write_table(**(table := make_panel(rng)))
    return table


def read_output(result):
    assert result.status == 0, result.err
    return pd.read_csv(io.StringIO(result.out))


def fit_and_forecast(script, train_table, test_table, **options):
    horizon = test_table.iloc[:, 0].nunique()
    options = {"horizon": horizon, "test_size": 0} | options
    return fit(script, train_table, regression=True, **options).predict(test_table)


@pytest.mark.parametrize("script", REGRESSORS)
def test_every_regressor_extrapolates_a_trend(rng, script):
    steps = np.arange(144)
    y = 100 + 2 * steps + 15 * np.sin(2 * np.pi * steps / 12) + rng.normal(0, 3, 144)
    table = pd.DataFrame({"month": pd.date_range("2010", periods=144, freq="MS"), "y": y})
    # Repeating the last year has an RMSE of 38.
    assert compute_rmse(fit_and_forecast(script, table[:120], table[120:]), y[120:]) < 10


@pytest.mark.parametrize("script", [RIDGE, "neural_network"])
@pytest.mark.parametrize("store_count", [1, 20])
def test_annual_peak_is_forecast_from_under_two_years_of_history(rng, script, store_count):
    weeks = pd.date_range("2021-02-05", periods=100, freq="7D").repeat(store_count)
    factors = np.where(weeks.isocalendar().week.isin([47, 50, 51]), 1.8, 1)
    expected = np.tile(np.geomspace(2e5, 2e6, store_count), 100) * factors
    table = pd.DataFrame({"date": weeks, "store": np.tile(np.arange(store_count), 100)})
    table["y"], train_row_count = expected * rng.lognormal(0, 0.04, len(table)), 92 * store_count
    predictions = fit_and_forecast(script, table[:train_row_count], table[train_row_count:])
    assert (
        compute_rmse(np.log(predictions), np.log(expected[train_row_count:])) < 0.1
    )  # 0.36 if no peak


@pytest.mark.parametrize("script", [RIDGE, "neural_network"])
def test_lags_are_not_used_if_covariates_determine_the_target(cli, write_table, rng, script):
    x1, x2, noise = rng.normal(size=(3, 600))
    write_table(
        date=pd.date_range("2022", periods=600), a=x1, b=x2, y=50 + 10 * x1 - 5 * x2 + noise / 2
    )
    report = cli(script, f"{DATA_OPTIONS} --json").report
    assert not report["lags"] and report["rmse"] < 0.8
    assert report["lag_backtest"]["without_lags"] < report["lag_backtest"]["with_lags"]


@pytest.mark.parametrize(
    ("freq", "period_format"), [("Q", "%Y-Q%q"), ("W", "%G-W%V"), ("M", "%Y%m")]
)
def test_named_periods_are_forecast(cli, write_table, rng, freq, period_format):
    periods = format_period_names(
        pd.period_range("1990-01-01", periods=144, freq=freq), period_format
    )
    y = 100 + 2 * np.arange(144)
    write_table(period=periods[:132], y=y[:132] + rng.normal(0, 1.5, 132))
    result = cli("decision_tree", f"{DATA_OPTIONS} --horizon 12 --test_size 0")
    assert [line.split(",")[0] for line in result.out.splitlines()] == ["period", *periods[132:]]
    assert compute_rmse(read_output(result).prediction, y[132:]) < 7


def test_forecast_handles_missing_steps_and_short_intermittent_or_constant_series(rng):
    table = make_panel(rng, 84, 8)
    table.loc[table.store == "s0", "y"] = 0.0
    table.loc[table.store == "s1", "y"] = rng.poisson(0.5, 84)
    train_table, test_table = table[:-96], table[-96:]
    train_table = train_table[
        (rng.random(len(train_table)) > 0.1)
        & ((train_table.store != "s7") | (train_table.date > "2020"))
    ]
    predictions = fit_and_forecast(RIDGE, train_table, test_table, lags=True)
    assert predictions[test_table.store == "s0"] == pytest.approx(0, abs=1e-9)
    assert (
        0
        <= predictions[test_table.store == "s1"].mean()
        < train_table.y[train_table.store == "s1"].max()
    )
    is_positive = test_table.store > "s1"
    assert np.abs(np.log(predictions[is_positive] / test_table.y[is_positive])).mean() < 0.2


@pytest.mark.parametrize("script", [RIDGE, "compare --models logistic_regression,decision_tree"])
def test_forecast_is_independent_of_targets_after_its_origin(cli, write_table, panel, script):
    script, _, options = script.partition(" ")
    command_line = (
        f"{DATA_OPTIONS} {options} --horizon 6 --cv 3 --interval 0.9 --scored - --output f.csv"
    )
    original_output = read_output(cli(script, command_line))
    is_changed = panel.index >= len(panel) - 2 * 36  # after the second fold's origin
    write_table(**panel.assign(y=np.where(is_changed, -3 * panel.y, panel.y)))
    perturbed_output, columns = (
        read_output(cli(script, command_line)),
        ["prediction", "lower", "upper"],
    )
    assert original_output.row.tolist() == list(range(len(panel) - 3 * 36 + 1, len(panel) + 1))
    if script == RIDGE:
        pd.testing.assert_frame_equal(original_output[columns][:72], perturbed_output[columns][:72])
        assert (original_output.prediction[72:] != perturbed_output.prediction[72:]).all()
    else:  # the output model depends on all folds, so compare each model's first-fold score
        first_fold_scores = []
        for table in panel, panel.assign(y=np.where(is_changed, -3 * panel.y, panel.y)):
            write_table(**table)
            result = cli(
                script, f"{DATA_OPTIONS} {options} --horizon 6 --cv 3 --output f.csv --json"
            )
            first_fold_scores.append(
                {entry["model"]: entry["scores"][0] for entry in result.report["models"]}
            )
        assert first_fold_scores[0] == first_fold_scores[1]


def test_mase_and_naive_forecast_of_a_test_file_match_their_definitions(cli, write_table, panel):
    write_table(**panel[:-36])
    write_table("later.csv", **panel[-36:].iloc[:-4])  # the series have unequal row counts
    report = cli(RIDGE, f"{DATA_OPTIONS} --test later.csv --scored s.csv --json").report
    test_table = panel[-36:].iloc[:-4].assign(naive=panel.y.shift(72))
    test_table["prediction"] = pd.read_csv("s.csv").prediction.to_numpy()
    scales = panel[:-36].groupby("store").y.apply(lambda y: y.diff(12).abs().mean())
    for key, column in ("mase", "prediction"), ("naive_mase", "naive"):
        errors = (test_table.y - test_table[column]).abs().groupby(test_table.store).mean()
        assert report[key] == pytest.approx((errors / scales).mean())
    assert (report["season_length"], report["horizon"]) == (12, 6)


def test_folds_shorter_than_a_season_are_reported(cli, write_table, rng):
    write_table(**make_panel(rng, 102, 6, "W"))
    assert "52 steps, or fewer in the 3 fold(s)" in cli(RIDGE, f"{DATA_OPTIONS} --cv 5").out


@pytest.mark.parametrize("options", ["", "--no_lags"])
def test_forecast_is_identical_after_training_after_loading_and_from_the_api(cli, panel, options):
    training_output = read_output(
        cli(RIDGE, f"{DATA_OPTIONS} {options} --horizon 8 --interval 0.9 --save m.npz")
    )
    assert list(training_output) == ["store", "date", "prediction", "lower", "upper"]
    expected_dates = pd.date_range("2021-01-01", periods=8, freq="MS").astype(str).tolist()
    assert training_output.date.tolist() == expected_dates * 6
    loaded_output = read_output(cli(RIDGE, "--load m.npz --horizon 8 --interval 0.9"))
    pd.testing.assert_frame_equal(loaded_output, training_output)
    api_output = pd.DataFrame(load("m.npz").forecast(8, interval=0.9))
    pd.testing.assert_frame_equal(
        api_output.astype({"date": str}), training_output, check_dtype=False
    )


def test_blend_forecasts_and_is_saved(cli, panel):
    options = "--models logistic_regression,decision_tree --horizon 4 --interval 0.9"
    training_output = read_output(cli("compare", f"{DATA_OPTIONS} {options} --save m.npz"))
    loaded_output = read_output(cli("compare", "--load m.npz --horizon 4 --interval 0.9"))
    pd.testing.assert_frame_equal(loaded_output, training_output)
    assert (
        (training_output.lower < training_output.prediction)
        & (training_output.prediction < training_output.upper)
    ).all()


def test_covariates_without_future_values_are_excluded(cli, write_table, panel, rng):
    write_table(**panel, area=panel.store.str[1].astype(int) % 2, visits=panel.y * rng.random())
    report = cli(RIDGE, f"{DATA_OPTIONS} --horizon 6 --output f.csv --save m.npz --json").report
    assert report["left_out"] == ["visits"] and report["mase"] > 0.1
    assert load("m.npz").trained_model.schema.names == ["date", "store", "area"]
    assert cli(RIDGE, f"{DATA_OPTIONS} --save m.npz").status == 0
    assert "future values of 'visits'" in cli(RIDGE, "--load m.npz --horizon 6").error


def test_intervals_scale_with_the_series_and_widen_with_the_horizon(rng):
    table = make_panel(rng, 132, 100)
    train_table, test_table = table[:-1200], table[-1200:]
    model = fit(RIDGE, train_table, regression=True, horizon=12, test_size=0)
    lower, upper = model.predict_interval(test_table).T
    is_covered = ((lower <= test_table.y) & (test_table.y <= upper)).to_numpy().reshape(12, 100)
    for block in is_covered[:, :50], is_covered[:, 50:], is_covered[:4], is_covered[8:]:
        assert 0.77 < block.mean() < 0.99
    widths = np.log(upper / lower).reshape(12, 100).mean(axis=1)
    assert (np.diff(widths) > 0).all() and widths[-1] > 2 * widths[0]


@pytest.fixture
def model(panel):
    return fit(RIDGE, panel[:-36], regression=True, horizon=6, lags=True)


def test_prediction_does_not_depend_on_other_rows_or_their_targets(model, panel):
    single_row_predictions = [
        model.predict(panel[i : i + 1].drop(columns="y"))[0] for i in range(-36, -1, 5)
    ]
    np.testing.assert_allclose(model.predict(panel[-36:])[:-1:5], single_row_predictions, rtol=1e-6)


@pytest.mark.parametrize(
    ("date", "store", "notice", "row_index"),
    [
        ("2018-03-01", "s5", "within the history", 38 * 6 + 5),
        ("1990-01-01", "s5", "within the history", 5),
        ("2021-12-01", "s5", "more than the trained 6", -1),
        ("2020-08-01", "new", "without a history", -4),
        (None, "s3", "have no time", -3),
    ],
)
def test_row_outside_forecast_range_emits_notice_and_has_bounded_prediction(
    model, panel, date, store, notice, row_index
):
    with warnings.catch_warnings(record=True, action="always") as caught_warnings:
        prediction = model.predict([{"date": date, "store": store}])[0]
    assert any(notice in str(warning.message) for warning in caught_warnings)
    assert 1 / 5 < prediction / panel.y.iloc[row_index] < 5


def test_lag_features_are_grouped_into_one_reason(cli, write_table, panel, rng):
    promotion_flags = rng.integers(2, size=len(panel))
    table = panel.assign(promotion=promotion_flags, y=panel.y * (1 + promotion_flags))
    model = fit(RIDGE, table[:-36], regression=True, lags=True)
    reasons, effects = model.reasons(table[-36:], 3)
    assert [sorted(row) for row in reasons.tolist()] == [
        ["", "history", f"promotion={flag}"] for flag in promotion_flags[-36:]
    ]
    assert (effects[reasons == "promotion=1"] > 0).all()
    expected = model.predict(table[-36:]) - table.y[:-36].mean()
    np.testing.assert_allclose(effects.sum(axis=1), expected, atol=1e-6)


def test_model_file_reports_stored_targets(cli, panel):
    assert "recent targets of 6 series" in cli(RIDGE, f"{DATA_OPTIONS} --lags --save m.npz").err
    assert "recent targets of 6 series" in cli(RIDGE, "--load m.npz").out


def test_plot_draws_the_largest_series(run_with_plot, panel):
    panels = run_with_plot(RIDGE, f"{DATA_OPTIONS} --horizon 6 --output f.csv")
    titles = [axes.get_title("left") for axes in panels[""]]
    largest_stores = panel.groupby("store").y.mean().nlargest(4).index
    assert titles == [f"store {name}" for name in largest_stores]
    history_line, backtest_line, forecast_line = panels[""][0].lines
    forecast_table = pd.read_csv("f.csv").query("store == @largest_stores[0]")
    np.testing.assert_allclose(forecast_line.get_ydata(), forecast_table.prediction)
    assert (
        backtest_line.get_xdata()[-1] == history_line.get_xdata()[-1] and panels[""][0].collections
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--horizon 0", "horizon"),
        ("--horizon 3 --time none", "needs series"),
        ("--lags --drop store", "needs series"),
        ("--horizon 3 --json", "share stdout"),
        ("--metric mase --search l2=1/2 --time none", "needs series"),
    ],
)
def test_invalid_options_are_rejected(cli, panel, options, message):
    assert message in cli(RIDGE, f"{DATA_OPTIONS} {options}").error


def test_too_many_forecast_rows_are_rejected(rng):
    model = fit(RIDGE, make_panel(rng, 14, 101), regression=True)
    with pytest.raises(InputError, match="exceeds the limit"):
        model.forecast(100_000)
