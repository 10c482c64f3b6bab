from decimal import Decimal
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from model_cases import make_blobs
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import decision_tree
from common.trees.rules import find_shortest_decimal
from decision_tree import CRITERIA, DecisionTree, TreeRegressor
from random_forest import RandomForest


def compute_impurity(y, criterion="entropy"):
    p = np.unique(y, return_counts=True)[1] / len(y)
    return len(y) * (-(p * np.log(p)).sum() if criterion == "entropy" else 1 - (p * p).sum())


def get_leaf_indices(tree, X):
    X = np.asarray(X, float)
    return tree.nodes_.find_leaves(X, np.arange(len(X)), np.zeros(len(X), int))


def compute_partition_cost(branch_indices, y, criterion="entropy", branch_cost=0):
    branches = np.unique(branch_indices)
    impurity = sum(compute_impurity(y[branch_indices == branch], criterion) for branch in branches)
    return impurity + branch_cost * (len(branches) - 2)


@pytest.mark.parametrize("criterion", ["entropy", "gini"])
@pytest.mark.parametrize("max_branches", [2, 3, 5])
@given(
    seed=st.integers(0, 999),
    branch_cost=st.sampled_from([0, 0.7, 3]),
    min_samples_leaf=st.sampled_from([1, 5]),
)
def test_multiway_split_matches_brute_force(
    criterion, max_branches, seed, branch_cost, min_samples_leaf
):
    rng = np.random.default_rng(seed)
    x = rng.integers(9, size=60)
    y = np.where(rng.random(60) < 0.6, rng.integers(3, size=9)[x], rng.integers(3, size=60))
    partitions = [
        np.searchsorted(thresholds, x, side="right")
        for threshold_count in range(1, max_branches)
        for thresholds in combinations(np.unique(x)[1:], threshold_count)
    ]
    expected = min(
        compute_partition_cost(partition, y, criterion, branch_cost)
        for partition in partitions
        if np.bincount(partition).min() >= min_samples_leaf
    )
    tree = DecisionTree(
        criterion=criterion,
        max_depth=1,
        max_branches=max_branches,
        branch_cost=branch_cost,
        min_samples_leaf=min_samples_leaf,
        prune=0,
    ).fit(x[:, None], y)
    actual = compute_partition_cost(get_leaf_indices(tree, x[:, None]), y, criterion, branch_cost)
    assert actual == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("criterion", ["entropy", "gini"])
def test_binary_tree_matches_scikit_learn(criterion):
    X, y = make_blobs(240, noise_std=2)
    X = X.round(1)
    model = DecisionTree(criterion=criterion, max_depth=2, max_branches=2, prune=0).fit(X, y)
    reference = DecisionTreeClassifier(criterion=criterion, max_depth=2).fit(X, y)
    X_test = make_blobs(500, noise_std=2, seed=1)[0]
    assert np.allclose(model.predict_proba(X_test), reference.predict_proba(X_test))
    assert np.allclose(model.feature_importances_, reference.feature_importances_, atol=1e-4)


@given(seed=st.integers(0, 999))
def test_categorical_split_matches_best_subset(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(6, size=80)
    y = (rng.random(80) < rng.random(6)[x]).astype(int)
    subsets = [np.array(membership)[x] for membership in product([0, 1], repeat=6)]
    tree = DecisionTree(max_depth=1, max_branches=2, categorical=[0], prune=0).fit(
        x[:, None] * 10, y
    )
    actual = compute_partition_cost(tree.predict_proba(x[:, None] * 10)[:, 0], y)
    assert actual == pytest.approx(
        min(compute_partition_cost(subset, y) for subset in subsets), abs=1e-3
    )


@pytest.mark.parametrize("max_branches", [2, 4])
def test_unpruned_tree_fits_noise_with_missing_values_and_categories(max_branches):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 6)), rng.integers(5, size=3000)
    X[:, 0] = rng.integers(40, size=3000)
    X[:, :3][rng.random((3000, 3)) < 0.2] = np.nan
    tree = DecisionTree(max_branches=max_branches, branch_cost=1, categorical=[0], prune=0).fit(
        X, y
    )
    assert tree.score(X, y) == 1


def test_identical_rows_give_single_leaf():
    tree = DecisionTree().fit([[1], [1]], [0, 1])
    assert tree.predict_proba([[1]]).tolist() == [[0.5, 0.5]]
    assert tree.rules() == ["always -> 0 (50%)  [2 rows]"]


