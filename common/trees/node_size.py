"""Score a forest's node sizes by pruning a few fully grown trees, with no refit.

A row that is held out of m trees has their errors e_1 ... e_m: differences of numbers, or of class
probabilities. The squared error of their mean includes the trees' variance / m, far above the
variance / N of a forest of N trees. So that forest's loss is estimated from bias and variance:

    bias^2 = (|sum e|^2 - sum |e|^2) / (m (m - 1))      the mean product of two trees' errors
    loss   = bias^2 + (sum |e|^2 / m - bias^2) / N
"""

from collections.abc import Sequence

import numpy as np

from common.trees.builder import GrownTrees

MAX_SCORED_ROWS = 8000


def compute_size_losses(
    trees: GrownTrees,
    X: np.ndarray,
    T: np.ndarray,
    w: np.ndarray,
    is_held_out: np.ndarray,
    node_sizes: Sequence[int],
    N: int,
) -> np.ndarray:
    """Return the total loss of N trees with each of `node_sizes` as `min_samples_split`.

    `T` holds the (rows, outputs) targets, and `is_held_out` is a (trees, rows) mask.
    """
    row_indices = np.flatnonzero(is_held_out.sum(axis=0) > 1)
    row_indices = row_indices[:: len(row_indices) // MAX_SCORED_ROWS + 1]
    if not len(row_indices):
        return np.zeros(len(node_sizes))
    pair_rows, pair_trees = np.nonzero(is_held_out[:, row_indices].T)  # sorted by row
    m = np.bincount(pair_rows)
    node_ids = trees.nodes.find_leaves(X, row_indices[pair_rows], trees.nodes.roots[pair_trees])
    means, t, losses = _compute_node_means(trees, T), T[row_indices[pair_rows]], []
    for node_size in node_sizes:  # ascending, so each row only moves towards its root
        while True:
            parent_ids = trees.parent[node_ids]
            is_pruned = (trees.row_counts[parent_ids] < node_size) & (parent_ids != node_ids)
            if not is_pruned.any():
                break
            node_ids = np.where(is_pruned, parent_ids, node_ids)
        e = means[node_ids] - t
        squared_sums = np.square(np.add.reduceat(e, m.cumsum() - m)).sum(axis=1)
        summed_squares = np.bincount(pair_rows, np.square(e).sum(axis=1))
        squared_bias = (squared_sums - summed_squares) / (m * (m - 1))
        losses.append(w[row_indices] @ (squared_bias + (summed_squares / m - squared_bias) / N))
    return np.array(losses)


def _compute_node_means(trees: GrownTrees, T: np.ndarray) -> np.ndarray:
    """Return the (nodes, outputs) mean target of every node, by summing from the leaves upwards."""
    node_count, weights = len(trees.parent), trees.row_weights
    columns = [np.ones(len(T)), *T.T]
    sums = np.column_stack(
        [np.bincount(trees.leaf_ids, weights * t[trees.row_indices], node_count) for t in columns]
    )
    for depth in range(trees.depth.max(), 0, -1):
        node_ids = np.flatnonzero(trees.depth == depth)
        np.add.at(sums, trees.parent[node_ids], sums[node_ids])
    return sums[:, 1:] / sums[:, :1]
