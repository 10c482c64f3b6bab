"""A decision tree: greedy splits of up to three branches, then pessimistic pruning, as in C4.5.

All the nodes of one depth, a *level*, grow together. Starting from the root, `grow` repeats:

    1. should_stop     a node that is pure, too small or too deep becomes a leaf
    2. choose_columns  every other node takes the column whose best cut has the greatest gain
    3. choose_cuts     it cuts that column once, or again if that gains enough (`branch_cost`)
    4. split_nodes     its rows are divided among its children, which form the next level

    before = impurity(rows)
    after  = impurity(left) + impurity(right)
    gain   = before - after - penalty

The impurity of n rows needs only their statistics: the count n_c of each class, or the sum s of
their targets, which `RegressionLevel` (common/trees/statistics.py) standardises in each node. With
entropy, the default, the gain is called the information gain.

    entropy         -sum n_c log(n_c / n)
    gini            n - sum n_c^2 / n
    squared error   (n - s^2 / n) / 2

`Histogram` (common/trees/histogram.py) supplies the statistics `left` and `right` of every cut, as
cumulative sums over a column's bins. It tries missing values on both sides, and sorts categories by
their targets so that they are cut like numbers. In a large level, step 2 uses coarse bins and a
sample of the rows; step 3 tries every cut.

Each category beyond two doubles the possible splits, so some split gains by chance. Hence

    penalty = 0.7 * extra categories

in nats. For classes, it is multiplied by `scale`, which converts nats to the criterion's units, and
by the factor by which class weights inflate the variance.

The fully grown tree overfits, so `fit` prunes it (see common/trees/pruning.py). A leaf predicts
the class fractions p of its n rows, or their mean. For calibration, with k classes,

    smoothed p = p * n / (n + 4) + (1 - n / (n + 4)) / k

Images are first converted to edges and learned filter responses, then reduced by LDA.

    python decision_tree.py --max_depth 9
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, ClassVar, Self

import click
import numpy as np
from numpy.typing import ArrayLike

from common.cli.command import Command, format_examples, model_options, output_option
from common.cli.options import classifier_options, regression_option
from common.cli.runner import run
from common.features.categories import find_categories, make_column_mask
from common.features.pipeline import Recipe
from common.models.estimator import Classifier, Predictor, Regressor
from common.models.findings import Findings
from common.models.inputs import as_weights
from common.models.params import Count, Index, KeyOf, NonNegative, Range, Seed
from common.models.serializable import learned
from common.parallel.threads import BLOCK_CELLS, make_slices, map_in_threads
from common.trees.builder import GrownTrees, Splits, TreeBuilder
from common.trees.codes import BinnedFeatures, encode_categorical_features, merge_duplicate_rows
from common.trees.histogram import Histogram, choose_bin_counts
from common.trees.multiway import find_multiway_cuts
from common.trees.nodes import Nodes
from common.trees.pruning import (
    CUT_COST_IN_VARIANCES,
    prune_classification_tree,
    prune_regression_tree,
)
from common.trees.rules import NodeStatistics, RulesMixin
from common.trees.statistics import Level, make_root_level

RECIPE = Recipe("lda", 15, edge_dims=15)  # for images
CATEGORY_PENALTY = 0.7  # nats per category beyond two: twice the expected gain from chance
EXACT_VALUES = 2**12  # a level with at most this many values tries every cut of every column
SUBSAMPLE_ROWS = 400  # rows sampled per class and node to compare the columns
PRIOR_ROWS = 4  # pseudo-count added to every leaf, divided equally among the classes

ArrayFunction = Callable[[np.ndarray], np.ndarray]


def entropy(n_c: np.ndarray) -> np.ndarray:
    p = n_c / n_c.sum(axis=0)  # n_c / n
    p += 1e-30  # so that 0 log 0 is 0
    return -np.einsum("c...,c...->...", n_c, np.log(p, out=p))  # -sum n_c log p


def gini(n_c: np.ndarray) -> np.ndarray:
    n = n_c.sum(axis=0)
    return n - (n_c * n_c).sum(axis=0) / n


def squared_error(statistics: np.ndarray) -> np.ndarray:
    """Return (sum z^2 - s^2 / n) / 2, with n substituted for sum z^2.

    The target z is standardised in each node, so both have the same total over the node's branches.
    """
    n, s = statistics
    return (n - s * s / n) / 2


# To add a criterion, write it like `gini`, for n_c of shape (classes, sets), and list it here.
CRITERIA: dict[str, ArrayFunction] = {"entropy": entropy, "gini": gini}
Criterion = Annotated[str, KeyOf(CRITERIA)]
BranchCount = Annotated[int, Range(2, 32)]


@dataclass(eq=False, kw_only=True)
class TreeModel(Predictor):
    """The growth loop, shared by the single tree below and by random_forest.py."""

    takes_missing: ClassVar[bool] = True
    takes_raw_columns: ClassVar[bool] = True
    has_importances: ClassVar[bool] = True
    needs_calibration: ClassVar[bool] = True

    max_depth: Count | None = None
    max_branches: BranchCount = 3
    branch_cost: NonNegative | None = None  # None: a quarter of the first cut's gain, at least 10
    min_samples_leaf: Count = 1
    min_weight_fraction_leaf: Annotated[float, Range(0, 0.5)] = 0.0
    categorical: tuple[Index, ...] | None = None
    seed: Seed = 0

    categories_: dict[int, np.ndarray] = learned()
    nodes_: Nodes = learned()
    feature_importances_: np.ndarray = learned()

    @np.errstate(invalid="ignore", divide="ignore")  # an empty side gives 0 / 0; it is never chosen
    def grow(self, roots: Level, min_rows: float, rng: np.random.Generator) -> GrownTrees:
        """Grow a tree from each of `roots`, splitting only nodes with at least `min_rows` rows."""
        builder = TreeBuilder(roots.node_count, self.max_branches)
        cumulative_gain = np.zeros(roots.data.column_count)
        levels, depth = [roots], 0  # the nodes at `depth`, grouped by their number of classes
        while levels:
            leaf_masks = [self.should_stop(level, depth, min_rows) for level in levels]  # step 1
            children = []
            for level in builder.add_nodes(levels, leaf_masks, depth):
                best_columns, gains = self.choose_columns(level, cumulative_gain, rng)  # step 2
                has_cut = gains > -np.inf
                builder.finalize_leaves(level, ~has_cut)
                if has_cut.any():
                    parents = level.select_nodes(has_cut)
                    splits = self.choose_cuts(parents, best_columns[has_cut])  # step 3
                    children.append(builder.split_nodes(splits))  # step 4
            levels, depth = children, depth + 1
        return builder.build()

    def should_stop(self, level: Level, depth: int, min_rows: float) -> np.ndarray:
        """Return a mask of the nodes that are pure, smaller than `min_rows`, or at `max_depth`."""
        is_impure = level.errors > 0
        return ~is_impure | (level.row_counts < min_rows) | (depth == self.max_depth)

    def choose_columns(
        self, level: Level, cumulative_gain: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the index and gain of each node's best column; -inf if no column can be cut."""
        column_indices, max_bins = np.arange(level.data.column_count)[:, None], None
        if len(level.row_indices) * len(column_indices) > EXACT_VALUES:
            level = self.subsample_rows(level, SUBSAMPLE_ROWS, rng)
            max_bins = choose_bin_counts(level, min_bins=16)
        gains = self.compute_gains(level, column_indices, max_bins)
        # Small nodes have many ties, which are broken by the greatest `cumulative_gain`.
        cumulative_gain += np.maximum(gains, 0).sum(axis=1)
        tie_break = 1e-4 * cumulative_gain[:, None] / (cumulative_gain.max() or 1)
        return (gains + tie_break).argmax(axis=0), gains.max(axis=0)

    def compute_gains(
        self, level: Level, column_indices: np.ndarray, max_bins: np.ndarray | None
    ) -> np.ndarray:
        """Return the (columns, nodes) gain of the best cut of each of `column_indices`."""
        before = self.compute_impurity(level, level.totals)

        @np.errstate(invalid="ignore", divide="ignore")
        def compute_block_gains(block: slice) -> np.ndarray:
            histogram = Histogram(level, column_indices[block], max_bins, self.min_samples_leaf > 1)
            after = histogram.compute_min_costs(self.compute_cut_impurities(histogram))
            penalty = self.compute_penalty(histogram)
            return before - after - penalty  # the gain

        blocks = make_slices(len(column_indices), BLOCK_CELLS // len(level.row_indices))
        return np.vstack(map_in_threads(compute_block_gains, blocks))

    def choose_cuts(
        self, level: Level, best_columns: np.ndarray, max_bins: np.ndarray | None = None
    ) -> Splits:
        """Return each node's best split on `best_columns`. `max_bins=None` tries every cut."""
        histogram = Histogram(level, best_columns[None], max_bins, self.min_samples_leaf > 1)
        cut_impurities = self.compute_cut_impurities(histogram)
        cuts = np.full((level.node_count, self.max_branches - 1), -1)
        cuts[:, 0] = histogram.find_best_cuts(cut_impurities)
        before, after = self.compute_impurity(level, level.totals), cut_impurities[cuts[:, 0]]
        penalty = self.compute_penalty(histogram)[0]
        # If a cut's gain is below its penalty, pruning adds a cost for its categories.
        category_counts = np.where(before - after < penalty, histogram.extra_category_counts[0], 0)

        if self.max_branches > 2:  # more branches always lower impurity, but shrink the nodes
            default_cost = np.maximum(10, (before - after) / 4)
            min_gains = penalty + (default_cost if self.branch_cost is None else self.branch_cost)
            if len(node_indices := np.flatnonzero((after > min_gains) & (histogram.lengths > 2))):
                impurity = partial(self.compute_child_impurity, level)
                binary_cuts, min_gains = cuts[node_indices, 0], min_gains[node_indices]
                cuts[node_indices], after[node_indices] = find_multiway_cuts(
                    histogram, node_indices, binary_cuts, min_gains, self.max_branches, impurity
                )
        return Splits(best_columns, histogram, cuts, np.maximum(before - after, 0), category_counts)

    def compute_cut_impurities(self, histogram: Histogram) -> np.ndarray:
        """Return `after` for every cut of `histogram`."""
        impurity = partial(self.compute_child_impurity, histogram.level)
        after = impurity(histogram.left) + impurity(histogram.right)
        after[histogram.last_cuts] = np.inf  # these leave the right side empty
        return after

    def compute_child_impurity(self, level: Level, statistics: np.ndarray) -> np.ndarray:
        """Return the impurity of each row set in `statistics`; inf below the minimum leaf size."""
        impurity = self.compute_impurity(level, statistics)
        if self.min_samples_leaf > 1:  # the last statistic is then the row count
            impurity[statistics[-1] * level.weight_unit < self.min_samples_leaf] = np.inf
        if min_weight := self.min_weight_fraction_leaf * level.root_weight:
            impurity[level.compute_weight(statistics) < min_weight] = np.inf
        return impurity

    def compute_impurity(self, level: Level, statistics: np.ndarray) -> np.ndarray:
        return self.get_criterion()(level.convert_to_float(statistics))

    def get_criterion(self) -> ArrayFunction:
        """Return the impurity function. Classifiers override this to look it up in CRITERIA."""
        return squared_error

    def compute_penalty(self, histogram: Histogram) -> np.ndarray:
        """Return the (columns, nodes) penalty, converted from nats to the criterion's units."""
        level, penalty = histogram.level, CATEGORY_PENALTY * histogram.extra_category_counts
        if self.task.is_regression or not penalty.any():
            return penalty
        n_c = level.convert_to_float(level.totals)
        scale = (self.compute_impurity(level, level.totals) + 1e-9) / (entropy(n_c) + 1e-9)
        return penalty * scale * level.compute_dispersion()

    def subsample_rows(self, level: Level, rows_per_class: int, rng: np.random.Generator) -> Level:
        """Return a sample of `level`: `rows_per_class` rows per class, at least 4 per category."""
        if self.min_samples_leaf > 1 or self.min_weight_fraction_leaf:
            return level  # a minimum leaf size can only be checked on all the rows
        category_count = max(map(len, self.categories_.values()), default=0)
        return level.sample_rows(max(rows_per_class, 4 * category_count), rng)

    def encode_training_features(self, X: np.ndarray) -> BinnedFeatures:
        """Learn `categories_`, and return `X` encoded for the split search."""
        is_categorical = make_column_mask(self.categorical, X.shape[1])
        categorical_indices = np.flatnonzero(is_categorical).tolist()
        self.categories_ = {j: find_categories(X[:, j]) for j in categorical_indices}
        X = encode_categorical_features(X, self.categories_)
        return BinnedFeatures.from_array(X, is_categorical)

    def encode_features(self, X: ArrayLike) -> np.ndarray:
        """Validate `X` for prediction, and replace its categories by their codes."""
        return encode_categorical_features(self.new_rows(X), self.categories_)

    def findings(self, names: Sequence[str]) -> Findings:
        return Findings(importances=self.feature_importances_)

    def get_inactive_params(self) -> dict[str, str]:
        return {} if self.max_branches > 2 else {"branch_cost": "`max_branches` above 2"}


@dataclass(eq=False, kw_only=True)
class Tree(TreeModel, RulesMixin):
    """A single pruned tree. RulesMixin adds `rules`, which returns it as text."""

    prune: NonNegative = 1.0

    node_statistics_: NodeStatistics = learned()

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        X = self.training_rows(X)
        y, w = self.prepare_targets(y, sample_weight, len(X))
        counts = as_weights(sample_weight, len(X))  # w without the class weights
        if not w.all():
            X, y, counts, w = X[w > 0], y[w > 0], counts[w > 0], w[w > 0]
        # Pruning counts rows, so fractional weights, as in boosting, are scaled to a mean of 1.
        counts, w = counts / min(1, counts.mean()), w / min(1, counts.mean())
        data = self.encode_training_features(X)
        counts, w = merge_duplicate_rows(data, y, counts, w)
        root = make_root_level(data, y, w[None], None if np.array_equal(counts, w) else counts)

        # A regression cut is pruned unless its gain, at most n for n rows, exceeds its cost.
        is_regression = self.task.is_regression
        min_rows = self.prune * CUT_COST_IN_VARIANCES if is_regression else 0
        tree = self.grow(root, min_rows, np.random.default_rng(self.seed))
        if self.prune:
            prune_tree = prune_regression_tree if is_regression else prune_classification_tree
            tree = prune_tree(tree, self.prune)

        self.nodes_ = tree.compute_leaf_values(y, len(self.class_labels))
        self.node_statistics_ = tree.make_node_statistics(data.has_missing)
        gains = tree.sum_gains_by_feature(X.shape[1])
        self.feature_importances_ = gains / (gains.sum() or 1)
        return self


@dataclass(eq=False, kw_only=True)
class DecisionTree(Tree, Classifier, tag="decision_tree"):
    criterion: Criterion = "entropy"

    def get_criterion(self) -> ArrayFunction:
        return CRITERIA[self.criterion]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        X = self.encode_features(X)
        return self.nodes_.sum_leaf_values(X)  # over one tree

    class_scores = predict_proba

    def estimates(self, X: ArrayLike) -> np.ndarray:
        """Return the smoothed class probabilities, which are the input of calibration."""
        X = self.encode_features(X)
        leaf_ids = self.nodes_.find_single_tree_leaves(X)
        p = self.nodes_.leaf_values[self.nodes_.outcome[leaf_ids]]
        return self.smooth_probabilities(p, self.node_statistics_.row_counts[leaf_ids])

    def smooth_probabilities(self, p: np.ndarray, n: np.ndarray) -> np.ndarray:
        """Apply Laplace smoothing, so that a small pure leaf is less confident than a large one."""
        k, leaf_weight = p.shape[1], (n / (n + PRIOR_ROWS)).astype(p.dtype)[:, None]
        smoothed_p = p * leaf_weight
        smoothed_p += (1 - leaf_weight) / k
        return smoothed_p


@dataclass(eq=False, kw_only=True)
class TreeRegressor(Tree, Regressor, tag="tree_regressor"):
    def predict(self, X: ArrayLike) -> np.ndarray:
        X = self.encode_features(X)
        return self.nodes_.sum_leaf_values(X)[:, 0]  # over one tree


TREE_HELP = {
    "criterion": "Impurity measure that splits reduce.",
    "max_depth": "Maximum number of splits from root to leaf.  [default: no limit]",
    "max_branches": "Maximum number of branches per split; 2 gives a binary tree.",
    "branch_cost": "Minimum gain per branch beyond two.  [default: max(10, first cut's gain / 4)]",
    "min_samples_leaf": "Minimum number of training rows in a leaf.",
    "min_weight_fraction_leaf": "Minimum fraction of the total sample weight in a leaf.",
}


@click.command(
    cls=Command,
    epilog=format_examples(
        "decision_tree.py --data examples/iris.csv --target species --show",
        "decision_tree.py --data examples/moons.csv --search max_depth=1/3/5/9 --plot tree.png",
    ),
)
@model_options(DecisionTree, **TREE_HELP, prune="Pruning strength; 0 disables pruning.")
@output_option("--show", is_flag=True, help="Print the tree's rules.")
@regression_option
@classifier_options
def main(**options: Any) -> None:
    """Grow a decision tree, score it, and predict with it."""
    run("decision_tree", options, DecisionTree, RECIPE, TreeRegressor)


if __name__ == "__main__":
    main()