@pytest.mark.parametrize("categorical", [None, [0, 1]])
def test_tree_learns_xor(categorical):
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert DecisionTree(categorical=categorical).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(
    "pair", [(1700000001, 1700000002), (0, 1e-7), (1.0, np.nextafter(1.0, 2)), (-1e308, 1e308)]
)
def test_close_values_are_separated(pair):
    X = np.array(pair)[:, None]
    assert list(DecisionTree().fit(X, [0, 1]).predict(X)) == [0, 1]


@pytest.mark.parametrize("model", [DecisionTree(max_depth=1), RandomForest(n_estimators=9)])
@pytest.mark.parametrize("missing_value", [np.nan, np.inf, -np.inf])
def test_missingness_is_predictive(model, missing_value):
    y = np.arange(60) % 2
    model.fit(np.where(y, missing_value, np.arange(60))[:, None], y)
    X_test = [[np.nan], [np.inf], [-np.inf], [-5], [30], [1e9]]
    assert list(model.predict(X_test)) == [1, 1, 1, 0, 0, 0]


@pytest.mark.parametrize("missing_label", [0, 1])
def test_missing_values_go_to_branch_with_same_label(missing_label):
    x, y = [*range(20), np.nan, np.nan], [0] * 10 + [1] * 10 + [missing_label] * 2
    X = np.array(x)[:, None]
    assert DecisionTree(max_depth=1, max_branches=2).fit(X, y).score(X, y) == 1


def test_unseen_missing_values_and_categories_follow_largest_branch():
    X, y = np.repeat([[0], [2]], [3, 7], axis=0), [0] * 3 + [1] * 7
    assert list(DecisionTree().fit(X, y).predict([[np.nan]])) == [1]
    assert list(DecisionTree(categorical=[0]).fit(X, y).predict([[np.nan], [-1], [0]])) == [1, 1, 0]


def test_rules_describe_numeric_intervals():
    x = np.arange(90)
    assert DecisionTree().fit(x[:, None], np.array(list("aba"))[x // 30]).rules(["age"]) == [
        "age <= 29 -> a (100%)  [30 rows]",
        "29 < age <= 59 -> b (100%)  [30 rows]",
        "age > 59 -> a (100%)  [30 rows]",
    ]


def test_rules_describe_missing_value_split():
    for seed in range(4):  # the seed determines whether missing values sort first or last
        rules = DecisionTree(seed=seed).fit([[1], [2], [np.nan]], list("aab")).rules()
        assert sorted(rules) == [
            "x0 is missing -> b (100%)  [1 row]",
            "x0 is present -> a (100%)  [2 rows]",
        ]


def compute_squared_error(y):
    return y.var() * len(y)


def compute_reference_tree_cost(X, y, depth, compute_cost):
    """Return the total leaf cost of a tree grown recursively by exhaustive split search."""
    splits = [x <= value for x in X.T for value in np.unique(x)[:-1]]
    if depth == 0 or not splits or len(set(y)) == 1:
        return compute_cost(y)
    left_mask = min(
        splits, key=lambda left_mask: compute_cost(y[left_mask]) + compute_cost(y[~left_mask])
    )
    return sum(
        compute_reference_tree_cost(X[mask], y[mask], depth - 1, compute_cost)
        for mask in (left_mask, ~left_mask)
    )


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize(("row_count", "depth", "tolerance"), [(500, 4, 1e-6), (2000, 6, 0.03)])
def test_level_wise_growth_matches_recursive_reference(task, row_count, depth, tolerance):
    """The split search is exact if X.size <= EXACT_VALUES; otherwise it compares bins."""
    X, y = make_blobs(row_count, 3, noise_std=2.5)
    tree_class, compute_cost = DecisionTree, compute_impurity
    if task == "regression":
        tree_class, compute_cost, y = (
            TreeRegressor,
            compute_squared_error,
            y + np.sin(X[:, 0]) * X[:, 1],
        )
    assert (X.size <= decision_tree.EXACT_VALUES) == (row_count == 500)
    leaf_indices = get_leaf_indices(
        tree_class(max_depth=depth, max_branches=2, prune=0).fit(X, y), X
    )
    actual_cost = sum(
        compute_cost(y[leaf_indices == leaf_index]) for leaf_index in np.unique(leaf_indices)
    )
    assert actual_cost == pytest.approx(
        compute_reference_tree_cost(X, y, depth, compute_cost), rel=tolerance
    )


FEATURE_VALUES = st.floats(allow_infinity=False) | st.sampled_from([np.nan, 0, 1, 1 + 2e-16, 2])


@pytest.mark.parametrize("tree_class", [DecisionTree, TreeRegressor])
@pytest.mark.parametrize("max_exact_values", [0, 10**6])
@given(
    X=arrays(float, st.tuples(st.integers(2, 60), st.integers(1, 3)), elements=FEATURE_VALUES),
    seed=st.integers(0, 99),
    categorical=st.sampled_from([None, [0]]),
)
def test_unpruned_tree_fits_any_consistent_dataset(
    tree_class, max_exact_values, X, seed, categorical
):
    row_ids = np.unique([repr((row + 0).tolist()) for row in X], return_inverse=True)[1]
    y = np.random.default_rng(seed).permutation(row_ids.max() + 1)[row_ids] % 5
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decision_tree, "EXACT_VALUES", max_exact_values)
        if len(set(y)) > 1:
            model = tree_class(prune=0, seed=seed, categorical=categorical).fit(X, y)
            assert np.allclose(model.predict(X), y) and model.rules()


