"""Record the leaves and splits of growing trees, level by level, as per-node arrays."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from common.features.binning import compute_midpoint
from common.features.categories import MISSING
from common.trees.histogram import Histogram
from common.trees.level import concatenate_ranges
from common.trees.nodes import Nodes, pack_route
from common.trees.rules import NodeStatistics
from common.trees.statistics import Level, regroup_nodes


@dataclass
class Splits:
    """The chosen split of each node of a level."""

    column_indices: np.ndarray  # (nodes,)
    histogram: Histogram  # the histogram of each node's column
    cuts: np.ndarray  # (nodes, max_branches - 1) indices of histogram cuts, padded with -1
    gains: np.ndarray  # (nodes,) decrease in impurity
    # (nodes,) number of categories beyond two if the gain is below their penalty, else 0
    penalized_categories: np.ndarray


@dataclass
class GrownTrees:
    """One or more trees, with the training statistics that pruning, leaf values and rules need."""

    nodes: Nodes  # without leaf values
    # One entry per node
    parent: np.ndarray  # a root is its own parent
    depth: np.ndarray
    row_counts: np.ndarray
    weights: np.ndarray
    errors: np.ndarray  # training error of the node as a leaf
    gain: np.ndarray
    penalized_categories: np.ndarray
    lower_values: np.ndarray  # (nodes, cuts) nearest training value below each threshold
    upper_values: np.ndarray  # (nodes, cuts) nearest training value above each threshold
    # One entry per training row of each tree
    leaf_ids: np.ndarray
    row_indices: np.ndarray
    row_weights: np.ndarray

    def sum_gains_by_feature(self, feature_count: int) -> np.ndarray:
        """Return the total gain of the splits on each feature."""
        return np.bincount(self.nodes.feature, self.gain, feature_count)

    def make_node_statistics(self, has_missing: np.ndarray) -> NodeStatistics:
        """Return the statistics that rules report. `has_missing` is a mask of the features."""
        row_counts = np.rint(self.row_counts).astype(int)
        return NodeStatistics(row_counts, self.lower_values, self.upper_values, has_missing)

    def compute_leaf_values(self, y: np.ndarray, class_count: int) -> Nodes:
        """Return `nodes` with each leaf's class fractions, or its mean if `class_count` is 0."""
        leaf_ids, y, node_count = self.leaf_ids, y.take(self.row_indices), len(self.parent)
        outcome_indices, is_stored = np.zeros(node_count, np.int32), np.zeros(node_count, bool)
        if class_count:
            # This index is final for a pure leaf, which stores no values.
            outcome_indices[leaf_ids] = y - class_count
            is_stored[leaf_ids[outcome_indices.take(leaf_ids) != y - class_count]] = True
        else:
            is_stored[leaf_ids] = True
        stored_count = np.count_nonzero(is_stored)
        outcome_indices[is_stored] = np.arange(stored_count)

        entry_indices = is_stored.take(leaf_ids).nonzero()[0]
        row_outcomes = outcome_indices.take(leaf_ids.take(entry_indices)).astype(np.intp)
        weights, y = self.row_weights[entry_indices], y[entry_indices]
        leaf_weights = np.bincount(row_outcomes, weights, stored_count)[:, None]
        if not class_count:
            means = np.bincount(row_outcomes, weights * y)[:, None] / leaf_weights
            return replace(self.nodes, outcome=outcome_indices, outcomes=means)
        n_c = np.bincount(row_outcomes * class_count + y, weights, stored_count * class_count)
        fractions = n_c.reshape(-1, class_count) / leaf_weights
        return replace(self.nodes, outcome=outcome_indices, outcomes=fractions.astype(np.float32))


