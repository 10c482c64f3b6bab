"""The sufficient statistics of a set of rows, for classification and for regression.

They are integers, so cumulative sums are exact on any number of rows, and faster than with floats.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from common.trees.codes import BinnedFeatures
from common.trees.level import NodeRows

GROUP_RATIO = 3  # nodes are searched together if their class counts are within this factor
MAX_SAMPLE_STRIDE = 16  # a subsample keeps at least one row in 16; fewer would save little time
MIN_GROUPING_ROWS = 6000  # below this, numpy's call overhead outweighs the gain from grouping
FIXED_POINT_SCALE = 2**20  # the integer that represents one standard deviation of the targets


@dataclass(eq=False)
class ClassificationLevel(NodeRows):
    """A level whose statistics are the total weight of each class.

    Deep nodes contain few of the classes, so each node renumbers its classes from 0, and `y` holds
    those node-local indices.
    """

    @cached_property
    def statistic_count(self) -> int:
        return int(self.y.max()) + 1

    @cached_property
    def flat_indices(self) -> np.ndarray:
        """Each row's index into a flattened (classes, nodes) array."""
        return self.y * np.intp(self.node_count) + self.node_indices

    @cached_property
    def totals(self) -> np.ndarray:
        """The (classes, nodes) statistics of the nodes."""
        totals = np.zeros(self.statistic_count * self.node_count, np.int32)
        np.add.at(totals, self.flat_indices, self.weights)
        return totals.reshape(self.statistic_count, self.node_count)

    def select_nodes(self, mask: np.ndarray) -> Self:
        level = super().select_nodes(mask)
        if level is not self and "totals" in vars(self):  # reuse the cached totals
            level.totals = self.totals[: level.statistic_count].compress(mask, axis=1)
        return level

    def sum_by_bin(self, bin_indices: np.ndarray, bin_count: int) -> np.ndarray:
        """Return the (classes, bin_count) statistics, given (columns, rows) `bin_indices`."""
        sums = np.zeros(self.statistic_count * bin_count, np.int32)
        flat_indices = self.y * np.intp(bin_count) + bin_indices
        np.add.at(sums, flat_indices.ravel(), np.tile(self.weights, len(bin_indices)))
        return sums.reshape(self.statistic_count, bin_count)

    def convert_to_float(self, sums: np.ndarray) -> np.ndarray:
        """Return the class weights n_c that the integer statistics `sums` represent."""
        n_c = sums[: self.statistic_count].astype(np.float32)
        return n_c if self.weight_unit == 1 else n_c * np.float32(self.weight_unit)

    def compute_weight(self, sums: np.ndarray) -> np.ndarray:
        """Return the total weight of each set of rows in `sums`."""
        return sums[: self.statistic_count].sum(axis=0) * self.weight_unit

    def compute_category_keys(self, sums: np.ndarray, node_indices: np.ndarray) -> np.ndarray:
        """Return a sort key in [0, 1] for each category, from its statistics `sums`.

        With two classes, sorting by one class's fraction makes the best subset a prefix (Breiman).
        With more, the node's most frequent class scores 1, the next 1/2, and so on.
        """
        if self.statistic_count == 2:
            return sums[0] / (sums[0] + sums[1])
        ranks = np.argsort(np.argsort(-self.totals, axis=0, kind="stable"), axis=0)
        return ((0.5**ranks).take(node_indices, axis=1) * sums).sum(axis=0) / sums.sum(axis=0)

    @cached_property
    def errors(self) -> np.ndarray:
        """The weight that each node would misclassify as a leaf; zero for a pure node."""
        return (self.totals.sum(axis=0) - self.totals.max(axis=0)) * self.weight_unit

    def compute_gain_scale(self) -> float:
        """Return 1: classification gains are already comparable between nodes."""
        return 1.0

    def sample_rows(self, rows_per_class: int, rng: np.random.Generator) -> Self:
        """Return a subsample with about `rows_per_class` rows or more per class and node.

        A large class keeps each row with probability 1 / stride, and scales its weight by stride.
        """
        if self.entry_counts.max() < 2 * rows_per_class:
            return self
        class_row_counts = np.bincount(self.flat_indices)
        class_strides = (
            (class_row_counts // rows_per_class).clip(1, MAX_SAMPLE_STRIDE).astype(np.uint8)
        )
        if (class_row_counts / class_strides).sum() > 0.75 * len(self.row_indices):
            return self  # copying the rows would take longer than the subsample saves
        row_strides = class_strides.take(self.flat_indices)
        # A spawned stream cannot correlate with synthetic data generated from the same seed.
        (child_rng,) = rng.spawn(1)
        is_sampled = child_rng.random(len(row_strides), np.float32) * row_strides < 1
        is_sampled[self.starts] = True  # no node may be empty
        indices = is_sampled.nonzero()[0]
        sample = self.take_rows(
            self.node_ids, np.bincount(self.node_indices.take(indices)), indices
        )
        sample.weights *= row_strides.take(indices)
        return sample

    def group_nodes(self, mask: np.ndarray, use_single_group: bool) -> dict[int, Self]:
        """Return the nodes in `mask`, grouped by class count so that few statistics are zero.

        If `use_single_group` is True, they form one group.
        """
        if self.statistic_count <= 2:
            return {0: self.select_nodes(mask)}
        local_classes = (self.totals > 0).cumsum(axis=0, dtype=np.int16) - 1
        renumbered_level = replace(self, y=local_classes.take(self.flat_indices))
        if use_single_group:
            return {0: renumbered_level.select_nodes(mask)}
        keys = np.searchsorted(GROUP_RATIO ** np.arange(1, 9), local_classes[-1] + 1)
        return {
            key: renumbered_level.select_nodes(mask & (keys == key))
            for key in set(keys[mask].tolist())
        }


@dataclass(eq=False)
class RegressionLevel(NodeRows):
    """A level whose statistics are the weight n of the rows and the sum s of their targets.

    The targets are standardised within each node, so that splits are independent of their units.
    """

    statistic_count = 2

    @cached_property
    def residuals(self) -> np.ndarray:
        """Each row's target minus the mean of its node."""
        # Shifting by the node's first target makes equal targets give exact zeros.
        shifted_targets = self.y - self.repeat_per_row(self.y.take(self.starts))
        sums = self.reduce_per_node(np.add, shifted_targets * self.weights) * self.weight_unit
        return shifted_targets - self.repeat_per_row(sums / self.node_weights)

    @cached_property
    def errors(self) -> np.ndarray:
        """The sum of squared errors of each node as a leaf; zero for a pure node."""
        return self.reduce_per_node(np.add, self.residuals**2 * self.weights) * self.weight_unit

    @cached_property
    def row_statistics(self) -> np.ndarray:
        """The (2, rows) contributions of the rows to n and s."""
        std = np.sqrt(self.errors / self.node_weights)
        z = self.residuals * self.repeat_per_row(FIXED_POINT_SCALE / np.where(std > 0, std, 1))
        return np.array([self.weights, np.rint(z).astype(np.int64) * self.weights])

    @cached_property
    def totals(self) -> np.ndarray:
        """The (2, nodes) statistics of the nodes."""
        return self.reduce_per_node(np.add, self.row_statistics)

    def sum_by_bin(self, bin_indices: np.ndarray, bin_count: int) -> np.ndarray:
        """Return the (2, bin_count) statistics, given (columns, rows) `bin_indices`."""
        sums = np.zeros((2, bin_count), np.int64)
        for column_bins in bin_indices:
            for statistic, contributions in zip(sums, self.row_statistics):
                np.add.at(statistic, column_bins, contributions)
        return sums

    def convert_to_float(self, sums: np.ndarray) -> np.ndarray:
        """Return the n and s that the integer statistics `sums` represent."""
        statistics = sums[:2] * self.weight_unit
        statistics[1] /= FIXED_POINT_SCALE
        return statistics

    def compute_weight(self, sums: np.ndarray) -> np.ndarray:
        """Return the total weight of each set of rows in `sums`."""
        return sums[0] * self.weight_unit

    def compute_category_keys(self, sums: np.ndarray, node_indices: np.ndarray) -> np.ndarray:
        """Return a sort key in [0, 1] for each category, from its statistics `sums`.

        Sorting the categories by their mean target makes the best subset a prefix (Fisher).
        """
        means = sums[1] / sums[0] / FIXED_POINT_SCALE
        return (1 + means / (1 + np.abs(means))) / 2

    def compute_gain_scale(self) -> np.ndarray:
        """Return each node's target variance, which makes gains comparable between nodes."""
        return self.errors / self.node_weights

    def sample_rows(self, rows_per_class: int, rng: np.random.Generator) -> Self:
        """Return all rows, because a few rows in a long tail may determine the best cut."""
        return self

    def group_nodes(self, mask: np.ndarray, use_single_group: bool) -> dict[int, Self]:
        """Return the nodes in `mask` as a single group."""
        return {0: self.select_nodes(mask)}


Level = ClassificationLevel | RegressionLevel


def make_root_level(
    data: BinnedFeatures,
    y: np.ndarray,
    weights: np.ndarray,
    sample_counts: np.ndarray | None = None,
) -> Level:
    """Return a level with one root per tree, given `weights` of shape (trees, rows).

    `y` holds class indices, or floats for regression. `sample_counts` holds the weights without
    class weights, if those differ. Rows of weight zero are excluded.
    """
    flat_indices, root_weight = np.flatnonzero(weights), weights[0].sum()
    row_indices, row_weights = flat_indices % len(y), weights.take(flat_indices)
    is_integral = weights.dtype.kind == "i" or (root_weight < 2**29 and not (row_weights % 1).any())
    weight_unit = 1.0 if is_integral and sample_counts is None else root_weight / 2**29
    if weight_unit != 1:
        row_weights = np.ceil(row_weights / weight_unit)
    is_regression = y.dtype.kind == "f"
    return (RegressionLevel if is_regression else ClassificationLevel)(
        data,
        np.arange(len(weights)),
        np.count_nonzero(weights, axis=1),
        row_indices,
        weights=row_weights.astype(np.int32),
        y=(y if is_regression else y.astype(np.int16)).take(row_indices),
        weight_unit=weight_unit,
        root_weight=root_weight,
        sample_counts=sample_counts,
    )


def regroup_nodes(levels: Sequence[Level], masks: Sequence[np.ndarray]) -> list[Level]:
    """Return the nodes of `levels` that `masks` select, regrouped to minimize search time."""
    use_single_group = sum(len(level.row_indices) for level in levels) < MIN_GROUPING_ROWS
    groups = defaultdict(list)
    for level, mask in zip(levels, masks):
        if mask.any():
            for key, group in level.group_nodes(mask, use_single_group).items():
                groups[key].append(group)
    return [_concatenate_levels(group) for group in groups.values()]


def _concatenate_levels(levels: Sequence[Level]) -> Level:
    if len(levels) == 1:
        return levels[0]
    arrays = [
        (level.node_ids, level.entry_counts, level.row_indices, level.weights, level.y)
        for level in levels
    ]
    return levels[0].replace_arrays(*map(np.concatenate, zip(*arrays)))
