"""Target statistics: shrinkage, out-of-fold encoding, and uninformative ID columns."""

import numpy as np
import pandas as pd
import pytest

from common import fit, load
from common.features.identifiers import find_identifying_columns, find_matching_indices
from common.features.target_statistics import TargetStatistics


def make_customers(rng, row_count=4000, customer_count=400):
    effects, codes = rng.normal(size=customer_count), rng.integers(customer_count, size=row_count)
    table = pd.DataFrame({"customer": [f"c{code}" for code in codes]})
    return table.assign(y=effects[codes] + rng.normal(0, 2, row_count)), effects[codes]


def fit_target_statistics(data):
    transformer = TargetStatistics(columns=(0,), categorical=(0,))
    return transformer, transformer.fit_transform_dataset(data.X, data)


def test_effects_match_the_best_linear_prediction(read_table, rng):
    table, _ = make_customers(rng, 60_000, 6000)
    data = read_table(table.to_csv(index=False), "regress")
    _, effects, log_counts = fit_target_statistics(data)[0].transform(data.X).T
    residuals_by_customer = (table.y - table.y.mean()).groupby(table.customer)
    counts = residuals_by_customer.transform("count")
    expected = residuals_by_customer.transform("sum") / (counts + 2**2 / 1**2)
    np.testing.assert_allclose(effects, expected, rtol=0.2, atol=0.05)
    np.testing.assert_allclose(log_counts, np.log1p(counts), rtol=1e-6)


def test_training_row_statistics_are_out_of_fold(read_table, rng):
    table, true_effects = make_customers(rng, 12_000, 2000)
    data = read_table(table.to_csv(index=False), "regress")
    transformer, out_of_fold_features = fit_target_statistics(data)
    noise = table.y - true_effects
    assert abs(np.corrcoef(out_of_fold_features[:, 1], noise)[0, 1]) < 0.1
    assert np.corrcoef(transformer.transform(data.X)[:, 1], noise)[0, 1] > 0.15


def test_category_counts_use_only_earlier_rows(read_table, rng):
    table, _ = make_customers(rng)
    data = read_table(
        table.assign(day=np.arange(4000) // 10).to_csv(index=False), "regress", time="day"
    )
    counts = np.expm1(fit_target_statistics(data)[1][:, -1])
    assert (counts <= table.groupby("customer").cumcount() + 1e-3).all() and counts.max() > 5


def test_statistics_exclude_targets_of_the_same_group(read_table, rng):
    table, _ = make_customers(rng)
    data = read_table(
        table.assign(owner=table.customer).to_csv(index=False), "regress", group="owner"
    )
    assert fit_target_statistics(data)[0].tables_ == {}


@pytest.mark.parametrize("script", ["neural_network", "random_forest", "svm"])
@pytest.mark.parametrize("split_options", [{}, {"group": "site"}, {"time": "day"}])
def test_random_ids_do_not_change_the_score(rng, script, split_options):
    x = rng.normal(size=1500)
    table = pd.DataFrame({"x": x, "site": rng.integers(50, size=1500), "day": np.arange(1500) // 9})
    table = table.assign(y=np.sin(2 * x) + rng.normal(0, 0.5, 1500))
    table_with_ids = table.assign(order_id=[f"o{code}" for code in rng.integers(700, size=1500)])
    baseline_report, id_report = (
        fit(script, training_table, regression=True, **split_options).report
        for training_table in (table, table_with_ids)
    )
    assert id_report["rmse"] == pytest.approx(baseline_report["rmse"], rel=0.08)


def test_id_columns_do_not_degrade_network_on_order_lines(rng):
    n = 4000
    sales, discounts = np.exp(rng.normal(4, 0.8, n)), rng.choice([0, 0.2, 0.4, 0.7], n)
    y = sales * (0.3 - 1.2 * discounts + rng.normal(0, 0.1, n))
    table = pd.DataFrame({"sales": sales, "discount": discounts, "y": y})
    cardinalities = {"order": 2400, "customer": 640, "product": 760, "lot": 760, "town": 200}
    id_columns = {
        f"{name}_id": [f"a{code}" for code in rng.integers(cardinality, size=n)]
        for name, cardinality in cardinalities.items()
    }
    baseline_report, id_report = (
        fit("neural_network", training_table, regression=True).report
        for training_table in (table, table.assign(**id_columns))
    )
    assert id_report["mae"] < 1.15 * baseline_report["mae"]


def test_high_cardinality_column_is_encoded_saved_and_reported(cli, write_table, rng):
    table, true_effects = make_customers(rng, 48_000, 12_000)
    write_table(**table.assign(y=true_effects + rng.normal(0, 0.3, len(table))))
    options = "--regression --max_centers 100 --save m.npz --json"
    assert cli("svm", f"--data t.csv {options}").report["r2"] > 0.75
    assert "target statistics" in cli("svm", "--load m.npz").out
    with pytest.warns(UserWarning, match="not in the training data"):
        assert abs(load("m.npz").predict([{"customer": "new"}])[0]) < 0.5


def test_identifying_column_requires_repeated_values_with_random_effects(rng):
    entity_indices = rng.integers(400, size=4000)
    X = np.column_stack(
        [rng.random(400)[entity_indices], rng.integers(400, size=4000), rng.random(4000)]
    )
    y = rng.normal(0, 2, 400)[entity_indices] + X[:, 1] / 100 + X[:, 2] + rng.normal(0, 0.3, 4000)
    assert find_identifying_columns(X, y, [0, 1, 2]) == (0,)


def test_svm_learns_the_effect_of_an_identifying_number(rng, tmp_path):
    entity_indices = rng.integers(300, size=2000)
    X = pd.DataFrame(
        {"income": rng.lognormal(size=300)[entity_indices], "x": rng.normal(size=2000)}
    )
    y = rng.normal(0, 2, 300)[entity_indices] + X.x + rng.normal(0, 0.2, 2000)
    fit("svm", X, y.to_numpy(), regression=True).save(tmp_path / "m.npz")
    model = load(tmp_path / "m.npz")
    assert model.trained_model.scores["rmse"] < 0.5  # about 2 without the effects
    assert "every distinct value of 1 numeric column" in repr(model)
    assert model.predict({"income": 1.2345, "x": 0}) == pytest.approx(0, abs=3)


def test_identifying_number_matches_after_rounding_to_float32(rng):
    values = np.arange(1, 301) * 1000 + rng.random(300).round(2)
    rounded_values = values.astype(np.float32).astype(float)
    assert find_matching_indices(values, rounded_values).tolist() == list(range(300))
    assert find_matching_indices(rounded_values, values).tolist() == list(range(300))
    assert set(find_matching_indices(values, np.array([0, 1500, 1e9, np.nan]))) == {300}
    assert find_matching_indices(np.array([1.7e9]), np.array([1.7e9 + 1])).tolist() == [1]