class TreeBuilder:
    """Collects the nodes of `tree_count` trees as they grow; `build` assembles the arrays."""

    def __init__(self, tree_count: int, max_branches: int) -> None:
        self.tree_count = self.node_count = tree_count
        self.max_branches = max_branches
        self.records: dict[str, list[tuple[np.ndarray, Any]]] = defaultdict(list)
        self.leaf_rows: list[tuple[np.ndarray, ...]] = []  # (leaf ids, row indices, row weights)
        self.routes = [np.empty(0, np.int64)]

    def add_nodes(
        self, levels: Sequence[Level], leaf_masks: Sequence[np.ndarray], depth: int
    ) -> list[Level]:
        """Record `levels` at `depth`, with leaves at `leaf_masks`; return the non-leaf nodes."""
        for level, is_leaf in zip(levels, leaf_masks):
            self._record_values(
                level.node_ids,
                depth=depth,
                row_counts=level.row_counts,
                weights=level.node_weights,
                errors=level.errors,
            )
            self.finalize_leaves(level, is_leaf)
        return regroup_nodes(levels, [~is_leaf for is_leaf in leaf_masks])

    def finalize_leaves(self, level: Level, is_leaf: np.ndarray) -> None:
        """Record the training rows of the nodes where `is_leaf` is True."""
        if is_leaf.any():
            leaves = level.select_nodes(is_leaf)
            leaf_ids = leaves.repeat_per_row(leaves.node_ids)
            self.leaf_rows.append((leaf_ids, leaves.row_indices, leaves.weights))

    def split_nodes(self, splits: Splits) -> Level:
        """Record `splits`, partition the rows among the branches, and return the children."""
        histogram, is_cut = splits.histogram, splits.cuts >= 0
        branch_counts = 1 + is_cut.sum(axis=1)
        branch_indices = np.arange(self.max_branches)[:, None]
        first_child_ids = self.node_count + branch_counts.cumsum() - branch_counts
        child_ids = np.where(branch_indices < branch_counts, first_child_ids + branch_indices, -1)
        self.node_count += int(branch_counts.sum())
        row_branches = histogram.assign_branches(splits.cuts[is_cut])
        children, order = histogram.level.partition_rows(row_branches, child_ids)
        self._record_splits(splits, child_ids, children, histogram.codes[0].take(order))
        return children

    def build(self) -> GrownTrees:
        """Return the recorded trees."""
        node_ids = np.arange(self.node_count)
        lower_values = self._build_array("lower_values", np.inf, float, self.max_branches - 1)
        upper_values = self._build_array("upper_values", np.inf, float, self.max_branches - 1)
        nodes = Nodes(
            roots=node_ids[: self.tree_count],
            first_child=self._build_array("first_child", node_ids, np.int32),
            feature=self._build_array("feature", 0, np.int32),
            thresholds=_compute_thresholds(lower_values, upper_values),
            missing_branch=self._build_array("missing_branch", 0, np.uint8),
            routes=np.sort(np.concatenate(self.routes)),
            outcome=np.zeros(self.node_count, np.int32),
            outcomes=np.empty((0, 0)),
        )
        float_fields = ("row_counts", "weights", "errors", "gain", "penalized_categories")
        leaf_ids, row_indices, row_weights = map(np.concatenate, zip(*self.leaf_rows))
        return GrownTrees(
            nodes,
            parent=self._build_array("parent", node_ids, int),
            depth=self._build_array("depth", 0, int),
            **{name: self._build_array(name, 0, float) for name in float_fields},
            lower_values=lower_values,
            upper_values=upper_values,
            leaf_ids=leaf_ids,
            row_indices=row_indices,
            row_weights=row_weights,
        )

    def _record_splits(
        self, splits: Splits, child_ids: np.ndarray, children: Level, codes: np.ndarray
    ) -> None:
        """Convert the partition of the training rows into thresholds and routes for any row.

        `child_ids` has shape (branches, nodes), padded with -1. `codes` holds the code of each row
        of `children` in the column that its parent split on.
        """
        level, data = splits.histogram.level, children.data
        branch_indices, parent_indices = (child_ids >= 0).nonzero()  # one pair per child
        feature_indices = data.feature.take(splits.column_indices)
        parent_features = feature_indices.take(parent_indices)

        def make_branch_table(child_values: np.ndarray, fill_value: float) -> np.ndarray:
            table = np.full(child_ids.shape, fill_value)
            table[branch_indices, parent_indices] = child_values
            return table

        # Missing values take their training branch or, if the node had none, the max-weight branch.
        priorities = children.node_weights
        if data.first_code:
            has_missing = children.reduce_per_node(np.minimum, codes) == MISSING
            priorities = np.where(has_missing, np.inf, priorities)
        missing_branches = make_branch_table(priorities, 0.0).argmax(axis=0)

        # The threshold is infinite next to a branch that is absent or has only missing values.
        min_values, max_values = (
            data.decode_values(parent_features, bounds)
            for bounds in children.compute_code_range(codes)
        )
        lower_values = np.fmax(make_branch_table(max_values, np.inf)[:-1], -np.inf)
        upper_values = np.fmin(make_branch_table(min_values, np.inf)[1:], np.inf)

        is_categorical = data.is_categorical.take(splits.column_indices)
        is_routed = is_categorical.take(parent_indices) & (
            branch_indices != missing_branches.take(parent_indices)
        )
        if is_routed.any():
            child_indices, category_codes = _find_distinct_codes(
                children, is_routed.nonzero()[0], codes
            )
            categories = data.decode_values(
                parent_features.take(child_indices), category_codes
            ).astype(int)
            self.routes.append(
                pack_route(
                    level.node_ids[parent_indices[child_indices]],
                    categories,
                    branch_indices[child_indices],
                )
            )
            lower_values[:, is_categorical] = upper_values[:, is_categorical] = np.inf

        self._record_values(children.node_ids, parent=level.node_ids.take(parent_indices))
        self._record_values(
            level.node_ids,
            first_child=child_ids[0],
            feature=feature_indices,
            missing_branch=missing_branches,
            lower_values=lower_values.T,
            upper_values=upper_values.T,
            gain=splits.gains * level.compute_gain_scale(),
            penalized_categories=splits.penalized_categories,
        )

    def _record_values(self, node_ids: np.ndarray, **values: Any) -> None:
        for name, value in values.items():
            self.records[name].append((node_ids, value))

    def _build_array(self, name: str, default: Any, dtype: Any, *shape: int) -> np.ndarray:
        """Return the value recorded under `name` for each node, or `default` if there is none."""
        array = np.full((self.node_count, *shape), default, dtype)
        for node_ids, value in self.records[name]:
            array[node_ids] = value
        return array


def _find_distinct_codes(
    level: Level, node_indices: np.ndarray, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct (node index, code) pairs in the nodes at `node_indices`."""
    entry_counts = level.entry_counts.take(node_indices)
    indices = concatenate_ranges(level.starts.take(node_indices), entry_counts)
    keys = np.sort((node_indices << 32).repeat(entry_counts) | codes.take(indices))
    return np.divmod(keys.compress(np.append(True, keys[1:] != keys[:-1])), 2**32)


@np.errstate(all="ignore")
def _compute_thresholds(lower_values: np.ndarray, upper_values: np.ndarray) -> np.ndarray:
    """Return the midpoints, rounded to float32 where that still separates the two values.

    Rounded thresholds compress better in a model file.
    """
    midpoints = compute_midpoint(lower_values, upper_values)
    midpoints = np.where(upper_values == np.inf, np.inf, midpoints)
    rounded_midpoints = midpoints.astype(np.float32)
    return np.where(
        (lower_values < rounded_midpoints) & (rounded_midpoints < upper_values),
        rounded_midpoints,
        midpoints,
    )
