"""Splits with more than two branches: the best k intervals of a column, by dynamic programming.

With best_k[j] the minimum cost of k intervals that end at cut j,

    best_k[j] = min over i < j of  best_(k-1)[i] + cost(the rows between cuts i and j)

The time is quadratic in the number of cuts, so a large node considers only evenly spaced cuts and
its best single cut. Each chosen cut then moves to the best position between its neighbours.
"""

from collections.abc import Callable

import numpy as np

from common.trees.histogram import Histogram

MAX_TABLE_SIZE = 2**12  # entries in the table of interval costs, over all nodes
MIN_CANDIDATES, MAX_CANDIDATES = 8, 128  # cuts considered per node

CostFunction = Callable[[np.ndarray], np.ndarray]  # maps statistics of sets of rows to impurities


def find_multiway_cuts(
    histogram: Histogram,
    node_indices: np.ndarray,
    binary_cuts: np.ndarray,
    branch_costs: np.ndarray,
    max_branches: int,
    impurity: CostFunction,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best cuts of the nodes at `node_indices`, and the impurity after those cuts.

    The cuts have shape (nodes, max_branches - 1), padded with -1. `binary_cuts` holds each node's
    best single cut. Each branch beyond two must reduce the impurity by `branch_costs`, per node.
    """

    def compute_cost(statistics: np.ndarray) -> np.ndarray:
        return np.fmin(impurity(statistics), np.inf)  # an empty interval's NaN becomes infinity

    spaced_cuts = _make_spaced_cuts(histogram, node_indices, max_branches)
    candidates = np.sort(np.column_stack([binary_cuts, spaced_cuts]))
    node_count, cut_count = candidates.shape
    node_range = np.arange(node_count)
    cumulative_sums = histogram.left[:, candidates]  # (statistics, nodes, cuts)
    j, i = np.tril_indices(cut_count, -1)
    interval_costs = np.full((node_count, cut_count, cut_count), np.inf)  # [node, j, i]
    interval_costs[:, j, i] = compute_cost(
        cumulative_sums.take(j, axis=2) - cumulative_sums.take(i, axis=2)
    )

    best_k, backpointers = compute_cost(cumulative_sums), []
    cuts = np.full((node_count, max_branches - 1), -1)
    best_costs, best_penalized_costs = np.full((2, node_count), np.inf)
    for k in range(2, max_branches + 1):
        extended_costs = best_k[:, None, :] + interval_costs
        backpointers.append(extended_costs.argmin(axis=2))
        best_k = extended_costs[node_range[:, None], np.arange(cut_count), backpointers[-1]]
        penalized_costs = best_k[:, -1] + branch_costs * (k - 2)
        is_better = penalized_costs < best_penalized_costs
        best_costs[is_better] = best_k[is_better, -1]
        best_penalized_costs[is_better] = penalized_costs[is_better]
        end_indices = np.full(node_count, cut_count - 1)
        for cut_index in reversed(range(k - 1)):
            end_indices = backpointers[cut_index][node_range, end_indices]
            cuts[is_better, cut_index] = candidates[node_range, end_indices][is_better]
    has_skipped_cuts = histogram.lengths[node_indices] > cut_count - 1
    for index in np.flatnonzero((cuts[:, 1] >= 0) & has_skipped_cuts):
        best_costs[index] = _refine_cuts(histogram, node_indices[index], cuts[index], compute_cost)
    return cuts, best_costs


def _refine_cuts(
    histogram: Histogram, node_index: int, cuts: np.ndarray, compute_cost: CostFunction
) -> float:
    """Optimise each of a node's `cuts` in place, between its neighbours; return the total cost."""
    start, length = histogram.starts[node_index], histogram.lengths[node_index]
    cumulative_sums = np.pad(histogram.left[:, start : start + length], [(0, 0), (1, 0)])
    bounds = np.array([0, *(cuts[cuts >= 0] - start + 1), length])
    for k in range(1, len(bounds) - 1):
        low, high = bounds[k - 1], bounds[k + 1]
        window = cumulative_sums[:, low:high]
        costs = compute_cost(window - cumulative_sums[:, [low]]) + compute_cost(
            cumulative_sums[:, [high]] - window
        )
        bounds[k] = low + costs.argmin()
        cuts[k - 1] = start + bounds[k] - 1
    return compute_cost(np.diff(cumulative_sums[:, bounds])).sum()


def _make_spaced_cuts(
    histogram: Histogram, node_indices: np.ndarray, max_branches: int
) -> np.ndarray:
    """Return evenly spaced cuts for each node, ending with the last cut of its segment."""
    lengths = histogram.lengths[node_indices, None]
    candidate_limit = int(
        (MAX_TABLE_SIZE / len(node_indices) / histogram.level.statistic_count) ** 0.5
    )
    cut_count = min(
        max(candidate_limit, MIN_CANDIDATES, max_branches), MAX_CANDIDATES, lengths.max()
    )
    return (
        histogram.starts[node_indices, None]
        + (lengths * np.arange(1, cut_count + 1) - 1) // cut_count
    )
