"""Features derived from date columns."""

import numpy as np
import pandas as pd
import pytest
from model_cases import each_script

from common.features.dates import DATE_FIELDS


def test_date_fields_match_pandas(rng):
    seconds = rng.integers(-2e9, 4e9, 500).astype(float)
    timestamps = pd.to_datetime(seconds, unit="s")
    for name, expected in (
        ("month", timestamps.month - 1),
        ("weekday", timestamps.day_of_week),
        ("hour", timestamps.hour),
        ("day", timestamps.day),
        ("day_of_year", timestamps.day_of_year),
    ):
        assert np.array_equal(DATE_FIELDS[name].extract(seconds), expected)


@each_script
def test_date_threshold_is_learned_and_applied_in_any_format(cli, write_table, rng, script):
    days = pd.Timestamp("2019-01-01") + pd.to_timedelta(rng.integers(1500, size=2000), "D")
    is_after_threshold, noise = days > "2021-06-19", rng.normal(size=2000)
    write_table(
        joined=days[:1000].strftime("%d/%m/%Y"), x=noise[:1000], y=is_after_threshold[:1000]
    )
    assert cli(script, "--data t.csv --save m.npz").status == 0
    distinct_outputs = set()
    for date_format in "%Y-%m-%d", "%d/%m/%Y", "%d.%m.%y", "%B %d, %Y", "%Y%m%d", "%d %b %Y":
        write_table(
            "new.csv",
            joined=days[1000:].strftime(date_format),
            x=noise[1000:],
            y=is_after_threshold[1000:],
        )
        result = cli(script, "--load m.npz --predict new.csv")
        assert result.status == 0, result.err
        distinct_outputs.add(result.out)
    assert len(distinct_outputs) == 1
    assert cli(script, "--load m.npz --test new.csv --json").report["accuracy"] >= 0.98


def test_tree_rules_format_date_thresholds_as_dates(cli, write_table):
    days = pd.date_range("2021-03-01", periods=40)
    write_table(day=days, y=days > "2021-03-14")
    rules = cli("decision_tree", "--data t.csv --show --test_size 0 --json").report["rules"]
    assert rules[0] == "day <= 2021-03-14 -> False (100%)  [14 rows]"


@pytest.mark.parametrize("script", ["logistic_regression", "random_forest"])
def test_day_of_month_and_seasonal_effects_are_forecast(cli, write_table, rng, script):
    days = pd.date_range("2015-01-01", periods=2000)
    seasonal_component = 10 * np.sin(2 * np.pi * days.day_of_year / 365)
    write_table(
        date=days, y=seasonal_component + 30 * days.day.isin([1, 15]) + rng.normal(size=2000)
    )
    assert cli(script, "--data t.csv --regression --json").report["r2"] > 0.9
