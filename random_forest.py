"""A random forest: the average of many decision trees with decorrelated errors.

    for each tree:
        1. resample    draw n of the n rows, with replacement: a bootstrap sample
        2. grow        an unpruned binary tree on it, each node choosing among a few random columns
    3. average         the trees' predictions

Averaging models of bootstrap samples is called bagging. It cancels the uncorrelated part of the
trees' errors, and the random columns reduce the correlation. More trees never overfit. By default
there are 100 trees. Of d features, a node considers sqrt(d), or 0.75 d for regression, and more
only if no candidate has a positive gain. It compares the candidates in coarse bins, and the initial
candidates on a sample of its rows.

Rows are drawn in proportion to their weights. Those never drawn, about 37% with equal weights, are
*out of bag* for that tree. Averaging, for each row, only the trees that omitted it gives
predictions like those of a test set, at no extra cost. Rows with the same value in `groups`, such
as duplicates, are drawn together, so that no tree trains on a copy of an out-of-bag row.

Noisy targets are best averaged in large leaves. So a few trial trees are grown first, and pruned to
each of NODE_SIZES. The largest within 2% of the minimum out-of-bag loss is `min_samples_split`. If
rows depend on each other, the validation loss replaces the out-of-bag loss. With very few rows or
over 50 classes, there is no trial and `min_samples_split` is 2.

The trees grow by the loop in decision_tree.py, a batch of trees at a time.

    python random_forest.py --max_depth 9 --n_estimators 30 --workers 4
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import click
import numpy as np
from numpy.typing import ArrayLike

from common.cli.command import Command, format_examples, model_options
from common.cli.options import classifier_options, regression_option
from common.cli.runner import run
from common.data.splitting.splitter import Split
from common.errors import InputError
from common.features.pipeline import Recipe
from common.models.estimator import Classifier, Regressor
from common.models.findings import Findings, OutOfFoldPredictions
from common.models.inputs import as_weights
from common.models.params import Count, Range
from common.models.serializable import learned
from common.nets.losses import one_hot
from common.parallel.cores import count_usable_cores
from common.parallel.processes import map_in_processes
from common.parallel.threads import make_even_slices
from common.tasks.metrics import compute_r2
from common.trees.builder import Splits
from common.trees.codes import BinnedFeatures, encode_categorical_features
from common.trees.histogram import MIN_BINS, choose_bin_counts
from common.trees.node_size import compute_size_losses
from common.trees.nodes import Nodes
from common.trees.statistics import Level, make_root_level
from decision_tree import CRITERIA, TREE_HELP, ArrayFunction, BranchCount, Criterion, TreeModel

MaxFeatures = Literal["sqrt", "log2", "all"] | Count | Annotated[float, Range(0, 1, "(]")]
RECIPE = Recipe("none", 30, edge_dims=30)  # for images
BATCH_ROWS = 400_000  # total rows of the trees that grow together
MIN_PARALLEL_VALUES = 500_000  # trees * rows * candidates; smaller forests use one process
NODE_SIZES = (2, 5, 10, 20, 40, 80, 160, 320)
TRIAL_TREES, MAX_TRIAL_CLASSES = 12, 50
LOSS_TOLERANCE = 0.02  # about the noise of a trial; within it, larger nodes are faster
SUBSAMPLE_ROWS = 100  # rows per class and node; a noisy choice of column only adds diversity


class TrainingSet(NamedTuple):
    """The inputs that are sent to every worker process."""

    forest: "Forest"
    data: BinnedFeatures
    X: np.ndarray  # with categories encoded
    y: np.ndarray
    w: np.ndarray
    groups: np.ndarray  # each row's group index, from 0


class TreeBatch(NamedTuple):
    """The trees that were grown together."""

    nodes: Nodes
    gains: np.ndarray  # (features,)
    oob_leaf_indices: np.ndarray  # (trees, rows) indices into `nodes.leaf_values`


@dataclass(eq=False, kw_only=True)
class Forest(TreeModel):
    """Bagging and random feature selection, for classification and regression."""

    takes_split: ClassVar[bool] = True
    takes_target_statistics: ClassVar[bool] = True

    n_estimators: Annotated[int, Range(1, 100_000)] = 100
    max_features: MaxFeatures = "sqrt"
    max_branches: BranchCount = 2
    min_samples_split: Annotated[int, Range(2, 10**9)] | None = None  # None: see NODE_SIZES
    workers: Annotated[int, Range(1, 256)] | None = None  # None: the usable cores

    min_samples_split_: int | None = learned()  # None in models of earlier releases
    oob_score_: float | None = learned()

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: np.ndarray | None = None,
        split: Split | None = None,
    ) -> Self:
        """Grow the trees. Rows with equal `groups`, such as duplicates, are resampled together.
        If rows depend on each other, the validation rows of `split` choose the node size."""
        X = self.training_rows(X)
        candidate_count = _resolve_max_features(self.max_features, X.shape[1])
        y, w = self.prepare_targets(y, sample_weight, len(X))
        groups = np.arange(len(y)) if groups is None else np.unique(groups, return_inverse=True)[1]
        data = self.encode_training_features(X)
        X = encode_categorical_features(X, self.categories_)

        # The batches and their seeds do not depend on `workers`, so neither does the forest.
        tree_slices = make_even_slices(self.n_estimators, BATCH_ROWS / len(X))
        if self.n_estimators * len(X) * candidate_count < MIN_PARALLEL_VALUES:
            tree_slices = [slice(0, self.n_estimators)]
        training_set = TrainingSet(self, data, X, y, w, groups)
        self.min_samples_split_ = self.min_samples_split or self.choose_node_size(
            training_set, split
        )
        worker_count = self.workers or count_usable_cores()
        batches = map_in_processes(_grow_batch, training_set, tree_slices, worker_count)

        self.nodes_ = Nodes.concatenate([batch.nodes for batch in batches])
        gains = np.sum([batch.gains for batch in batches], axis=0)
        self.feature_importances_ = gains / (gains.sum() or 1)
        out_of_bag = _average_out_of_bag(batches)
        self.oob_score_ = self.score_out_of_bag(out_of_bag, y, as_weights(sample_weight, len(y)))
        if w.min() == w.max():  # otherwise rows of large weight are almost never out of bag
            self.held_out_ = out_of_bag
        return self

    def grow_trees(self, training_set: TrainingSet, tree_slice: slice) -> TreeBatch:
        """Grow the trees numbered by `tree_slice`, and predict their out-of-bag rows."""
        _, data, X, y, w, groups = training_set
        rng = np.random.default_rng([self.seed, tree_slice.start])
        tree_count = tree_slice.stop - tree_slice.start
        min_rows = self.min_samples_split_ or 2
        draw_counts = _draw_bootstrap(tree_count, w, groups, rng)  # 1. resample
        trees = self.grow(make_root_level(data, y, draw_counts), min_rows, rng)  # 2. grow
        nodes = trees.compute_leaf_values(y, len(self.class_labels))
        is_out_of_bag = draw_counts == 0
        oob_leaf_indices = nodes.find_outcomes(X, is_out_of_bag)
        return TreeBatch(nodes, trees.sum_gains_by_feature(X.shape[1]), oob_leaf_indices)

    def average_trees(self, X: ArrayLike) -> np.ndarray:
        """Return the (rows, outputs) mean of the trees' predictions for `X`."""
        X = self.encode_features(X)
        return self.nodes_.sum_leaf_values(X) / len(self.nodes_.roots)  # 3. average

    def choose_columns(
        self, level: Level, cumulative_gain: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the index and gain of each node's best column among `max_features` random ones.

        The columns are shuffled once, and each node takes consecutive ones from a random start. If
        no gain is positive, the node takes the next ones, doubling the number tried each time.
        """
        column_count = level.data.column_count
        column_order = rng.permutation(column_count)
        start_indices = rng.integers(column_count, size=level.node_count)
        best_columns = np.zeros(level.node_count, int)
        best_gains = np.full(level.node_count, -np.inf)
        tried_count = 0
        candidate_count = _resolve_max_features(self.max_features, self.n_features_in_)
        while tried_count < column_count and len(node_indices := np.flatnonzero(best_gains <= 0)):
            if tried_count:
                sublevel = level.select_nodes(best_gains <= 0)
            else:
                sublevel = self.subsample_rows(level, SUBSAMPLE_ROWS, rng)
            candidate_count = max(tried_count, candidate_count)
            offsets = np.arange(tried_count, min(tried_count + candidate_count, column_count))
            candidates = column_order.take(
                offsets[:, None] + start_indices[node_indices], mode="wrap"
            )
            gains = self.compute_gains(sublevel, candidates, choose_bin_counts(sublevel, MIN_BINS))
            best_indices = gains.argmax(axis=0), np.arange(len(node_indices))
            is_better = gains[best_indices] > best_gains[node_indices]
            best_columns[node_indices[is_better]] = candidates[best_indices][is_better]
            best_gains[node_indices[is_better]] = gains[best_indices][is_better]
            tried_count += candidate_count
        return best_columns, best_gains

    def choose_cuts(
        self, level: Level, best_columns: np.ndarray, max_bins: np.ndarray | None = None
    ) -> Splits:
        """Return the best splits on coarse bins, which suffice for an average of many trees.

        The rows outside a node's majority class must be able to fill four bins, or a rare class
        could never be separated.
        """
        max_bins = choose_bin_counts(level, MIN_BINS)
        if not self.task.is_regression:
            minority_weights = level.errors + level.weight_unit  # never zero
            max_bins = np.maximum(max_bins, 4 * level.node_weights // minority_weights)
        return super().choose_cuts(level, best_columns, max_bins.astype(int))

    def choose_node_size(self, training_set: TrainingSet, split: Split | None) -> int:
        """Return `min_samples_split`, chosen from NODE_SIZES by the trial trees' held-out loss."""
        _, data, X, y, w, groups = training_set
        class_count, rng = len(self.class_labels), np.random.default_rng(self.seed)
        # A node that holds all of a rare class must be split, however small the gain is.
        max_node_size = max(10, np.bincount(y).min()) if class_count else len(y)
        max_node_size = min(max_node_size, groups.max() // 8)  # so that a tree has several levels
        node_sizes = [node_size for node_size in NODE_SIZES if node_size <= max_node_size]
        if class_count > MAX_TRIAL_CLASSES or len(node_sizes) < 2:
            return NODE_SIZES[0]
        is_validation = np.isin(np.arange(len(y)), split[1] if split else [])
        draw_counts = _draw_bootstrap(TRIAL_TREES, np.where(is_validation, 0, w), groups, rng)
        is_held_out = (draw_counts == 0) & (is_validation if is_validation.any() else True)
        trees = self.grow(make_root_level(data, y, draw_counts), node_sizes[0], rng)
        T = one_hot(y, class_count) if class_count else y[:, None] - y.mean()
        losses = compute_size_losses(trees, X, T, w, is_held_out, node_sizes, self.n_estimators)
        is_near_best = losses <= losses.min() + LOSS_TOLERANCE * abs(losses.min())
        return node_sizes[np.flatnonzero(is_near_best)[-1] if losses.any() else 0]

    def score_out_of_bag(
        self, out_of_bag: OutOfFoldPredictions, y: np.ndarray, w: np.ndarray
    ) -> float | None:
        """Return the score of `out_of_bag`, given the targets and weights of all training rows."""
        raise NotImplementedError

    def chosen_params(self) -> dict[str, Any]:
        return {"min_samples_split": self.min_samples_split_ or self.min_samples_split}

    def get_refit_params(self) -> dict[str, Any]:
        return self.chosen_params()

    def findings(self, names: Sequence[str]) -> Findings:
        return Findings(importances=self.feature_importances_, out_of_bag=self.oob_score_)


@dataclass(eq=False, kw_only=True)
class RandomForest(Forest, Classifier, tag="random_forest"):
    criterion: Criterion = "entropy"

    def get_criterion(self) -> ArrayFunction:
        return CRITERIA[self.criterion]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return self.average_trees(X)

    class_scores = predict_proba

    def score_out_of_bag(
        self, out_of_bag: OutOfFoldPredictions, y: np.ndarray, w: np.ndarray
    ) -> float | None:
        """Return the accuracy, or None if classes with no out-of-bag row hold over 1% of `w`.

        Rows of an upweighted class are seldom out of bag, so the recall of each class is computed
        separately, and weighted by the size of the class.
        """
        class_totals = np.bincount(y, w)
        y, w = y[out_of_bag.row_indices], w[out_of_bag.row_indices]
        is_correct = out_of_bag.outputs.argmax(axis=1) == y
        oob_totals = np.bincount(y, w, len(class_totals))
        correct_totals = np.bincount(y, w * is_correct, len(class_totals))
        is_scored = oob_totals > 0
        if class_totals[~is_scored].sum() > 0.01 * class_totals.sum():
            return None
        recalls = correct_totals[is_scored] / oob_totals[is_scored]
        return float(np.average(recalls, weights=class_totals[is_scored]))


@dataclass(eq=False, kw_only=True)
class ForestRegressor(Forest, Regressor, tag="forest_regressor"):
    max_features: MaxFeatures = 0.75

    def predict(self, X: ArrayLike) -> np.ndarray:
        return self.average_trees(X)[:, 0]

    def score_out_of_bag(
        self, out_of_bag: OutOfFoldPredictions, y: np.ndarray, w: np.ndarray
    ) -> float | None:
        """Return R^2, or None if no out-of-bag row has a positive weight."""
        y, w = y[out_of_bag.row_indices], w[out_of_bag.row_indices]
        return compute_r2(y, out_of_bag.outputs[:, 0], w) if w.any() else None


def _grow_batch(training_set: TrainingSet, tree_slice: slice) -> TreeBatch:
    """Run `Forest.grow_trees` in a worker process."""
    return training_set.forest.grow_trees(training_set, tree_slice)


def _draw_bootstrap(
    tree_count: int, w: np.ndarray, groups: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the (trees, rows) number of times that each row is drawn. A group is drawn as one row.

    The probability is proportional to the weight `w`. Weighting the rows within a leaf instead
    would have almost no effect, because nearly every leaf is pure.
    """
    group_weights = np.bincount(groups, w) / np.bincount(groups)
    group_count = len(group_weights)
    p = group_weights / group_weights.sum() if np.ptp(group_weights) else None  # None: uniform
    samples = rng.choice(group_count, (tree_count, group_count), replace=True, p=p)
    return np.array([np.bincount(sample, minlength=group_count)[groups] for sample in samples])


def _average_out_of_bag(batches: list[TreeBatch]) -> OutOfFoldPredictions:
    """Return each row's mean prediction over the trees whose bootstrap sample omitted it."""
    value_sums: Any = 0
    tree_counts: Any = 0
    for nodes, _, oob_leaf_indices in batches:
        for leaf_indices in oob_leaf_indices:
            value_sums += nodes.leaf_values.take(leaf_indices, axis=0)  # zeros for the in-bag rows
        tree_counts += (oob_leaf_indices != nodes.null_outcome).sum(axis=0)
    row_indices = np.flatnonzero(tree_counts)
    mean_values = value_sums[row_indices] / tree_counts[row_indices, None].astype(value_sums.dtype)
    return OutOfFoldPredictions(row_indices, mean_values)


def _resolve_max_features(max_features: str | int | float, d: int) -> int:
    """Return `max_features`, a rule name, count or fraction, as a count of the `d` features."""
    if isinstance(max_features, str):
        feature_count = {"sqrt": math.sqrt(d), "log2": math.log2(d), "all": d}[max_features]
    else:
        feature_count = (
            max_features if isinstance(max_features, int | np.integer) else max_features * d
        )
    if feature_count > d:
        raise InputError(f"`max_features` is {max_features}, but there are only {d} feature(s)")
    return max(1, int(feature_count))


@click.command(
    cls=Command,
    epilog=format_examples(
        "random_forest.py --data examples/customers.csv --target left --cv 5 --save model.npz",
        "random_forest.py --load model.npz --predict examples/customers.csv --keep customer_id",
    ),
)
@model_options(
    RandomForest,
    n_estimators="Number of trees in the forest.",
    max_features="Candidate features per node: sqrt, log2, all, a count or a fraction; 0.75 for "
    "regression.",
    min_samples_split="Minimum number of rows to split a node.  [default: by out-of-bag loss]",
    workers="Number of processes that grow the trees.  [default: the usable cores]",
    **TREE_HELP,
)
@regression_option
@classifier_options
def main(**options: Any) -> None:
    """Grow a random forest, score it, and predict with it."""
    run("random_forest", options, RandomForest, RECIPE, ForestRegressor)


if __name__ == "__main__":
    main()