def test_many_classes_and_many_rare_categories_are_fitted_exactly():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(3000, size=9000), rng.normal(size=9000)])
    y = rng.integers(300, size=9000)
    assert DecisionTree(prune=0, categorical=[0]).fit(X, y).score(X, y) == 1


def test_row_counts_are_exact_beyond_float32_precision():
    """float32 integers are exact only up to 2^24; one large `sample_weight` exceeds that."""
    X = np.array([[0.0], [0], [1], [2]])
    tree = DecisionTree(prune=0).fit(X, [0, 0, 1, 0], sample_weight=[36_000_001, 1, 1, 1])
    assert tree.node_statistics_.row_counts[0] == 36_000_004
    assert tree.predict_proba(X).tolist() == [[1, 0], [1, 0], [0, 1], [1, 0]]


def test_custom_criterion_can_be_registered(monkeypatch, cli, pets):
    def count_misclassified(counts):
        return counts.sum(axis=0) - counts.max(axis=0)

    options = "--data pets.csv --criterion error --json"
    assert "'error' is not" in cli("decision_tree", options).error
    monkeypatch.setitem(CRITERIA, "error", count_misclassified)
    assert cli("decision_tree", options).report["accuracy"] == 1
    X, y = make_blobs(200, noise_std=3)
    stump = DecisionTree(criterion="error", max_depth=1, max_branches=2, prune=0).fit(X, y)
    min_error_count = compute_reference_tree_cost(X, y, 1, lambda y: len(y) - np.bincount(y).max())
    assert np.count_nonzero(stump.predict(X) != y) == min_error_count


def test_stronger_pruning_gives_smaller_tree_and_pruning_reduces_overfitting():
    (X, y), test_data = make_blobs(3000, noise_std=2), make_blobs(3000, noise_std=2, seed=1)
    unpruned_tree, pruned_tree, heavily_pruned_tree = (
        DecisionTree(prune=prune).fit(X, y) for prune in (0, 1, 5)
    )
    assert (
        len(unpruned_tree.rules())
        > 3 * len(pruned_tree.rules())
        > 3 * len(heavily_pruned_tree.rules())
    )
    assert pruned_tree.score(*test_data) > unpruned_tree.score(*test_data) + 0.04
    leaf_indices = get_leaf_indices(pruned_tree, X)
    class_fractions = np.array(
        [
            np.bincount(y[leaf_indices == leaf_index], minlength=3)
            / np.sum(leaf_indices == leaf_index)
            for leaf_index in leaf_indices
        ]
    )
    assert np.allclose(pruned_tree.predict_proba(X), class_fractions)


@pytest.mark.parametrize("seed", range(10))
def test_pruning_keeps_small_pure_class(seed):
    """An interior interval needs a larger `positive_count`: no single threshold isolates it, so a
    split on a noise feature may have a higher gain."""
    X = np.random.default_rng(seed).random((5000, 3))
    corner_scores, interior_scores = np.minimum(X[:, 0], X[:, 1]), -np.abs(X[:, 0] - 0.5)
    for scores, positive_count in (X[:, 0], 1), (corner_scores, 8), (interior_scores, 25):
        y = scores >= np.sort(scores)[-positive_count]
        assert DecisionTree().fit(X, y).score(X, y) == 1


@given(low=st.floats(-1e9, 1e9), width=st.floats(1e-6, 1e9))
def test_displayed_threshold_is_shortest_decimal_in_interval(low, width):
    threshold = find_shortest_decimal(low, low + width)
    assert low <= threshold < low + width
    digit_count = len(Decimal(repr(float(threshold))).normalize().as_tuple().digits)
    for value in np.linspace(low, low + width, 50) if 1 < digit_count < 15 else ():
        assert not low <= float(f"{value:.{digit_count - 2}e}") < low + width


