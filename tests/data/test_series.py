"""Period parsing, time columns, `TimeGrid`, and time series detection."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from series_cases import format_period_names, make_panel

from common.data.series.future import decode_index_columns, make_future_rows
from common.data.series.grid import TimeGrid
from common.data.series.history import History
from common.data.series.time_columns import TimeColumns


def convert_to_seconds(dates):
    return np.asarray(dates, "M8[s]").astype(float)


@pytest.fixture
def read_series(read_table):
    return lambda frame, **options: read_table(frame.to_csv(index=False), "regress", **options)


@pytest.mark.parametrize(
    ("freq", "period_format", "season_length"),
    [
        ("Q", "%Y-Q%q", 4),
        ("Q", "Q%q %Y", 4),
        ("Q", "%qQ%Y", 4),
        ("M", "%Y%m", 12),
        ("M", "%Y-%m", 12),
        ("M", "%YM%m", 12),
        ("M", "%m/%Y", 12),
        ("W", "%G-W%V", 52),
    ],
)
def test_period_names_are_parsed_and_extrapolated(
    read_series, rng, freq, period_format, season_length
):
    periods = pd.period_range("2019-01-07", periods=110, freq=freq)
    names = format_period_names(periods, period_format)
    data = read_series(pd.DataFrame({"period": names[:100], "y": rng.normal(size=100)}))
    np.testing.assert_array_equal(data.times, convert_to_seconds(periods.start_time[:100]))
    assert History.fit(data).season_length == season_length
    assert decode_index_columns(make_future_rows(data.schema, 10))["period"].tolist() == names[100:]


def test_six_digit_prices_are_not_parsed_as_months(read_series, rng):
    prices = 100 * rng.integers(1900, 2099, 40) + rng.integers(1, 13, 40)
    data = read_series(pd.DataFrame({"price": prices, "y": rng.normal(size=40)}))
    np.testing.assert_array_equal(data.X[:, 0], prices)


@given(st.dates(pd.Timestamp("1900-01-01").date(), pd.Timestamp("2200-01-01").date()))
def test_calendar_fields_match_the_standard_library(date):
    for fields, values, expected in [
        (["year", "month", "day"], date.timetuple()[:3], date),
        (["year", "week"], date.isocalendar()[:2], date - pd.Timedelta(days=date.weekday())),
    ]:
        time_columns = TimeColumns(fields, fields, [None] * len(fields))
        columns = {name: np.array([value]) for name, value in zip(fields, values)}
        times = time_columns.combine_fields(columns)
        assert times == convert_to_seconds([expected])
        assert time_columns.split(times) == columns


@pytest.mark.parametrize(
    ("freq", "season_lengths"),
    [
        ("ME", [12]),
        ("QS", [4]),
        ("YE", []),
        ("W-FRI", [52]),
        ("28D", [13]),
        ("D", [7]),
        ("B", [5]),
        ("h", [24, 168]),
        ("bh", [8, 40]),
    ],
)
def test_time_grid_extrapolation_matches_pandas(rng, freq, season_lengths):
    step_count = 2000 if freq[-1] == "h" else 150
    times = convert_to_seconds(pd.date_range("1990-01-01", periods=step_count + 30, freq=freq))
    observed_times = np.delete(
        times[:step_count], rng.choice(step_count - 1, step_count // 20, replace=False)
    )
    grid = TimeGrid.fit(observed_times, np.zeros(len(observed_times)), is_calendar=True)
    steps = grid.to_steps(times)
    assert (np.diff(steps) == 1).all()
    np.testing.assert_array_equal(grid.to_times(steps), times)
    assert grid.season_lengths == season_lengths


@pytest.mark.parametrize("day_count", [40, 5000])
def test_irregular_timestamps_are_not_detected_as_a_series(read_series, rng, day_count):
    dates = pd.Timestamp("2010-01-01") + pd.to_timedelta(np.sort(rng.choice(day_count, 400)), "D")
    data = read_series(pd.DataFrame({"date": dates, "y": rng.normal(size=400)}))
    assert data.split_type == "time" and data.schema.series_index is None


@pytest.mark.parametrize("month_format", ["%m", "%b"])
def test_year_and_month_columns_form_time_index(read_series, rng, month_format):
    panel = make_panel(rng)
    dates = panel.pop("date").dt
    months = dates.month if month_format == "%m" else dates.strftime(month_format)
    data = read_series(panel.assign(Year=dates.year, Month=months))
    assert data.split_by == {"time": "Year,Month"}
    future_columns = decode_index_columns(make_future_rows(data.schema, 1))
    assert {*future_columns["Year"]} == {2021} and {*future_columns["Month"]} == {months[0]}


@pytest.mark.parametrize("series_count", [1, 6])
def test_year_column_alone_forms_time_index(read_series, rng, series_count):
    panel = make_panel(rng, 40, series_count, "YS")
    data = read_series(panel.assign(year=panel.pop("date").dt.year))
    assert decode_index_columns(make_future_rows(data.schema, 2))["year"][1] == 2056


def test_sorted_year_attribute_is_not_a_time_index(read_series, rng):
    feature_columns = {
        "year": np.sort(rng.integers(1995, 2020, 500)),
        "make": rng.choice([*"abcde"], 500),
    }
    assert (
        read_series(pd.DataFrame(feature_columns | {"y": rng.normal(size=500)})).split_type
        == "shuffled"
    )


def test_history_does_not_depend_on_row_order_or_duplicates(read_series, rng):
    panel = make_panel(rng, series_count=1).drop(columns="store")
    shuffled_data = read_series(panel.iloc[rng.permutation(len(panel))])
    duplicated_data = read_series(pd.concat([panel, panel]).sort_values("date"))
    for data in shuffled_data, duplicated_data:
        np.testing.assert_allclose(History.fit(data).y[1:, 0], panel.y)


def test_series_key_can_have_three_columns(read_series, rng):
    key_index = pd.MultiIndex.from_product(
        [pd.date_range("2020", periods=30), [*"ab"], [*"cd"], [*"ef"]]
    )
    table = key_index.to_frame(False, ["date", "region", "shop", "item"]).assign(
        y=rng.normal(size=240)
    )
    assert read_series(table).schema.series_index.series_count == 8


def test_season_length_is_detected_for_integer_time_index(read_series, rng):
    y = np.tile([0, 5, 1, 9, 2, 2, 7], 30) + rng.normal(0, 0.5, 210)
    data = read_series(pd.DataFrame({"t": range(210), "y": y}), time="t")
    assert History.fit(data).season_length == 7
