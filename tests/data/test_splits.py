"""Selection of the default train/test split: shuffled, by time or by group."""

import numpy as np
import pandas as pd
import pytest

from common import load
from common.data.dataset import Dataset
from common.data.schema import Schema
from common.data.splitting.splitter import Splitter

DAYS = pd.date_range("2022-01-01", periods=400)


def make_panel(days, **keys):
    index = pd.MultiIndex.from_product([days, *keys.values()], names=["date", *keys])
    return index.to_frame(index=False)


@pytest.mark.parametrize("keys", [["store_id"], ["branch"], ["site", "product"]])
@pytest.mark.parametrize("script", ["logistic_regression", "decision_tree"])
def test_panel_id_is_categorical_and_split_is_by_time(cli, rng, keys, script):
    table = make_panel(DAYS[:60], **{key: range(1, 1 + 16 // len(keys)) for key in keys})
    table["y"] = sum(rng.uniform(100, 900, 17)[table[key]] for key in keys)
    table["y"] += rng.normal(0, 10, len(table))
    table[table.date < DAYS[50]].to_csv("past.csv", index=False)
    table[table.date >= DAYS[50]].to_csv("future.csv", index=False)
    report = cli(script, "--data past.csv --regression --save m.npz --json").report
    assert report["split"] == "time" and report["r2"] > 0.98 and keys[0] in report["split_reason"]
    for arguments in "--load m.npz", "--data past.csv --regression":
        assert cli(script, f"{arguments} --test future.csv --json").report["r2"] > 0.98


def test_panel_id_stays_a_feature_if_labels_are_nearly_constant_per_id(cli, rng):
    table = make_panel(DAYS[:50], machine_id=range(30))
    table.assign(y=(table.machine_id % 2 == 0) ^ (rng.random(1500) < 0.05)).to_csv(
        "t.csv", index=False
    )
    report = cli("decision_tree", "--data t.csv --json").report
    assert report["split"] == "time" and report["accuracy"] > 0.9


def make_partly_sorted_tables(rng):
    daily_table = pd.DataFrame({"date": DAYS})
    hours = pd.date_range("2021-10-25", periods=600, freq="30min", tz="Europe/Berlin")
    visits = pd.DataFrame({"subject": np.arange(600) // 4, "date": rng.choice(DAYS, 600)})
    return {
        "sorted by shop": make_panel(DAYS[:80], shop=list("abcde")).sort_values(["shop", "date"]),
        "short histories": visits.sort_values(["subject", "date"]),
        "one swap": daily_table.iloc[[*range(100), 101, 100, *range(102, 400)]],
        "newest first, with late entries": daily_table.iloc[
            np.argsort(rng.normal(-daily_table.index, 0.4))
        ],
        "daylight saving": pd.DataFrame({"date": [hour.isoformat() for hour in hours]}),
        "daylight saving, local format": pd.DataFrame({"date": hours.strftime("%d.%m.%Y %H:%M")}),
    }


@pytest.mark.parametrize("name", make_partly_sorted_tables(np.random.default_rng(0)))
def test_approximately_sorted_rows_are_split_by_time(read_table, rng, name):
    table = make_partly_sorted_tables(rng)[name]
    table = table.assign(y=rng.normal(size=len(table)).cumsum())
    data = read_table(table.to_csv(index=False), "regress")
    train_indices, test_indices = Splitter().make_holdout(data, 0.2)
    assert (
        data.split_type == "time"
        and data.times[train_indices].max() < data.times[test_indices].min()
    )


@pytest.mark.parametrize("option", ["--predict - --output o.csv", "--test new.csv"])
def test_shuffled_rows_are_split_by_time_if_new_rows_are_later(process, tmp_path, rng, option):
    table = pd.DataFrame({"date": DAYS, "x": rng.random(400), "y": rng.integers(2, size=400)})
    table[:300].sample(frac=1, random_state=0).to_csv(tmp_path / "t.csv", index=False)
    arguments = f"--data t.csv {option} --json --n_estimators 5"
    for rows, is_later in (table[300:], True), (table[250:], False):
        rows.to_csv(tmp_path / "new.csv", index=False)
        report = process("random_forest", arguments, input=rows.to_csv(index=False)).report
        assert ("oob_accuracy" not in report) == is_later
        assert report["split"] == (
            "given" if "test" in option else "time" if is_later else "shuffled"
        )


@pytest.mark.parametrize(("name", "format_id"), [("patient_id", int), ("patient", "P{:03}".format)])
def test_label_constant_per_id_selects_group_split(cli, rng, name, format_id):
    table = make_panel(DAYS[::40], subject=range(150))
    features = rng.normal(size=(150, 3))[table.subject] + rng.normal(0, 0.05, (1500, 3))
    table[["a", "b", "c"]], table["y"] = features, rng.integers(2, size=150)[table.subject]
    table.assign(**{name: table.pop("subject").map(format_id)}).to_csv("t.csv", index=False)
    report = cli("decision_tree", "--data t.csv --cv 5 --save m.npz --json").report
    assert report["split_by"] == {"group": name} and abs(report["accuracy"] - 0.5) < 0.12
    assert name not in load("m.npz").trained_model.schema.names


def test_unseen_ids_in_prediction_rows_select_group_split(cli, write_table, rng):
    shop_ids = rng.integers(30, size=600)
    write_table(shop_id=shop_ids, x=rng.random(600), y=rng.normal(100 * shop_ids, 20))
    arguments = "--data t.csv --regression --json --save m.npz"
    assert cli("decision_tree", arguments).report["split"] == "group"
    assert "shop_id" in load("m.npz").trained_model.schema.names
    for first_id, expected_split in (0, "shuffled"), (50, "group"):
        write_table("new.csv", shop_id=first_id + np.arange(9), x=0.5)
        assert (
            cli("decision_tree", f"{arguments} --predict new.csv --output o").report["split"]
            == expected_split
        )


@pytest.mark.parametrize("month_format", ["%m", "%B"])
def test_time_option_accepts_multiple_columns(read_table, month_format):
    months = (
        pd.date_range("2019-01-01", periods=40, freq="MS")
        .to_series()
        .sample(frac=1, random_state=0)
    )
    table = pd.DataFrame(
        {"month": months.dt.strftime(month_format), "year": months.dt.year, "y": "x"}
    )
    data = read_table(table.to_csv(index=False), time="year,month")
    assert np.array_equal(np.argsort(data.times), np.argsort(months))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("group_sizes", "best_test_size"),
    [([600, 300, *[8] * 18], 144), ([500, 205, 150, *[9] * 16], 205)],
)
def test_group_holdout_size_is_closest_to_test_size(seed, group_sizes, best_test_size):
    groups = np.arange(len(group_sizes)).repeat(group_sizes)
    data = Dataset(
        np.zeros((len(groups), 1)), groups % 2, Schema([], classes=[0, 1]), groups=groups
    )
    train_indices, test_indices = Splitter(seed).make_holdout(data, 0.2)
    assert abs(len(test_indices) - len(groups) / 5) <= abs(best_test_size - len(groups) / 5)
    assert not set(groups[train_indices]) & set(groups[test_indices])


@pytest.mark.parametrize("options", ["", "--cv 3"])
def test_single_class_training_split_is_rejected(cli, write_table, rng, options):
    write_table(date=DAYS, x=rng.random(400), y=np.arange(400) > 350)
    error = cli("naive_bayes", f"--data t.csv {options}").error
    assert "split by date" in error and "--time none" in error


@pytest.mark.parametrize("script", ["logistic_regression", "random_forest"])
@pytest.mark.parametrize("depth_count", [400, 15])
def test_numeric_panel_key_stays_numeric(cli, write_table, rng, script, depth_count):
    depths = np.concatenate([rng.choice(depth_count, 12, replace=False) for _ in range(100)])
    write_table(
        date=DAYS[:100].repeat(12),
        depth=depths,
        y=16 * depths / depth_count + rng.normal(0, 0.3, 1200),
    )
    report = cli(script, "--data t.csv --regression --save m.npz --json").report
    assert "depth" in report["split_reason"] and report["rmse"] < 0.7  # 1.9 as a category
    new_row = {"date": "2022-03-01", "depth": depth_count / 2 + 0.25}
    assert load("m.npz").predict(new_row) == pytest.approx(8, abs=2)
