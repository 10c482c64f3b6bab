"""A *level*: nodes of one depth, from one or more trees, with their training rows.

All operations are vectorized. Rows are grouped by node, so `repeat` turns per-node values
into per-row values, and `reduceat` does the reverse.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from common.trees.codes import BinnedFeatures


@dataclass(eq=False)
class NodeRows:
    """The rows of each node of a level. Subclasses in statistics.py add the target statistics."""

    data: BinnedFeatures
    node_ids: np.ndarray  # (nodes,)
    entry_counts: np.ndarray  # (nodes,) each node's number of entries in the next three arrays
    row_indices: np.ndarray  # row indices into `data`
    weights: np.ndarray  # integer multiples of `weight_unit`
    y: np.ndarray
    weight_unit: float
    root_weight: float  # total weight of the rows at a root
    # Sample weight of each row of `data` without class weights; None if equal to its weight.
    sample_counts: np.ndarray | None

    @property
    def node_count(self) -> int:
        return len(self.node_ids)

    @cached_property
    def starts(self) -> np.ndarray:
        """The offset of each node's first row."""
        return self.entry_counts.cumsum() - self.entry_counts

    @cached_property
    def node_indices(self) -> np.ndarray:
        """The index, within this level, of each row's node."""
        return self.repeat_per_row(np.arange(self.node_count))

    def repeat_per_row(self, node_values: np.ndarray) -> np.ndarray:
        """Expand the last axis of `node_values` from nodes to rows."""
        return node_values.repeat(self.entry_counts, axis=-1)

    def reduce_per_node(self, reduction: np.ufunc, row_values: np.ndarray) -> np.ndarray:
        """Reduce the last axis of `row_values` from rows to nodes."""
        return reduction.reduceat(row_values, self.starts, axis=-1)

    def gather_codes(self, column_indices: np.ndarray) -> np.ndarray:
        """Return the (candidates, rows) codes of the candidate `column_indices`.

        `column_indices` has shape (candidates, nodes), or (candidates, 1) if all nodes share them.
        """
        all_codes, feature_indices = self.data.codes, self.data.feature.take(column_indices)
        if column_indices.shape[1] == 1:
            codes = np.empty((len(column_indices), len(self.row_indices)), all_codes.dtype)
            for j, output in zip(feature_indices[:, 0], codes):
                # mode="wrap" avoids a copy and a bounds check.
                all_codes[j].take(self.row_indices, out=output, mode="wrap")
            return codes
        flat_indices = self.repeat_per_row(feature_indices * all_codes.shape[1])
        flat_indices += self.row_indices
        return all_codes.take(flat_indices, mode="wrap")

    def compute_code_range(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each node's min and max code, ignoring MISSING unless it has no other code."""
        max_codes = self.reduce_per_node(np.maximum, codes)
        if not self.data.first_code:
            return self.reduce_per_node(np.minimum, codes), max_codes
        # Subtracting 1 wraps the unsigned MISSING (0) to the largest code, so the minimum skips it.
        return self.reduce_per_node(np.minimum, codes - 1) + 1, max_codes

    def replace_arrays(
        self,
        node_ids: np.ndarray,
        entry_counts: np.ndarray,
        row_indices: np.ndarray,
        weights: np.ndarray,
        y: np.ndarray,
    ) -> Self:
        """Return a level over the same training data with the given nodes and rows."""
        shared_fields = self.weight_unit, self.root_weight, self.sample_counts
        return type(self)(
            self.data, node_ids, entry_counts, row_indices, weights, y, *shared_fields
        )

    def take_rows(
        self, node_ids: np.ndarray, entry_counts: np.ndarray, indices: np.ndarray
    ) -> Self:
        """Return a level of the rows at `indices`, grouped into `node_ids` by `entry_counts`."""
        row_arrays = (
            self.row_indices.take(indices),
            self.weights.take(indices),
            self.y.take(indices),
        )
        return self.replace_arrays(node_ids, entry_counts, *row_arrays)

    def select_nodes(self, mask: np.ndarray) -> Self:
        """Return a level of the nodes where `mask` is True."""
        if mask.all():
            return self
        selected_indices = mask.nonzero()[0]
        entry_counts = self.entry_counts.take(selected_indices)
        indices = concatenate_ranges(self.starts.take(selected_indices), entry_counts)
        return self.take_rows(self.node_ids.take(selected_indices), entry_counts, indices)

    def partition_rows(
        self, row_branches: np.ndarray, child_ids: np.ndarray
    ) -> tuple[Self, np.ndarray]:
        """Return the level of the children, and the index in this level of each of its rows.

        `row_branches` holds each row's branch. `child_ids` has shape (branches, nodes), with -1 for
        no child. Collecting the rows one branch at a time avoids a sort.
        """
        indices_by_branch = [
            (row_branches == branch_index).nonzero()[0] for branch_index in range(len(child_ids))
        ]
        end_offsets = np.array(
            [indices.searchsorted(self.starts + self.entry_counts) for indices in indices_by_branch]
        )
        entry_counts = end_offsets.copy()
        entry_counts[:, 1:] -= end_offsets[:, :-1]
        has_child, order = (child_ids >= 0).ravel(), np.concatenate(indices_by_branch)
        children = self.take_rows(
            child_ids.compress(has_child), entry_counts.compress(has_child), order
        )
        return children, order

    @cached_property
    def node_weights(self) -> np.ndarray:
        return self.reduce_per_node(np.add, self.weights) * self.weight_unit

    @cached_property
    def counts(self) -> np.ndarray:
        """Each row's weight without its class weight, in multiples of `weight_unit`."""
        if self.sample_counts is None:
            return self.weights
        return np.ceil(self.sample_counts.take(self.row_indices) / self.weight_unit).astype(
            np.int64
        )

    @cached_property
    def row_counts(self) -> np.ndarray:
        """The number of rows in each node, counting sample weights but not class weights."""
        if self.sample_counts is None:
            return self.node_weights
        return self.reduce_per_node(np.add, self.sample_counts.take(self.row_indices))

    def compute_dispersion(self) -> np.ndarray | float:
        """Return the factor by which class weights inflate the variance of each node's sums."""
        if self.sample_counts is None:
            return 1.0
        squared_weight_sums = self.reduce_per_node(
            np.add, self.weights * (self.weights / self.counts)
        )
        return squared_weight_sums * self.weight_unit / self.node_weights


def concatenate_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the concatenation of `arange(start, start + length)` over `starts` and `lengths`."""
    indices = (starts + lengths - lengths.cumsum()).repeat(lengths)
    indices += np.arange(len(indices))
    return indices
