"""Fitted trees as flat arrays, and their traversal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from common.errors import InputError
from common.models.serializable import Serializable
from common.parallel.threads import make_slices, map_rows

BRANCH_BITS, CODE_BITS = 5, 27
BLOCK_PAIRS = 2**18  # (tree, row) pairs traversed at once
TREES_PER_BLOCK = 20  # trees per block when there are many rows
MAX_LOOKUP_CODES = 64  # smaller category codes use a lookup table; the others, a binary search


def pack_route(node_id: Any, code: Any, branch: Any) -> Any:
    """Pack the `branch` of category `code` at a node into an int64 that sorts by node and code."""
    return (np.int64(node_id) << CODE_BITS | code) << BRANCH_BITS | branch


def unpack_routes(routes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the node ids, category codes and branches of the packed `routes`."""
    high_bits, branches = np.divmod(routes, 2**BRANCH_BITS)
    return *np.divmod(high_bits, 2**CODE_BITS), branches


@dataclass(eq=False)
class Nodes(Serializable, tag="nodes"):
    """One or more trees. A row moves to `first_child + branch`; a leaf is its own first child."""

    roots: np.ndarray  # (trees,)
    first_child: np.ndarray  # (nodes,)
    feature: np.ndarray  # (nodes,)
    thresholds: np.ndarray  # (nodes, branches - 1); branch = count of thresholds below the value
    missing_branch: np.ndarray  # (nodes,)
    routes: np.ndarray  # sorted, from `pack_route`; unlisted categories take the missing branch
    # A leaf's index into `outcomes`; for a pure leaf, its class index minus the class count.
    outcome: np.ndarray  # (nodes,)
    outcomes: np.ndarray  # (stored leaves, classes) probabilities, or (leaves, 1) means

    def validate_fields(self) -> None:
        super().validate_fields()
        node_count = len(self.first_child)
        if len(node_ids := np.flatnonzero(self.first_child < np.arange(node_count))):
            raise InputError(
                f"the stored tree has a cycle: first_child[{node_ids[0]}] < {node_ids[0]}"
            )
        route_nodes, _, route_branches = unpack_routes(self.routes)
        if not len(self.roots):
            raise InputError("the stored tree has no roots: roots has length 0")
        if len(invalid_ids := route_nodes[(route_nodes < 0) | (route_nodes >= node_count)]):
            raise InputError(
                f"the stored tree's routes has node id {invalid_ids[0]}, outside [0, {node_count})"
            )
        last_branches = np.maximum((self.thresholds < np.inf).sum(axis=1), self.missing_branch)
        np.maximum.at(last_branches, route_nodes, route_branches)
        is_leaf = self.first_child == np.arange(node_count)
        if (max_child_id := (self.first_child + last_branches).max(initial=-1)) >= node_count:
            raise InputError(
                f"the stored tree's first_child gives node id {max_child_id}, "
                f"outside [0, {node_count})"
            )
        if len(leaf_ids := np.flatnonzero(is_leaf & (last_branches != 0))):
            raise InputError(
                f"the stored tree's leaf {leaf_ids[0]} has branch {last_branches[leaf_ids[0]]}; "
                "expected 0"
            )
        indices, start, stop = self.outcome[is_leaf], -self.outcomes.shape[1], len(self.outcomes)
        if len(invalid_indices := indices[(indices < start) | (indices >= stop)]):
            raise InputError(
                f"the stored tree's outcome {invalid_indices[0]} is out of range [{start}, {stop})"
            )

    @staticmethod
    def concatenate(batches: Sequence["Nodes"]) -> "Nodes":
        """Return the trees of all `batches`, with their node and outcome indices offset."""
        shifted_batches, node_offset, outcome_offset = [], 0, 0
        for batch in batches:
            shifted_batches.append(
                replace(
                    batch,
                    roots=batch.roots + node_offset,
                    first_child=batch.first_child + node_offset,
                    routes=batch.routes + pack_route(node_offset, 0, 0),
                    outcome=np.where(
                        batch.outcome < 0, batch.outcome, batch.outcome + outcome_offset
                    ),
                )
            )
            node_offset += len(batch.first_child)
            outcome_offset += len(batch.outcomes)
        arrays = (
            [getattr(batch, field.name) for batch in shifted_batches] for field in fields(Nodes)
        )
        return Nodes(*map(np.concatenate, arrays))

    @property
    def null_outcome(self) -> int:
        """The index of the zeros in `leaf_values`, for a tree that does not predict a row."""
        return len(self.outcomes)

    @cached_property
    def leaf_values(self) -> np.ndarray:
        """The table that `outcome` indexes: `outcomes`, a row of zeros, then one-hot rows."""
        class_count, dtype = self.outcomes.shape[1], self.outcomes.dtype
        return np.vstack([self.outcomes, np.eye(class_count + 1, class_count, -1, dtype)])

    def find_leaves(
        self, X: np.ndarray, row_indices: np.ndarray, node_ids: np.ndarray
    ) -> np.ndarray:
        """Return the leaf that each of `row_indices` reaches from its start node in `node_ids`.

        Categorical features of `X` must already be encoded.
        """
        values, offsets = X.ravel(), row_indices * X.shape[1]
        # For a wide X, scanning for missing values is slower than assuming that there are some.
        has_missing = X.size > 20 * len(row_indices) or not np.isfinite(X).all()
        leaf_ids, output_indices = np.empty_like(node_ids), np.arange(len(node_ids))
        feature_indices, first_child_ids = self._index_arrays
        # A row stays at its leaf, so finished rows are removed only every few steps, starting at
        # about the depth of a balanced tree.
        step_count = max(3, (len(feature_indices) // len(self.roots)).bit_length() - 3)
        while len(node_ids):
            for _ in range(step_count):
                flat_indices = feature_indices.take(node_ids)
                flat_indices += offsets
                branches = self._find_branches(node_ids, values.take(flat_indices), has_missing)
                node_ids = first_child_ids.take(node_ids)
                node_ids += branches
            leaf_ids[output_indices], step_count = node_ids, 3
            active_indices = (first_child_ids.take(node_ids) != node_ids).nonzero()[0]
            node_ids, offsets = node_ids.take(active_indices), offsets.take(active_indices)
            output_indices = output_indices.take(active_indices)
        return leaf_ids

    def find_single_tree_leaves(self, X: np.ndarray) -> np.ndarray:
        """Return the leaf id of each row of `X`. There must be exactly one tree."""
        return map_rows(
            lambda x: self.find_leaves(x, np.arange(len(x)), self.roots.repeat(len(x))),
            X,
            BLOCK_PAIRS,
        )

    def find_outcomes(self, X: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return (trees, rows) indices into `leaf_values`; `null_outcome` where `mask` is False."""
        outcome_indices, pair_indices = (
            np.full(mask.shape, self.null_outcome, np.int32),
            np.flatnonzero(mask),
        )
        for block in make_slices(len(pair_indices), BLOCK_PAIRS):
            tree_indices = pair_indices[block] // len(X)
            row_indices = pair_indices[block] - tree_indices * len(X)
            leaf_ids = self.find_leaves(X, row_indices, self.roots[tree_indices])
            outcome_indices.put(pair_indices[block], self.outcome.take(leaf_ids))
        return outcome_indices

    def sum_leaf_values(self, X: np.ndarray) -> np.ndarray:
        """Return the (rows, outputs) sum over the trees of the leaf values for `X`.

        Each block has many rows and few trees, so that its trees stay in the cache.
        """
        pair_count = min(BLOCK_PAIRS, 2**22 // self.leaf_values.shape[1])

        def sum_block(x: np.ndarray) -> np.ndarray:
            total: Any = 0
            for tree_slice in make_slices(len(self.roots), pair_count // len(x)):
                roots = self.roots[tree_slice]
                row_indices = np.tile(np.arange(len(x)), len(roots))
                leaf_ids = self.find_leaves(x, row_indices, roots.repeat(len(x)))
                outcome_indices = self.outcome.take(leaf_ids).reshape(-1, len(x))
                values = self.leaf_values.take(outcome_indices, axis=0)
                values[0] += total  # keeps the summation order independent of the block size
                total = values.sum(axis=0)
            return total

        # A block has at most half of the rows, so that two threads can run in parallel.
        block_size = min(math.ceil(len(X) / 2), pair_count // TREES_PER_BLOCK)
        return map_rows(sum_block, X, max(block_size, pair_count // 2 // len(self.roots)))

    @cached_property
    def _index_arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """`feature` and `first_child` in numpy's native index dtype."""
        return self.feature.astype(np.intp), self.first_child.astype(np.intp)

    @cached_property
    def _thresholds_by_cut(self) -> np.ndarray:
        return np.ascontiguousarray(self.thresholds.T)

    @cached_property
    @np.errstate(over="ignore")
    def _float32_thresholds_by_cut(self) -> np.ndarray:
        """The thresholds rounded down to float32: the same splits of float32 values, but faster."""
        rounded_thresholds = self._thresholds_by_cut.astype(np.float32)
        return np.where(
            rounded_thresholds > self._thresholds_by_cut,
            np.nextafter(rounded_thresholds, -np.inf),
            rounded_thresholds,
        )

    @cached_property
    def _is_routed(self) -> np.ndarray:
        """Whether each node splits on categories."""
        return np.bincount(unpack_routes(self.routes)[0], minlength=len(self.first_child)) > 0

    @cached_property
    def _route_table(self) -> tuple[np.ndarray, np.ndarray]:
        """Each node's table row (-1 if it has no routes), and the table of branches by code."""
        (node_ids, codes, branches), is_routed = unpack_routes(self.routes), self._is_routed
        table_rows = np.where(is_routed, is_routed.cumsum() - 1, -1)
        code_count = min(codes.max() + 1, MAX_LOOKUP_CODES)
        table = self.missing_branch[is_routed, None].repeat(code_count + 1, axis=1)
        is_in_table = codes < code_count
        table[table_rows[node_ids[is_in_table]], codes[is_in_table]] = branches[is_in_table]
        return table_rows, table

    def _find_branches(self, node_ids: np.ndarray, x: np.ndarray, has_missing: bool) -> np.ndarray:
        """Return the branch that each feature value in `x` takes at its node."""
        is_float32 = x.dtype == np.float32
        thresholds_by_cut = (
            self._float32_thresholds_by_cut if is_float32 else self._thresholds_by_cut
        )
        first_thresholds, *other_thresholds = (
            thresholds.take(node_ids) for thresholds in thresholds_by_cut
        )
        branches = (x > first_thresholds).view(np.uint8)
        for cut_thresholds in other_thresholds:
            branches += x > cut_thresholds
        if has_missing:
            indices = (~np.isfinite(x)).nonzero()[0]
            branches[indices] = self.missing_branch.take(node_ids.take(indices))
        if len(self.routes):
            indices = self._is_routed.take(node_ids).nonzero()[0]
            codes = np.fmax(x.take(indices), 0).astype(np.intp)
            branches[indices] = self._find_category_branches(node_ids.take(indices), codes)
        return branches

    def _find_category_branches(self, node_ids: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Return the branch that each category in `codes` takes at its node."""
        table_rows, table = self._route_table
        code_count = table.shape[1] - 1  # the last column holds the missing branch
        offsets = table_rows.take(node_ids) * table.shape[1]
        branches = table.take(offsets + np.minimum(codes, code_count))
        if code_count == MAX_LOOKUP_CODES:
            indices = (codes >= code_count).nonzero()[0]
            keys = pack_route(node_ids.take(indices), codes.take(indices), 0)
            differences = self.routes.take(np.searchsorted(self.routes, keys), mode="clip") - keys
            is_found = (differences >= 0) & (differences < 2**BRANCH_BITS)
            branches[indices[is_found]] = differences[is_found]
        return branches