def test_rules_list_only_observed_missing_values_and_reachable_categories(cli, tmp_path):
    rows = [f"{i % 20 + 0.137},{'abcde'[i % 5]},{i % 20 > 11 and i % 5 > 0}" for i in range(200)]
    (tmp_path / "t.csv").write_text("\n".join(["x,kind,y", *rows, ",a,False"]))
    result = cli("decision_tree", "--data t.csv --show --cv 2")
    assert result.status == 0
    assert result.out.splitlines()[-5:] == [
        "The tree refitted on all 201 rows, not one that was scored:",
        "x <= 12 or missing -> False (100%)  [121 rows]",
        "x > 12  [80 rows]",
        "|  kind not in {a} -> True (100%)  [70 rows]",
        "|  kind in {a} -> False (100%)  [10 rows]",
    ]
    result = cli("decision_tree", "--data t.csv --show")
    assert result.status == 0 and "refitted" not in result.out


def test_regression_tree_matches_scikit_learn_at_any_target_scale():
    X, _ = make_blobs(300, noise_std=2)
    y, X_test = X[:, 0] * X[:, 1], make_blobs(300, noise_std=2, seed=1)[0]
    reference = DecisionTreeRegressor(max_depth=3, min_samples_leaf=5).fit(X, y)
    for scale, offset in (1, 0), (1e-9, 0), (1, 1e9):
        model = TreeRegressor(max_depth=3, min_samples_leaf=5, max_branches=2, prune=0)
        y_pred = model.fit(X, y * scale + offset).predict(X_test)
        assert np.allclose((y_pred - offset) / scale, reference.predict(X_test), atol=1e-4)
        assert np.allclose(model.feature_importances_, reference.feature_importances_, atol=1e-4)


@pytest.mark.parametrize("prune", [0.5, 1, 3])
def test_skipping_small_nodes_does_not_change_pruned_tree(monkeypatch, prune):
    X, _ = make_blobs(400, noise_std=2)
    y = np.exp(X[:, 0]) + X[:, 1]
    tree_with_skipping = TreeRegressor(prune=prune).fit(X[:, :1], y)
    monkeypatch.setattr(decision_tree, "CUT_COST_IN_VARIANCES", 0)
    assert tree_with_skipping.rules() == TreeRegressor(prune=prune).fit(X[:, :1], y).rules()


@pytest.mark.parametrize("informative_index", [0, 1])
def test_tie_is_broken_by_cumulative_gain(informative_index):
    """Both features have equal gain on the last four rows; their cumulative gains differ."""
    X = np.column_stack([np.arange(24), [0, 5] * 10 + [1, 2, 3, 4]])
    y = [0] * 20 + [1, 1, 2, 2]
    tree = DecisionTree(max_branches=2, prune=0).fit(X[:, ::-1] if informative_index else X, y)
    assert tree.feature_importances_[informative_index] == 1


def test_regression_tree_splits_into_intervals():
    x = np.arange(300.0)
    assert TreeRegressor().fit(x[:, None], (x // 100 == 1) * 2.5).rules() == [
        "x0 <= 99 -> 0  [100 rows]",
        "99 < x0 <= 199 -> 2.5  [100 rows]",
        "x0 > 199 -> 0  [100 rows]",
    ]


def test_regression_tree_splits_on_categories_and_missing_values():
    x = np.arange(300.0)
    X = np.column_stack([x % 6, np.where(x % 7, x, np.nan)])
    y = np.isin(X[:, 0], [1, 4]) + 3 * np.isnan(X[:, 1])
    tree = TreeRegressor(max_depth=2, max_branches=2, categorical=[0]).fit(X, y)
    assert np.allclose(tree.predict(X), y)


@pytest.mark.parametrize("script", ["decision_tree", "random_forest"])
def test_cli_regression_model_saves_and_loads(cli, pets, script):
    options = "--data pets.csv --target weight --regression --save m.npz --plot p.png"
    train_result = cli(script, f"{options} --predict pets.csv")
    load_result = cli(script, "--load m.npz --predict pets.csv")
    assert train_result.status == load_result.status == 0 and load_result.out == train_result.out
    assert ("out-of-bag R^2" in train_result.err) == (script == "random_forest")
    assert cli(script, "--load m.npz --test pets.csv --json").report["r2"] > 0.98


@pytest.mark.parametrize("script", ["decision_tree", "random_forest"])
def test_cli_regression_rejects_classification_criterion(cli, pets, script):
    options = "--data pets.csv --target weight --regression"
    assert "only to classification" in cli(script, f"{options} --criterion gini").error


def test_smoothing_shrinks_small_leaves_more_than_large_ones():
    tree = DecisionTree(prune=0).fit(np.arange(40.0)[:, None], np.arange(40) < 4)
    assert np.allclose(tree.estimates([[0], [39]]), [[2 / 8, 6 / 8], [38 / 40, 2 / 40]])
